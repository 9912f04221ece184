"""Where MLflow keeps things: MLFLOW_TRACKING_URI, or else SQLite in the folder where the command was started."""

import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from model.errors import UserError
from pipeline.storage.addresses import without_secrets
from pipeline.storage.retrying import retry
from pipeline.storage.uploads import is_uploaded

from ..ray.job import require_lasting
from . import sqlite_store

T = TypeVar("T")

# As urllib3 and MLflow word a server that is down, overloaded or gone in mid-answer.
_DOWN = re.compile(
    r"connection (refused|aborted|reset|broken)|max retries exceeded|timed out"
    r"|(error code|httperror:?) (429|50[234])|50[234] server error",
    re.IGNORECASE,
)
STARTED_IN = Path.cwd()
SQLITE = "sqlite:///"
UNITY_CATALOG = ("databricks", "uc:")
_LOCAL = re.compile(r"^(sqlite(\+\w+)?:///|file:(//)?)")
_ready: set[Path] = set()
_readying = threading.Lock()


def tracking_uri() -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"
    return SQLITE + str(STARTED_IN / uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else uri


def database() -> Path | None:
    uri = tracking_uri()
    return Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None


def local_files() -> list[str]:
    """The databases and folders that MLflow would write to itself, with no server between."""
    uris = dict.fromkeys(filter(None, [tracking_uri(), os.environ.get("MLFLOW_REGISTRY_URI")]))
    paths = (_LOCAL.sub("", uri) for uri in uris if not uri.startswith(UNITY_CATALOG))
    return [str(STARTED_IN / path) for path in paths if "://" not in path]


def require_lasting_artifacts(experiment: str) -> None:
    """With a database such as PostgreSQL and no server, a new experiment keeps its files in the current folder."""
    if not is_uploaded(str(STARTED_IN)) or database() or tracking_uri().startswith(("http", *UNITY_CATALOG)):
        return
    from mlflow import MlflowClient

    with mlflow_errors("Check MLFLOW_TRACKING_URI."):
        found = MlflowClient(tracking_uri()).get_experiment_by_name(experiment)
    require_lasting(stores=[found.artifact_location if found else str(STARTED_IN / sqlite_store.ARTIFACTS)])


def ready_store() -> str:
    """The tracking URI, once a local store has been made, or has followed its folder's move."""
    with _readying:
        if (path := database()) and path not in _ready:
            if path.exists() and path.stat().st_size:
                with suppress(sqlite3.Error):  # MLflow says what is wrong with a store, and a read-only one may do.
                    sqlite_store.follow_move(path)
            else:
                with suppress(FileExistsError):
                    sqlite_store.create(path)
            _ready.add(path)
    return tracking_uri()


def require_registry() -> None:
    """Said before training, not after it."""
    for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        if os.environ.get(variable, "").startswith(UNITY_CATALOG):
            raise UserError(
                f"{variable} names Databricks or Unity Catalog, where raymt cannot register a model. Name an MLflow"
                " server or a database, or stop short of registering with `raymt train` and `raymt average`."
            )
    if (path := database()) and not path.exists():
        return
    cure = "Mend that or set another MLFLOW_TRACKING_URI; or stop short of registering with `raymt train`."
    if path and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        raise UserError(f"{path} is read-only, so no model could be registered. {cure}")
    try:
        _try_registry()
    except Exception as error:
        if not _is_down(error):  # A run outlasts an outage.
            raise UserError(f"{describe_failure(error)} No model could be registered there. {cure}") from error


def _try_registry() -> None:
    """Reads what registering writes. A server older than MLflow 3 has no logged models."""
    from mlflow import MlflowClient

    client = MlflowClient(ready_store())
    client.search_registered_models(max_results=1)
    experiments = [each.experiment_id for each in client.search_experiments(max_results=1)]
    client.search_logged_models(experiments or ["0"], max_results=1)


def _is_down(error: BaseException | None, _: bool = False) -> bool:
    return error is not None and (bool(_DOWN.search(str(error))) or _is_down(error.__cause__))


def describe_failure(error: BaseException) -> str:
    reason = without_secrets(" ".join(str(error).split()))
    if "Connection refused" in reason:
        reason = "connection refused"
    return without_secrets(f"MLflow at {tracking_uri()} failed ({reason[:200]}).")


def retry_mlflow(attempt: Callable[[], T]) -> T:
    """For a server that has answered before. `attempt` must be safe to repeat."""
    return retry(attempt, f"MLflow at {without_secrets(tracking_uri())}", _is_down)


@contextmanager
def mlflow_errors(cure: str) -> Iterator[None]:
    """MLflow passes on the errors of HTTP, SQL and storage libraries as they come."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{describe_failure(error)} {cure}") from error
