"""Commands that take a trained model."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from model.search.engine import Sampling, SearchConfig

from ..console import log
from .options import (
    BatchTokens,
    Beam,
    Engine,
    Ensemble,
    File,
    From,
    GlossaryFile,
    Json,
    LengthPenalty,
    Model,
    Output,
    Precision,
    Protect,
    References,
    Split,
    To,
    lasting,
)

FORMATS = "text, markdown, json, html, xliff, po, srt or vtt. [default: by the input's name]"
REVIEW = "List the segments, the least sure first: .html for people, .jsonl for programs."


@dataclass(frozen=True)
class _FileName:
    """In a list, a plain string that names no file would be taken for a line of text. A `Path` would spoil a URL."""

    name: str

    def __fspath__(self) -> str:
        return self.name


def translate(
    model: Model,
    input_file: Annotated[
        str | None, typer.Option("-i", "--input", metavar="FILE|FOLDER", help="[default: stdin]")
    ] = None,
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="FILE|FOLDER", callback=lasting, help="[default: stdout]")
    ] = None,
    beam: Beam = 4,
    length_penalty: LengthPenalty = None,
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
    review: Annotated[str | None, typer.Option(metavar="FILE", callback=lasting, help=REVIEW)] = None,
) -> None:
    """Translate text, one line out for each line in; or a document; or a folder of them."""
    from ..api.loading import ModelSpec
    from ..api.translating import TranslateConfig, write_translation

    sampling = Sampling(seed, temperature, top_k) if sample else None
    config = TranslateConfig(
        SearchConfig(max(beam, n_best or 1), length_penalty, n_best or 1, no_repeat_ngram, sampling),
        from_language=from_language,
        to=to,
        glossary=glossary,
        protect=protect,
        split=split,
        batch_tokens=batch_tokens,
        format=format,
        review=review,
        list_n_best=n_best is not None,
        on_ray=ray,
    )
    write_translation(ModelSpec(model, ensemble or (), engine, precision), input_file, output, config, log.warning)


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
    from ..api.loading import ModelSpec
    from ..api.translating import align_files
    from ..translating.text_io import write_lines

    spec = ModelSpec(model, ensemble or (), engine, precision)
    alignments = align_files(spec, source, target, from_language=from_language, to=to, batch_tokens=batch_tokens)
    write_lines((" ".join(f"{link.source}-{link.target}" for link in links) for links in alignments), output)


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
    from ..api.loading import ModelSpec
    from ..api.translating import score_files
    from ..translating.text_io import write_lines

    spec = ModelSpec(model, ensemble or (), precision=precision)
    scores = score_files(spec, source, target, from_language=from_language, to=to, batch_tokens=batch_tokens)
    write_lines((f"{log_probability:.4f}\t{tokens}" for log_probability, tokens in scores), output)


def evaluate(
    model: Model,
    source: File,
    reference: References,
    as_json: Json = False,
    tokenized: Annotated[
        Literal["paper", "lowercased"] | None, typer.Option(help="Add a BLEU as papers have it.")
    ] = None,
    beam: Beam = 4,
    length_penalty: LengthPenalty = None,
    ensemble: Ensemble = None,
    split: Split = True,
    batch_tokens: BatchTokens = None,
    precision: Precision = "auto",
    engine: Engine = "torch",
    robustness: Annotated[bool, typer.Option("--robustness", help="Also score it with noise, such as typos.")] = False,
    from_language: From = None,
    to: To = None,
    protect: Protect = True,
    glossary: GlossaryFile = None,
) -> None:
    """Translate a file, score it against its references with sacreBLEU, and count what it keeps."""
    from ..api import evaluating
    from ..api.loading import ModelSpec
    from ..metrics.evaluation import describe
    from ..translating.text_io import write_lines

    result = evaluating.evaluate(
        ModelSpec(model, ensemble or (), engine, precision),
        source,
        [_FileName(name) for name in reference],
        from_language=from_language,
        to=to,
        beam=beam,
        length_penalty=length_penalty,
        batch_tokens=batch_tokens,
        split=split,
        protect=protect,
        glossary=glossary,
        tokenized=tokenized,
        robustness=robustness,
    )
    write_lines([json.dumps(result)] if as_json else describe(result, result.get("robustness")), None)


def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A model, or a file of translations.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    reference: References,
    source: Annotated[str | None, typer.Option(metavar="FILE", help="Needed to compare models.")] = None,
    language: Annotated[str | None, typer.Option(help="The target's. [default: a model's, or detected]")] = None,
    examples: Annotated[int, typer.Option(min=0, help="How many of the most different sentences to show.")] = 5,
    as_json: Json = False,
    beam: Beam = 4,
    precision: Precision = "auto",
    from_language: From = None,
    to: To = None,
) -> None:
    """Compare two systems: BLEU and chrF with confidence intervals, a significance test, and examples."""
    from ..api import evaluating
    from ..api.loading import ModelSpec
    from ..metrics.comparison import describe
    from ..translating.text_io import write_lines

    def system(name: str) -> str | ModelSpec:
        return name if os.path.isfile(name) else ModelSpec(name, precision=precision)

    result = evaluating.compare(
        system(a),
        system(b),
        reference=[_FileName(name) for name in reference],
        source=source,
        from_language=from_language,
        to=to,
        language=language,
        beam=beam,
        examples=examples,
    )
    write_lines([json.dumps(result, ensure_ascii=False)] if as_json else describe(dict(result)), None)


def attention(
    model: Model,
    sentence: Annotated[str, typer.Argument(metavar="SENTENCE")],
    output: Annotated[
        str, typer.Option("-o", "--output", "--out", metavar="FILE", callback=lasting)
    ] = "attention.html",
    from_language: From = None,
    to: To = None,
) -> None:
    """Draw every layer and head of the three attentions into one HTML page."""
    from ..api.loading import ModelSpec, as_translator
    from ..translating.attention_page import attention_page
    from ..translating.text_io import as_utf8, write_lines

    translator = as_translator(ModelSpec(model, precision="fp32"), from_language, to)
    write_lines([attention_page(translator, as_utf8(sentence))], output)
    log.info(f"Wrote {output}")


def export(
    model: Model,
    to: Annotated[Literal["ctranslate2", "transformers"], typer.Option()],
    out: Annotated[str, typer.Option(metavar="DIR", callback=lasting, help="A new folder.")],
    int8: Annotated[bool, typer.Option("--int8", help="Quantize the weights, for CTranslate2.")] = False,
) -> None:
    """Write the model for CTranslate2, or for transformers."""
    from ..api import loading

    loading.export(model, to, Path(out), int8)
    log.info(f"Wrote {out}")


COMMANDS = translate, align, score, evaluate, compare, attention, export
