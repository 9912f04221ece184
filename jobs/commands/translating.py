"""Commands that run a model over text or a document."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Annotated

import typer

from model import limits
from model.errors import UserError
from model.inference.search import Sampling, SearchConfig

from ..console import log
from .options import (
    BatchTokens,
    Beam,
    Engine,
    Ensemble,
    File,
    From,
    GlossaryFile,
    LengthPenalty,
    Model,
    Output,
    Precision,
    Protect,
    Split,
    To,
)

FORMATS = "text, html, xliff, po, srt or vtt. [default: by the input's name]"


def translate(
    model: Model,
    input_file: Annotated[str | None, typer.Option("-i", "--input", metavar="FILE", help="[default: stdin]")] = None,
    output: Output = None,
    beam: Beam = 4,
    length_penalty: LengthPenalty = 0.6,
    no_repeat_ngram: Annotated[int, typer.Option(min=0, help="Never repeat this many tokens in a row.")] = 0,
    n_best: Annotated[int | None, typer.Option(min=1, max=1000, help="A JSON list of this many, with scores.")] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Draw at random instead of searching.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="For --sample.")] = 1,
    temperature: Annotated[float, typer.Option(help="For --sample.")] = 1.0,
    top_k: Annotated[int, typer.Option(min=0, help="For --sample: draw among this many likeliest tokens.")] = 0,
    ensemble: Ensemble = None,
    split: Split = True,
    batch_tokens: BatchTokens = None,
    precision: Precision = "auto",
    engine: Engine = "torch",
    ray: Annotated[bool, typer.Option("--ray", help="Spread the lines over a Ray cluster.")] = False,
    from_language: From = None,
    to: To = None,
    protect: Protect = True,
    glossary: GlossaryFile = None,
    format: Annotated[str | None, typer.Option(metavar="NAME", help=FORMATS)] = None,
) -> None:
    """Translate text, one line out for each line in; or an HTML, XLIFF, PO or subtitle file."""
    from model.inference.requests import Request, Result
    from model.inference.translator import Translator, numbered_blocks

    from ..loading.models import load_engine
    from ..translating.text_io import input_blocks, write_lines

    sampling = Sampling(seed, temperature, top_k) if sample else None
    search = SearchConfig(max(beam, n_best or 1), length_penalty, n_best or 1, no_repeat_ngram, sampling)
    models, format = [model, *(ensemble or [])], _format_of(input_file, format)
    if glossary and not protect:
        raise UserError("--no-protect gives the bare model, which uses no glossary. Leave out one of the two.")
    if format != "text" and (n_best or not protect):
        raise UserError(
            f"{'--n-best' if n_best else '--no-protect'} is for plain text. Leave it out, or add --format text."
        )

    @cache
    def loaded() -> Translator:
        return load_engine(models, engine, precision).towards(from_language, to)

    terms = None
    if glossary:
        from pipeline.glossaries import read_glossary

        terms = read_glossary(glossary, loaded().languages)

    def translate_block(translator: Translator, requests: list[Request], first: int) -> list[Result]:
        requests = [replace(request, glossary=terms, protect=protect, split=split) for request in requests]
        return translator.towards(from_language, to).translate_requests(requests, search, batch_tokens, first)

    def results(blocks: Iterable[list[Request]]) -> Iterator[Result]:
        if ray:
            from ..translating.ray_translation import translate_on_ray

            return translate_on_ray(
                (each for block in blocks for each in block), models, engine, precision, translate_block
            )
        translator = loaded()
        return (each for first, block in numbered_blocks(blocks) for each in translate_block(translator, block, first))

    def rendered(found: Iterable[Result]) -> Iterator[str]:
        for number, result in enumerate(found, 1):
            for notice in result.notices:
                log.warning(f"Line {number}: {notice}.")
            listed = ({"text": each.text, "score": each.score} for each in (result, *result.alternatives))
            yield json.dumps(list(listed), ensure_ascii=False) if n_best else result.text

    if format == "text":
        write_lines(rendered(results(list(map(Request, block)) for block in input_blocks(input_file))), output)
    else:
        from ..translating.documents import translate_document

        translate_document(input_file, output, format, lambda requests: list(results([requests])), loaded().languages)


def _format_of(input_file: str | None, requested: str | None) -> str:
    """Someone who types a line does not wait for the readers of files and documents to be imported."""
    if input_file is None and requested is None:
        return "text"
    from ..translating.documents import format_of

    return format_of(input_file, requested)


def align(
    model: Model,
    source: File,
    target: File,
    output: Output = None,
    ensemble: Ensemble = None,
    batch_tokens: BatchTokens = None,
    precision: Precision = "auto",
    engine: Engine = "torch",
    from_language: From = None,
    to: To = None,
) -> None:
    """For each pair, print its word alignment as i-j links. Words stand between spaces, and count from 0."""
    from ..loading.models import load_engine
    from ..translating.text_io import write_lines

    def aligned() -> Iterator[str]:
        translator = None
        for first, sources, targets in _pairs(source, target):
            translator = translator or load_engine([model, *(ensemble or [])], engine, precision).towards(
                from_language, to
            )
            for links in translator.align(sources, targets, batch_tokens, first):
                yield " ".join(f"{link.source}-{link.target}" for link in links)

    write_lines(aligned(), output)


def score(
    model: Model,
    source: File,
    target: File,
    output: Output = None,
    ensemble: Ensemble = None,
    batch_tokens: BatchTokens = None,
    precision: Precision = "auto",
    from_language: From = None,
    to: To = None,
) -> None:
    """For each pair, print the target's log-probability, a tab, and its number of tokens."""
    from ..loading.models import load_translator
    from ..translating.text_io import write_lines

    def scored() -> Iterator[str]:
        translator = None
        for first, sources, targets in _pairs(source, target):
            translator = translator or load_translator(model, precision, ensemble or []).towards(from_language, to)
            for log_probability, tokens in translator.score(sources, targets, batch_tokens, first):
                yield f"{log_probability:.4f}\t{tokens}"

    write_lines(scored(), output)


def _pairs(source: str, target: str) -> Iterator[tuple[int, list[str], list[str]]]:
    """Blocks of lines, each with the number of its first. Too long a line is refused before a model is loaded."""
    from ..translating.text_io import aligned_blocks

    first = 1
    for sources, targets in aligned_blocks(source, target):
        words = (max(len(side.split()) for side in pair) for pair in zip(sources, targets, strict=True))
        limits.check_scored(words, "words", first)
        yield first, sources, targets
        first += len(sources)
