"""Lines of text in, lines of text out, around an engine that knows only token ids."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

from .. import limits
from ..calibration import Calibration
from ..description import read_directions, read_traits
from ..errors import UserError
from ..search.engine import BATCH_TOKENS, LENGTH_PENALTY, Engine, SearchConfig
from ..text.directions import Direction, Directions, direction_name, language_of
from ..text.glossary import Glossary, read_glossary_file
from ..text.tokenizer import Tokenizer
from . import pivot
from .alignment import align_lines
from .arguments import (
    GivenGlossary,
    ReadGlossary,
    check_batch_tokens,
    check_language_names,
    checked_lines,
    checked_pairs,
    checked_requests,
    glossary_of,
    is_given,
)
from .bare import BareLine, translate_bare
from .confidence import rated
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
    has_probabilities: ClassVar[bool] = True

    engine: Engine
    tokenizer: Tokenizer
    directions: Directions
    glossaries: dict[Direction, Glossary] = field(default_factory=dict)  # The model's own.
    length_penalty: float = LENGTH_PENALTY  # The model's own, for a search that names none.
    trained_length: int | None = None  # The source tokens beyond which the model saw almost no sentence.
    calibrations: Mapping[str, Calibration] = field(default_factory=dict)  # By the name of the direction.
    recase: bool = True  # Show the model plain casing, which takes a vocabulary of words.
    direction: Direction | None = None  # The one that `towards` chose.
    read_glossary: ReadGlossary | None = None  # This package reads no user's file. `raymt.load` gives it a reader.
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
        return cls(engine, tokenizer, directions, read_glossary_file(folder), **read_traits(folder)._asdict())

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
        """The same model, translating in that direction. One that it was not trained in goes through a pivot."""
        check_language_names(source, to)
        if not source and not to:
            return self
        direction = self.directions.choose(source, to)
        self.directions.steps(direction)  # Refuses at once if there is no way.
        return replace(self, direction=direction)

    @property
    def tag(self) -> list[int]:
        """The tokens that start each source, to name the languages. Most models need none."""
        if self.direction and len(steps := self.directions.steps(self.direction)) > 1:
            raise UserError(
                f"The model translates from {' to '.join(self.direction)} only through {steps[0][1]}, so it cannot"
                f" score or align such a pair. It was trained from {self.directions}."
            )
        if not self.directions.tagged:
            return []
        return [token for tag in self.directions.tags(self.languages) for token in self.tokenizer.source.tag_ids(tag)]

    def _target_in(self, line: str) -> str | None:
        """For a Marian model of several targets, a line may name its own, as in `>>deu<< Hello`."""
        if not self.directions.label or not self.directions.tagged:
            return None
        return language_of(self.tokenizer.source.language_tag_of(line.lstrip())) or None

    def encode_sources(self, lines: Sequence[str]) -> list[list[int]]:
        """As the model reads them."""
        tag = self.tag
        encoded = zip(lines, self.tokenizer.source.encode(lines), strict=True)
        return [ids if self._target_in(line) else tag + ids for line, ids in encoded]

    def _backend(self, batch_tokens: int | None = None) -> Backend:
        check_batch_tokens(batch_tokens)
        return Backend(self.engine, self.tokenizer, batch_tokens or self.engine.batch_tokens)

    def _route(self) -> Route:
        glossary = self.glossaries.get(self.languages)
        return Route(self.languages, self.tag, glossary, self.stand_ins, self.recase, self.trained_length)

    def _routes(self, source: str | None, to: str | None) -> list[Route]:
        """One, or two that meet in a pivot."""
        steps = self.directions.steps(self.towards(source, to).languages)
        return [replace(self, direction=step)._route() for step in steps]

    def _routes_of(self, request: Request, routes_for: Callable[[str | None, str | None], list[Route]]) -> list[Route]:
        if self.directions.label is None or not self.directions.tagged:
            return routes_for(request.source, request.to)
        if target := self._target_in(request.text):
            [route] = routes_for(request.source or self.languages[0], target)
            return [replace(route, tag=[])]
        [route] = routes_for(request.source, request.to)
        if not route.tag and request.text.strip():
            raise UserError(
                f"The model translates into {', '.join(self.directions.targets)}."
                f" Name the target, as in --to {self.directions.targets[0]}."
            )
        return [route]

    def stand_ins(self, kind: StandInKind) -> tuple[str, ...]:
        """What this model copies into the target language. It is asked the first time that any are needed."""

        def translate(texts: list[str]) -> list[tuple[str, float]]:
            found = self._backend().search(self.encode_sources(texts), [()] * len(texts), GREEDY)
            return [(self.tokenizer.decode(best.ids), best.score) for best, *_ in found]

        key = self.languages[1], kind
        if key not in self._stand_ins:
            self._stand_ins[key] = find_stand_ins(kind, self.tokenizer, translate)
        return self._stand_ins[key]

    def calibration_of(self, direction: Direction) -> Calibration:
        return self.calibrations.get(direction_name(direction), Calibration())

    def completed(self, config: SearchConfig) -> SearchConfig:
        """With the model's own length penalty, unless it names one."""
        return replace(config, length_penalty=self.length_penalty) if config.length_penalty is None else config

    def translate_requests(
        self,
        requests: Iterable[Request],
        config: SearchConfig = USUAL_SEARCH,
        batch_tokens: int | None = None,
        first: int = 1,
    ) -> list[Result]:
        """One result for each request, in order. Their numbers, from `first`, seed sampling."""
        if not isinstance(config, SearchConfig):
            raise UserError(f"config should be a SearchConfig, such as SearchConfig(beam=8), not {config!r:.40}.")
        config = self.completed(config)
        backend, routes_for = self._backend(batch_tokens), cache(self._routes)
        results: list[Result] = []
        for block in blocks_of(checked_requests(requests, first)):  # Bounds the stages' memory.
            routes = [self._routes_of(request, routes_for) for request in block]
            results += self._translate_block(backend, block, routes, config, first + len(results))
        return results

    def _translate_block(
        self, backend: Backend, requests: list[Request], routes: list[list[Route]], config: SearchConfig, first: int
    ) -> list[Result]:
        """Those that go through a pivot are first translated into it. Their second step is batched with the others."""
        numbered = dict(enumerate(zip(requests, routes, strict=True), first))
        first_steps = {number: (request, its[0]) for number, (request, its) in numbered.items() if len(its) > 1}
        halfway = _translate_step(backend, first_steps, replace(config, n_best=1)) if first_steps else {}
        last_steps = {
            number: (pivot.onward(request, halfway[number]) if number in halfway else request, its[-1])
            for number, (request, its) in numbered.items()
        }
        final = _translate_step(backend, last_steps, config)
        calibration_of = cache(self.calibration_of)
        results = []
        for number, (request, route) in last_steps.items():
            result = pivot.joined(halfway[number], final[number]) if number in halfway else final[number]
            calibration = calibration_of(route.languages) if self.has_probabilities else None
            results.append(rated(result, request.text, calibration))
        return results

    def align(
        self, sources: Sequence[str], targets: Sequence[str], batch_tokens: int | None = None, first: int = 1
    ) -> list[tuple[Link, ...]]:
        """The links between the words of each source and those of its given translation."""
        sources, targets = checked_pairs(sources, targets)
        return align_lines(self._backend(batch_tokens), self._route(), sources, targets, first)

    def score(
        self, sources: Sequence[str], targets: Sequence[str], batch_tokens: int | None = None, first: int = 1
    ) -> list[tuple[float, int]]:
        """Each target's natural log-probability given its source, and its tokens, the end token counted in both."""
        sources, targets = checked_pairs(sources, targets)
        check_batch_tokens(batch_tokens)
        pairs = list(zip(self.encode_sources(sources), self.tokenizer.encode(targets), strict=True))
        limits.check_scored((max(map(len, pair)) for pair in pairs), "tokens", first)
        totals = self.torch_engine.score(pairs, batch_tokens or BATCH_TOKENS)
        return [(total, len(target) + 1) for total, (_, target) in zip(totals, pairs, strict=True)]

    def translate(
        self,
        lines: Iterable[str],
        beam: int = 4,
        *,
        length_penalty: float | None = None,
        no_repeat_ngram: int = 0,
        batch_tokens: int | None = None,
        split: bool = True,
        source: str | None = None,
        to: str | None = None,
        glossary: GivenGlossary | None = None,
        protect: bool = True,
    ) -> list[str]:
        """One translation for each line, in order. Blank lines stay blank. Anything cut or lost is logged."""
        if isinstance(beam, str):
            raise UserError(f'The second argument is the beam, a number. Name a language as in to="{beam:.40}".')
        config = SearchConfig(beam, length_penalty, no_repeat_ngram=no_repeat_ngram)
        directed = self.towards(source, to)
        terms = glossary_of(glossary, directed.languages, self.read_glossary) if is_given(glossary) else None
        texts = checked_lines(lines, "The input")
        requests = (Request(text, glossary=terms, protect=protect, split=split) for text in texts)
        results = directed.translate_requests(requests, config, batch_tokens)
        for notice in numbered_notices(results):
            log.warning(notice)
        return [result.text for result in results]


def _translate_step(
    backend: Backend, steps: dict[int, tuple[Request, Route]], config: SearchConfig
) -> dict[int, Result]:
    """By the requests' numbers."""
    bare: dict[int, BareLine] = {}
    staged: dict[int, Job] = {}
    for number, (request, route) in steps.items():
        if isinstance(request.content, str) and not request.protect:
            bare[number] = BareLine(backend, request.content, route, number, request.split)
        else:
            staged[number] = Job(request, route, number, backend.tokenizer.source.language_tags)
    results = dict(zip(bare, translate_bare(backend, list(bare.values()), config), strict=True))
    for number in bare:
        request, route = steps[number]
        if request.links:
            [links] = align_lines(backend, route, [request.text], [results[number].text], number)
            results[number] = replace(results[number], links=links)
    results.update(zip(staged, translate_jobs(backend, list(staged.values()), config), strict=True))
    return results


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
