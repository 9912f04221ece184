"""Versions and aliases in MLflow's model registry."""

import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from model.description import read_directions, read_length_penalty
from model.errors import UserError
from model.search.engine import SearchConfig
from model.translate.requests import Request

from ..tracking.store import database, mlflow_errors, ready_store
from . import fresh_process
from .packaging import copy_package, requirements

JUDGED_TAG, BLEU_TAG, DATA_TAG = "raymt.judged", "raymt.valid_bleu", "raymt.data_fingerprint"
WEIGHTS_TAG, GLOSSARY_TAG = "raymt.weights", "raymt.glossary"
SETTINGS = "raymt.settings"  # In the logged model's metadata.
PROBE = ["A man sees two dogs.", ""]


class MissingFiles(UserError):
    pass


def open_client() -> MlflowClient:
    mlflow.set_tracking_uri(ready_store())
    return MlflowClient()


@contextmanager
def _quietly() -> Iterator[None]:
    """MLflow remarks on type hints, and tries the model on the example; neither is news to the user."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(record=True):
            yield
    finally:
        logging.disable(logging.NOTSET)


def _named(name: str) -> str:
    """A search's filter. A recipe's name has no quote, but a model that another tool registered may."""
    return f'name = "{name}"' if "'" in name else f"name = '{name}'"


def uri_of(version: ModelVersion) -> str:
    return f"models:/{version.name}/{version.version}"


def versions_of(name: str) -> list[ModelVersion]:
    search = partial(open_client().search_model_versions, _named(name))
    return _all_pages(search)


def model_names() -> list[str]:
    return sorted(model.name for model in _all_pages(open_client().search_registered_models))


def _all_pages(search: Callable[..., Any]) -> list[Any]:
    page = search()
    found = list(page)
    while page.token:
        page = search(page_token=page.token)
        found += page
    return found


def require_versions(name: str) -> list[ModelVersion]:
    """For a name that the user typed."""
    names = model_names()
    if name not in names:
        known = f"It has {', '.join(names[:20])}." if names else "It is empty."
        raise UserError(f"The registry has no model {name}. {known}")
    if not (versions := versions_of(name)):
        raise UserError(f"The registered model {name} has no version. `raymt run` makes one.")
    return versions


def find_version(name: str, tags: Mapping[str, str]) -> ModelVersion | None:
    """An empty value asks for a version without that tag."""
    matching = (each for each in versions_of(name) if all(each.tags.get(key, "") == tags[key] for key in tags))
    return next(matching, None)


def _first_direction(folder: Path) -> dict[str, str]:
    source, target = read_directions(folder).trained[0]
    return {"source": source, "target": target}


def log_version(
    name: str,
    folder: Path,
    run_id: str,
    examples: list[str],
    tags: Mapping[str, str],
    card: str,
    settings: Mapping[str, str] | None = None,
) -> ModelVersion:
    """It keeps its own `settings`, since its run may be continued with others."""
    client, text = open_client(), Schema([ColSpec("string")])
    params = [
        ParamSpec("beam", "long", SearchConfig.beam),
        ParamSpec("length_penalty", "double", read_length_penalty(folder)),
        ParamSpec("source", "string", ""),
        ParamSpec("target", "string", ""),
        ParamSpec("protect", "boolean", True),
        ParamSpec("details", "boolean", False),
    ]
    mlflow.set_experiment(experiment_id=client.get_run(run_id).info.experiment_id)
    with tempfile.TemporaryDirectory() as scratch, _quietly(), mlflow.start_run(run_id):
        package = copy_package(Path(scratch))
        logged = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("served_model.py")),
            artifacts={"model": str(folder)},
            code_paths=[str(package)],
            model_config={"package": package.name, "precision": "auto"},
            # To fit a schema of inputs, MLflow would drop all but the first string of each inner list.
            signature=ModelSignature(None, text, ParamSchema(params)),
            input_example=(examples, _first_direction(folder)),
            pip_requirements=requirements(),
            metadata={SETTINGS: dict(settings)} if settings else None,
        )
    try:
        client.create_registered_model(name)
    except MlflowException:  # Asking first would leave a moment in which another run could make it.
        if not client.search_registered_models(_named(name)):
            raise
    return client.create_model_version(
        name, logged.model_uri, run_id, dict(tags), description=card, model_id=logged.model_id
    )


def check_in_fresh_process(version: ModelVersion, folder: Path) -> None:
    """MLflow will register a model that cannot be loaded, so try it as a user would before it gets an alias."""
    uri, direction = uri_of(version), _first_direction(folder)
    from model import Translator

    translator = Translator.load(folder).towards(direction["source"], direction["target"])
    expected = [result.text for result in translator.translate_requests(map(Request, PROBE))]
    try:
        found = fresh_process.predict(uri, PROBE, direction)
    except fresh_process.LoadFailed as error:
        raise UserError(
            f"{uri} does not load in a fresh process ({error}), so it has no alias. Run again to retry."
        ) from None
    if found != expected:
        raise UserError(f"{uri} translates differently from {folder}, so it has no alias. Delete it and run again.")


def settings_of(version: ModelVersion) -> dict[str, str] | None:
    """None if the version was logged without settings."""
    with _quietly():
        return (mlflow.models.get_model_info(uri_of(version)).metadata or {}).get(SETTINGS)


def _is_missing(error: Exception) -> bool:
    return isinstance(error, MlflowException) and error.error_code == "RESOURCE_DOES_NOT_EXIST"


def run_of(version: ModelVersion) -> Run | None:
    """None if it has been deleted for good."""
    try:
        return open_client().get_run(version.run_id) if version.run_id else None
    except MlflowException as error:
        if not _is_missing(error):
            raise
        return None


def run_tags_of(uri: str) -> dict[str, str]:
    """Of the run that made a version, if that is known."""
    if not uri.startswith("models:/"):
        return {}
    name, _, number = version_uri(uri).removeprefix("models:/").partition("/")
    if not number.isdigit():
        return {}
    with looking_up(uri) as client:
        run = run_of(client.get_model_version(name, number))
    return run.data.tags if run else {}


def is_decided(version: ModelVersion) -> bool:
    return JUDGED_TAG in version.tags


def give_alias(version: ModelVersion, alias: str) -> None:
    client = open_client()
    client.set_registered_model_alias(version.name, alias, version.version)
    client.set_model_version_tag(version.name, version.version, JUDGED_TAG, alias)


def aliases_of(version: ModelVersion) -> list[str]:
    return list(open_client().get_model_version(version.name, version.version).aliases)


@contextmanager
def looking_up(uri: str) -> Iterator[MlflowClient]:
    cure = "Check the name, and run this where mlflow.db is or set MLFLOW_TRACKING_URI."
    if (path := database()) and not path.exists():  # MLflow would create an empty one.
        raise UserError(f"Cannot find {uri}: there is no {path}. {cure}")
    with mlflow_errors(cure):
        yield open_client()


def version_uri(uri: str) -> str:
    """models:/NAME/3 for models:/NAME@champion."""
    name, _, alias = uri.removeprefix("models:/").partition("@")
    with looking_up(uri) as client:
        return f"models:/{name}/{client.get_model_version_by_alias(name, alias).version}" if alias else uri


def download(uri: str, into: Path) -> Path:
    """The model folder inside a registered model."""
    with looking_up(uri):
        try:
            root = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(into)))
        except MlflowException as error:
            if not _is_missing(error):
                raise
            raise MissingFiles(f"Cannot find {uri}: {str(error)[:200]}. `raymt models` lists the versions.") from error
    if not (root / "artifacts" / "model").is_dir():
        raise MissingFiles(f"{uri} has lost its files, or is not a model that raymt registered. Name another version.")
    return root / "artifacts" / "model"
