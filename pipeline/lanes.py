"""Lanes: endless streams of length-bucketed batches, each a pure function of the seed, the lane and a cursor.

Every epoch permutes the row groups and gives each lane an equal range of their rows. A lane reads its range one
window at a time, buckets the window by length and shuffles the batches. An update takes one batch from each lane,
so what it holds does not depend on how many workers read the lanes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .bucketing import Indices, bucket, padded_budget
from .shards import PreparedData

Pair = tuple[NDArray[np.int32], NDArray[np.int32]]


@dataclass(frozen=True)
class LaneConfig:
    lanes: int
    tokens_per_update: int
    seed: int
    weights: Mapping[str, float] = field(default_factory=dict)  # How often, on average, an epoch shows a corpus.
    window: int = 65_536  # Pairs that a lane holds in memory.

    @property
    def batch_tokens(self) -> int:
        return max(1, self.tokens_per_update // self.lanes)


class Cursor(NamedTuple):
    epoch: int = 0
    window: int = 0
    batch: int = 0


class _Ragged:
    """A column of id lists as one flat array."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        lists = column.combine_chunks()
        self.ids, self.offsets = lists.values.to_numpy(), lists.offsets.to_numpy()
        self.lengths = np.diff(self.offsets).astype(np.int64) + 1  # With the end token.

    def take(self, rows: Indices) -> list[NDArray[np.int32]]:
        spans = zip(self.offsets[rows].tolist(), self.offsets[rows + 1].tolist(), strict=True)
        return [self.ids[start:stop] for start, stop in spans]


class Lane:
    def __init__(self, data: PreparedData, config: LaneConfig, index: int, cursor: Cursor) -> None:
        self.data, self.config, self.index, self.cursor = data, config, index, cursor
        self._loaded: tuple[int, int] | None = None
        self._batches: list[Indices] = []
        self._windows = 0

    def next_batch(self) -> list[Pair]:
        while True:
            epoch, window, batch = self.cursor
            if self._loaded != (epoch, window):
                self._load(epoch, window)
            if batch < len(self._batches):
                self.cursor = Cursor(epoch, window, batch + 1)
                rows = self._batches[batch]
                return list(zip(self._sources.take(rows), self._targets.take(rows), strict=True))
            self.cursor = Cursor(epoch, window + 1) if window + 1 < self._windows else Cursor(epoch + 1)

    def _load(self, epoch: int, window: int) -> None:
        config, total = self.config, self.data.manifest.kept
        share = (self.index + epoch) % config.lanes  # Rotating, so a lane finds rows even if there are few.
        first, size = total * share // config.lanes, total * (share + 1) // config.lanes - total * share // config.lanes
        self._loaded, self._windows, self._batches = (epoch, window), -(-size // config.window), []
        if size == 0:
            return
        table = self._read(epoch, first + size * window // self._windows, first + size * (window + 1) // self._windows)
        self._sources, self._targets = _Ragged(table["source_ids"]), _Ragged(table["target_ids"])

        random = np.random.default_rng([config.seed, epoch, share, window])
        corpora = table["corpus"].combine_chunks().dictionary_encode()
        weights = np.array([config.weights.get(name, 1.0) for name in corpora.dictionary.to_pylist()])
        copies = np.floor(weights[corpora.indices.to_numpy()] + random.random(len(table))).astype(np.int64)
        rows = random.permutation(np.repeat(np.arange(len(table)), copies))
        tokens = config.batch_tokens
        batches = bucket(self._sources.lengths[rows], self._targets.lengths[rows], tokens, padded_budget(tokens))
        self._batches = [rows[batches[index]] for index in random.permutation(len(batches))]

    def _read(self, epoch: int, start: int, stop: int) -> pa.Table:
        """Rows `start` to `stop` of the epoch's order."""
        size = self.data.manifest.row_group
        groups = [
            (shard, first // size, min(size, rows - first))
            for shard, rows in enumerate(self.data.manifest.shard_rows)
            for first in range(0, rows, size)
        ]
        order = np.random.default_rng([self.config.seed, epoch]).permutation(len(groups))
        starts = np.concatenate([[0], np.cumsum([groups[index][2] for index in order])])
        low, high = int(np.searchsorted(starts, start, side="right")) - 1, int(np.searchsorted(starts, stop))
        tables = [
            self.data.row_groups(shard, [group for _, group, _ in run])
            for shard, run in groupby((groups[index] for index in order[low:high]), key=lambda group: group[0])
        ]
        return pa.concat_tables(tables).slice(start - int(starts[low]), stop - start)


class LaneReader:
    """One worker's part of every update: whole lanes, or, with more workers than lanes, some rows of one."""

    def __init__(
        self, data: PreparedData, config: LaneConfig, rank: int = 0, workers: int = 1, cursors: Sequence[Cursor] = ()
    ) -> None:
        mine = range(rank % config.lanes, config.lanes, workers) if workers <= config.lanes else [rank % config.lanes]
        self._lanes = [Lane(data, config, index, cursors[index] if cursors else Cursor()) for index in mine]
        sharers = len(range(rank % config.lanes, workers, config.lanes))
        self._rows = slice(rank // config.lanes, None, sharers)

    def next_update(self) -> list[list[Pair]]:
        return [lane.next_batch()[self._rows] for lane in self._lanes]

    @property
    def cursors(self) -> dict[int, Cursor]:
        return {lane.index: lane.cursor for lane in self._lanes}
