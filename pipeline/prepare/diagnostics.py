"""Signs that a corpus is not what its owner thinks: misaligned, already tokenized, or with its sides swapped."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from model.text.segmenting import base_language
from pipeline.corpus import Row
from pipeline.formats.identification import identified_code

BLOCK, SMALLEST_BLOCK, SAMPLE, EXCERPT = 500, 50, 200, 400
ALIGNED_CORRELATION = 0.3
VARIED_LENGTHS = 0.15  # Deviation of log lengths. In a corpus sorted by length, correlation means nothing.
TOKENIZED = re.compile(r"\w [.,](?: |$)|@@ |&apos;|&quot;")


def misaligned_from(rows: Sequence[Row]) -> Row | None:
    """The start of the first run of consecutive rows whose sides' lengths have nothing to do with each other."""
    start = first_misaligned([len(row.source) for row in rows], [len(row.target) for row in rows])
    return None if start is None else rows[start]


def first_misaligned(source_lengths: ArrayLike, target_lengths: ArrayLike) -> int | None:
    lengths = np.log1p(np.array([source_lengths, target_lengths]))
    for start in range(0, lengths.shape[1] - SMALLEST_BLOCK + 1, BLOCK):
        block = lengths[:, start : start + BLOCK]
        if block.std(axis=1).min() > VARIED_LENGTHS and np.corrcoef(block)[0, 1] < ALIGNED_CORRELATION:
            return start
    return None


def suspicions(rows: Sequence[Row], languages: tuple[str, str], first_of_corpus: bool) -> dict[str, str]:
    """Warnings by kind, for consecutive rows of one corpus."""
    found = {}
    if row := misaligned_from(rows):
        found["misaligned"] = (
            f"looks misaligned within {BLOCK} pairs of {row.file} line {row.line}: the two sides' lengths are"
            " unrelated. Look for a missing or extra line there."
        )
    if not first_of_corpus:
        return found
    sample = rows[:: max(1, len(rows) // SAMPLE)]
    sides = [row.source[:EXCERPT] for row in sample], [row.target[:EXCERPT] for row in sample]
    if any(sum(bool(TOKENIZED.search(text)) for text in side) > len(side) / 2 for side in sides):
        found["tokenized"] = "looks already tokenized, so the model would write such text too. Use the raw text."
    source, target = map(base_language, languages)
    source_text, target_text = map(" ".join, sides)
    if source != target and (identified_code(source_text) == target or identified_code(target_text) == source):
        found["swapped"] = (
            f"seems to have its sides swapped, for a model from {source} into {target}."
            " Exchange its `source` and `target`, or its `columns`."
        )
    return found
