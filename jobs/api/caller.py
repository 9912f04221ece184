"""Calling a function of `driver.py` in a process of its own.

A run's driver takes over signals, stdout and the environment, and Ray and MLflow keep global state. None of that may
touch the caller's process. The request is one line of JSON, and the replies are lines of JSON.
"""

import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from model.errors import UserError

log = logging.getLogger("raymt")

ROOT = Path(__file__).resolve().parents[2]
# Our folder comes first, whatever PYTHONPATH holds.
START = "import sys; sys.path.insert(0, sys.argv[1]); from jobs.api.driver import main; main()"
JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"


def call(function: str, **arguments: object) -> Any:
    """An exception meanwhile, such as KeyboardInterrupt, is passed on once the driver has saved its checkpoint."""
    request = _as_json({"function": function, "arguments": arguments, "caller": os.getpid()})
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [sys.executable, "-P", "-c", START, str(ROOT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            env=os.environ | _callers_ray(),
            start_new_session=True,  # Or a terminal's Ctrl-C would reach it twice.
        ) as driver,
    ):
        assert driver.stdin and driver.stdout
        try:
            with suppress(BrokenPipeError):  # Its output says why it has gone.
                driver.stdin.write(request.encode() + b"\n")
                driver.stdin.flush()
            outcome = _relay(driver.stdout)
        except BaseException:
            _stop(driver, driver.stdout)
            raise
        status = driver.wait()
        output.seek(0)
        return _result(outcome, status, output.read().decode(errors="replace"))


def _as_json(request: object) -> str:
    def plain(value: Any) -> object:
        if isinstance(value, os.PathLike):
            return os.fsdecode(value)
        if isinstance(value, Mapping):
            return dict(value)
        if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
            return value.tolist()
        raise TypeError(f"{value!r:.60} is a {type(value).__name__}")

    try:
        return json.dumps(request, default=plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise UserError(f"Settings can hold only text, paths, numbers, lists and dicts: {error}.") from None


def _callers_ray() -> dict[str, str]:
    """The variables with which the driver joins the Ray that this process is connected to, as a job of its own."""
    ray = sys.modules.get("ray")
    if not ray or not ray.is_initialized():
        return {}
    if ray.util.client.ray.is_connected():
        raise UserError("This process is a remote client of Ray. Run it on the cluster, with `ray job submit`.")
    context = ray.get_runtime_context()
    variables = {"RAY_ADDRESS": context.gcs_address}
    if runtime_env := dict(context.runtime_env):
        variables[JOB_CONFIG] = json.dumps({"runtime_env": runtime_env})
    return variables


def _relay(replies: Iterable[bytes]) -> dict[str, Any]:
    """Shows the messages, and returns the last reply."""
    outcome: dict[str, Any] = {}
    for line in replies:
        match reply := json.loads(line) if line.endswith(b"\n") else {}:
            case {"level": level, "message": text} if log.hasHandlers():
                log.log(level, text)
            case {"level": level, "message": text}:
                if level >= log.level:
                    print(f"Warning: {text}" if level >= logging.WARNING else text, file=sys.stderr, flush=True)
            case _:
                outcome = reply
    return outcome


def _stop(driver: "subprocess.Popen[bytes]", replies: Iterable[bytes]) -> None:
    """As at a terminal, a second interrupt stops it without a checkpoint."""
    while driver.poll() is None:
        with suppress(KeyboardInterrupt):
            driver.send_signal(signal.SIGINT)
            with suppress(Exception):  # Showing a message may be what failed.
                _relay(replies)
            driver.wait()


def _result(outcome: Mapping[str, Any], status: int, output: str) -> Any:
    match outcome:
        case {"result": result}:
            return result
        case {"refusal": message}:
            raise UserError(message)
        case {"os_error": details}:
            raise OSError(*details)
        case {"failure": summary, "traceback": trace}:
            error = RuntimeError(f"raymt did not foresee this: {summary}")
        case _:
            error, trace = RuntimeError(f"raymt's process ended with status {status}. Call again to resume."), output
    error.add_note(trace[-10_000:])
    raise error
