"""Where MLflow keeps things: MLFLOW_TRACKING_URI, or else SQLite in the folder where the command was started."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from model.errors import UserError

_STARTED_IN = Path.cwd()
SQLITE = "sqlite:///"


def tracking_uri() -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE}mlflow.db"
    return SQLITE + str(_STARTED_IN / uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else uri


def database() -> Path | None:
    return Path(uri.removeprefix(SQLITE)) if (uri := tracking_uri()).startswith(SQLITE) else None


def without_secrets(text: str) -> str:
    """The addresses in `text`, without passwords and query strings."""
    return re.sub(r"(\w://)(?:[^/\s@]+@)?([^\s?]+)(?:\?\S*)?", r"\1\2", text)


def describe_failure(error: BaseException) -> str:
    reason = " ".join(str(error).split())
    if "Connection refused" in reason:
        reason = "connection refused"
    return without_secrets(f"MLflow at {tracking_uri()} failed ({reason[:200]}).")


@contextmanager
def mlflow_errors(cure: str) -> Iterator[None]:
    """MLflow passes on the errors of HTTP, SQL and storage libraries as they come."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{describe_failure(error)} {cure}") from error
