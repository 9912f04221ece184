"""Lines of text in, lines of text out, around an engine that knows only token ids."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from .. import limits
from ..description import read_directions
from ..errors import UserError
from ..search.engine import BATCH_TOKENS, Engine, SearchConfig
from ..text.directions import Direction, Directions, tag_of
from ..text.glossary import Glossary, read_glossary_file
from ..text.tokenizer import Tokenizer
from .alignment import align_lines
from .bare import BareLine, translate_bare
from .context import Backend, Route, StandInKind, find_stand_ins
from .requests import Link, Request, Result, numbered_notices
from .stages import Job, translate_jobs

if TYPE_CHECKING:  # Other engines do without PyTorch, which is slow to import.
    from ..search.torch_engine import TorchEngine
    from ..transformer import Transformer

log = logging.getLogger("raymt")

WINDOW_LINES, WINDOW_CHARACTERS = 4096, 2**21
USUAL_SEARCH, GREEDY = SearchConfig(), SearchConfig(beam=1)

LineOrRequest = TypeVar("LineOrRequest", str, Request)


@dataclass(eq=False, repr=False)
class Translator:
    engine: Engine
    tokenizer: Tokenizer
    directions: Directions
    glossaries: dict[Direction, Glossary] = field(default_factory=dict)  # The model's own.
    direction: Direction | None = None  # The one that `towards` chose.
    _stand_ins: dict[tuple[str, StandInKind], tuple[str, ...]] = field(
        default_factory=dict
    )  # By target. Copies share them.

    @classmethod
    def load(cls, folder: str | Path, precision: str = "auto") -> Self:
        """Open a model folder, on a GPU if there is one. Precision is auto, fp32, bf16 or fp16."""
        folder = Path(folder)
        directions = read_directions(folder)  # Refuses a wrong folder before PyTorch's slow import.
        from ..folder import load_folder
        from ..hardware import best_device, decoding_dtype
        from ..search.torch_engine import TorchEngine

        device = best_device()
        model, tokenizer = load_folder(folder)
        engine = TorchEngine([model.to(device)], tokenizer, decoding_dtype(precision, device))
        return cls(engine, tokenizer, directions, read_glossary_file(folder))

    @property
    def torch_engine(self) -> "TorchEngine":
        """For what only our own engine does: scoring, ensembles and looking into the model."""
        from ..search.torch_engine import TorchEngine

        if not isinstance(self.engine, TorchEngine):
            raise UserError("This needs the model itself. Load its model folder with the engine torch.")
        return self.engine

    @property
    def model(self) -> "Transformer":
        """Of an ensemble, the first."""
        return self.torch_engine.models[0]

    def ensemble(self, *others: "Translator") -> Self:
        """A translator that averages the next token's probabilities over this one's models and the others'."""
        for other in others:
            if not other.directions.covers(self.directions.trained) or other._interface() != self._interface():
                raise UserError(
                    "The models of an ensemble need the same languages and vocabulary."
                    " Train them on the same data, or with the same data.tokenizer."
                )
        engine = self.torch_engine.ensemble([other.torch_engine for other in others])
        return replace(self, engine=engine, _stand_ins={})

    def _interface(self) -> tuple[object, ...]:
        return self.tokenizer.source.vocabulary(), self.tokenizer.vocabulary(), self.directions.tagged

    @cached_property
    def languages(self) -> Direction:
        """The source and the target. Where the model has several, `towards` chooses them."""
        return self.direction or self.directions.choose()

    def towards(self, source: str | None = None, to: str | None = None) -> Self:
        """The same model, translating in that direction."""
        if not source and not to:
            return self
        return replace(self, direction=self.directions.choose(source, to))

    @property
    def tag(self) -> list[int]:
        """The tokens that start each source, to name the target language. Most models need none."""
        return self.tokenizer.source.tag_ids(tag_of(self.languages[1])) if self.directions.tagged else []

    def encode_sources(self, lines: Sequence[str]) -> list[list[int]]:
        """As the model reads them."""
        tag = self.tag
        return [tag + ids for ids in self.tokenizer.source.encode(lines)]

    def _backend(self, batch_tokens: int | None = None) -> Backend:
        return Backend(self.engine, self.tokenizer, batch_tokens or self.engine.batch_tokens)

    def _route(self, source: str | None = None, to: str | None = None) -> Route:
        directed = self.towards(source, to)
        return Route(directed.languages, directed.tag, self.glossaries.get(directed.languages), directed.stand_ins)

    def stand_ins(self, kind: StandInKind) -> tuple[str, ...]:
        """What this model copies into the target language. It is asked the first time that any are needed."""

        def translate(texts: list[str]) -> list[tuple[str, float]]:
            found = self._backend().search(self.encode_sources(texts), [()] * len(texts), GREEDY)
            return [(self.tokenizer.decode(best.ids), best.score) for best, *_ in found]

        key = self.languages[1], kind
        if key not in self._stand_ins:
            self._stand_ins[key] = find_stand_ins(kind, self.tokenizer, translate)
        return self._stand_ins[key]

    def translate_requests(
        self,
        requests: Iterable[Request],
        config: SearchConfig = USUAL_SEARCH,
        batch_tokens: int | None = None,
        first: int = 1,
    ) -> list[Result]:
        """One result for each request, in order. Their numbers, from `first`, seed sampling."""
        backend, route_for = self._backend(batch_tokens), cache(self._route)
        results: list[Result] = []
        for block in blocks_of(requests):  # Bounds the stages' memory.
            routes = [route_for(request.source, request.to) for request in block]
            results += _translate_block(backend, block, routes, config, first + len(results))
        return results

    def align(
        self, sources: Sequence[str], targets: Sequence[str], batch_tokens: int | None = None, first: int = 1
    ) -> list[tuple[Link, ...]]:
        """The links between the words of each source and those of its given translation."""
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources):,} sources and {len(targets):,} targets. Give one for each.")
        return align_lines(self._backend(batch_tokens), self._route(), sources, targets, first)

    def score(
        self, sources: Sequence[str], targets: Sequence[str], batch_tokens: int | None = None, first: int = 1
    ) -> list[tuple[float, int]]:
        """Each target's natural log-probability given its source, and its tokens, the end token counted in both."""
        pairs = list(zip(self.encode_sources(sources), self.tokenizer.encode(targets), strict=True))
        limits.check_scored((max(map(len, pair)) for pair in pairs), "tokens", first)
        totals = self.torch_engine.score(pairs, batch_tokens or BATCH_TOKENS)
        return [(total, len(target) + 1) for total, (_, target) in zip(totals, pairs, strict=True)]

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
        """One translation for each line, in order. Blank lines stay blank. Anything cut or lost is logged."""
        if isinstance(lines, str):
            raise UserError("translate takes a list of lines. Put the one sentence in a list.")
        config = SearchConfig(beam, length_penalty, no_repeat_ngram=no_repeat_ngram)
        requests = (Request(line, glossary=glossary, protect=protect, split=split) for line in lines)
        results = self.towards(source, to).translate_requests(requests, config, batch_tokens)
        for notice in numbered_notices(results):
            log.warning(notice)
        return [result.text for result in results]


