"""The distribution of a corpus's scores, with some pairs from each band."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.shards import Band

from .chunks import table_rows
from .cleaning import example_of, is_kept
from .diagnostics import sampled

EXAMPLES = 3


def bands_of(table: pa.Table) -> list[Band]:
    """Of rows of one corpus."""
    scores = table["score"].to_numpy()
    scored, kept = np.flatnonzero(np.isfinite(scores)), is_kept(table)
    lows, widths = _edges(scores[scored])
    bands = []
    for low, first in zip(*np.unique(lows, return_index=True), strict=True):
        rows = scored[lows == low]
        shown = table_rows(table.take(rows[sampled(len(rows), EXAMPLES)]))
        high, dropped = round(float(low + widths[first]), 1), int(np.count_nonzero(~kept[rows]))
        examples = list(map(example_of, shown))
        bands.append(Band(low=float(low), high=high, pairs=len(rows), dropped=dropped, examples=examples))
    return bands


def _edges(scores: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each score's band, by its low edge and its width: tenths up to 1, then ones up to 10, tens up to 100, and so on.

    So a user's column needs no known range, and tasks agree on the bands without seeing each other's scores.
    """
    scores = np.where(scores == 1, 0.95, scores)  # The best of the usual range gets no band of its own.
    digits = np.log10(np.maximum(abs(scores), 0.5))
    widths = 10 ** np.where(scores < 0, np.ceil(digits) - 1, np.floor(digits))
    return (np.floor((scores / widths).round(9)) * widths).round(1) + 0.0, widths


def merged_bands(bands: Iterable[Band]) -> list[Band]:
    merged: dict[float, Band] = {}
    for band in bands:
        known = merged.setdefault(band["low"], band | {"pairs": 0, "dropped": 0, "examples": []})
        known["pairs"] += band["pairs"]
        known["dropped"] += band["dropped"]
        known["examples"] = (known["examples"] + band["examples"])[:EXAMPLES]
    return [merged[low] for low in sorted(merged)]
