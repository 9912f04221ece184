"""Ray Data's own hash shuffle against raymt's, which goes through storage: time and memory, on the same keyed rows.

    python -m benchmarks.ray_shuffle '*.en.gz' '*.de.gz'

Both end by sorting each partition and counting its distinct pairs. Ray's gets an object store of its default size.
"""

import argparse
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import ray.data

from jobs.ray import session as ray_session
from pipeline.prepare.chunks import CHUNK_ROWS
from pipeline.prepare.cleaning import is_kept
from pipeline.prepare.ray_data import run_on_ray
from pipeline.prepare.runner import Pass, Task
from pipeline.prepare.shuffle import (
    KEYED,
    Partitioning,
    Scatter,
    deduplicate,
    gather,
    merging_pass,
    merging_tasks,
    partition_tasks,
)
from pipeline.prepare.work_folder import WorkFolder
from pipeline.storage.folder import Folder

from .prepare import read_pairs
from .processes import memory_of


def keyed_rows(base: Path, number: int) -> pa.Table:
    table, random = pq.read_table(base), np.random.default_rng(number)
    table = table.take(random.integers(len(table), size=CHUNK_ROWS))
    keys = [random.integers(2**64, size=CHUNK_ROWS, dtype=np.uint64) for _ in range(3)]
    where = [pa.repeat("corpus.en", CHUNK_ROWS), np.arange(CHUNK_ROWS), np.zeros(CHUNK_ROWS, np.int32)]
    return pa.table([*table.columns, *where, pa.nulls(CHUNK_ROWS, pa.float64()), *keys], schema=KEYED)


def with_rays(folder: Path, chunks: int) -> int:
    numbers = ray.data.range(chunks, override_num_blocks=chunks)
    rows = numbers.map_batches(lambda ids: keyed_rows(folder / "base", int(ids["id"][0])), batch_size=None)
    counts = rows.repartition(chunks, keys=["key"]).map_batches(
        lambda table: {"pairs": [int(is_kept(deduplicate(table)).sum())]}, batch_format="pyarrow", batch_size=None
    )
    return sum(row["pairs"] for row in counts.take_all())


def with_ours(folder: Path, chunks: int) -> int:
    work, partitioning = WorkFolder(Folder.at(folder / f"work-{chunks}")), Partitioning(chunks, 1)

    def run(step: Pass, tasks: Sequence[Task]) -> list[Any]:
        return [receipt for _, receipt in sorted(run_on_ray(step, dict(enumerate(tasks)), lambda _: None).items())]

    tasks: Sequence[Task] = [[number] for number in range(chunks)]
    for number, width in enumerate(partitioning.widths):
        step = merging_pass(Scatter(work, f"shuffle{number}", partitioning, width))
        if not number:
            step = replace(step, read=lambda task: keyed_rows(folder / "base", task[0]))
        slices = [each for receipt in run(step, tasks) for each in receipt.slices]
        tasks = merging_tasks(slices)
    last = replace(step, name="count", read=partial(gather, work=work), write=lambda _, rows: int(is_kept(rows).sum()))
    return sum(run(last, partition_tasks(slices, partitioning)))


def measured(shuffle: Callable[[], int]) -> tuple[int, float, int]:
    """The pairs, the seconds, and the peak of the summed PSS."""
    peak, ended, driver = 0, threading.Event(), psutil.Process()

    def watch() -> None:
        nonlocal peak
        while not ended.wait(0.5):
            peak = max(peak, memory_of(driver))

    threading.Thread(target=watch, daemon=True).start()
    began, pairs = time.perf_counter(), shuffle()
    ended.set()
    return pairs, time.perf_counter() - began, peak


SHUFFLES = {"Ray's": (with_rays, None), "raymt's": (with_ours, ray_session.OBJECT_STORE_BYTES)}


def report(name: str, folder: Path, pairs: int) -> None:
    shuffle, store_bytes = SHUFFLES[name]
    with (
        patch.object(ray_session, "OBJECT_STORE_BYTES", store_bytes),
        ray_session.ray_session(folder / "ray.log", ray_session.usable_cores()),
    ):
        found, seconds, peak = measured(partial(shuffle, folder, pairs // CHUNK_ROWS))
    print(f"{name}: {found:,} pairs in {seconds:.0f} s and {peak / 1e9:.1f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("--pairs", type=int, nargs="+", default=[1_000_000, 10_000_000])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, sides = Path(scratch), zip(*read_pairs(args.source, args.target), strict=True)
        pq.write_table(pa.table(list(sides), names=["source", "target"]), folder / "base")
        for pairs in args.pairs:
            for name in SHUFFLES:
                # Ray keeps its first token for as long as a process lives.
                process = multiprocessing.get_context("fork").Process(target=report, args=(name, folder, pairs))
                process.start()
                process.join()


if __name__ == "__main__":
    main()
