"""Batches in a few fixed shapes, which are fitted to a sample of one worker's updates.

For the attention kernel, all sentences stand in one row (`varlen`). Otherwise they are packed into rows that masks keep
apart. Every step here works on whole arrays, since it shares the GIL with the launching of kernels.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..batch import Pair, Side
from ..config import ModelConfig
from ..training.loss import PADDING
from ..training.ragged import Integers, Ragged, RaggedPairs, Tokens

MAX_SHAPES = 8
MIN_ROW_LENGTH = 128
HEADROOM, LARGEST_HEADROOM = 1.01, 1.15  # Over the sample, for the updates outside it.
QUANTILES = np.linspace(0, 1, 33)


class Shape(NamedTuple):
    rows: int  # B
    source: int  # S
    target: int  # T

    @property
    def size(self) -> int:
        return self.rows * (3 * self.source + 4 * self.target)

    def unpack(self, planes: Tensor) -> tuple[Side, Side, Tensor]:
        """planes [size] -> the source, the target and the labels [B, T], as views."""
        source, target = planes.split([3 * self.rows * self.source, 4 * self.rows * self.target])
        *shifted, labels = target.view(4, self.rows, self.target)
        return Side(*source.view(3, self.rows, self.source)), Side(*shifted), labels


class FixedBatch(NamedTuple):
    shape: Shape
    planes: Tensor  # All that the step reads, so that one copy takes it to the GPU.
    tokens: int  # Real target tokens.

    @property
    def padded_tokens(self) -> int:
        return self.shape.rows * max(self.shape.source, self.shape.target)

    def pin_memory(self) -> "FixedBatch":
        return self._replace(planes=self.planes.pin_memory())


class _Part(NamedTuple):
    """One micro-batch of an update."""

    pairs: Integers  # Their indices, row by row.
    rows: Integers  # The row of each.
    lengths: Integers  # [2, pairs]

    @property
    def widths(self) -> tuple[int, int]:
        """Of the fullest source row and the fullest target row."""
        source, target = (int(np.bincount(self.rows, side).max()) for side in self.lengths)
        return source, target


def _distribute(lengths: Integers, parts: int, rows: int) -> Iterator[_Part]:
    """Spreads the pairs over the rows of all parts, so that they fill evenly."""
    longest_first = (-lengths.sum(axis=0)).clip(min=-(2**15)).astype(np.int16)  # NumPy sorts 16 bits in linear time.
    order = longest_first.argsort(kind="stable")
    assigned = _snake_order(len(order), parts) if rows == 1 else _balanced(lengths[:, order], parts * rows)
    row, part = np.divmod(assigned, parts)
    for number in range(min(parts, len(order))):
        members = np.flatnonzero(part == number)
        members = members[row[members].argsort(kind="stable")]
        yield _Part(order[members], row[members], lengths[:, order[members]])


def _snake_order(pairs: int, rows: int) -> Integers:
    """The row of each pair, longest first. This is even enough where a row takes hundreds."""
    round_number, offset = np.divmod(np.arange(pairs), rows)
    return np.where(round_number % 2, rows - 1 - offset, offset)


def _balanced(lengths: Integers, rows: int) -> Integers:
    """The row of each pair, longest first, in rounds.

    A round gives a pair to each of the emptiest rows. The row with most source to spare gets the most target.
    """
    sizes, skews = lengths[0] + lengths[1], lengths[0] - lengths[1]
    row_sizes, row_skews = np.zeros((2, rows), np.int64)
    assigned, start = np.empty(len(sizes), np.int64), 0
    while start < len(sizes):
        emptiest = row_sizes.argsort(kind="stable")[: len(sizes) - start]
        loads = row_sizes[emptiest]
        chosen_rows = emptiest[: loads.searchsorted(loads[0] + sizes[start] // 2, side="right")]
        chosen_rows = chosen_rows[row_skews[chosen_rows].argsort(kind="stable")]
        pairs = start + (-skews[start : start + len(chosen_rows)]).argsort(kind="stable")
        assigned[pairs] = chosen_rows
        row_sizes[chosen_rows] += sizes[pairs]
        row_skews[chosen_rows] += skews[pairs]
        start += len(chosen_rows)
    return assigned


def _fewest_parts(lengths: Integers, budget: int) -> int:
    return math.ceil(lengths.sum(axis=1).max() / budget)


@dataclass(frozen=True)
class Layout:
    """How one worker turns the pairs of an update into batches."""

    config: ModelConfig
    shapes: tuple[Shape, ...]  # Smallest first. The last holds any of the others, and the longest sentence.
    budget: int  # About the most tokens of a micro-batch, on either side.
    longest: int  # No sentence has more tokens, its end token included.
    varlen: bool

    def batches(self, groups: Sequence[Sequence[Pair]]) -> list[FixedBatch]:
        """As few as hold the pairs, each in the smallest shape that it fits."""
        if not any(groups):
            return []
        pairs = RaggedPairs.joined(groups)
        lengths = pairs.lengths
        if lengths.max() > self.longest:
            raise ValueError(f"A sentence has {lengths.max()} tokens, and this layout is for {self.longest}.")
        for number in count(_fewest_parts(lengths, self.budget)):
            parts = list(_distribute(lengths, number, self.shapes[0].rows))
            shapes = [shape for part in parts if (shape := self._shape_for(part))]
            if len(shapes) == len(parts):
                break
        return [self._batch(pairs, part, shape) for part, shape in zip(parts, shapes, strict=True)]

    def fits_every_shape(self, pair: Pair) -> bool:
        return all(len(pair[0]) < shape.source and len(pair[1]) < shape.target for shape in self.shapes)

    def _shape_for(self, part: _Part) -> Shape | None:
        source, target = part.widths
        return next((shape for shape in self.shapes if shape.source >= source and shape.target >= target), None)

    def _batch(self, pairs: RaggedPairs, part: _Part, shape: Shape) -> FixedBatch:
        planes = np.zeros(shape.size, np.int32)
        source = planes[: 3 * shape.rows * shape.source].reshape(3, -1)
        target = planes[source.size :].reshape(4, -1)
        chosen = pairs.take(part.pairs)

        self._place(source, chosen.sources, part.rows, shape.source)
        starts = self._place(target, chosen.targets, part.rows, shape.target)
        target[3] = np.where(target[2], target[0], PADDING)
        tokens = int(part.lengths[1].sum())
        if self.config.forced_tag:
            target[3, starts] = PADDING
            tokens -= len(starts)
        target[0, 1:] = target[0, :-1]
        target[0, starts] = self.config.start_id
        return FixedBatch(shape, torch.from_numpy(planes), tokens)

    def _place(self, side: Tokens, sentences: Ragged, rows: Integers, width: int) -> Integers:
        """Writes the ids, positions and sentence numbers of one side. Returns where each sentence starts."""
        ids, positions, numbers = side[:3]
        lengths = sentences.lengths + 1
        starts = lengths.cumsum() - lengths
        starts += rows * width - starts[np.searchsorted(rows, rows)]
        # Each sentence is followed by a stretch of padding, which is empty unless it is its row's last.
        edges = np.full(2 * len(lengths) + 1, len(ids), np.int32)
        edges[:-1:2], edges[1::2] = starts, starts + lengths
        stretches = edges[1:] - edges[:-1]
        numbered = np.zeros(len(stretches), np.int32)
        numbered[::2] = np.arange(1, len(lengths) + 1)
        numbers[:] = numbered.repeat(stretches)
        np.subtract(np.arange(len(ids), dtype=np.int32), edges[:-1].repeat(stretches), out=positions)

        ends, words = starts + lengths - 1, numbers > 0
        words[ends] = False
        ids[words] = sentences.flat()
        ids[ends] = self.config.end_id
        return starts


def fit_layout(config: ModelConfig, sample: Sequence[Integers], budget: int, longest: int, varlen: bool) -> Layout:
    """For updates like those whose lengths [2, pairs] are in the sample, and sentences of up to `longest` tokens."""
    sample = [lengths for lengths in sample if lengths.size] or [np.ones((2, 1), np.int64)]
    usual = np.median([lengths[1].sum() / _fewest_parts(lengths, budget) for lengths in sample])
    rows = 1 if varlen else max(1, int(usual) // max(longest, MIN_ROW_LENGTH))
    multiple = 64 if varlen else 8  # Rows of a product, or of a mask, that GPU kernels take at once.

    parts = [part for lengths in sample for part in _distribute(lengths, _fewest_parts(lengths, budget), rows)]
    needs = np.array([part.widths for part in parts])
    largest = np.maximum(needs.max(axis=0) * LARGEST_HEADROOM, longest)

    def rounded(widths: NDArray[np.float64]) -> Integers:
        return np.ceil(widths / multiple).astype(np.int64) * multiple

    quantiles = rounded(np.quantile(needs, QUANTILES, axis=0, method="higher") * HEADROOM)
    options = np.array(
        [(source, target) for source in np.unique(quantiles[:, 0]) for target in np.unique(quantiles[:, 1])]
    )
    widths = _least_padding(needs, options, rounded(largest))
    shapes = sorted((Shape(rows, *each.tolist()) for each in widths), key=lambda shape: shape.source + shape.target)
    return Layout(config, tuple(shapes), budget, longest, varlen)


def _least_padding(needs: Integers, options: Integers, largest: Integers) -> list[Integers]:
    """Beside the largest, greedily the options [O, 2] that save the most padding on the needs [n, 2]."""
    fits = (options[:, None] >= needs).all(axis=2)
    costs = np.where(fits, options.sum(axis=1, keepdims=True), largest.sum())
    chosen, current_costs = [largest], np.full(len(needs), largest.sum())
    while len(chosen) < MAX_SHAPES:
        totals = np.minimum(costs, current_costs).sum(axis=1)
        best = totals.argmin()
        if totals[best] == current_costs.sum():
            break
        chosen.append(options[best])
        current_costs = np.minimum(costs[best], current_costs)
    return chosen
