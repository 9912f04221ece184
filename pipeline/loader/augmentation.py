"""Changing pairs as a lane reads them, so that a model meets text as people type it."""

from dataclasses import astuple, dataclass
from random import Random
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from model.text import noise
from model.text.tokenizer import Tokenizer
from pipeline.prepare.encoding import encode

from .bucketing import Indices
from .subword_dropout import split_pieces
from .typos import with_typos


@dataclass(frozen=True)
class Augmentation:
    """The share of the pairs that each change meets. A pair may meet several, but has one casing."""

    capitals: float = 0.0
    title_case: float = 0.0
    typos: float = 0.0
    no_final_punctuation: float = 0.0
    rare_strings: float = 0.0
    subword_dropout: float = 0.0  # Of the source's pieces, not of the pairs.

    def __bool__(self) -> bool:
        return any(astuple(self))


class _Changes(NamedTuple):
    """Those drawn for one pair."""

    capitals: bool
    title_case: bool
    no_final_punctuation: bool
    rare_string: bool


def _changed(source: str, target: str, changes: _Changes, random: Random) -> tuple[str, str]:
    """Capitals, missing punctuation and rare strings carry over into a translation. Title case does not."""
    if changes.title_case:
        source = noise.title_case(source)
    if changes.no_final_punctuation:
        source, target = map(noise.without_final_punctuation, (source, target))
    if changes.rare_string:
        source, target = noise.with_rare_string(source, target, random)
    if changes.capitals:
        source, target = map(noise.capitals, (source, target))
    return source, target


def augmented(
    table: pa.Table, shares: Augmentation, tokenizer: Tokenizer, max_length: int, random: np.random.Generator
) -> pa.Table:
    """A pair that a change would make longer than `max_length` tokens stays as it was."""
    table = _with_text_changed(table, shares, tokenizer, max_length, random)
    rows = np.flatnonzero(random.random(len(table)) < shares.typos)
    if len(rows) > 0:
        sources = with_typos(table["source_ids"].take(rows).combine_chunks(), tokenizer.source, random)
        table = _replaced(table, rows, {"source_ids": pa.chunked_array([sources])}, max_length)
    if shares.subword_dropout:
        sources = split_pieces(table["source_ids"].combine_chunks(), tokenizer.source, shares.subword_dropout, random)
        table = _replaced(table, np.arange(len(table)), {"source_ids": pa.chunked_array([sources])}, max_length)
    return table


def _with_text_changed(
    table: pa.Table, shares: Augmentation, tokenizer: Tokenizer, max_length: int, random: np.random.Generator
) -> pa.Table:
    casing, punctuation, rare = random.random((3, len(table)))
    drawn = np.stack(
        [
            casing < shares.capitals,
            casing >= 1 - shares.title_case,
            punctuation < shares.no_final_punctuation,
            rare < shares.rare_strings,
        ],
        axis=1,
    )
    rows = np.flatnonzero(drawn.any(axis=1))
    if not len(rows):
        return table
    changes = map(_Changes._make, drawn[rows].tolist())
    text_random = Random(int(random.integers(2**63)))
    sources = tokenizer.source.decode_many(table["source_ids"].take(rows).to_pylist())
    targets = tokenizer.decode_many(table["target_ids"].take(rows).to_pylist())
    pairs = [_changed(*pair, text_random) for pair in zip(sources, targets, changes, strict=True)]
    columns = {
        "source_ids": encode(pa.chunked_array([[source for source, _ in pairs]]), tokenizer.source),
        "target_ids": encode(pa.chunked_array([[target for _, target in pairs]]), tokenizer),
    }
    return _replaced(table, rows, columns, max_length)


def _replaced(table: pa.Table, rows: Indices, columns: dict[str, pa.ChunkedArray], max_length: int) -> pa.Table:
    """With those rows of those columns, where they fit."""
    lengths = np.array([pc.list_value_length(ids).to_numpy() for ids in columns.values()])
    fitting = np.flatnonzero((lengths.max(axis=0) <= max_length) & (lengths.min(axis=0) > 0))
    order = np.arange(len(table))
    order[rows[fitting]] = len(table) + fitting
    for name, ids in columns.items():
        stored_then_changed = pa.chunked_array([*table[name].chunks, *ids.cast(table[name].type).chunks])
        column = stored_then_changed.combine_chunks().take(order)
        table = table.set_column(table.schema.get_field_index(name), name, column)
    return table
