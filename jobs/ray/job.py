"""Inside `ray job submit`: no result may be left in Ray's copy of the working directory."""

import json
import os
import shlex
import sys
from collections.abc import Sequence

import psutil

from model.errors import UserError
from pipeline.storage.uploads import as_submitted, is_uploaded

SHARED, SERVER = "/shared", "http://mlflow.example.com:5000"  # As in docs/jobs.md.
STOP_SECONDS = 300  # For a last checkpoint. `ray job stop` would kill after 3.
OUT_OPTIONS = ("--out", "--output", "-o")


def require_lasting(out: str | None = None, runs: str | None = None, stores: Sequence[str] = ()) -> None:
    """Call it before any work, with the places that the command will write to.

    `out` is a file or folder that the user named, `runs` the folder of runs, and `stores` MLflow's files.
    """
    lost = [place for place in (out, runs, *stores) if place and is_uploaded(_path(place))]
    if not lost:
        return
    variables = {name: os.environ[name] for name in ("RAYMT_RUNS", "MLFLOW_TRACKING_URI") if os.environ.get(name)}
    command, first, to_fill_in = _entrypoint(), "Submit", []
    if out and out in lost:
        if _is_called_from_python():
            first = f"Set `out` to {_on_shared(out)}, and submit"
        else:
            command = _with_out(command, out, _on_shared(out))
    if runs and runs in lost:
        variables["RAYMT_RUNS"] = _on_shared(runs)
    if out in lost or runs in lost:
        to_fill_in.append(f"storage that all nodes share for {SHARED}")
    if any(store in lost for store in stores):
        variables["MLFLOW_TRACKING_URI"] = SERVER
        to_fill_in.append(f"your MLflow server for {SERVER}")
        if os.environ.get("MLFLOW_REGISTRY_URI"):
            variables["MLFLOW_REGISTRY_URI"] = SERVER
    raise UserError(
        f"{' and '.join(map(_relative, lost))} would be lost with Ray's temporary copy of the working directory."
        f" {first} this instead, with {' and '.join(to_fill_in)}, and any other options that you gave Ray:"
        f" {_submit_line(variables, command)}"
    )


def _path(place: str) -> str:
    return os.path.expanduser(place.removeprefix("file://"))


def _relative(place: str) -> str:
    return as_submitted(os.path.realpath(_path(place)))


def _on_shared(place: str) -> str:
    return os.path.normpath(f"{SHARED}/{_relative(place)}")


def _is_called_from_python() -> bool:
    """`raymt.run` works in a child process of the user's script."""
    return sys.argv[0] == "-c"


def _entrypoint() -> list[str]:
    """As the user typed it."""
    if os.path.basename(sys.argv[0]) == "raymt":
        return ["raymt", *sys.argv[1:]]
    program, *arguments = psutil.Process(os.getppid()).cmdline() if _is_called_from_python() else sys.orig_argv
    return [os.path.basename(program), *arguments]


def _with_out(command: list[str], old: str, new: str) -> list[str]:
    joined = {f"{option}={old}": f"{option}={new}" for option in OUT_OPTIONS} | {f"-o{old}": f"-o{new}"}
    changed = [
        new if word == old and before in OUT_OPTIONS else joined.get(word, word)
        for before, word in zip(["", *command], command, strict=False)
    ]
    return changed if changed != command else [*command, "--out", new]  # `old` was the default.


def _submit_line(variables: dict[str, str], command: list[str]) -> str:
    """The submitter's shell fills in the commit."""
    variables = variables | {"RAYMT_COMMIT": "<commit>", "RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)}
    runtime_env = shlex.quote(json.dumps({"env_vars": variables})).replace("<commit>", "'$(git rev-parse HEAD)'")
    return f"ray job submit --working-dir . --runtime-env-json {runtime_env} -- {shlex.join(command)}"
