"""Running a model over files: translating text, a document or a folder, and aligning or scoring pairs of lines."""

import json
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

from model import limits
from model.errors import UserError
from model.search.engine import SearchConfig
from model.text.directions import Direction
from model.text.glossary import Glossary
from model.translate.arguments import GivenGlossary, is_given
from model.translate.requests import Link, Request, Result
from model.translate.translator import Translator, numbered_blocks
from pipeline.documents.other_formats import refuse_structured
from pipeline.storage.addresses import public
from pipeline.storage.uploads import is_uploaded

from ..translating.ray_translation import RayTranslator, ray_translator
from ..translating.review import Review, check_review_is_apart, opened_review
from ..translating.text_io import STANDARD_INPUT, LineNotice, aligned_blocks, input_blocks, write_lines
from .loading import Location, Model, ModelSpec, as_glossary, as_location, as_translator

log = logging.getLogger("raymt")

OnNotice = Callable[[LineNotice], None]


@dataclass(frozen=True)
class TranslateConfig:
    search: SearchConfig
    from_language: str | None = None
    to: str | None = None
    glossary: GivenGlossary | None = None
    protect: bool = True
    split: bool = True
    batch_tokens: int | None = None
    format: str | None = None  # None goes by the input's name.
    review: str | None = None  # The file that lists the segments, the least sure first.
    list_n_best: bool = False  # Each line of output is then a JSON list of translations with their scores.
    on_ray: bool = False  # It takes over the process, so only the command line asks for it.


def translate_file(
    model: Model,
    input: Location,
    output: Location,
    *,
    format: str | None = None,
    review: Location | None = None,
    from_language: str | None = None,
    to: str | None = None,
    glossary: GivenGlossary | None = None,
    beam: int = 4,
    length_penalty: float | None = None,
    batch_tokens: int | None = None,
    split: bool = True,
    protect: bool = True,
) -> list[LineNotice]:
    """Translate lines of text, a document, or a folder of them. The notices are logged, and returned.

    A file's name gives its format, unless `format` does. Each output appears only when it is complete.
    `review` names a .jsonl or .html file, which lists the segments, the least sure first.
    """
    if not isinstance(format, str | None):
        raise UserError(f'format should be a name such as "markdown", not {format!r:.40}.')
    config = TranslateConfig(
        SearchConfig(beam, length_penalty),
        from_language=from_language,
        to=to,
        glossary=glossary,
        protect=protect,
        split=split,
        batch_tokens=batch_tokens,
        format=format,
        review=None if review is None else _lasting(review, "review"),
    )
    notices: list[LineNotice] = []

    def on_notice(notice: LineNotice) -> None:
        log.warning(notice)
        notices.append(notice)

    write_translation(model, as_location(input, "input"), _lasting(output, "output"), config, on_notice)
    return notices


def _lasting(given: Location, name: str) -> str:
    if is_uploaded(path := as_location(given, name)):
        raise UserError(
            f"{path} would be lost with Ray's temporary copy of the working directory."
            f" Give `{name}` an absolute path outside it."
        )
    return path


def write_translation(
    model: Model, input: str | None, output: str | None, config: TranslateConfig, on_notice: OnNotice
) -> None:
    """Of a file or a folder. None stands for standard input or output."""
    if is_given(config.glossary) and not config.protect:
        raise UserError("--no-protect gives the bare model, which uses no glossary. Leave out one of the two.")
    if input and input != "-" and os.path.isdir(input):
        _write_folder(model, input, output, config, on_notice)
        return
    format = _format_of(input, config.format)
    _check_options(format, config)
    check_review_is_apart(config.review, input, output)
    with _FileWriter(model, config, on_notice) as writer:
        writer.write(input, output, format)


def _write_folder(model: Model, folder: str, output: str | None, config: TranslateConfig, on_notice: OnNotice) -> None:
    from ..translating.folders import make_folder, plan_folder  # See `_format_of`.

    plan = plan_folder(folder, output, config.format, config.review)
    for job in plan.jobs:
        _check_options(job.format, config)
    writer = _FileWriter(model, config, on_notice, names_files=True)
    writer.languages  # noqa: B018 - What is wrong with the model is said once, and not for each file.
    make_folder(plan.output)  # The review may lie in it.
    with writer:
        plan.run(lambda job: writer.write(*job))
    plan.check_none_refused()


def _format_of(input_file: str | None, requested: str | None) -> str:
    if input_file is None and requested is None:
        return "text"
    # Someone who types a line does not wait for Arrow and the readers of documents to be imported.
    from ..translating.documents import format_of

    return format_of(input_file, requested)


def _check_options(format: str, config: TranslateConfig) -> None:
    if format != "text" and (config.list_n_best or not config.protect):
        option = "--n-best" if config.list_n_best else "--no-protect"
        raise UserError(f"{option} is for plain text. Leave it out, or add --format text.")


