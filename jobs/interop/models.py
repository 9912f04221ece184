"""From a MODEL argument (a folder, a storage URI, an MLflow URI or a hub name) to its folder and its translator."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from model.errors import UserError
from model.text.glossary import GLOSSARY
from model.translate.translator import Translator

from ..recipes.model_names import HUB, REGISTRY, recorded_name
from .ctranslate2_engine import DESCRIPTION, load_ctranslate2
from .marian import is_foreign

if TYPE_CHECKING:
    from pipeline.storage.folder import Folder

EngineName = Literal["torch", "ctranslate2"]
MODEL_FILES = (".json", ".safetensors", ".model", ".spm", ".bin")


@contextmanager
def local_copy(stored: "Folder") -> Iterator[Path]:
    if stored.is_local:
        yield Path(stored.uri)
        return
    if not stored.exists("config.json"):
        raise UserError(f"{stored} is not a model folder: it has no config.json. A run leaves one in OUT/model.")
    stored = replace(stored, patient=True)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "model"
        path.mkdir()
        for name in stored.names():
            if name.endswith(MODEL_FILES):
                (path / name).write_bytes(stored.read(name))
        yield path


@contextmanager
def open_model(location: str) -> Iterator[Path]:
    """A Marian model is converted on the way. The code that a registered model carries is not run."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if location.startswith(REGISTRY):
            from ..registry.registry import download

            path = download(location, scratch)
        elif location.startswith(HUB):
            from .marian.hub import download_marian

            path = download_marian(location.removeprefix(HUB))
        elif "://" in location:
            from pipeline.storage.folder import Folder  # It imports Arrow, which a local model can do without.

            path = stack.enter_context(local_copy(Folder.at(location)))
        else:
            path = Path(os.path.abspath(os.path.expanduser(location)))
        if is_foreign(path):
            from .marian.importing import import_marian

            path = import_marian(path, scratch / "imported")
        yield path


def weights_digest(path: Path) -> str:
    with (path / "model.safetensors").open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def glossary_digest(path: Path) -> str | None:
    """With the weights', it tells one version of a model from another."""
    return hashlib.sha256((path / GLOSSARY).read_bytes()).hexdigest() if (path / GLOSSARY).is_file() else None


def lineage(role: str, location: str, path: Path) -> dict[str, str]:
    """Names the model in `path` for MLflow. Its run is the one whose tag raymt.key has that value."""
    made_by = json.loads((path / "config.json").read_bytes()).get("origin", {}).get("run")
    facts = {"model": recorded_name(location), "weights": weights_digest(path), "run_key": made_by}
    return {f"lineage.{role}.{key}": value for key, value in facts.items() if value}


def load_translator(location: str, precision: str = "auto", ensemble: Sequence[str] = ()) -> Translator:
    if precision == "int8":
        raise UserError("--precision int8 needs `translate --engine ctranslate2`.")
    with open_model(location) as path:
        if (path / DESCRIPTION).exists():
            raise UserError(
                f"{location} is an export. Use `translate --engine ctranslate2`, or the run's model folder."
            )
        translator = Translator.load(path, precision)
    if not ensemble:
        return translator
    return translator.ensemble(*(load_translator(other, precision) for other in ensemble))


def load_engine(locations: Sequence[str], engine: EngineName, precision: str, threads: int | None = None) -> Translator:
    """Several locations make an ensemble. For CTranslate2, a model that is not an export is exported on the fly."""
    if engine == "torch":
        translator = load_translator(locations[0], precision, locations[1:])
        from model.hardware import keep_freed_memory

        keep_freed_memory()
        return translator
    if len(locations) > 1:
        raise UserError("CTranslate2 runs no ensembles. Leave out --engine.")
    with open_model(locations[0]) as path, tempfile.TemporaryDirectory() as scratch:
        if (path / DESCRIPTION).exists():
            return load_ctranslate2(path, precision, threads)
        from .to_ctranslate2 import export_ctranslate2

        export_ctranslate2(path, Path(scratch) / "export", int8=precision == "int8")
        return load_ctranslate2(Path(scratch) / "export", precision, threads)
