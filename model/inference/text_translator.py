"""Lines of text in, lines of text out, around any engine that searches for translations of token ids."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from ..errors import UserError
from ..text.directions import Direction, Directions, tag_of
from ..text.glossary import Glossary
from ..text.tokenizer import Tokenizer
from .alignment import Weights, relative
from .bare import BareLine, translate_bare
from .line_links import align_lines
from .requests import Link, Request, Result
from .search import BATCH_TOKENS, Hypothesis, SearchConfig
from .stages import Job, translate_jobs
from .stand_ins import Kind, find_stand_ins

log = logging.getLogger("raymt")

WINDOW_LINES, WINDOW_CHARACTERS = 4096, 2**21
USUAL_SEARCH, GREEDY = SearchConfig(), SearchConfig(beam=1)

Line = TypeVar("Line", str, Request)


class Translation(NamedTuple):
    text: str
    score: float  # The sum over the line's sentences.


class TranslatedLine(NamedTuple):
    best: list[Translation]  # The n best, or n samples.
    notices: list[str]


class TextTranslator(ABC):
    def __init__(self, tokenizer: Tokenizer, languages: Direction | Directions, max_length: int) -> None:
        self.tokenizer, self.max_length = tokenizer, max_length
        self.directions = languages if isinstance(languages, Directions) else Directions.one(languages)
        self.batch_tokens = BATCH_TOKENS  # Where a call names none.
        self.glossaries: dict[Direction, Glossary] = {}  # The model's own.
        self._stand_ins: dict[tuple[str, Kind], tuple[str, ...]] = {}  # By target language. `towards` shares them.

    @cached_property
    def languages(self) -> Direction:
        """The source and the target. Where the model has several, `towards` chooses them."""
        return self.directions.choose()

    def towards(self, source: str | None = None, to: str | None = None) -> Self:
        """The same model, translating in that direction."""
        if not source and not to:
            return self
        directed = copy(self)
        directed.languages = self.directions.choose(source, to)
        return directed

    @property
    def tag(self) -> list[int]:
        """The tokens that start each source, to name the target language. Most models need none."""
        return self.tokenizer.source.tag_ids(tag_of(self.languages[1])) if self.directions.tagged else []

    def encode_sources(self, lines: Sequence[str]) -> list[list[int]]:
        """As the model reads them."""
        tag = self.tag
        return [tag + ids for ids in self.tokenizer.source.encode(lines)]

    @abstractmethod
    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        """The hypotheses for each tokenized sentence. Its key, its place in the input, seeds sampling."""

    def checked_search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        """`search`, with batches that fit the beam, and at least one hypothesis for each source."""
        searched = self.search(sources, keys, config, config.fitted(batch_tokens)) if sources else []
        if not all(searched):
            raise UserError("The model's scores are not finite. Use a higher precision (fp32), or train it again.")
        return searched

    def evidence(self, pairs: Sequence[tuple[list[int], list[int]]], batch_tokens: int) -> list[Weights]:
        """For each source and target [T, S]: how much each source token speaks for each target token.

        An engine that cannot tell leaves alignment to the words' spelling and order.
        """
        return [relative(np.zeros((len(target), len(source)))) for source, target in pairs]

    def stand_ins(self, kind: Kind) -> tuple[str, ...]:
        """What this model copies into the target language. It is asked the first time that any are needed."""

        def translate(texts: list[str]) -> list[tuple[str, float]]:
            found = self.checked_search(self.encode_sources(texts), [()] * len(texts), GREEDY, self.batch_tokens)
            return [(self.tokenizer.decode(best.ids), best.score) for best, *_ in found]

        key = self.languages[1], kind
        if key not in self._stand_ins:
            self._stand_ins[key] = find_stand_ins(kind, self.tokenizer, translate)
        return self._stand_ins[key]

    def translate_requests(
        self,
        requests: Sequence[Request],
        config: SearchConfig = USUAL_SEARCH,
        batch_tokens: int | None = None,
        first: int = 1,
    ) -> list[Result]:
        """One result for each request, in order. Their numbers, from `first`, seed sampling."""
        batch_tokens = batch_tokens or self.batch_tokens
        towards = cache(self.towards)
        bare, staged = dict[int, BareLine](), dict[int, Job]()
        for index, request in enumerate(requests):
            directed = towards(request.source, request.to)
            if isinstance(request.content, str) and not request.protect:
                bare[index] = BareLine(request.content, directed, first + index, request.split)
            else:
                staged[index] = Job(request, directed, first + index)
        results = dict(zip(bare, translate_bare(self, [*bare.values()], config, batch_tokens), strict=True))
        for index in (index for index in bare if requests[index].links):
            source, target = [requests[index].text], [results[index].text]
            [links] = bare[index].translator.align(source, target, batch_tokens, first + index)
            results[index] = replace(results[index], links=links)
        results.update(zip(staged, translate_jobs(self, [*staged.values()], config, batch_tokens), strict=True))
        return [results[index] for index in range(len(requests))]

    def align(
        self, sources: Sequence[str], targets: Sequence[str], batch_tokens: int | None = None, first: int = 1
    ) -> list[tuple[Link, ...]]:
        """The links between the words of each source and those of its given translation."""
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources):,} sources and {len(targets):,} targets. Give one for each.")
        return align_lines(self, sources, targets, batch_tokens or self.batch_tokens, first)

    def translate(
        self,
        lines: Iterable[str],
        beam: int = 4,
        *,
        length_penalty: float = 0.6,
        no_repeat_ngram: int = 0,
        batch_tokens: int | None = None,
        split: bool = True,
        source: str | None = None,
        to: str | None = None,
        glossary: Glossary | None = None,
        protect: bool = True,
    ) -> list[str]:
        """One translation for each line, in order. Blank lines stay blank."""
        if isinstance(lines, str):
            raise UserError("translate takes a list of lines. Put the one sentence in a list.")
        config = SearchConfig(beam, length_penalty, no_repeat_ngram=no_repeat_ngram)
        return list(
            self.towards(source, to).stream(lines, config, batch_tokens, split, glossary=glossary, protect=protect)
        )

    def stream(
        self,
        lines: Iterable[str],
        config: SearchConfig,
        batch_tokens: int | None = None,
        split: bool = True,
        notify: Callable[[str], object] = log.warning,
        protect: bool = True,
        glossary: Glossary | None = None,
    ) -> Iterator[str]:
        """The best translation of any number of lines, in bounded memory. `notify` hears of anything cut or lost."""
        for first, block in numbered_blocks(blocks_of(lines)):
            for line in self.translate_block(block, config, batch_tokens, split, first, protect, glossary):
                for notice in line.notices:
                    notify(notice)
                yield line.best[0].text

    def translate_block(
        self,
        lines: Sequence[str],
        config: SearchConfig,
        batch_tokens: int | None = None,
        split: bool = True,
        first: int = 1,
        protect: bool = True,
        glossary: Glossary | None = None,
    ) -> list[TranslatedLine]:
        """Everything found for `lines`, numbered from `first`. With `split`, a paragraph goes sentence by sentence."""
        requests = [Request(line, glossary=glossary, protect=protect, split=split) for line in lines]
        return [
            TranslatedLine(
                [Translation(each.text, each.score) for each in (result, *result.alternatives)],
                [f"Line {number}: {notice}." for notice in result.notices],
            )
            for number, result in enumerate(self.translate_requests(requests, config, batch_tokens, first), first)
        ]


def blocks_of(lines: Iterable[Line], size: int = WINDOW_LINES) -> Iterator[list[Line]]:
    """Of at most `size` lines. A block also ends once it has WINDOW_CHARACTERS."""
    block, characters = list[Line](), 0
    for line in lines:
        block.append(line)
        characters += len(line if isinstance(line, str) else line.text)
        if len(block) == size or characters >= WINDOW_CHARACTERS:
            yield block
            block, characters = [], 0
    if block:
        yield block


def numbered_blocks(blocks: Iterable[list[Line]]) -> Iterator[tuple[int, list[Line]]]:
    """Each block with the number of its first line."""
    first = 1
    for block in blocks:
        yield first, block
        first += len(block)
