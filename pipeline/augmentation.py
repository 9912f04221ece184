"""Changing pairs as a lane reads them, so that a model meets text as people type it."""

from dataclasses import astuple, dataclass
from random import Random
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from model.text import noise
from model.text.tokenizer import Tokenizer

from .preparation.encoding import encode


@dataclass(frozen=True)
class Augmentation:
    """The share of the pairs that each change meets. A pair may meet several, but has one casing."""

    capitals: float = 0.0
    title_case: float = 0.0
    typos: float = 0.0
    no_final_punctuation: float = 0.0

    def __bool__(self) -> bool:
        return any(astuple(self))


class _Changes(NamedTuple):
    """Those drawn for one pair."""

    capitals: bool
    title_case: bool
    typo: bool
    no_final_punctuation: bool


def _changed_source(text: str, changes: _Changes, random: Random) -> str:
    if changes.typo:
        text = noise.typo(text, random)
    if changes.title_case:
        text = noise.title_case(text)
    return _changed_target(text, changes)


def _changed_target(text: str, changes: _Changes) -> str:
    """Capitals and missing punctuation carry over into a translation. A typo and title case do not."""
    if changes.no_final_punctuation:
        text = noise.without_final_punctuation(text)
    return noise.capitals(text) if changes.capitals else text


def augmented(
    table: pa.Table, shares: Augmentation, tokenizer: Tokenizer, max_length: int, random: np.random.Generator
) -> pa.Table:
    """A pair that a change would make longer than `max_length` tokens stays as it was."""
    casing, typos, punctuation = random.random((3, len(table)))
    drawn = np.stack(
        [
            casing < shares.capitals,
            casing >= 1 - shares.title_case,
            typos < shares.typos,
            punctuation < shares.no_final_punctuation,
        ],
        axis=1,
    )
    rows = np.flatnonzero(drawn.any(axis=1))
    if not len(rows):
        return table
    changes, slips = list(map(_Changes._make, drawn[rows].tolist())), Random(int(random.integers(2**63)))
    sources = tokenizer.source.decode_many(table["source_ids"].take(rows).to_pylist())
    targets = tokenizer.decode_many(table["target_ids"].take(rows).to_pylist())
    sources = [_changed_source(text, each, slips) for text, each in zip(sources, changes, strict=True)]
    targets = [_changed_target(text, each) for text, each in zip(targets, changes, strict=True)]
    columns = {
        "source_ids": encode(pa.chunked_array([sources]), tokenizer.source),
        "target_ids": encode(pa.chunked_array([targets]), tokenizer),
    }

    lengths = np.array([pc.list_value_length(ids).to_numpy() for ids in columns.values()])
    fitting = np.flatnonzero((lengths.max(axis=0) <= max_length) & (lengths.min(axis=0) > 0))
    order = np.arange(len(table))
    order[rows[fitting]] = len(table) + fitting
    for name, ids in columns.items():
        stored_then_changed = pa.chunked_array([*table[name].chunks, *ids.cast(table[name].type).chunks])
        column = stored_then_changed.combine_chunks().take(order)
        table = table.set_column(table.schema.get_field_index(name), name, column)
    return table
