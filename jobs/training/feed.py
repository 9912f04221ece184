"""One worker's micro-batches, made in the background while the update before them is computed."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from model.batch import Batch
from model.config import ModelConfig
from model.learning.micro_batches import packed_batches, padded_batches
from pipeline.lanes import Cursor, LaneReader, Pair


class Share(NamedTuple):
    groups: list[list[Pair]]
    cursors: dict[int, Cursor]  # After this update. The reader itself is always one ahead.
    budget: int
    batches: list[Batch]


class Feed:
    def __init__(self, reader: LaneReader, config: ModelConfig, budget: int, packed: bool) -> None:
        self.budget = budget
        self._reader, self._config = reader, config
        self._batch = packed_batches if packed else padded_batches
        self._thread = ThreadPoolExecutor(1, "feed")
        self._coming = self._thread.submit(self._read)

    def next(self) -> Share:
        share, self._coming = self._coming.result(), self._thread.submit(self._read)
        return self.fit(share)

    def fit(self, share: Share) -> Share:
        """The same pairs, under the present budget."""
        return share if share.budget == self.budget else self._share(share.groups, share.cursors)

    def close(self) -> None:
        self._thread.shutdown()

    def _read(self) -> Share:
        return self._share(self._reader.next_update(), self._reader.cursors)

    def _share(self, groups: list[list[Pair]], cursors: dict[int, Cursor]) -> Share:
        budget = self.budget
        return Share(groups, cursors, budget, self._batch(groups, self._config, budget))
