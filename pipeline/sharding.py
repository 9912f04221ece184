"""The second pass: each task gathers one range of the hash from all chunks, deduplicates, tokenizes and writes it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from model.errors import UserError
from model.text.tokenizer import Tokenizer

from .chunks import deserialize, table_rows
from .cleaning import EXAMPLES, Drops, length_faults
from .settings import PrepareConfig
from .shards import IDS, shard_name, write_table
from .storage import Folder
from .vocabulary import train_vocabulary

SHARD_ROWS = 100_000
ENCODED_AT_ONCE = 2000
READ_THREADS = 8


class Shard(NamedTuple):
    number: int
    spans: NDArray[np.int64]  # [chunks, 2]: where its rows start and end in each chunk's file.


class HeldOutKeys(NamedTuple):
    split_off: NDArray[np.uint64]  # Sources that were taken out of the training data for validation.
    split_test: NDArray[np.uint64]
    sources: NDArray[np.uint64]
    targets: NDArray[np.uint64]


@dataclass
class WrittenShard:
    drops: Drops
    corpora: dict[str, int]
    histograms: NDArray[np.int64]  # [2, max_length + 1]: how many sources and targets have each length in tokens.
    words: NDArray[np.int64]  # [2]


def _without(table: pa.Table, faults: dict[str, NDArray[np.bool_]], drops: Drops) -> pa.Table:
    """Each row is dropped for the first of its faults."""
    gone = np.zeros(len(table), dtype=bool)
    for reason, has_fault in faults.items():
        rows = np.flatnonzero(has_fault & ~gone)
        for row in table_rows(table.take(rows[:EXAMPLES])):
            drops.add(reason, row)
        if len(rows) > EXAMPLES:
            drops.counts[reason] += len(rows) - EXAMPLES
        gone |= has_fault
    return table.filter(~gone)


def _gather(shard: Shard, work: Folder, held_out: HeldOutKeys, drops: Drops) -> pa.Table:
    """The shard's distinct pairs in the order of their keys. Of equal pairs, the first one read stays."""

    def read(chunk: int) -> pa.Table:
        start, end = shard.spans[chunk].tolist()
        return deserialize(work.read_with(f"clean-{chunk}", lambda file: file.read_at(end - start, start)))

    with ThreadPoolExecutor(READ_THREADS) as pool:
        table = pa.concat_tables(pool.map(read, range(len(shard.spans)))).combine_chunks()
    table = table.take(np.argsort(table["key"].to_numpy(), kind="stable"))
    keys, sources, targets = (table[name].to_numpy() for name in ("key", "source_key", "target_key"))
    repeated = np.zeros(len(keys), dtype=bool)
    repeated[1:] = keys[1:] == keys[:-1]
    leaks = np.isin(sources, held_out.sources) | np.isin(targets, held_out.targets)
    split_off = {"validation": np.isin(sources, held_out.split_off), "test": np.isin(sources, held_out.split_test)}
    faults = {"duplicate": repeated, **split_off, "leak": leaks}
    return _without(table, faults, drops)


def vocabulary_from(
    shards: Sequence[Shard], work: Folder, held_out: HeldOutKeys, pairs: int, config: PrepareConfig
) -> tuple[Tokenizer, list[str]]:
    """The shards are a seeded shuffle, so their first pairs are a seeded sample."""
    sources: list[str] = []
    targets: list[str] = []
    for shard in shards:
        if (wanted := config.vocab_sample - len(sources)) > 0:
            table = _gather(shard, work, held_out, Drops()).slice(0, wanted)
            sources += table["source"].to_pylist()
            targets += table["target"].to_pylist()
    if not sources:
        raise UserError("Every usable training pair is in the validation or test set. Add other pairs to data.train.")
    if config.shared_vocab:
        vocabulary, warnings = train_vocabulary(sources + targets, pairs, config)
        return Tokenizer(vocabulary), warnings
    (source, some), (target, more) = (train_vocabulary(side, pairs, config) for side in (sources, targets))
    return Tokenizer(target, source=Tokenizer(source)), some + more


def write_shard(
    shard: Shard, work: Folder, held_out: HeldOutKeys, tokenizer: Tokenizer, out: Folder, config: PrepareConfig
) -> WrittenShard:
    drops = Drops()
    table = _gather(shard, work, held_out, drops)
    for side, its_tokenizer in (("source", tokenizer.source), ("target", tokenizer)):
        blocks = (table[side][start : start + ENCODED_AT_ONCE] for start in range(0, len(table), ENCODED_AT_ONCE))
        ids = [pa.array(its_tokenizer.encode_normalized(block.to_pylist()), IDS) for block in blocks]
        table = table.append_column(f"{side}_ids", pa.chunked_array(ids, IDS))
    table = _without(table, length_faults(*_lengths(table), config), drops)
    write_table(out, shard_name(shard.number), table.select(["source_ids", "target_ids", "corpus"]))
    spaces = [pc.sum(pc.count_substring(table[side], " ")).as_py() or 0 for side in ("source", "target")]
    return WrittenShard(
        drops,
        corpora={entry["values"]: entry["counts"] for entry in table["corpus"].value_counts().to_pylist()},
        histograms=np.stack([np.bincount(lengths, minlength=config.max_length + 1) for lengths in _lengths(table)]),
        words=np.array(spaces) + len(table),
    )


def _lengths(table: pa.Table) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    source, target = (pc.list_value_length(table[f"{side}_ids"]).to_numpy() for side in ("source", "target"))
    return source.astype(np.int64), target.astype(np.int64)
