"""The last pass: each task gathers a partition, drops what is repeated or held out, and writes it as shards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from model.text.tokenizer import Tokenizer
from pipeline.shards import shard_name, write_table
from pipeline.storage.folder import Folder

from .chunks import joined_bytes
from .cleaning import Drops, count_drops, is_kept, length_faults, marked, where, with_columns
from .encoding import encode
from .listing import Listing
from .near_leaks import SentenceSet
from .runner import Pass
from .settings import PrepareConfig
from .shuffle import Partitioning, deduplicate, gather
from .work_folder import WorkFolder

SIDES = ("source", "target")


class HeldOutKeys(NamedTuple):
    split_off: NDArray[np.uint64]  # Sources that were taken out of the training data for validation.
    split_test: NDArray[np.uint64]
    sources: NDArray[np.uint64]
    targets: NDArray[np.uint64]
    near_sources: SentenceSet  # Empty unless near leaks are dropped.
    near_targets: SentenceSet


@dataclass(frozen=True)
class Tokenized:
    drops: Drops
    shard_rows: list[int]
    corpora: dict[str, int]
    corpus_tokens: dict[str, int]  # Of the targets, with their end tokens.
    histograms: list[list[int]]  # [2, max_length + 1]: how many sources and targets have each length in tokens.
    words: list[int]  # [2]


def hold_out(table: pa.Table, held_out: HeldOutKeys) -> pa.Table:
    sources, targets = table["source_key"].to_numpy(), table["target_key"].to_numpy()
    is_leak = np.isin(sources, held_out.sources) | np.isin(targets, held_out.targets)
    is_near_leak = held_out.near_sources.holds(table["source"]) | held_out.near_targets.holds(table["target"])
    faults = {
        "validation": np.isin(sources, held_out.split_off),
        "test": np.isin(sources, held_out.split_test),
        "leak": is_leak | is_near_leak,
    }
    return marked(table, faults)


def tokenize(table: pa.Table, tokenizer: Tokenizer, config: PrepareConfig) -> pa.Table:
    kept = is_kept(table)
    sources, targets = (table[side] if kept.all() else pc.if_else(kept, table[side], "") for side in SIDES)
    table = with_columns(table, source_ids=encode(sources, tokenizer.source), target_ids=encode(targets, tokenizer))
    return marked(table, length_faults(*_lengths(table), config))


def _lengths(table: pa.Table) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    source, target = (pc.list_value_length(table[f"{side}_ids"]).to_numpy() for side in SIDES)
    return source.astype(np.int64), target.astype(np.int64)


def _spaces(texts: pa.ChunkedArray) -> int:
    """Many times as fast as Arrow's `count_substring`."""
    contents = (np.frombuffer(joined_bytes(array), np.uint8) for array in texts.chunks if len(array) > 0)
    return sum(int(np.count_nonzero(content == ord(" "))) for content in contents)


@dataclass(frozen=True)
class ShardWriter:
    out: Folder
    partitioning: Partitioning
    corpora: Sequence[str]
    max_length: int
    listing: Listing | None

    def __call__(self, partition: int, tokenized: pa.Table) -> Tokenized:
        if self.listing:
            self.listing.write_kept(partition, tokenized)
            self.listing.write_dropped("tokenize", partition, tokenized)
        kept = is_kept(tokenized)
        table = where(tokenized.select(["source_ids", "target_ids", "corpus"]), kept)
        table = with_columns(table, corpus=pa.array(self.corpora, pa.string()).take(table["corpus"]))
        shards = self.partitioning.shard_of(tokenized["key"].to_numpy()[kept])
        shard_rows = []
        for shard in self.partitioning.shards_in(partition):
            start, stop = np.searchsorted(shards, [shard, shard + 1]).tolist()
            write_table(self.out, shard_name(shard), table.slice(start, stop - start).combine_chunks())
            shard_rows.append(stop - start)
        tokens = np.bincount(tokenized["corpus"].to_numpy()[kept], _lengths(table)[1] + 1, len(self.corpora))
        spaces = (_spaces(tokenized[side]) - _spaces(tokenized[side].filter(~kept)) for side in SIDES)
        return Tokenized(
            count_drops(tokenized),
            shard_rows,
            corpora={entry["values"]: entry["counts"] for entry in table["corpus"].value_counts().to_pylist()},
            corpus_tokens=dict(zip(self.corpora, map(int, tokens), strict=True)),
            histograms=[np.bincount(lengths, minlength=self.max_length + 1).tolist() for lengths in _lengths(table)],
            words=[count + len(table) for count in spaces],
        )


def tokenizing_pass(
    work: WorkFolder, held_out: HeldOutKeys, tokenizer: Tokenizer, config: PrepareConfig, writer: ShardWriter
) -> Pass:
    transforms: dict[str, Callable[[pa.Table], pa.Table]] = {
        "deduplicate": deduplicate,
        "hold_out": partial(hold_out, held_out=held_out),
        "tokenize": partial(tokenize, tokenizer=tokenizer, config=config),
    }
    return Pass("tokenize", work, "Partitions", transforms, partial(gather, work=work), writer)
