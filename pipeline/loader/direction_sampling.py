"""From stored pairs to the examples of each direction: reversed where need be, weighted by temperature, and tagged."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.prepare.cleaning import with_columns
from pipeline.shards import IDS, Manifest


class Use(NamedTuple):
    """One direction that one corpus serves."""

    corpus: str
    backward: bool  # The stored target is the source.
    weight: float  # How often, on average, an epoch shows each pair so.
    tag: tuple[int, ...]
    target_tag: tuple[int, ...] = ()


def uses_of(
    manifest: Manifest,
    weights: Mapping[str, float],
    temperature: float,
    tags: Sequence[Sequence[int]],
    target_tags: Sequence[Sequence[int]] = (),
) -> tuple[Use, ...]:
    """A direction's share of an epoch is its size to the power of 1 / `temperature`. The epoch keeps its length.

    `weights` are by the recipe's names, and the sources' `tags` and the `target_tags` in the order of the directions.
    """
    served = [
        (corpus, bool(backward), weights.get(manifest.parts_of.get(corpus, corpus), 1.0), direction)
        for corpus in manifest.corpora
        for direction, backward in manifest.served_by(corpus)
    ]
    sizes = np.zeros(len(tags))
    for corpus, _, weight, direction in served:
        sizes[direction] += weight * manifest.corpora[corpus]["kept"]
    shares = sizes ** (1 / temperature)
    factors = shares / shares.sum() * sizes.sum() / sizes
    target_tags = target_tags or [()] * len(tags)
    return tuple(
        Use(corpus, backward, weight * float(factors[direction]), tuple(tags[direction]), tuple(target_tags[direction]))
        for corpus, backward, weight, direction in served
    )


def directed(table: pa.Table, uses: Sequence[Use]) -> tuple[pa.Table, NDArray[np.float64]]:
    """Each pair once for each of its uses, whose number is in the column `use`; and each row's weight."""
    parts = []
    for number, use in enumerate(uses):
        pairs = table.filter(pc.equal(table["corpus"], use.corpus))
        source, target = ("target_ids", "source_ids") if use.backward else ("source_ids", "target_ids")
        numbers = np.full(len(pairs), number)
        parts.append(pa.table({"source_ids": pairs[source], "target_ids": pairs[target], "use": numbers}))
    examples = pa.concat_tables(parts).combine_chunks()
    return examples, np.array([use.weight for use in uses])[examples["use"].to_numpy()]


def tagged(examples: pa.Table, uses: Sequence[Use]) -> pa.Table:
    """Each source, and each target that has one, with its use's tag in front."""
    examples = with_columns(examples, source_ids=_behind_tags(examples, "source_ids", [use.tag for use in uses]))
    if any(target_tags := [use.target_tag for use in uses]):
        examples = with_columns(examples, target_ids=_behind_tags(examples, "target_ids", target_tags))
    return examples


def _behind_tags(examples: pa.Table, column: str, of_uses: list[tuple[int, ...]]) -> pa.Array:
    tags = pa.array(of_uses, IDS).take(examples["use"].to_numpy())
    sentences = examples[column].combine_chunks().cast(IDS)
    in_turns = np.arange(2 * len(examples)).reshape(2, -1).T.ravel()
    both = pa.concat_arrays([tags, sentences]).take(in_turns)
    return pa.ListArray.from_arrays(both.offsets[::2], both.values, IDS)
