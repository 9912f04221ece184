"""Grouping pairs of similar length into batches of about a given number of tokens."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

PADDED_ALLOWANCE = 1.5


def padded_budget(tokens: int) -> int:
    """The most that a batch of `tokens` real target tokens may take up, on either side, with its padding."""
    return int(tokens * PADDED_ALLOWANCE)


def bucket(source_lengths: Indices, target_lengths: Indices, tokens: int, budget: int) -> list[Indices]:
    """Batches of at most `tokens` target tokens, whose rows times their longest row stay within `budget`.

    Lengths include the end token. Equal pairs keep their order. A pair that alone is too large gets its own batch.
    """
    order = _similar_together(source_lengths, target_lengths, tokens)
    longer = np.maximum(source_lengths, target_lengths)[order]
    ends = np.cumsum(target_lengths[order])
    batches, start = [], 0
    while start < len(order):
        tokens_before = ends[start - 1] if start > 0 else 0
        stop = int(ends.searchsorted(tokens_before + tokens, side="right"))
        padded = np.maximum.accumulate(longer[start:stop]) * np.arange(1, stop - start + 1)
        stop = start + max(1, int(padded.searchsorted(budget, side="right")))
        batches.append(order[start:stop])
        start = stop
    return batches


def _similar_together(source_lengths: Indices, target_lengths: Indices, tokens: int) -> Indices:
    """Walk the plane of (target, source) lengths in bands of target length, up one band and down the next.

    Sorting by target length alone would leave the source side ragged. The more batches there are to fill, the
    narrower the bands can be.
    """
    band_width = min(0.5, 1.5 * (tokens / max(1, target_lengths.sum())) ** 0.5)
    occurring = np.flatnonzero(np.bincount(target_lengths))
    band_of = np.zeros(occurring.max(initial=0) + 1, np.int64)
    band_of[occurring] = np.unique(np.floor(np.log(occurring) / band_width), return_inverse=True)[1]
    band = band_of[target_lengths]
    along_the_band = np.where(band % 2, source_lengths.max(initial=0) - source_lengths, source_lengths)
    return np.lexsort([_narrowed(key) for key in (target_lengths, along_the_band, band)])


def _narrowed(key: Indices) -> NDArray[np.integer]:
    """NumPy sorts keys of up to 16 bits in linear time."""
    return key.astype(np.min_scalar_type(key.max(initial=0)))
