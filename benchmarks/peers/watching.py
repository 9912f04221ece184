"""Running one contestant, and noting when each update ends and how much memory it holds."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from .contest import Contest, Contestant

ROOT = Path(__file__).resolve().parents[2]
SHARED = {
    "MALLOC_MMAP_MAX_": "0",  # raymt sets these three for itself, so everybody gets them.
    "MALLOC_TRIM_THRESHOLD_": str(2**34),
    "MALLOC_TOP_PAD_": str(2**26),
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "PYTHONUNBUFFERED": "1",
}


@dataclass
class Trace:
    seconds: list[float] = field(default_factory=list)  # When each update ended, from the start of the process.
    tokens: list[int] = field(default_factory=list)
    memory: int = 0  # Bytes: the PSS of the processes that train. The allocator keeps it at its peak.


def watch(contestant: Contestant, contest: Contest, out: Path, enough: Callable[[Trace], bool]) -> Trace:
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    command, trace = contestant.train(contest, out), Trace()
    threads = str(contest.cores // contestant.processes(contest))
    environment = os.environ | SHARED | {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}
    options: dict[str, Any] = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "errors": "replace",
    }
    began, parts = time.monotonic(), []
    with psutil.Popen(command, cwd=ROOT, env=environment, **options) as process, (out / "log").open("w") as log:
        try:
            for line in process.stdout:
                log.write(line)
                if found := contestant.step_line.search(line):
                    parts.append(int(found[1].replace(",", "")))
                if len(parts) == contestant.lines_an_update(contest):
                    trace.seconds.append(time.monotonic() - began)
                    trace.tokens.append(sum(parts))
                    parts = []
                    if enough(trace):
                        trainers = process.children(recursive=True) if contestant.processes(contest) > 1 else [process]
                        trace.memory = sum(each.memory_full_info().pss for each in trainers)
                        return trace
            if process.wait():
                raise SystemExit(f"{contestant.name} failed. See {log.name}.")
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(recursive=True), process):
                    each.kill()
    return trace
