"""Versions and aliases in MLflow's model registry."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from model import Translator
from model.description import read_directions
from model.errors import UserError
from model.inference.search import SearchConfig

from .packaging import copy_package, requirements
from .store import database, mlflow_errors, ready_store, tracking_uri

JUDGED_TAG = "raymt.judged"
PROBE = ["A man sees two dogs.", ""]
LOAD_AND_PREDICT = """
import json, sys, mlflow
sys.excepthook = lambda kind, error, _: print(f"{kind.__name__}:", *str(error)[:500].split(), file=sys.stderr)
print(json.dumps(mlflow.pyfunc.load_model(sys.argv[1]).predict(*json.loads(sys.argv[2]))))
"""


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


def versions_of(name: str) -> list[ModelVersion]:
    return open_client().search_model_versions(f"name = '{name}'")  # The schema allows no quote in a name.


def find_version(name: str, tags: Mapping[str, str]) -> ModelVersion | None:
    return next((version for version in versions_of(name) if tags.items() <= version.tags.items()), None)


def _first_direction(folder: Path) -> dict[str, str]:
    source, target = read_directions(folder).trained[0]
    return {"source": source, "target": target}


def log_version(
    name: str, folder: Path, run_id: str, examples: list[str], tags: Mapping[str, str], card: str
) -> ModelVersion:
    client, text = open_client(), Schema([ColSpec("string")])
    params = [
        ParamSpec("beam", "long", SearchConfig.beam),
        ParamSpec("length_penalty", "double", SearchConfig.length_penalty),
        ParamSpec("source", "string", ""),
        ParamSpec("target", "string", ""),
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
            signature=ModelSignature(text, text, ParamSchema(params)),
            input_example=(examples, _first_direction(folder)),
            pip_requirements=requirements(),
        )
    try:
        client.create_registered_model(name)
    except MlflowException:  # Asking first would leave a moment in which another run could make it.
        if not client.search_registered_models(f"name = '{name}'"):
            raise
    return client.create_model_version(
        name, logged.model_uri, run_id, dict(tags), description=card, model_id=logged.model_id
    )


def check_in_fresh_process(version: ModelVersion, folder: Path) -> None:
    """MLflow will register a model that cannot be loaded, so try it as a user would before it gets an alias."""
    uri = f"models:/{version.name}/{version.version}"
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri()}
    with tempfile.TemporaryDirectory() as elsewhere:
        command = [sys.executable, "-c", LOAD_AND_PREDICT, uri, json.dumps([PROBE, _first_direction(folder)])]
        result = subprocess.run(command, cwd=elsewhere, env=environment, capture_output=True, text=True)
    if result.returncode:
        reason = (result.stderr.strip().splitlines() or ["no message"])[-1]
        raise UserError(f"{uri} does not load in a fresh process ({reason}), so it has no alias. Run again to retry.")
    translator = Translator.load(folder).towards(*read_directions(folder).trained[0])
    expected = (line.best[0].text for line in translator.translate_block(PROBE, SearchConfig()))
    if json.loads(result.stdout.splitlines()[-1]) != list(expected):
        raise UserError(f"{uri} translates differently from {folder}, so it has no alias. Delete it and run again.")


def champion_of(name: str) -> str | None:
    models = open_client().search_registered_models(f"name = '{name}'")
    version = open_client().get_registered_model(name).aliases.get("champion") if models else None
    return None if version is None else str(version)


def is_judged(version: ModelVersion) -> bool:
    return JUDGED_TAG in version.tags


def give_alias(version: ModelVersion, alias: str) -> None:
    client = open_client()
    client.set_registered_model_alias(version.name, alias, version.version)
    client.set_model_version_tag(version.name, version.version, JUDGED_TAG, alias)


def aliases_of(version: ModelVersion) -> list[str]:
    return list(open_client().get_model_version(version.name, version.version).aliases)


@contextmanager
def _looking_up(uri: str) -> Iterator[MlflowClient]:
    cure = "Check the name, and run this where mlflow.db is or set MLFLOW_TRACKING_URI."
    if (path := database()) and not path.exists():  # MLflow would create an empty one.
        raise UserError(f"Cannot find {uri}: there is no {path}. {cure}")
    with mlflow_errors(cure):
        yield open_client()


def version_uri(uri: str) -> str:
    """models:/NAME/3 for models:/NAME@champion."""
    name, _, alias = uri.removeprefix("models:/").partition("@")
    with _looking_up(uri) as client:
        return f"models:/{name}/{client.get_model_version_by_alias(name, alias).version}" if alias else uri


def download(uri: str, into: Path) -> Path:
    """The model folder inside a registered model."""
    with _looking_up(uri):
        root = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(into)))
        if not (root / "artifacts" / "model").is_dir():
            raise MlflowException(f"{uri} is not a model that raymt registered")
    return root / "artifacts" / "model"
