"""Starting as many workers as the run will have here, each to time the parts of its work."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from model.errors import UserError

from ..ray.session import LOOPBACK, PROJECT
from ..training.config import TrainConfig

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Rehearsal:
    config: TrainConfig
    workers: int
    threads: int
    gpus: list[str]  # One for each worker, or none.
    beam: int
    sentences: int  # That each worker searches.
    scratch: Path


class Timings(NamedTuple):
    """Of one worker, while all work at once."""

    hardware: str
    import_seconds: float  # Of the processor, until a fresh process has loaded PyTorch and the loop.
    setup_seconds: float  # Until the model and the kernels are built.
    gradient_seconds: float  # Of one update, as is the next.
    optimizer_seconds: float
    batching_seconds: float  # For each pair that is read, augmented and bucketed.
    loss_seconds: float  # For each target token, as are the next two.
    greedy_seconds: float
    beam_seconds: float
    memory_bytes: int  # Without the libraries' files, which all processes share.
    gpu_bytes: int


def rehearse(rehearsal: Rehearsal) -> list[Timings]:
    """By rank. The workers are fresh interpreters, so no code of the caller's is run again."""
    path = os.pathsep.join(filter(None, [str(PROJECT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | LOOPBACK | {"PYTHONPATH": path, "OMP_NUM_THREADS": str(rehearsal.threads)}
    environment |= {"CUDA_VISIBLE_DEVICES": ",".join(rehearsal.gpus), "TMPDIR": tempfile.gettempdir()}
    logs = [rehearsal.scratch / f"worker-{rank}.log" for rank in range(rehearsal.workers)]
    with ExitStack() as stack:
        workers = []
        for rank, log in enumerate(logs):
            command = [sys.executable, "-P", "-m", f"{__package__}.timing", str(rank)]
            streams = {
                "stdin": subprocess.PIPE,
                "stdout": subprocess.PIPE,
                "stderr": stack.enter_context(log.open("w")),
            }
            workers.append(stack.enter_context(subprocess.Popen(command, env=environment, **streams)))  # type: ignore[call-overload]
            stack.callback(workers[-1].kill)
        for worker in workers:
            worker.stdin.raw.write(pickle.dumps(rehearsal))
        while None in (codes := [worker.poll() for worker in workers]) and not any(codes):
            time.sleep(POLL_SECONDS)
        for code, log in zip(codes, logs, strict=True):
            if code:
                raise _failure(code, log)
        return [pickle.load(worker.stdout) for worker in workers]


def _failure(code: int, log: Path) -> UserError:
    said = log.read_text(errors="replace").strip().splitlines()
    cause = "it was killed, perhaps for want of memory" if code < 0 or not said else said[-1][:300]
    return UserError(f"A worker failed in the first updates ({cause}). The run would too: check `model` and `train`.")
