"""Running a model over files: translating text or a document, and aligning or scoring pairs of lines."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

from model import limits
from model.errors import UserError
from model.search.engine import SearchConfig
from model.text.glossary import Glossary
from model.translate.requests import Link, Request, Result
from model.translate.translator import Translator, numbered_blocks
from pipeline.storage.uploads import is_uploaded

from ..translating.ray_translation import translate_on_ray
from ..translating.text_io import LineNotice, aligned_blocks, input_blocks, write_lines
from .loading import Location, Model, ModelSpec, as_glossary, as_location, as_translator

log = logging.getLogger("raymt")


@dataclass(frozen=True)
class TranslateConfig:
    search: SearchConfig
    from_language: str | None = None
    to: str | None = None
    glossary: Location | Glossary | None = None
    protect: bool = True
    split: bool = True
    batch_tokens: int | None = None
    format: str | None = None  # None goes by the input's name.
    list_n_best: bool = False  # Each line of output is then a JSON list of translations with their scores.
    on_ray: bool = False  # It takes over the process, so only the command line asks for it.


def translate_file(
    model: Model,
    input: Location,
    output: Location,
    *,
    format: str | None = None,
    from_language: str | None = None,
    to: str | None = None,
    glossary: Location | Glossary | None = None,
    beam: int = 4,
    length_penalty: float | None = None,
    batch_tokens: int | None = None,
    split: bool = True,
    protect: bool = True,
) -> list[LineNotice]:
    """Translate lines of text, or an HTML, XLIFF, PO or subtitle file. Its notices are logged, and returned.

    The input's name gives the format, unless `format` does. `output` appears only when it is complete.
    """
    input_file, output_file = as_location(input, "input"), as_location(output, "output")
    if is_uploaded(output_file):
        raise UserError(
            f"{output_file} would be lost with Ray's temporary copy of the working directory."
            " Give `output` an absolute path outside it."
        )
    config = TranslateConfig(
        SearchConfig(beam, length_penalty),
        from_language=from_language,
        to=to,
        glossary=glossary,
        protect=protect,
        split=split,
        batch_tokens=batch_tokens,
        format=format,
    )
    notices: list[LineNotice] = []

    def on_notice(notice: LineNotice) -> None:
        log.warning(notice)
        notices.append(notice)

    write_translation(model, input_file, output_file, config, on_notice)
    return notices


def write_translation(
    model: Model,
    input_file: str | None,
    output: str | None,
    config: TranslateConfig,
    on_notice: Callable[[LineNotice], None],
) -> None:
    """None stands for standard input or output. Lines of text stream through, so memory stays bounded."""
    format = _checked_format(input_file, config)

    @cache
    def loaded() -> Translator:
        return as_translator(model, config.from_language, config.to)

    glossary = as_glossary(config.glossary, loaded()) if config.glossary else None

    def translate_block(translator: Translator, block: list[Request], first: int) -> list[Result]:
        requests = [replace(each, glossary=glossary, protect=config.protect, split=config.split) for each in block]
        directed = translator.towards(config.from_language, config.to)
        return directed.translate_requests(requests, config.search, config.batch_tokens, first)

    def translate(blocks: Iterable[list[Request]]) -> Iterator[Result]:
        if config.on_ray:
            assert isinstance(model, ModelSpec)
            requests = chain.from_iterable(blocks)
            return translate_on_ray(requests, model.locations, model.engine, model.precision, translate_block)
        translator = loaded()
        return (each for first, block in numbered_blocks(blocks) for each in translate_block(translator, block, first))

    if format == "text":
        results = translate(list(map(Request, block)) for block in input_blocks(input_file))
        write_lines(_as_lines(results, config.list_n_best, on_notice), output)
        return
    from ..translating.documents import translate_document  # See `_checked_format`.

    languages = loaded().languages
    for notice in translate_document(
        input_file, output, format, lambda block: list(translate([block])), languages
    ).notices:
        on_notice(notice)


def _checked_format(input_file: str | None, config: TranslateConfig) -> str:
    if config.glossary and not config.protect:
        raise UserError("--no-protect gives the bare model, which uses no glossary. Leave out one of the two.")
    if input_file is None and config.format is None:
        return "text"
    # Someone who types a line does not wait for Arrow and the readers of documents to be imported.
    from ..translating.documents import format_of

    format = format_of(input_file, config.format)
    if format != "text" and (config.list_n_best or not config.protect):
        option = "--n-best" if config.list_n_best else "--no-protect"
        raise UserError(f"{option} is for plain text. Leave it out, or add --format text.")
    return format


def _as_lines(results: Iterable[Result], list_n_best: bool, on_notice: Callable[[LineNotice], None]) -> Iterator[str]:
    for number, result in enumerate(results, 1):
        for notice in result.notices:
            on_notice(LineNotice(number, notice))
        if list_n_best:
            n_best = [{"text": each.text, "score": each.score} for each in (result, *result.alternatives)]
            yield json.dumps(n_best, ensure_ascii=False)
        else:
            yield result.text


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
