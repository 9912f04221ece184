"""From the names that a user gives to models and glossaries, and from a model to its exports."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeGuard

from model.errors import UserError
from model.text.glossary import Glossary
from model.translate.arguments import GivenGlossary, check_language_names, glossary_of, is_given, items_of
from model.translate.translator import Translator

from ..interop.models import EngineName, load_engine, load_translator, open_model
from ..interop.outside.opening import load_outside
from ..recipes.model_names import REGISTRY
from .caller import call

Location = str | os.PathLike[str]


def is_location(given: object) -> TypeGuard[Location]:
    return isinstance(given, str | os.PathLike)


def as_location(given: object, name: str) -> str:
    if not is_location(given):
        raise UserError(f"{name} should be a name or a path, not a {type(given).__name__}.")
    return os.fspath(given)


@dataclass(frozen=True)
class ModelSpec:
    """A command's model, which is loaded only once the command's other arguments have been checked.

    A command owns its process, so it fetches a registered model itself and tunes the allocator. `load` does neither.
    """

    location: str
    ensemble: Sequence[str] = ()
    engine: EngineName = "torch"
    precision: str = "auto"

    @property
    def locations(self) -> list[str]:
        return [self.location, *self.ensemble]


Model = Location | Translator | ModelSpec


def load(
    model: Location,
    *,
    ensemble: Sequence[Location] = (),
    precision: str = "auto",
    engine: EngineName = "torch",
) -> Translator:
    """A translator, from a folder, an s3:// address, models:/NAME@ALIAS, models:/NAME/VERSION, hf:NAME or URL#NAME."""
    if engine not in ("torch", "ctranslate2"):
        raise UserError(f"Unknown engine {engine!r}. Choose torch or ctranslate2.")
    others = [ensemble] if is_location(ensemble) else items_of(ensemble, "ensemble", "a list of models")
    with ExitStack() as stack:
        locations = [stack.enter_context(_fetched(as_location(each, "model"))) for each in (model, *others)]
        if engine == "torch":  # `load_engine` would also tune the allocator of the caller's process.
            translator = load_outside(locations, precision) or load_translator(locations[0], precision, locations[1:])
        else:
            translator = load_engine(locations, engine, precision)
    return replace(translator, read_glossary=_read_glossary_file)


@contextmanager
def _fetched(location: str) -> Iterator[str]:
    """Another process fetches a registered model, since that sets MLflow's tracking address and variables."""
    if not location.startswith(REGISTRY):
        yield location
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = os.path.join(scratch, "model")
        call("download", location=location, into=folder)
        yield folder


def as_translator(model: Model, from_language: str | None, to: str | None) -> Translator:
    if isinstance(model, Translator):
        translator = model
    elif isinstance(model, ModelSpec):
        translator = load_engine(model.locations, model.engine, model.precision)
    else:
        translator = load(model)
    return translator.towards(from_language, to)


def read_glossary(file: Location | Mapping[str, str | None], languages: tuple[str, str]) -> Glossary:
    """The terms of a TSV, CSV, xlsx or TBX file, or of a dict, for translating the first language into the second."""
    check_languages(languages)
    return glossary_of(file, languages, _read_glossary_file)


def _read_glossary_file(location: str, languages: tuple[str, str]) -> Glossary:
    from pipeline import glossaries  # It imports Arrow, which translating standard input can do without.

    return glossaries.read_glossary(location, languages)


def as_glossary(given: GivenGlossary | None, translator: Translator) -> Glossary | None:
    return glossary_of(given, translator.languages, _read_glossary_file) if is_given(given) else None


def check_languages(languages: Sequence[str]) -> None:
    if isinstance(languages, str) or not isinstance(languages, Sequence) or len(languages) != 2 or not all(languages):
        raise UserError('languages needs a source and a target. Write, for example, languages=("en", "de").')
    check_language_names(*languages)


def export(model: str, to: Literal["ctranslate2", "transformers"], out: Path, int8: bool) -> None:
    # These import PyTorch, which the CTranslate2 engine can do without.
    from ..interop.to_ctranslate2 import export_ctranslate2
    from ..interop.to_transformers import export_transformers

    if int8 and to != "ctranslate2":
        raise UserError("--int8 needs --to ctranslate2.")
    with open_model(model) as folder:
        if to == "ctranslate2":
            export_ctranslate2(folder, out, int8)
        else:
            export_transformers(folder, out)
