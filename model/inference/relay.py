"""Letting a server decide when the model runs, and on which sentences, while the text's stages stay as they are."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from typing import Any, NamedTuple, TypeVar

from .alignment import Weights
from .search import SHORTEST_CHARGE, Hypothesis, SearchConfig
from .text_translator import TextTranslator

AnyTranslator = TypeVar("AnyTranslator", bound=TextTranslator)


class Work(NamedTuple):
    """Sentences for the model. `run` takes any of them, together with those of other work of the same `kind`."""

    kind: Hashable
    sentences: list[Any]
    tokens: list[int]  # What each sentence costs.
    run: Callable[[list[Any]], list[Any]]


def relayed(translator: AnyTranslator, relay: Callable[[Work], list[Any]]) -> AnyTranslator:
    """A copy that hands all the model's work to `relay`, which returns a result for each sentence, in order."""

    def search(
        sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        def run(sentences: list[Any]) -> list[list[Hypothesis]]:
            some_sources, some_keys = zip(*sentences, strict=True)
            return translator.search(some_sources, some_keys, config, batch_tokens)

        tokens = [max(SHORTEST_CHARGE, len(ids)) for ids in sources]
        return relay(Work((translator, config), list(zip(sources, keys, strict=True)), tokens, run))

    def evidence(pairs: Sequence[tuple[list[int], list[int]]], batch_tokens: int) -> list[Weights]:
        tokens = [max(SHORTEST_CHARGE, *map(len, pair)) for pair in pairs]
        return relay(Work(translator, list(pairs), tokens, lambda some: translator.evidence(some, batch_tokens)))

    relaying = copy(translator)
    vars(relaying).update(search=search, evidence=evidence)
    return relaying
