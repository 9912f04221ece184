"""The private Ray's forked workers."""

import json
import subprocess
import sys

import pytest
from commands import environment

from jobs.runtime.ray_internals.fork_client import can_be_forked

TWO_SESSIONS = """
import json, os, sys, time
from pathlib import Path
import psutil
from jobs.runtime.ray_session import preloading, ray_session

def look():
    import random
    return {
        "preloaded": "wave" in sys.modules,
        "variable": os.environ.get("GIVEN"),
        "parent": os.getppid(),
        "random": random.random(),
    }

seen = []
for server_dies in (False, True):
    with preloading(["wave"]), ray_session(Path("ray.log"), 1):
        import ray

        def ask(value):
            return ray.get(ray.remote(look).options(runtime_env={"env_vars": {"GIVEN": value}}).remote())

        seen.append(ask("first"))
        if server_dies:
            psutil.Process(seen[-1]["parent"]).kill()
        seen.append(ask("second"))
        started = psutil.Process().children(recursive=True)
    alive = psutil.wait_procs(started, timeout=5)[1]
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
print(json.dumps(seen))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_workers_are_forked_in_each_session_of_a_process_and_start_without_the_server_too(tmp_path):
    command = [sys.executable, "-c", TWO_SESSIONS]
    seen = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment(), timeout=600))
    assert [each["variable"] for each in seen] == ["first", "second"] * 2
    assert [each["preloaded"] for each in seen[1::2]] == [True, False]
    assert seen[0]["parent"] == seen[1]["parent"] and seen[0]["random"] != seen[1]["random"]


@pytest.mark.parametrize(
    "context",
    [{"env_vars": {"PYTHONPATH": "elsewhere"}}, {"py_executable": "another"}, {"command_prefix": ["cd", "there"]}],
)
def test_a_worker_that_needs_another_python_is_not_forked(context):
    usual = {"env_vars": {"A": "b"}, "py_executable": sys.executable, "command_prefix": []}
    assert can_be_forked(usual) and not can_be_forked(usual | context)
