"""The life of a private Ray. test_demo.py watches its ports, and test_interruptions.py its last checkpoint."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from commands import environment

from benchmarks.services import wait_until

TWO_SESSIONS = """
import os, signal
from pathlib import Path
from jobs.ray.session import ray_session

signal.signal(signal.SIGTERM, lambda *_: None)
answers = os.fdopen(os.dup(1), "w", buffering=1)
for _ in range(2):
    with ray_session(Path("ray.log"), 1):
        import ray

        while input() == "home":
            print(ray.get(ray.remote(lambda: os.environ["HOME"]).remote()), file=answers)
"""


def have_ended(processes):
    alive = psutil.wait_procs(processes, timeout=0)[1]
    return all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


@pytest.mark.slow
def test_it_outlives_a_sigterm_to_the_group_and_leaves_nothing_after_its_end_or_a_sigkill(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command = [sys.executable, "-c", TWO_SESSIONS]
    driver = psutil.Popen(command, cwd=tmp_path, env=environment(), process_group=0, **pipes)

    def home_of_a_worker():
        driver.stdin.write("home\n")
        return Path(driver.stdout.readline().strip())

    try:
        first_home = home_of_a_worker()
        assert (first_home / "ray_bootstrap_config.yaml").exists()  # Or Ray asks the clouds' metadata services.
        os.killpg(driver.pid, signal.SIGTERM)
        assert home_of_a_worker() == first_home
        first_processes = driver.children(recursive=True)

        driver.stdin.write("end\n")
        second_home = home_of_a_worker()
        assert not first_home.parent.exists() and have_ended(first_processes)
        second_processes = driver.children(recursive=True)
    finally:
        driver.kill()
        driver.communicate()
    wait_until(lambda: not second_home.parent.exists() and have_ended(second_processes))


WITHOUT_A_LOG_FILE = """
import time
from jobs.cleanup import private_tempdir
from jobs.ray.session import ray_session

with private_tempdir(), ray_session(None, {cpus}):
    import ray

    open("started", "w").close()
    while True:
        ray.get(ray.put(time.sleep(0.1)))
"""


def start_driver(folder, cpus=1):
    (folder / "tmp").mkdir()
    command = [sys.executable, "-c", WITHOUT_A_LOG_FILE.format(cpus=cpus)]
    variables = environment(TMPDIR=str(folder / "tmp"), RAYMT_CACHE=str(folder / "cache"))
    return psutil.Popen(command, cwd=folder, env=variables, stderr=subprocess.PIPE, text=True)


def raylet_of(driver):
    """In the middle of `exec`, a process has its new name and no environment yet."""
    with suppress(psutil.NoSuchProcess):
        children = driver.children(recursive=True)
        return next((each for each in children if each.name() == "raylet" and each.environ()), None)


def processes_at_home(home):
    """Orphans too."""
    processes = psutil.process_iter(["environ"])
    return [each for each in processes if (each.info["environ"] or {}).get("HOME") == str(home)]


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["the driver, while Ray starts", "the raylet"])
def test_a_sigkill_is_reported_and_leaves_nothing_but_the_log(tmp_path, victim):
    driver = start_driver(tmp_path)
    try:
        wait_until(lambda: raylet_of(driver))
        home = Path(raylet_of(driver).environ()["HOME"])
        if victim == "the raylet":
            wait_until((tmp_path / "started").exists)
            raylet_of(driver).kill()
            assert driver.wait(120) == 1
    finally:
        with suppress(psutil.NoSuchProcess):
            driver.kill()
    [message] = driver.communicate()[1].splitlines()
    assert message.startswith("Error: Ray's node on this machine died") and f"{tmp_path}/cache/ray.log" in message
    assert (tmp_path / "cache" / "ray.log").exists()
    wait_until(lambda: not home.parent.exists() and not any((tmp_path / "tmp").iterdir()), 60)
    assert processes_at_home(home) == []


def test_a_ray_that_cannot_start_is_an_error_and_leaves_its_cause_in_the_log(tmp_path):
    driver = start_driver(tmp_path, cpus=0.5)  # Ray takes only whole CPUs.
    assert "UserError: Ray did not start" in driver.communicate()[1]
    assert "whole numbers" in (tmp_path / "cache" / "ray.log").read_text() and not any((tmp_path / "tmp").iterdir())
