"""Checking that a version's files are still those that were registered."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from mlflow.entities.model_registry import ModelVersion

from model.description import DamagedModel
from model.errors import NewerFormat, UserError
from model.fingerprints import glossary_digest, weights_digest
from pipeline.prepare.training_sources import TrainingSources

from . import registry
from .packaging import package_name


class DamagedVersion(UserError):
    pass


@contextmanager
def checked_folder(version: ModelVersion) -> Iterator[Path]:
    """A copy of its model folder."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            folder = registry.download(registry.uri_of(version), Path(scratch))
        except registry.MissingFiles:
            raise _damaged(version, "its files are gone") from None
        if fault := _model_fault(version, folder) or _wrapper_fault(folder.parents[1]):
            raise _damaged(version, fault)
        yield folder


def _damaged(version: ModelVersion, fault: str) -> DamagedVersion:
    return DamagedVersion(
        f"{registry.uri_of(version)} is damaged: {fault}. Restore its files in MLflow's artifact store;"
        " or delete the version in MLflow's UI, and repeat its run's command to register it again."
    )


def _model_fault(version: ModelVersion, folder: Path) -> str | None:
    from model.folder import load_folder

    try:
        load_folder(folder)
        TrainingSources.load(folder)
    except NewerFormat:
        raise
    except DamagedModel as error:
        return error.fault.replace(f"The model in {folder}", "its model")
    except UserError:
        return "a file of its model is missing or unreadable"
    if (registered := version.tags.get(registry.WEIGHTS_TAG)) is None:
        return None
    if registered != weights_digest(folder):
        return "its weights are not those that were registered"
    if version.tags.get(registry.GLOSSARY_TAG) != glossary_digest(folder):
        return "its glossary is not the one that was registered"
    return None


def _wrapper_fault(root: Path) -> str | None:
    """What MLflow itself needs to load it."""
    try:
        flavor = yaml.safe_load((root / "MLmodel").read_bytes())["flavors"]["python_function"]
        package = root / flavor["code"] / flavor["config"]["package"]
        compile((root / Path(flavor["model_code_path"]).name).read_bytes(), "", "exec")
    except (OSError, LookupError, TypeError, ValueError, SyntaxError, yaml.YAMLError):
        return "MLflow's description of it is missing or unreadable"
    return None if package_name(package) == package.name else "its code is not what was registered"
