"""One worker's micro-batches, made in the background a few updates before they are computed."""

from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from model.cuda.candidates import BatchBuilder, Batches, Update
from pipeline.loader.lanes import Cursor, LaneReader

UPDATES_AHEAD = 4


class WorkerShare(NamedTuple):
    groups: Update
    cursors: dict[int, Cursor]  # After this update. The reader itself is further on.
    budget: int
    batches: Batches


class Loader:
    def __init__(self, reader: LaneReader, batcher: BatchBuilder, budget: int) -> None:
        self.budget = budget
        self._batcher = batcher
        self._reader = reader
        self._thread = ThreadPoolExecutor(1, "loader")
        self._coming = deque(self._thread.submit(self._read) for _ in range(UPDATES_AHEAD))

    def next(self) -> WorkerShare:
        share = self._coming.popleft().result()
        self._coming.append(self._thread.submit(self._read))
        return self.fit(share)

    def shrink(self, budget: int, batcher: BatchBuilder) -> None:
        self._batcher = batcher  # First, so that whatever bears the new budget was made by it.
        self.budget = budget

    def fit(self, share: WorkerShare) -> WorkerShare:
        """The same pairs, under the present budget."""
        return share if share.budget == self.budget else self._share(share.groups, share.cursors)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _read(self) -> WorkerShare:
        return self._share(self._reader.next_pairs(), self._reader.cursors)

    def _share(self, groups: Update, cursors: dict[int, Cursor]) -> WorkerShare:
        budget = self.budget
        return WorkerShare(groups, cursors, budget, self._batcher(groups, budget))
