"""Commands that hold translations against references."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from model.inference.search import SearchConfig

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
    Precision,
    Protect,
    References,
    Split,
    To,
)


def evaluate(
    model: Model,
    source: File,
    reference: References,
    as_json: Json = False,
    tokenized: Annotated[
        Literal["paper", "lowercased"] | None, typer.Option(help="Add a BLEU as papers have it.")
    ] = None,
    beam: Beam = 4,
    length_penalty: LengthPenalty = 0.6,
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
    from pipeline.glossaries import read_glossary

    from ..loading.models import load_engine
    from ..metrics import evaluation
    from ..translating.text_io import read_references, write_lines

    texts = read_references(source, _listed(reference))
    translator = load_engine([model, *(ensemble or [])], engine, precision).towards(from_language, to)
    result = evaluation.evaluate(
        translator,
        texts,
        SearchConfig(beam, length_penalty),
        batch_tokens=batch_tokens,
        split=split,
        protect=protect,
        glossary=read_glossary(glossary, translator.languages) if glossary else None,
        tokenized=[tokenized] if tokenized else [],
        with_noise=robustness,
    )
    write_lines([json.dumps(result.as_json())] if as_json else result.describe(), None)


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
    from ..loading.models import load_translator
    from ..metrics import comparison
    from ..translating.text_io import read_aligned, read_references, write_lines

    paths = _listed(reference)
    texts = read_references(source or paths[0], paths)
    systems: list[comparison.System] = [
        read_aligned(name, paths[0])[0]
        if Path(name).is_file()
        else load_translator(name, precision).towards(from_language, to)
        for name in (a, b)
    ]
    result = comparison.compare_systems(
        [a, b],
        systems,
        texts,
        has_sources=source is not None,
        language=language,
        fallback_language=to,
        examples=examples,
        beam=beam,
    )
    write_lines([json.dumps(result, ensure_ascii=False)] if as_json else comparison.describe(result), None)


def _listed(paths: str | list[str]) -> list[str]:
    """A caller in Python may give one path alone."""
    return [paths] if isinstance(paths, str) else paths