def _translate_block(
    backend: Backend, requests: list[Request], routes: list[Route], config: SearchConfig, first: int
) -> list[Result]:
    bare: dict[int, BareLine] = {}
    staged: dict[int, Job] = {}
    for index, (request, route) in enumerate(zip(requests, routes, strict=True)):
        if isinstance(request.content, str) and not request.protect:
            bare[index] = BareLine(backend, request.content, route, first + index, request.split)
        else:
            staged[index] = Job(request, route, first + index)
    results = dict(zip(bare, translate_bare(backend, list(bare.values()), config), strict=True))
    for index, line in bare.items():
        if requests[index].links:
            [links] = align_lines(backend, line.route, [requests[index].text], [results[index].text], line.number)
            results[index] = replace(results[index], links=links)
    results.update(zip(staged, translate_jobs(backend, list(staged.values()), config), strict=True))
    return [results[index] for index in range(len(requests))]


def blocks_of(lines: Iterable[LineOrRequest], size: int = WINDOW_LINES) -> Iterator[list[LineOrRequest]]:
    """Of at most `size` lines. A block also ends once it has WINDOW_CHARACTERS."""
    block, characters = list[LineOrRequest](), 0
    for line in lines:
        block.append(line)
        characters += len(line if isinstance(line, str) else line.text)
        if len(block) == size or characters >= WINDOW_CHARACTERS:
            yield block
            block, characters = [], 0
    if block:
        yield block


def numbered_blocks(blocks: Iterable[list[LineOrRequest]]) -> Iterator[tuple[int, list[LineOrRequest]]]:
    """Each block with the number of its first line."""
    first = 1
    for block in blocks:
        yield first, block
        first += len(block)
