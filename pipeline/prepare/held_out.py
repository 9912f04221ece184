"""Validation and test sets: read untouched, or split off the training data, and kept from leaking into it."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from model.errors import UserError
from model.text.tokenizer import Tokenizer, normalize
from pipeline.corpus import Row, further_references
from pipeline.shards import FURTHER_TARGET, IDS, Texts

LARGEST_SHARE = 0.05
SPLIT_TEST = "held-out"
FAULTS = {"undecodable": "cannot be decoded", "too_long": "is too long", "columns": "has the wrong number of columns"}


def collect(rows: Iterable[Row], name: str) -> Texts:
    sources, targets = list[str](), list[str]()
    for row in rows:
        if row.problem in ("untranslated", "unaligned"):
            continue
        if row.problem:
            raise UserError(
                f"{row.file} line {row.line} {FAULTS.get(row.problem, row.problem)}. Validation and test sets are"
                " never filtered, so correct or remove that line."
            )
        sources.append(row.source)
        targets.append(row.target)
    if not any(normalize(source) for source in sources):
        raise UserError(f"{name} holds no sentences. Check its files and the recipe's `languages`.")
    return Texts(sources, list(map(str, targets)), further_of(targets))


def further_of(targets: Sequence[str]) -> list[list[str | None]]:
    """The further references that these targets carry, each as long as `targets`."""
    return [list(reference) for reference in zip_longest(*map(further_references, targets))]


def text_keys(normalized: Sequence[str]) -> NDArray[np.uint64]:
    """Hashes that depend on no seed, so that a sentence falls on the same side of the split in every run."""
    return np.fromiter((xxhash.xxh3_64_intdigest(text.encode()) for text in normalized), np.uint64, len(normalized))


def raw_keys(texts: Iterable[str]) -> NDArray[np.uint64]:
    return text_keys([normalize(text) for text in texts])


class HeldOutSplit(NamedTuple):
    """Sources whose key is below the first validate, and those above the second test.

    Both ranges only shrink as a corpus grows, so no earlier run that split them off has trained on what they hold.
    """

    valid_below: int
    test_above: int

    @classmethod
    def of(cls, pairs: int, valid: int, test: int) -> "HeldOutSplit":
        below, above = (int(2**64 * min(LARGEST_SHARE, wanted / pairs)) for wanted in (valid, test))
        return cls(below, 2**64 - 1 - above)

    def offered(self, keys: NDArray[np.uint64]) -> list[int]:
        """The lowest key is always offered, in case no source of a small corpus falls in the range."""
        is_offered = (keys < self.valid_below) | (keys > self.test_above)
        if self.valid_below > 0 and len(keys) > 0:
            is_offered |= keys == keys.min()
        return np.flatnonzero(is_offered).tolist()

    def sets(self, offered: Iterable[tuple[int, str, str]]) -> tuple[Texts, Texts]:
        """The validation and the test set, with one pair for each source."""
        pairs: dict[int, tuple[str, str]] = {}
        for key, source, target in offered:
            pairs.setdefault(key, (source, target))
        keys = sorted(pairs)
        valid = [key for key in keys if key < self.valid_below]
        if not valid and self.valid_below > 0:
            valid = keys[:1]
        test = [key for key in keys if key > self.test_above and key not in valid[:1]]

        def texts(chosen: list[int]) -> Texts:
            return Texts([pairs[key][0] for key in chosen], [pairs[key][1] for key in chosen])

        return texts(valid), texts(test)


def held_out_table(texts: Texts, tokenizer: Tokenizer, name: str) -> pa.Table:
    further = {
        f"{FURTHER_TARGET}{number}": pa.array(reference, pa.string())
        for number, reference in enumerate(texts.further_references, 1)
    }
    return pa.table(
        {
            "source_ids": pa.array(tokenizer.source.encode(texts.sources), IDS),
            "target_ids": pa.array(tokenizer.encode(texts.references), IDS),
            "corpus": [name] * len(texts.sources),
            "source": texts.sources,
            "target": texts.references,
            **further,
        }
    )
