"""Loading a registered model as a user would: in a process of its own, in another folder, with none of our code.

Most of that is importing libraries, which can begin before the model is known.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from ..tracking.store import database, tracking_uri

LOAD_AND_PREDICT = """
import importlib, json, os, sys
sys.excepthook = lambda kind, error, _: print(f"{kind.__name__}:", *str(error)[:500].split(), file=sys.stderr)
import mlflow.pyfunc
for module in sys.argv[1:]:
    importlib.import_module(module)
uri, lines, params = json.load(sys.stdin)
print(json.dumps(mlflow.pyfunc.load_model(uri).predict(lines, params)), flush=True)
os._exit(0)
"""
DATABASE_MODULES = ("mlflow.store.tracking.sqlalchemy_store", "mlflow.store.model_registry.sqlalchemy_store")

_waiting: list[subprocess.Popen[str]] = []


class LoadFailed(Exception):
    """With the last thing that the process said."""


@contextmanager
def warming_up() -> Iterator[None]:
    """Starts the process for the block's next `predict`, unless one is waiting already."""
    if _waiting:
        yield
        return
    command = [sys.executable, "-c", LOAD_AND_PREDICT, "torch", *(DATABASE_MODULES if database() else ())]
    environment = os.environ | {"MLFLOW_TRACKING_URI": tracking_uri(), "TMPDIR": tempfile.gettempdir()}
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as elsewhere,
        subprocess.Popen(
            command, cwd=elsewhere, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, text=True
        ) as process,
    ):
        _waiting.append(process)
        try:
            yield
        finally:
            _waiting.clear()
            process.kill()


def predict(uri: str, lines: list[str], params: dict[str, str]) -> list[str]:
    with warming_up():
        process = _waiting.pop()
        printed, errors = process.communicate(json.dumps([uri, lines, params]))
    if process.returncode:
        raise LoadFailed((errors.strip().splitlines() or ["no message"])[-1])
    return json.loads(printed.splitlines()[-1])