class _FileWriter:
    """Translates any number of files with one model, one Ray session and one review, which end with its `with` block.

    The model is loaded, and Ray is started, only when a file needs them.
    """

    def __init__(self, model: Model, config: TranslateConfig, on_notice: OnNotice, names_files: bool = False) -> None:
        self._model, self._config, self._on_notice, self._names_files = model, config, on_notice, names_files
        self._stack = ExitStack()
        self._review: Review | None = None
        self._glossary = as_glossary(config.glossary, self._translator) if is_given(config.glossary) else None

    def __enter__(self) -> Self:
        if self._config.review:
            self._review = self._stack.enter_context(opened_review(self._config.review))
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    @cached_property
    def _translator(self) -> Translator:
        return as_translator(self._model, self._config.from_language, self._config.to)

    @cached_property
    def _on_ray(self) -> RayTranslator:
        model = self._model
        assert isinstance(model, ModelSpec)
        return self._stack.enter_context(ray_translator(model.locations, model.engine, model.precision))

    @property
    def languages(self) -> Direction:
        return self._translator.languages

    def write(self, input_file: str | None, output: str | None, format: str) -> None:
        with self._review.transaction(self.languages) if self._review else nullcontext():
            if format == "text":
                write_lines(self._translated_lines(input_file), output)
            else:
                self._write_document(input_file, output, format)

    def _translate(self, blocks: Iterable[list[Request]]) -> Iterator[Result]:
        translate = partial(_translate_block, replace(self._config, glossary=None), self._glossary)
        if self._config.on_ray:
            return self._on_ray.translate(chain.from_iterable(blocks), translate)
        translator = self._translator
        return (each for first, block in numbered_blocks(blocks) for each in translate(translator, block, first))

    def _write_document(self, input_file: str | None, output: str | None, format: str) -> None:
        from ..translating.documents import translate_document  # See `_format_of`.

        def translate(requests: list[Request]) -> list[Result]:
            return list(self._translate([requests]))

        document = translate_document(input_file, output, format, translate, self.languages)
        for notice in document.notices:
            self._on_notice(notice)
        if self._review:
            for line, source, result in document.segments:
                self._review.add(document.name, line, source, result)

    def _translated_lines(self, input_file: str | None) -> Iterator[str]:
        """They stream through, so memory stays bounded."""
        name = STANDARD_INPUT if input_file is None or input_file == "-" else public(input_file)
        waiting = deque[str]()

        def blocks() -> Iterator[list[Request]]:
            for index, block in enumerate(input_blocks(input_file)):
                if index == 0 and self._config.format is None:
                    refuse_structured(block, name)
                waiting.extend(block)
                yield list(map(Request, block))

        for number, result in enumerate(self._translate(blocks()), 1):
            source = waiting.popleft()
            for notice in result.notices:
                self._on_notice(LineNotice(number, notice, name if self._names_files else None))
            if self._review:
                self._review.add(name, number, (source,), result)
            yield _n_best(result) if self._config.list_n_best else result.text


def _translate_block(
    config: TranslateConfig, glossary: Glossary | None, translator: Translator, block: list[Request], first: int
) -> list[Result]:
    requests = [replace(each, glossary=glossary, protect=config.protect, split=config.split) for each in block]
    directed = translator.towards(config.from_language, config.to)
    return directed.translate_requests(requests, config.search, config.batch_tokens, first)


def _n_best(result: Result) -> str:
    listed = [
        {"text": each.text, "score": each.score, "confidence": each.confidence}
        for each in (result, *result.alternatives)
    ]
    return json.dumps(listed, ensure_ascii=False)


def align_files(
    model: Model, source: str, target: str, *, from_language: str | None, to: str | None, batch_tokens: int | None
) -> Iterator[tuple[Link, ...]]:
    """The word alignment of each pair of lines."""
    translator = None
    for first, sources, targets in _pair_blocks(source, target):
        translator = translator or as_translator(model, from_language, to)
        yield from translator.align(sources, targets, batch_tokens, first)


def score_files(
    model: Model, source: str, target: str, *, from_language: str | None, to: str | None, batch_tokens: int | None
) -> Iterator[tuple[float, int]]:
    """For each pair of lines, the target's log-probability and its number of tokens."""
    translator = None
    for first, sources, targets in _pair_blocks(source, target):
        translator = translator or as_translator(model, from_language, to)
        yield from translator.score(sources, targets, batch_tokens, first)


def _pair_blocks(source: str, target: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Blocks of lines, each with the number of its first. Too long a line is refused before a model is loaded."""
    first = 1
    for sources, targets in aligned_blocks(source, target):
        words = (max(len(side.split()) for side in pair) for pair in zip(sources, targets, strict=True))
        limits.check_scored(words, "words", first)
        yield first, sources, targets
        first += len(sources)
