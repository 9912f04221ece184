"""`python -m jobs.cluster.tracking` with a real `mlflow server`, and a folder as the storage."""

import os
import socket
import subprocess
import sys

import psutil
import pytest
import requests
from machines import OFFLINE, PATIENCE, PROJECT, wait_for

from jobs.cluster.tracking import listening


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def tracking(tmp_path):
    def tracking(machine, *arguments):
        command = [sys.executable, "-m", "jobs.cluster.tracking", *arguments, f"--folder={tmp_path / machine}"]
        return subprocess.run(
            command, cwd=PROJECT, env=os.environ | OFFLINE, capture_output=True, text=True, timeout=PATIENCE
        )

    yield tracking
    for pid in tmp_path.glob("*/pid"):
        tracking(pid.parent.name, "stop")


@pytest.mark.slow
def test_the_service_outlives_its_server_and_saves_when_it_is_stopped(tracking, tmp_path, port):
    storage, models = tmp_path / "storage", f"http://127.0.0.1:{port}/api/2.0/mlflow/registered-models"
    started = tracking("head", "start", storage, f"--port={port}")
    assert started.returncode == 0, started.stderr
    assert "already uses" in tracking("head", "serve", storage).stderr

    (server,) = psutil.Process(int((tmp_path / "head/pid").read_text())).children()
    for process in (server.parent(), server):  # An S3 address may hold a password.
        assert str(storage) not in " ".join(process.cmdline())
    server.kill()
    wait_for(lambda: (tmp_path / "head/log").read_text().count("MLflow is at") == 2, "a second server")
    assert not (storage / "mlflow/store").exists(), "an empty store was saved"

    requests.post(f"{models}/create", json={"name": "last-second"}, timeout=PATIENCE).raise_for_status()
    assert tracking("head", "stop").returncode == 0
    assert not listening(port)

    assert tracking("laptop", "start", storage, f"--port={port}").returncode == 0
    assert requests.get(f"{models}/get?name=last-second", timeout=PATIENCE).ok
    assert tracking("laptop", "stop").returncode == 0
    assert len(list(storage.glob("mlflow/store/*"))) == 1, "only looking must not write"


def test_a_storage_that_cannot_be_written_fails_the_start(tracking, tmp_path, port):
    (tmp_path / "file").touch()
    result = tracking("head", "start", tmp_path / "file", f"--port={port}")
    assert result.returncode == 1
    assert f"Cannot write {tmp_path / 'file'}" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_server_that_already_has_the_port_is_not_mistaken_for_ours(tracking, tmp_path, port):
    with socket.create_server(("127.0.0.1", port)):
        result = tracking("head", "start", tmp_path / "storage", f"--port={port}")
    assert result.returncode == 1
    assert f"Port {port} is taken" in result.stderr


def test_the_services_do_not_import_torch():
    code = "import sys, jobs.cluster.spot, jobs.cluster.tracking; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=PROJECT).returncode == 0
