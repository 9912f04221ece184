"""Calling a function in a process of its own.

A run's driver takes over signals, stdout and the environment, and Ray and MLflow keep global state. None of that may
touch the caller's process. The request is one line of JSON, and the replies are lines of JSON.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from model.errors import UserError

ROOT = Path(__file__).resolve().parents[1]
# Our folder comes first, whatever PYTHONPATH holds.
START = "import sys; sys.path.insert(0, sys.argv[1]); from {module} import main; main()"
JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"

Show = Callable[[int, str], None]  # Gets a message's level and text.


class Child:
    """A process that calls `function` of `module`, whose `main` answers through `child_main.py`."""

    def __init__(
        self, module: str, function: str, arguments: Mapping[str, object], variables: Mapping[str, str]
    ) -> None:
        request = _as_json({"function": function, "arguments": arguments, "caller": os.getpid()})
        self._output = tempfile.TemporaryFile()  # noqa: SIM115  `__exit__` closes it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", START.format(module=module), str(ROOT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._output,
            env={**os.environ, **variables},
            start_new_session=True,  # Or a terminal's Ctrl-C would reach it twice.
        )
        assert self._process.stdin and self._process.stdout
        self._replies = self._process.stdout
        with suppress(BrokenPipeError):  # Its output says why it has gone.
            self._process.stdin.write(request.encode() + b"\n")
            self._process.stdin.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *outcome: Any) -> None:
        with self._output:
            self._process.__exit__(*outcome)

    def result(self, show: Show) -> Any:
        """Waits for it, and shows its messages meanwhile."""
        outcome = _relay(self._replies, show)
        status = self._process.wait()
        self._output.seek(0)
        return _result(outcome, status, self._output.read().decode(errors="replace"))

    def interrupt(self) -> None:
        self._process.send_signal(signal.SIGINT)

    def stop(self, show: Show) -> None:
        """As at a terminal, a second interrupt stops it without a checkpoint."""
        while self._process.poll() is None:
            with suppress(KeyboardInterrupt):
                self.interrupt()
                with suppress(Exception):  # Showing a message may be what failed.
                    _relay(self._replies, show)
                self._process.wait()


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


def callers_ray() -> dict[str, str]:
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


def _relay(replies: Iterable[bytes], show: Show) -> dict[str, Any]:
    """Shows the messages, and returns the last reply."""
    outcome: dict[str, Any] = {}
    for line in replies:
        match reply := json.loads(line) if line.endswith(b"\n") else {}:
            case {"level": level, "message": text}:
                show(level, text)
            case _:
                outcome = reply
    return outcome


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
