"""The functions of `import raymt`. Each does what the command of its name does, and `load` serves for `translate`."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, cast

from model.errors import UserError
from model.inference.search import SearchConfig
from model.inference.translator import Translator

from ..loading.model_names import REGISTRY
from ..runs.records import Report
from .caller import call
from .results import Comparison, Evaluation
from .texts import Location, References, Text, is_location, lines_of, texts_of

Model = Location | Translator  # Anything that MODEL can be, or what `load` has returned.
Settings = Mapping[str, Any]


def run(
    recipe: Location | Settings,
    out: Location | None = None,
    overrides: Settings | None = None,
    *,
    overwrite: bool = False,
) -> Report:
    """Prepare, train, average, evaluate and register. Call it again to resume.

    `recipe` is a built-in name, a YAML file, or a dict of what such a file would hold. `overrides` has dotted keys,
    such as {"train.steps": 200}. `out` is a folder or an s3:// address, by default runs/NAME.
    """
    return call("run", recipe=recipe, overrides=overrides or {}, out=_optional(out, "out"), overwrite=overwrite)


def finetune(
    model: Location,
    corpus: Location,
    out: Location | None = None,
    overrides: Settings | None = None,
    *,
    target: Location | None = None,
    languages: tuple[str, str] | None = None,
    from_language: str | None = None,
    to: str | None = None,
    overwrite: bool = False,
) -> Report:
    """Train a model further on a corpus, and score it before and after. Call it again to resume.

    With `target`, the two are line-aligned files. `languages` are by default the model's, among which `from_language`
    and `to` choose.
    """
    if languages is not None and (isinstance(languages, str) or len(languages) != 2):
        raise UserError('languages needs a source and a target. Write, for example, languages=("en", "de").')
    return call(
        "finetune",
        model=_location(model, "model"),
        corpus=_location(corpus, "corpus"),
        target=_optional(target, "target"),
        languages=languages,
        overrides=overrides or {},
        out=_optional(out, "out"),
        towards=(from_language, to),
        overwrite=overwrite,
    )


def load(
    model: Location,
    *,
    ensemble: Sequence[Location] = (),
    precision: str = "auto",
    engine: Literal["torch", "ctranslate2"] = "torch",
) -> Translator:
    """A translator, from a model folder, an s3:// address, models:/NAME@ALIAS, models:/NAME/VERSION or hf:NAME."""
    from ..loading.models import load_engine, load_translator

    if engine not in ("torch", "ctranslate2"):
        raise UserError(f"Unknown engine {engine!r}. Choose torch or ctranslate2.")
    members = [model, *([ensemble] if is_location(ensemble) else ensemble)]
    with ExitStack() as stack:
        locations = [stack.enter_context(_out_of_the_registry(_location(each, "model"))) for each in members]
        if engine == "torch":  # `load_engine` would also tune the allocator of the caller's process.
            return load_translator(locations[0], precision, locations[1:])
        return load_engine(locations, engine, precision)


def evaluate(
    model: Model,
    source: Text,
    reference: References,
    *,
    from_language: str | None = None,
    to: str | None = None,
    beam: int = 4,
    length_penalty: float = 0.6,
    split: bool = True,
    protect: bool = True,
    glossary: Location | None = None,
    tokenized: Literal["paper", "lowercased"] | None = None,
    robustness: bool = False,
) -> Evaluation:
    """Translate `source` and score it, as `raymt evaluate --json` does. A text is a file or a list of lines."""
    from pipeline.glossaries import read_glossary

    from ..metrics import evaluation

    if tokenized not in (None, "paper", "lowercased"):
        raise UserError(f"Unknown kind of BLEU {tokenized!r}. Choose paper or lowercased.")
    texts, search = texts_of(source, reference), SearchConfig(beam, length_penalty)
    translator = _translator(model).towards(from_language, to)
    result = evaluation.evaluate(
        translator,
        texts,
        search,
        split=split,
        protect=protect,
        glossary=read_glossary(_location(glossary, "glossary"), translator.languages) if glossary else None,
        tokenized=[tokenized] if tokenized else [],
        with_noise=robustness,
    )
    return cast(Evaluation, result.as_json())


def compare(
    a: Model | Text,
    b: Model | Text,
    *,
    reference: References,
    source: Text | None = None,
    from_language: str | None = None,
    to: str | None = None,
    language: str | None = None,
    beam: int = 4,
    examples: int = 5,
) -> Comparison:
    """Two systems' scores and a paired test, as `raymt compare --json` gives them.

    Each system is a model, which needs `source`, or its translations as a file or a list of lines.
    """
    from ..metrics import comparison

    texts = texts_of(source, reference)
    given = {"A": a, "B": b}
    names = [os.fspath(system) if is_location(system) else letter for letter, system in given.items()]
    systems: list[comparison.System] = []
    for name, system in zip(names, given.values(), strict=True):
        if not isinstance(system, Translator) and (not is_location(system) or os.path.isfile(system)):
            systems.append(lines_of(system, name, count=len(texts.references)))
        elif source is None:
            raise UserError(f"{name} is no file of translations. If it is a model, give it a source to translate.")
        else:
            systems.append(_translator(system).towards(from_language, to))
    result = comparison.compare_systems(
        names,
        systems,
        texts,
        has_sources=source is not None,
        language=language,
        fallback_language=to,
        examples=examples,
        beam=beam,
    )
    return cast(Comparison, result)


def _translator(model: Model) -> Translator:
    return model if isinstance(model, Translator) else load(model)


def _location(given: object, name: str) -> str:
    if not is_location(given):
        raise UserError(f"{name} should be a name or a path, not a {type(given).__name__}.")
    return os.fspath(given)


def _optional(given: Location | None, name: str) -> str | None:
    return None if given is None else _location(given, name)


@contextmanager
def _out_of_the_registry(location: str) -> Iterator[str]:
    """Another process fetches a registered model, since that sets MLflow's tracking address and variables."""
    if not location.startswith(REGISTRY):
        yield location
        return
    with tempfile.TemporaryDirectory() as scratch:
        call("download", location=location, into=(folder := os.path.join(scratch, "model")))
        yield folder
