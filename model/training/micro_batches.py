"""Fitting one worker's share of an update into memory. Budgets count padding: rows times the longest row."""

import math
from collections.abc import Sequence

import numpy as np

from ..batch import Batch, BatchRow, Pair, make_batch
from ..config import ModelConfig

ROW_MULTIPLE = 64  # The tile of the GPU's attention kernels.
MIN_ROW_LENGTH = 128


def _longest(pairs: Sequence[Pair]) -> int:
    return max(max(len(source), len(target)) for source, target in pairs) + 1


def _split(rows: Sequence[BatchRow], width: int, budget: int) -> list[Sequence[BatchRow]]:
    """Equal parts, as few as fit. A row wider than the budget goes alone."""
    rows_per_part = max(1, budget // width)
    parts = math.ceil(len(rows) / rows_per_part)
    return [rows[len(rows) * part // parts : len(rows) * (part + 1) // parts] for part in range(parts)]


def padded_batches(groups: Sequence[Sequence[Pair]], config: ModelConfig, budget: int) -> list[Batch]:
    """A sentence to a row. Each group holds similar lengths, so groups are split but never merged."""
    return [
        make_batch(rows, config)
        for pairs in groups
        if pairs
        for rows in _split([[pair] for pair in pairs], _longest(pairs), budget)
    ]


def packed_batches(groups: Sequence[Sequence[Pair]], config: ModelConfig, budget: int) -> list[Batch]:
    """Several sentences to a row, so that groups of any lengths merge into the few large batches that a GPU needs."""
    pairs = sorted((pair for group in groups for pair in group), key=lambda pair: -len(pair[0]) - len(pair[1]))
    if not pairs:
        return []
    width = max(MIN_ROW_LENGTH, math.ceil(_longest(pairs) / ROW_MULTIPLE) * ROW_MULTIPLE)
    rows: list[list[Pair]] = []
    source_room, target_room = np.full(len(pairs), width), np.full(len(pairs), width)
    for pair in pairs:  # Longest first, each into the first row that has room on both sides.
        source, target = len(pair[0]), len(pair[1])
        row = int(((source_room > source) & (target_room > target)).argmax())
        if row == len(rows):
            rows.append([])
        rows[row].append(pair)
        source_room[row] -= source + 1
        target_room[row] -= target + 1
    return [make_batch(part, config, ROW_MULTIPLE) for part in _split(rows, width, budget)]
