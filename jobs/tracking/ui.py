"""The MLflow UI, on the store that runs in this folder write to."""

import logging
import os
import socket
import sys

from model.errors import UserError

from .store import database, ready_store, tracking_uri, without_secrets

log = logging.getLogger("raymt")


def serve(port: int) -> None:
    if (uri := tracking_uri()).startswith("http"):
        print(f"MLFLOW_TRACKING_URI names a server. Open {without_secrets(uri)}")
        return
    if (path := database()) and not path.exists():
        raise UserError(f"There is no {path}. Run this where you ran `raymt run`, or set MLFLOW_TRACKING_URI.")
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise UserError(f"Port {port} is in use. Choose another with --port.")
    log.info(f"Open http://127.0.0.1:{port} in a few seconds. Ctrl-C stops the server.")
    # MLflow's defaults start about 15 processes and take 2 GB.
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment["MLFLOW_BACKEND_STORE_URI"] = ready_store()  # Any user can read a password on a command line.
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)
