"""Lanes: endless streams of length-bucketed batches, each a pure function of the seed, the lane and a cursor.

Every epoch permutes the row groups and gives each lane an equal range of their rows. A lane reads its range one
window at a time, turns it into examples, augments them, buckets them by length and shuffles the batches. An update
takes one batch from each lane, so what it holds does not depend on how many workers read the lanes.
"""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from model.training.ragged import Ragged, RaggedPairs
from pipeline.shards import PreparedData

from .augmentation import Augmentation, augmented
from .bucketing import Indices, bucket, padded_budget
from .direction_sampling import Use, directed, tagged

ArrayPair = tuple[NDArray[np.int32], NDArray[np.int32]]

REMOTE_READERS = 8  # Requests at once, for each window.
MOST_COPIED = 2  # Times a window's size. Under heavier weights, a pair's copies share their ids.
MOST_VARIANTS = 8  # Of one pair in one window. Further copies repeat them.


@dataclass(frozen=True)
class LaneConfig:
    lanes: int
    tokens_per_update: int
    seed: int
    weights: Mapping[str, float] = field(default_factory=dict)  # How often, on average, an epoch shows a corpus.
    window: int = 65_536  # Pairs that a lane holds in memory.
    spread_copies: bool = True  # Keeps a weighted pair's copies in different batches.
    augmentation: Augmentation = field(default_factory=Augmentation)
    uses: tuple[Use, ...] = ()  # In place of `weights`, for a model of several directions or of tagged sources.

    @property
    def batch_tokens(self) -> int:
        return max(1, self.tokens_per_update // self.lanes)


class Cursor(NamedTuple):
    epoch: int = 0
    window: int = 0
    batch: int = 0


def _ragged(column: pa.ChunkedArray) -> Ragged:
    [lists] = column.chunks
    offsets = lists.offsets.to_numpy().astype(np.int64)
    return Ragged(lists.values.to_numpy(), offsets[:-1], np.diff(offsets))


def pairs_of(table: pa.Table) -> RaggedPairs:
    return RaggedPairs(_ragged(table["source_ids"]), _ragged(table["target_ids"]))


def _laid_out(table: pa.Table, rows: Indices) -> RaggedPairs:
    """Those rows end to end, so that a batch is one stretch of memory. Arrow copies them outside the interpreter."""
    if not 0 < len(rows) <= MOST_COPIED * len(table):
        return pairs_of(table).take(rows)
    with ThreadPoolExecutor(1) as copier:
        return pairs_of(copier.submit(table.select(["source_ids", "target_ids"]).take, rows).result())


class _Window(NamedTuple):
    pairs: RaggedPairs  # Batch after batch.
    edges: list[int]  # Batch i is the pairs from edges[i] to edges[i + 1].


def _rounds(copies: Indices, spread: bool, random: np.random.Generator) -> list[Indices]:
    """The rows, each as often as its `copies`, in rounds that are bucketed apart. Equal lengths would sort together."""
    rows, rounds = np.repeat(np.arange(len(copies)), copies), copies.max()
    if rounds <= 1 or not spread:
        return [rows]
    round_of = (np.arange(len(rows)) + random.integers(rounds, size=len(copies))[rows]) % rounds
    return [rows[round_of == number] for number in range(rounds)]


def _weights(table: pa.Table, weights: Mapping[str, float]) -> NDArray[np.float64]:
    corpora = table["corpus"].combine_chunks().dictionary_encode()
    return np.array([weights.get(name, 1.0) for name in corpora.dictionary.to_pylist()])[corpora.indices.to_numpy()]


def _as_variants(table: pa.Table, copies: Indices, rounds: list[Indices]) -> tuple[pa.Table, list[Indices]]:
    """A row for each copy of a pair, so that each is augmented in its own way; and the rounds, in those rows."""
    if (copies == 1).all():
        return table, rounds
    variants = np.minimum(copies, MOST_VARIANTS)
    firsts = variants.cumsum() - variants
    rounds = [firsts[rows] + number % variants[rows] for number, rows in enumerate(rounds)]
    return table.take(np.repeat(np.arange(len(table)), variants)).combine_chunks(), rounds


class Lane:
    """With an executor to read `ahead`, the next window is read and bucketed while this one is trained on."""

    def __init__(
        self, data: PreparedData, config: LaneConfig, index: int, cursor: Cursor, ahead: Executor | None = None
    ) -> None:
        self.data, self.config, self.index, self.cursor = data, config, index, cursor
        self._ahead = ahead
        self._tokenizer = data.tokenizer() if config.augmentation else None
        self._place: tuple[int, int] | None = None  # The epoch and the number of `_window`.
        self._window: _Window | None = None
        self._coming: dict[tuple[int, int], Future[_Window | None]] = {}
        self._read_ahead(cursor.epoch, cursor.window)

    def next_pairs(self) -> RaggedPairs:
        while True:
            epoch, number, batch = self.cursor
            if self._place != (epoch, number):
                coming = self._coming.pop((epoch, number), None)
                self._window = coming.result() if coming else self._load(epoch, number)
                self._place = epoch, number
                self._read_ahead(*self._after(epoch, number))
            window = self._window
            if window and batch + 1 < len(window.edges):
                self.cursor = Cursor(epoch, number, batch + 1)
                return window.pairs[window.edges[batch] : window.edges[batch + 1]]
            self.cursor = Cursor(*self._after(epoch, number))

    def _read_ahead(self, epoch: int, number: int) -> None:
        if self._ahead:
            self._coming[epoch, number] = self._ahead.submit(self._load, epoch, number)

    def _share(self, epoch: int) -> int:
        return (self.index + epoch) % self.config.lanes  # Rotating, so a lane finds rows even if there are few.

    def _rows(self, epoch: int) -> range:
        """This lane's part of the epoch's order."""
        total, share, lanes = self.data.manifest.kept, self._share(epoch), self.config.lanes
        return range(total * share // lanes, total * (share + 1) // lanes)

    def _windows(self, epoch: int) -> int:
        return math.ceil(len(self._rows(epoch)) / self.config.window)

    def _after(self, epoch: int, number: int) -> tuple[int, int]:
        return (epoch, number + 1) if number + 1 < self._windows(epoch) else (epoch + 1, 0)

    def _load(self, epoch: int, number: int) -> _Window | None:
        config, mine, windows = self.config, self._rows(epoch), self._windows(epoch)
        if not mine:
            return None
        start, stop = (mine.start + len(mine) * edge // windows for edge in (number, number + 1))
        table = self._read(epoch, start, stop)

        random = np.random.default_rng([config.seed, epoch, self._share(epoch), number])
        if config.uses:
            table, weights = directed(table, config.uses)
        else:
            weights = _weights(table, config.weights)
        copies = np.floor(weights + random.random(len(table))).astype(np.int64)
        if not copies.any():
            return None
        rounds = _rounds(copies, config.spread_copies, random)
        if self._tokenizer:
            table, rounds = _as_variants(table, copies, rounds)
            table = augmented(table, config.augmentation, self._tokenizer, self.data.manifest.max_length, random)
        if config.uses:
            table = tagged(table, config.uses)
        lengths, tokens = pairs_of(table).lengths, config.batch_tokens
        batches: list[Indices] = []
        for rows in rounds:
            rows = random.permutation(rows)
            batches += [
                rows[batch] for batch in bucket(lengths[0, rows], lengths[1, rows], tokens, padded_budget(tokens))
            ]
        shuffled = [batches[index] for index in random.permutation(len(batches))]
        edges = [0, *accumulate(map(len, shuffled))]
        return _Window(_laid_out(table, np.concatenate(shuffled)), edges)

    def _read(self, epoch: int, start: int, stop: int) -> pa.Table:
        """Rows `start` to `stop` of the epoch's order."""
        size, shard_rows = self.data.manifest.row_group, np.array(self.data.manifest.shard_rows)
        counts = np.ceil(shard_rows / size).astype(np.int64)
        shards = np.repeat(np.arange(len(counts)), counts)  # Of each row group, as are the next two.
        groups = np.arange(len(shards)) - np.repeat(np.cumsum(counts) - counts, counts)
        rows = np.minimum(size, shard_rows[shards] - groups * size)

        order = np.random.default_rng([self.config.seed, epoch]).permutation(len(groups))
        starts = np.concatenate([[0], np.cumsum(rows[order])])
        low = int(np.searchsorted(starts, start, side="right")) - 1
        high = int(np.searchsorted(starts, stop))
        runs = [(int(shard), groups[list(run)].tolist()) for shard, run in groupby(order[low:high], shards.__getitem__)]
        with ThreadPoolExecutor(1 if self.data.folder.is_local else REMOTE_READERS) as readers:
            tables = list(readers.map(lambda run: self.data.row_groups(*run), runs))
            window = pa.concat_tables(tables).slice(start - int(starts[low]), stop - start)
            return readers.submit(window.combine_chunks).result()


class LaneReader:
    """One worker's part of every update: whole lanes, or, with more workers than lanes, some rows of one."""

    def __init__(
        self,
        data: PreparedData,
        config: LaneConfig,
        rank: int = 0,
        workers: int = 1,
        cursors: Sequence[Cursor] = (),
        ahead: Executor | None = None,
    ) -> None:
        mine = range(rank % config.lanes, config.lanes, workers) if workers <= config.lanes else [rank % config.lanes]
        self._lanes = [Lane(data, config, index, cursors[index] if cursors else Cursor(), ahead) for index in mine]
        sharers = len(range(rank % config.lanes, workers, config.lanes))
        self._rows = slice(rank // config.lanes, None, sharers)

    def next_update(self) -> list[list[ArrayPair]]:
        return [list(pairs) for pairs in self.next_pairs()]

    def next_pairs(self) -> list[RaggedPairs]:
        """`next_update`, with no Python object for each sentence."""
        return [lane.next_pairs().take(self._rows) for lane in self._lanes]

    @property
    def cursors(self) -> dict[int, Cursor]:
        return {lane.index: lane.cursor for lane in self._lanes}
