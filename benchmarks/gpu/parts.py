"""The benchmark's parts. Run as a module, it does one, and prints each finding as a line of JSON."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch

from model.hardware import tune_process

from . import decoding, peer_training, rehearsal, training
from .workload import FULL, SMALL, Figures, Sizes


def run_tests(_: Sizes) -> Iterator[Figures]:
    """Without those that compile, which take minutes. The training parts hold compiled steps to the eager one."""
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=line",
        "-k",
        "not True and not compiled",
        "tests/model/test_gpu.py",
        *(["tests/model/test_triton_kernels.py"] if torch.cuda.is_available() else []),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    yield {"tests": [line for line in lines[:-1] if line.startswith(("FAILED", "ERROR"))] + lines[-1:]}
    if done.returncode:
        raise SystemExit(lines[-1] if lines else done.stderr)


class Part(NamedTuple):
    run: Callable[[Sizes], Iterator[Figures]]
    weight: int  # Its share of the time.


ON_A_GPU = {
    "profile": Part(training.profile, 30),
    "decoder": Part(decoding.compare, 55),
    "tests": Part(run_tests, 90),
    "base": Part(partial(training.time_candidates, "base"), 90),
    "big": Part(partial(training.time_candidates, "big"), 80),
    "peer-base": Part(partial(peer_training.time_peer, "base"), 60),
    "peer-big": Part(partial(peer_training.time_peer, "big"), 60),
}
REHEARSAL = {
    "shapes": Part(rehearsal.shapes, 1),
    "operations": Part(rehearsal.operations, 1),
    "batching": Part(rehearsal.batching, 1),
    "replay": Part(rehearsal.replay, 1),
}
PARTS = ON_A_GPU | REHEARSAL


def main(name: str, size: str) -> None:
    tune_process()
    for figures in PARTS[name].run(SMALL if size == "small" else FULL):
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
