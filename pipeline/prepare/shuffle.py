"""The hash partition, which brings equal pairs together and puts the corpus in a seeded order.

A shard is a range of the pairs' keys, and a partition a few neighbouring shards. Each task sorts its rows by key and
writes one file, with a slice for each of at most FAN_OUT buckets. While buckets are wider than a partition, another
round of tasks reads each bucket's slices and splits them further. So no task grows with the corpus, and requests grow
as n log n, where every partition reading from every chunk would take n².
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.storage.checksums import sealed

from . import chunks
from .chunks import RAW, deserialize, packed, serialize, text_bytes
from .cleaning import Drops, count_drops, is_kept, marked, where
from .listing import Listing
from .runner import Pass
from .work_folder import WorkFolder

FAN_OUT = 20
READERS = 8
# `source` and `target` are normalized, and `corpus` is a number.
KEYS = ("key", "source_key", "target_key")
KEYED = pa.schema([*RAW, ("corpus", pa.int32()), ("score", pa.float64()), *((key, pa.uint64()) for key in KEYS)])


@dataclass(frozen=True)
class Slice:
    """One bucket's rows in one task's file."""

    bucket: int
    name: str
    start: int
    size: int
    rows: int
    text_bytes: int


@dataclass(frozen=True)
class Scattered:
    slices: list[Slice]
    drops: Drops


@dataclass(frozen=True)
class Partitioning:
    shards: int
    shards_each: int  # In a partition.

    @classmethod
    def of(cls, pairs: int, size: int, shard_rows: int) -> "Partitioning":
        """`size` is the text's, in bytes."""
        shards = math.ceil(pairs / shard_rows)
        fitting = min(chunks.CHUNK_ROWS // shard_rows, chunks.CHUNK_CHARACTERS * shards // max(size, 1))
        return cls(shards, max(1, fitting))

    @property
    def partitions(self) -> int:
        return math.ceil(self.shards / self.shards_each)

    @property
    def widths(self) -> list[int]:
        """The partitions in a bucket after each round."""
        rounds = next(rounds for rounds in count(1) if FAN_OUT**rounds >= self.partitions)
        fan_out = next(fan_out for fan_out in count(1) if fan_out**rounds >= self.partitions)
        return [fan_out**left for left in reversed(range(rounds))]

    def shard_of(self, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
        return ((keys >> 32) * self.shards >> 32).astype(np.int64)

    def shards_in(self, partition: int) -> range:
        return range(self.shards)[partition * self.shards_each : (partition + 1) * self.shards_each]


def by_bucket(slices: Iterable[Slice]) -> dict[int, list[Slice]]:
    buckets = defaultdict(list)
    for each in slices:
        buckets[each.bucket].append(each)
    return dict(sorted(buckets.items()))


def merging_tasks(slices: Iterable[Slice]) -> list[Sequence[Slice]]:
    """Slices stay in the corpus's order, so that of equal pairs the first one read is kept."""
    return [task for bucket in by_bucket(slices).values() for task in packed(bucket)]


def partition_tasks(slices: Iterable[Slice], partitioning: Partitioning) -> list[Sequence[Slice]]:
    buckets = by_bucket(slices)
    return [buckets.get(partition, []) for partition in range(partitioning.partitions)]


def gather(slices: Sequence[Slice], work: WorkFolder) -> pa.Table:
    def read(each: Slice) -> pa.Table:
        return deserialize(work.read(each.name, each.start, each.size))

    with ThreadPoolExecutor(1 if work.folder.is_local else READERS) as readers:
        return pa.concat_tables([KEYED.empty_table(), *readers.map(read, slices)])


def deduplicate(table: pa.Table) -> pa.Table:
    """Sorts by key. Every round does it, so that a pair repeated a million times burdens no single task."""
    table = table.take(np.argsort(table["key"].to_numpy(), kind="stable"))
    keys = table["key"].to_numpy()
    repeated = np.zeros(len(keys), dtype=bool)
    repeated[1:] = keys[1:] == keys[:-1]
    return marked(table, {"duplicate": repeated})


@dataclass(frozen=True)
class Scatter:
    """Writes one round's files."""

    work: WorkFolder
    step: str
    partitioning: Partitioning
    width: int
    listing: Listing | None = None

    def __call__(self, number: int, deduplicated: pa.Table) -> Scattered:
        table = where(deduplicated.select(KEYED.names), is_kept(deduplicated))
        buckets = self.partitioning.shard_of(table["key"].to_numpy()) // (self.partitioning.shards_each * self.width)
        edges = [*np.unique(buckets, return_index=True)[1].tolist(), len(table)]
        name, content, slices = f"{self.step}/{number}", bytearray(), []
        for start, stop in pairwise(edges):
            rows = table.slice(start, stop - start)
            stored = sealed(serialize(rows))
            slices.append(Slice(int(buckets[start]), name, len(content), len(stored), len(rows), text_bytes(rows)))
            content += stored
        self.work.folder.write(name, pa.py_buffer(content))
        if self.listing:
            self.listing.write_dropped(f"{self.step}-duplicates", number, deduplicated)
        return Scattered(slices, count_drops(deduplicated))


def merging_pass(scatter: Scatter) -> Pass:
    work = scatter.work
    read = partial(gather, work=work)
    return Pass(scatter.step, work, "Buckets", {"deduplicate": deduplicate}, read, scatter)
