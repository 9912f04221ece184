"""Commands that take a trained model."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

from model import limits
from model.errors import UserError
from model.inference.search import Sampling, SearchConfig

from ..console import log

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model folder, models:/NAME@champion, or hf:NAME.")]
Ensemble = Annotated[list[str] | None, typer.Option(metavar="MODEL", help="Another model to average with; repeatable.")]
File = Annotated[str, typer.Option(metavar="FILE")]
References = Annotated[list[str], typer.Option(metavar="FILE", help="Repeat it for further references.")]
Output = Annotated[str | None, typer.Option("-o", "--output", metavar="FILE", help="[default: stdout]")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Beam = Annotated[int, typer.Option(min=1, max=1000, help="1 is greedy search.")]
LengthPenalty = Annotated[float, typer.Option(min=0, max=5, help="Higher favours longer translations.")]
BatchTokens = Annotated[int | None, typer.Option(min=1, help="Source tokens at once. [default: suits the device]")]
Precision = Annotated[str, typer.Option(help="auto, fp32, bf16 or fp16; with CTranslate2, also int8.")]
Engine = Annotated[Literal["torch", "ctranslate2"], typer.Option()]
From = Annotated[str | None, typer.Option("--from", metavar="LANGUAGE", help="For a model of several directions.")]
To = Annotated[str | None, typer.Option("--to", metavar="LANGUAGE", help="For a model of several directions.")]
Split = Annotated[bool, typer.Option(help="Translate a paragraph sentence by sentence.")]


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
) -> None:
    """Translate text, one line out for each line in."""
    from model.inference.text_translator import TextTranslator, TranslatedLine, numbered_blocks

    from ..loading.models import load_engine
    from ..translating.text_io import input_blocks, write_lines

    sampling = Sampling(seed, temperature, top_k) if sample else None
    search = SearchConfig(max(beam, n_best or 1), length_penalty, n_best or 1, no_repeat_ngram, sampling)
    blocks, models = input_blocks(input_file), [model, *(ensemble or [])]

    def translate_block(translator: TextTranslator, lines: list[str], first: int) -> list[TranslatedLine]:
        return translator.towards(from_language, to).translate_block(lines, search, batch_tokens, split, first)

    def rendered(results: Iterable[TranslatedLine]) -> Iterator[str]:
        for best, notices in results:
            for notice in notices:
                log.warning(notice)
            yield json.dumps([each._asdict() for each in best], ensure_ascii=False) if n_best else best[0].text

    if ray:
        from ..translating.ray_translation import translate_on_ray

        results = translate_on_ray(
            (line for block in blocks for line in block), models, engine, precision, translate_block
        )
    else:
        loaded = load_engine(models, engine, precision)
        results = (line for first, block in numbered_blocks(blocks) for line in translate_block(loaded, block, first))
    write_lines(rendered(results), output)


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
    from ..translating.text_io import aligned_blocks, write_lines

    def scored() -> Iterator[str]:
        first, translator = 1, None
        for sources, targets in aligned_blocks(source, target):
            words = (max(len(side.split()) for side in pair) for pair in zip(sources, targets, strict=True))
            limits.check_scored(words, "words", first)
            translator = translator or load_translator(model, precision, ensemble or []).towards(from_language, to)
            for log_probability, tokens in translator.score(sources, targets, batch_tokens, first):
                yield f"{log_probability:.4f}\t{tokens}"
            first += len(sources)

    write_lines(scored(), output)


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
) -> None:
    """Translate a file, and score it against its references with sacreBLEU."""
    from ..loading.models import load_engine
    from ..metrics import robustness as noisy
    from ..metrics import scoring
    from ..translating.text_io import read_references, write_lines

    texts = read_references(source, _listed(reference))
    translator = load_engine([model, *(ensemble or [])], engine, precision).towards(from_language, to)

    def translated(lines: list[str]) -> list[str]:
        return list(translator.stream(lines, SearchConfig(beam, length_penalty), batch_tokens, split))

    translations = translated(texts.sources)
    extra = [tokenized] if tokenized else []
    scores = scoring.score(translations, texts.references, translator.languages[1], extra, texts.further_references)
    result, lines = dict(scores), [scoring.describe(scores)]
    if robustness:
        result["robustness"] = table = noisy.robustness(translated, texts, translations, translator.languages[1])
        lines += noisy.describe(table)
    write_lines([json.dumps(result)] if as_json else lines, None)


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
    from model.text.language import Language
    from pipeline.languages import identify

    from ..loading.models import load_translator
    from ..metrics import comparison
    from ..translating.text_io import read_aligned, read_references, write_lines

    paths = _listed(reference)
    texts = read_references(source or paths[0], paths)
    sources, references = texts
    if language and not Language.of(language).is_recognised:
        log.warning(f"--language {language} is not a known language, so the references' script picks BLEU's tokenizer.")
    outputs = []
    for system in (a, b):
        if Path(system).is_file():
            outputs.append(read_aligned(system, paths[0])[0])
            continue
        translator = load_translator(system, precision).towards(from_language, to)
        if source is None:
            raise UserError(f"{system} is a model, so it needs text to translate. Add --source FILE.")
        outputs.append(translator.translate(sources, beam))
        language = language or translator.languages[1]
    language = language or to or identify(" ".join(references[:200])) or "und"
    result = comparison.compare(
        [a, b], outputs, sources if source else None, references, language, examples, texts.further_references
    )
    write_lines([json.dumps(result, ensure_ascii=False)] if as_json else comparison.describe(result), None)


def _listed(paths: str | list[str]) -> list[str]:
    """A caller in Python may give one path alone."""
    return [paths] if isinstance(paths, str) else paths


def attention(
    model: Model,
    sentence: Annotated[str, typer.Argument(metavar="SENTENCE")],
    output: Annotated[str, typer.Option("-o", "--output", "--out", metavar="FILE")] = "attention.html",
    from_language: From = None,
    to: To = None,
) -> None:
    """Draw every layer and head of the three attentions into one HTML page."""
    from ..loading.models import load_translator
    from ..translating.attention_page import attention_page
    from ..translating.text_io import as_utf8, write_lines

    translator = load_translator(model, "fp32").towards(from_language, to)
    write_lines([attention_page(translator, as_utf8(sentence))], output)
    log.info(f"Wrote {output}")


def export(
    model: Model,
    to: Annotated[Literal["ctranslate2", "transformers"], typer.Option()],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    int8: Annotated[bool, typer.Option("--int8", help="Quantize the weights, for CTranslate2.")] = False,
) -> None:
    """Write the model for CTranslate2, or as a Marian model for transformers."""
    from ..export.to_ctranslate2 import export_ctranslate2
    from ..export.to_transformers import export_transformers
    from ..loading.models import open_model

    if int8 and to != "ctranslate2":
        raise UserError("--int8 needs --to ctranslate2.")
    with open_model(model) as folder:
        if to == "ctranslate2":
            export_ctranslate2(folder, out, int8)
        else:
            export_transformers(folder, out)
    log.info(f"Wrote {out}")


COMMANDS = translate, score, evaluate, compare, attention, export
