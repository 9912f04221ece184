"""From a MODEL argument (a folder, a storage URI, an MLflow URI or a hub name) to its folder and its translator."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from model.description import DamagedModel
from model.errors import UserError
from model.fingerprints import weights_digest
from model.translate.translator import Translator

from ..recipes.model_names import HUB, REGISTRY, recorded_name
from .ctranslate2_engine import DESCRIPTION, load_ctranslate2
from .hub import fetch_imported
from .marian import is_foreign
from .outside.opening import load_outside, refuse_outside

if TYPE_CHECKING:
    from pipeline.storage.folder import Folder

EngineName = Literal["torch", "ctranslate2"]
MODEL_FILES = (".json", ".safetensors", ".model", ".spm", ".bin", ".lookup")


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
    """A Marian, M2M-100 or NLLB model is converted on the way. The code that a registered model carries is not run."""
    refuse_outside(location)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if location.startswith(REGISTRY):
            from ..registry.registry import download

            path = download(location, scratch)
        elif location.startswith(HUB):
            path = fetch_imported(location)
        elif "://" in location:
            from pipeline.storage.folder import Folder  # It imports Arrow, which a local model can do without.

            path = stack.enter_context(local_copy(Folder.at(location)))
        else:
            path = Path(os.path.abspath(os.path.expanduser(location)))
        if is_foreign(path):
            from .importing import import_model

            path = import_model(path, scratch / "imported", may_cache="://" not in location)
        try:
            yield path
        except UserError as error:
            if not location.startswith(REGISTRY) or str(path) not in str(error):
                raise
            fault = error.fault if isinstance(error, DamagedModel) else str(error).partition(". ")[0]
            raise UserError(
                f"{fault.replace(str(path), location)}. Restore its files, or name another version."
            ) from error


def lineage(role: str, location: str, path: Path) -> dict[str, str]:
    """Names the model in `path` for MLflow. Its run is the one whose tag raymt.key has that value."""
    description = json.loads((path / "config.json").read_bytes())
    made_by = description.get("origin", {}).get("run")
    facts = {"model": recorded_name(location), "weights": weights_digest(path), "run_key": made_by}
    facts["licence"] = description.get("licence")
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
        translator = load_outside(locations, precision) or load_translator(locations[0], precision, locations[1:])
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
