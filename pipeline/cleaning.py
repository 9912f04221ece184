"""The reasons to drop a training pair, and the count of each with examples."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from .corpus import Row
from .languages import is_another_language
from .settings import PrepareConfig

EXAMPLES, EXCERPT = 5, 200
LONGEST_TOKEN = 16  # SentencePiece's limit, in characters.
RATIO_SLACK = 5  # Tokens. Short pairs, such as "Hi" and "Guten Tag zusammen", have wild ratios.


@dataclass
class Drops:
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[dict[str, str | int]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, reason: str, row: Row) -> None:
        self.counts[reason] += 1
        if len(self.examples[reason]) < EXAMPLES:
            example = {"source": row.source[:EXCERPT], "target": row.target[:EXCERPT]}
            self.examples[reason].append({"file": row.file, "line": row.line, **example})

    def merge(self, other: "Drops") -> None:
        self.counts.update(other.counts)
        for reason, examples in other.examples.items():
            self.examples[reason] = (self.examples[reason] + examples)[:EXAMPLES]


def text_fault(source: str, target: str, config: PrepareConfig) -> str | None:
    """Why a normalized pair should be dropped, judged by its text alone."""
    if not source or not target:
        return "empty"
    if len(source) > LONGEST_TOKEN * config.max_length or len(target) > LONGEST_TOKEN * config.max_length:
        return "too_long"
    if config.drop_copies and len(source) == len(target) and source.casefold() == target.casefold():
        return "copy"
    if config.check_language and any(map(is_another_language, (source, target), config.languages)):
        return "wrong_language"
    return None


def length_faults(
    source_lengths: NDArray[np.int64], target_lengths: NDArray[np.int64], config: PrepareConfig
) -> dict[str, NDArray[np.bool_]]:
    """Which pairs to drop for their lengths in tokens, which mean the same in every script."""
    longer, shorter = np.maximum(source_lengths, target_lengths), np.minimum(source_lengths, target_lengths)
    too_long = longer > config.max_length
    return {"too_long": too_long, "length_ratio": ~too_long & (longer > config.max_ratio * shorter + RATIO_SLACK)}
