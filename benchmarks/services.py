"""Real servers on loopback, for the fault drill and the tests: a Ray cluster of two nodes, and MLflow."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import psutil
import requests

from jobs.ray.session import LOOPBACK, PROJECT, QUIET

HEAD, SECOND = "127.0.0.2", "127.0.0.3"  # Ray would replace 127.0.0.1 with the machine's outer address.


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(condition: Callable[[], object], seconds: float = 300, pause: float = 0.05) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} s.")
        time.sleep(pause)


def start(command: Sequence[str], log: Path, environment: Mapping[str, str]) -> psutil.Popen:
    with log.open("ab") as output:
        return psutil.Popen(command, cwd=log.parent, env=environment, stdout=output, stderr=subprocess.STDOUT)


def kill_tree(root: psutil.Popen) -> None:
    with suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    root.wait()


def training_workers(roots: Iterable[psutil.Process]) -> list[psutil.Process]:
    workers = []
    for process in (child for root in roots for child in root.children(recursive=True)):
        with suppress(psutil.Error):
            if "".join(process.cmdline()).startswith("ray::RayTrainWorker"):
                workers.append(process)
    return workers


def _answers(url: str) -> bool:
    try:
        return requests.get(url, timeout=5).ok
    except requests.RequestException:
        return False


@contextmanager
def serving(command: Sequence[str], health: str, log: Path, environment: Mapping[str, str]) -> Iterator[None]:
    server = start(command, log, environment)
    try:
        wait_until(lambda: server.poll() is not None or _answers(health), pause=0.3)
        if server.poll() is not None:
            raise RuntimeError(log.read_text())
        yield
    finally:
        kill_tree(server)


class MlflowServer:
    """Up inside a `with` block, and killed at its end. The store and the port stay, so it can come back."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.uri = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        command = [sys.executable, "-m", "mlflow", "server", "--port", str(self.port), "--workers", "1"]
        quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        command += ["--backend-store-uri", f"sqlite:///{self.folder}/mlflow.db"]
        self._serving = serving(command, f"{self.uri}/health", self.folder / "mlflow.log", os.environ | quiet)
        self._serving.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._serving.__exit__(None, None, None)


class RayCluster:
    """A head and a second node, with one CPU each. `environment` lets a driver join."""

    def __init__(self, folder: Path, gpus: int = 0) -> None:
        """The second node offers Ray `gpus`, whether it has them or not."""
        self.gpus = gpus
        self.folder, self.port, self.dashboard = folder, free_port(), free_port()
        self.nodes: list[psutil.Popen] = []
        self.environment = {
            **QUIET,
            **LOOPBACK,
            "HOME": str(folder),
            "PYTHONPATH": str(PROJECT),
            "RAY_ADDRESS": f"{HEAD}:{self.port}",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # Or Ray refuses a second node.
            "RAY_worker_niceness": "0",  # At Ray's 15, anything else on the machine would starve the workers.
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }

    def __enter__(self) -> Self:
        self.folder.mkdir()
        (self.folder / "ray_bootstrap_config.yaml").write_text("cluster_name: loopback\n")  # No metadata look-ups.
        self._scratch = tempfile.mkdtemp(prefix="raymt-", dir="/tmp")
        try:
            self._add(
                "--head",
                f"--node-ip-address={HEAD}",
                f"--port={self.port}",
                f"--dashboard-port={self.dashboard}",
                f"--temp-dir={self._scratch}",
            )
            self.add_node()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in reversed(self.nodes):
            kill_tree(node)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def add_node(self) -> None:
        self._add(f"--address={HEAD}:{self.port}", f"--node-ip-address={SECOND}", f"--num-gpus={self.gpus}")

    def kill_node(self) -> None:
        kill_tree(self.nodes.pop())

    def nodes_that_ran(self, task_name: str) -> set[str]:
        token = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
        answer = requests.get(f"http://127.0.0.1:{self.dashboard}/api/v0/tasks?limit=1000", headers=token, timeout=60)
        return {task["node_id"] for task in answer.json()["data"]["result"]["result"] if task_name in task["name"]}

    def _add(self, *options: str) -> None:
        log = self.folder / f"node-{secrets.token_hex(4)}.log"
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--num-cpus=1", "--num-gpus=0"]
        command += ["--object-store-memory=100000000", "--min-worker-port=0", "--max-worker-port=0", *options]
        environment = {k: v for k, v in (os.environ | self.environment).items() if k != "RAY_ADDRESS"}
        self.nodes.append(node := start(command, log, environment | {"PYTHONUNBUFFERED": "1"}))
        wait_until(lambda: node.poll() is not None or "Ray runtime started" in log.read_text())
        if node.poll() is not None:
            raise RuntimeError(log.read_text())
