"""An MLflow server that outlives its machine: artifacts lie in the storage, and so do snapshots of its database."""

import argparse
import fcntl
import logging
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from jobs.cluster.snapshots import Store
from model.errors import UserError
from pipeline.storage.folder import Folder

log = logging.getLogger(__name__)

HOST = "127.0.0.1"  # MLflow asks for no password, so the only way in from outside is an SSH tunnel.
SAVE_SECONDS = 5


def listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def mlflow_server(database: Path, artifacts: Folder, port: int) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-m", "mlflow", "server", f"--host={HOST}", f"--port={port}", "--workers=1"]
    command += [f"--backend-store-uri=sqlite:///{database}", "--uvicorn-opts=--no-access-log"]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    environment = os.environ | quiet | {"MLFLOW_ARTIFACTS_DESTINATION": artifacts.uri}
    server = subprocess.Popen(command, env=environment, cwd=database.parent, process_group=0)
    try:
        yield server
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(20)
        with suppress(ProcessLookupError):  # A killed `mlflow server` leaves its web server holding the port.
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        deadline = time.monotonic() + 10
        while listening(port) and time.monotonic() < deadline:
            time.sleep(0.1)


def keep_saving(store: Store, server: subprocess.Popen[bytes], stopping: threading.Event) -> None:
    pause: float = SAVE_SECONDS
    while not stopping.wait(pause) and server.poll() is None:
        began = time.monotonic()
        try:
            store.save()
        except (UserError, OSError, sqlite3.Error) as error:
            log.warning("No snapshot was saved; trying again. %s", error)
        pause = min(max(SAVE_SECONDS, 10 * (time.monotonic() - began)), 120)  # A large store is copied less often.


@contextmanager
def sole_service(folder: Path) -> Iterator[None]:
    with (folder / "pid").open("a") as pid:
        try:
            fcntl.flock(pid, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"A tracking service already uses {folder}. Stop it, or give another --folder.") from None
        pid.truncate(0)
        print(os.getpid(), file=pid, flush=True)
        yield


def serve(storage: Folder, folder: Path, port: int) -> None:
    """Run until SIGTERM, Ctrl-C or a hang-up, and start the server again whenever it dies."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    with sole_service(folder):
        if listening(port):
            raise UserError(f"Port {port} is taken. Close the tunnel or server that has it, or give another --port.")
        (storage / "mlflow").write("writable", b"")  # A wrong bucket or role must fail now, not at the first snapshot.
        with closing(Store(folder, storage / "mlflow/store")) as store:
            while not stopping.is_set():
                with mlflow_server(store.database, storage / "mlflow/artifacts", port) as server:
                    while not listening(port) and not stopping.wait(0.2):
                        if server.poll() is not None:
                            raise UserError("`mlflow server` did not start. Its own message is above.")
                    log.info("MLflow is at http://%s:%d and is saved in %s.", HOST, port, storage / "mlflow")
                    (folder / "ready").touch()
                    keep_saving(store, server, stopping)
                    if not stopping.is_set():
                        log.warning("`mlflow server` died: starting it again.")
            store.save()


def stop(folder: Path) -> None:
    """End the service that uses `folder`, if there is one, and wait for its last snapshot."""
    with (folder / "pid").open("a+") as pid:
        try:
            fcntl.flock(pid, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pid.seek(0)
            os.kill(int(pid.read()), signal.SIGTERM)
            fcntl.flock(pid, fcntl.LOCK_EX)


def start(storage: Folder, folder: Path, port: int) -> None:
    """Serve in the background, in place of an earlier service. Return when MLflow answers."""
    stop(folder)
    (folder / "ready").unlink(missing_ok=True)
    command = [sys.executable, "-m", "jobs.cluster.tracking", "serve", f"--folder={folder}", f"--port={port}"]
    environment = os.environ | {"RAYMT_STORAGE": storage.uri}  # Any user can read a password on a command line.
    with (folder / "log").open("ab") as output:
        earlier = output.tell()
        service = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    while not (folder / "ready").exists():
        if service.poll() is not None:
            raise UserError((folder / "log").read_bytes()[earlier:].decode(errors="replace").strip())
        time.sleep(0.2)
    log.info("MLflow is at http://%s:%d. Its log is %s.", HOST, port, folder / "log")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jobs.cluster.tracking", description=__doc__)
    usual = os.environ.get("RAYMT_STORAGE")
    actions = parser.add_subparsers(dest="action", required=True)
    for name, purpose in ("serve", "run here"), ("start", "run in the background"), ("stop", "save, then stop"):
        action = actions.add_parser(name, help=purpose)
        action.add_argument("--folder", type=Path, default="~/.raymt/tracking", help="for the database's working copy")
        if name != "stop":
            described = "s3://BUCKET or a folder (default: RAYMT_STORAGE)"
            action.add_argument("storage", type=Folder.at, nargs="?" if usual else None, default=usual, help=described)
            action.add_argument("--port", type=int, default=5000)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    folder = arguments.folder.expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if arguments.action == "stop":
            stop(folder)
        elif arguments.action == "serve":
            serve(arguments.storage, folder, arguments.port)
        else:
            start(arguments.storage, folder, arguments.port)
    except (UserError, OSError, sqlite3.Error) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
