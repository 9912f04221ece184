"""The life of a private Ray. test_demo.py watches its ports, and test_interruptions.py its last checkpoint."""

import os
import signal
import subprocess
import sys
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


def test_a_ray_that_cannot_start_is_an_error_and_leaves_its_cause_in_the_log(tmp_path):
    script = TWO_SESSIONS.replace('"ray.log"), 1', '"ray.log"), 0.5')  # Ray takes only whole CPUs.
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment(), input="", capture_output=True, text=True
    )
    assert "UserError: Ray did not start" in result.stderr
    assert "whole numbers" in (tmp_path / "ray.log").read_text()
