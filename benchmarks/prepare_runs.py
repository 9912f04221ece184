"""Corpora of any size, and one watched `raymt prepare`."""

import gzip
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import psutil

from jobs.ray.session import PROJECT
from model.text.directions import Direction

from .processes import memory_of
from .services import kill_tree

Pairs = Sequence[tuple[str, str]]

GZIP_FILES = 100
PASSES = ("Checking", "Reading", "Cleaning", "Shuffling", "Learning", "Tokenizing", "Kept")


def write_corpus(
    base: Pairs, pairs: int, folder: Path, compressed: bool = False, languages: Direction = ("en", "de")
) -> None:
    """The first pairs of `base`. If it has too few, it is repeated, with the repetition's number on both sides."""

    def line(row: int, side: int) -> str:
        repetition, place = divmod(row, len(base))
        return f"{base[place][side]} {repetition}\n" if repetition else f"{base[place][side]}\n"

    folder.mkdir()
    parts = GZIP_FILES // 2 if compressed else 1
    for part in range(parts):
        for side, language in enumerate(languages):
            path, rows = (
                folder / f"part{part:02d}.{language}",
                range(pairs * part // parts, pairs * (part + 1) // parts),
            )
            with gzip.open(f"{path}.gz", "wb", compresslevel=1) if compressed else path.open("wb") as file:
                for start in range(0, len(rows), 10_000):
                    lines = (line(row, side) for row in rows[start : start + 10_000])
                    file.write("".join(lines).encode())


def write_recipe(folder: Path, corpus: str, languages: Direction = ("en", "de"), clean: bool = True) -> None:
    data = {"train": [corpus], "vocab_size": 32_000, "clean": clean}
    (folder / "recipe.yaml").write_text(json.dumps({"languages": languages, "data": data}))


@dataclass
class Measured:
    seconds: float = 0
    cpu_seconds: float = 0  # Of the whole machine, less this process.
    driver_seconds: float = 0
    memory: int = 0  # The peak of the summed PSS.
    disk: int = 0  # The peak of a local --out.
    passes: dict[str, float] = field(default_factory=dict)  # Seconds.


def _busy_seconds() -> float:
    machine, own = psutil.cpu_times(), psutil.Process().cpu_times()
    return machine.user + machine.nice + machine.system - own.user - own.system


def measure(
    folder: Path, out: str, environment: Mapping[str, str], kill_after: float = float("inf"), one_cpu: bool = False
) -> Measured:
    measured, began, busy, starts = Measured(), time.perf_counter(), _busy_seconds(), dict[str, float]()
    command = [sys.executable, "-m", "jobs", "prepare", "recipe.yaml", "--out", out]
    if one_cpu:
        command = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), *command]
    variables = os.environ | {"PYTHONPATH": str(PROJECT), **environment}
    driver = psutil.Popen(command, cwd=folder, env=variables, stderr=subprocess.PIPE, text=True)

    def listen() -> None:
        for line in driver.stderr:
            print(f"{time.perf_counter() - began:5.0f} s  {line}", end="", file=sys.stderr)
            if name := next((name for name in PASSES if line.startswith(name)), None):
                starts.setdefault(name, time.perf_counter())

    (listener := threading.Thread(target=listen)).start()
    while driver.status() != psutil.STATUS_ZOMBIE and time.perf_counter() - began < kill_after:
        measured.memory = max(measured.memory, memory_of(driver))
        with suppress(OSError):
            measured.disk = max(measured.disk, sum(path.stat().st_size for path in (folder / out).rglob("*")))
        time.sleep(0.5)
    measured.seconds, measured.cpu_seconds = time.perf_counter() - began, _busy_seconds() - busy
    measured.driver_seconds = sum(driver.cpu_times()[:2])
    kill_tree(driver)
    listener.join()
    if "Kept" not in starts and measured.seconds < kill_after:
        raise SystemExit("Preparation failed.")
    measured.passes = {name: end - start for (name, start), (_, end) in pairwise(starts.items())}
    return measured
