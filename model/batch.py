"""Token ids into the tensors that the model reads: a sentence to a row, or several packed into each."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .config import ModelConfig

Ids = Sequence[int] | NDArray[np.int32]  # A sentence, without start or end token.
Pair = tuple[Ids, Ids]
BatchRow = Sequence[Pair]


class Side(NamedTuple):
    ids: Tensor  # [B, T]
    positions: Tensor  # [B, T], from 0 in each sentence
    sentences: Tensor  # [B, T], the number of the token's sentence, from 1; padding is 0

    def to(self, device: torch.device) -> "Side":
        return Side(*(_send(tensor, device) for tensor in self))


class Batch(NamedTuple):
    source: Side  # each sentence followed by the end token
    target: Side  # each sentence behind the start token
    labels: Tensor  # [N], each target sentence, without a forced tag, followed by the end token
    real: Tensor  # [N], where in the flattened [B, T] each label belongs

    @property
    def padded_tokens(self) -> int:
        return max(self.source.ids.numel(), self.target.ids.numel())

    def to(self, device: torch.device) -> "Batch":
        return self._map(lambda tensor: _send(tensor, device))

    def pin_memory(self) -> "Batch":
        """From pinned memory, `to` copies in the background."""
        return self._map(Tensor.pin_memory)

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        source, target = Side(*map(change, self.source)), Side(*map(change, self.target))
        return Batch(source, target, change(self.labels), change(self.real))


def _send(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.to(device, non_blocking=tensor.is_cpu)  # The other way, the host would read too early.


def _lay_out(rows: Sequence[Sequence[Ids]], end_id: int, multiple: int) -> tuple[Side, Tensor]:
    """The rows' sentences, each followed by the end token, and the flat index of every real token."""
    sentences = [sentence for row in rows for sentence in row]
    lengths = np.array([len(sentence) + 1 for sentence in sentences])
    row_lengths = np.add.reduceat(lengths, np.cumsum([0] + [len(row) for row in rows[:-1]]))
    width = math.ceil(int(row_lengths.max()) / multiple) * multiple
    real = np.flatnonzero(np.arange(width) < row_lengths[:, None])
    ends = np.cumsum(lengths)

    grid = np.zeros((3, len(rows) * width), dtype=np.int64)
    grid[0, real] = np.insert(np.concatenate(sentences), np.cumsum(lengths - 1), end_id)
    grid[1, real] = np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)
    grid[2, real] = np.repeat(np.arange(1, len(sentences) + 1), lengths)
    planes = [torch.from_numpy(plane.reshape(len(rows), width)) for plane in grid]
    return Side(*planes), torch.from_numpy(real)


def as_trained(source: list[int], target: list[int], config: ModelConfig) -> tuple[list[int], list[int]]:
    """A translator puts the target language's tag first in the source. A forced tag belongs in the target."""
    if config.forced_tag:
        return source[1:], source[:1] + target
    return source, target


def source_side(sentences: Sequence[Ids], config: ModelConfig, multiple: int = 1) -> Side:
    return _lay_out([[sentence] for sentence in sentences], config.end_id, multiple)[0]


def make_batch(rows: Sequence[BatchRow], config: ModelConfig, multiple: int = 1) -> Batch:
    """Rows are padded to the longest, rounded up to a `multiple`."""
    source, _ = _lay_out([[pair[0] for pair in row] for row in rows], config.end_id, multiple)
    target, real = _lay_out([[pair[1] for pair in row] for row in rows], config.end_id, multiple)
    shifted = target.ids.roll(1, dims=1).masked_fill(target.positions == 0, config.start_id)
    if config.forced_tag:
        real = real[target.positions.flatten()[real] > 0]
    return Batch(source, target._replace(ids=shifted), target.ids.flatten()[real], real)
