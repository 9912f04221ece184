"""What a killed process leaves, and what `ps` shows. test_private_ray.py has Ray's processes."""

import os
import signal
import socket
import sys
from contextlib import suppress

import psutil
import pytest
from commands import RAYMT, TOY_MODEL, environment

from benchmarks.services import free_port, kill_tree, start, wait_until
from jobs.tracking import ui

FORKING_CALLER = """
import os, signal, time, raymt

def fork(*_):
    if os.fork() == 0:
        time.sleep(600)
        os._exit(0)

signal.signal(signal.SIGUSR1, fork)
raymt.load("models:/any@champion")
"""


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.slow
def test_a_killed_plan_leaves_no_sample(project, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("tmp")
    command = [*RAYMT, "plan", "toy.yaml", *TOY_MODEL]
    plan = start(command, project.folder / "plan.log", environment(TMPDIR=str(temporary)))
    try:
        wait_until(lambda: plan.poll() is not None or any(temporary.glob("*/*/worker-0.log")))
        assert any(temporary.rglob("*.parquet"))
    finally:
        kill_tree(plan)
    wait_until(lambda: not any(temporary.glob("raymt-*")), 60)
    assert not any(temporary.rglob("*.parquet"))


def test_the_driver_ends_with_a_killed_caller_whose_forked_helper_lives_on(tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as silent_mlflow:
        silent_mlflow.settimeout(120)
        uri = f"http://127.0.0.1:{silent_mlflow.getsockname()[1]}"
        variables = environment(MLFLOW_TRACKING_URI=uri, MLFLOW_HTTP_REQUEST_TIMEOUT="600", TMPDIR=str(temporary))
        caller = start([sys.executable, "-c", FORKING_CALLER], tmp_path / "log", variables)
        started = []
        try:
            with silent_mlflow.accept()[0]:
                [driver] = caller.children()
                caller.send_signal(signal.SIGUSR1)
                wait_until(lambda: len(caller.children()) == 2)
                started = caller.children()
                caller.kill()
                wait_until(lambda: has_ended(driver), 60)
                assert [has_ended(each) for each in started if each != driver] == [False]
        finally:
            kill_tree(caller)
            for process in started:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    assert not any(temporary.glob("raymt-*"))


def test_the_ui_keeps_a_databases_password_off_its_command_line(monkeypatch):
    uri, started = "postgresql://me:hunter2@127.0.0.1:1/mlflow", []
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setattr(os, "execve", lambda _, *process: started.extend(process))
    ui.serve(free_port())
    command, variables = started
    assert "hunter2" not in " ".join(command) and variables["MLFLOW_BACKEND_STORE_URI"] == uri
