"""The first release's two passes, a row at a time. raymt no longer runs them; `model/released.py` keeps their names."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from model.text.tokenizer import Tokenizer, normalize

from .cleaning import EXAMPLES, Drops, length_faults, text_fault
from .corpus import Row
from .diagnostics import suspicions
from .held_out import Split, text_keys
from .preparation.chunks import RAW, deserialize, recut, row_tables, serialize, table_rows
from .preparation.encoding import ENCODED_AT_ONCE
from .preparation.sampling import vocabulary_of
from .preparation.tokenizing import HeldOutKeys
from .settings import PrepareConfig
from .shards import IDS, shard_name, write_table
from .storage import Folder

SHARD_ROWS = 100_000
READ_THREADS = 8


class Chunk(NamedTuple):
    number: int
    corpus: str
    first_of_corpus: bool
    generated: bool = False
    tag: str = ""
    replaced: bool = False  # By generated pairs. It still offers pairs for validation.


@dataclass
class CleanedChunk:
    offsets: list[int]  # Where each shard's rows start in the chunk's file, and where the last end.
    drops: Drops
    suspicions: dict[str, str]
    candidates: list[tuple[int, str, str]]  # To be held out: the source's key, the source and the target.


def cut_chunks(rows: Iterable[Row], drops: Drops) -> Iterator[pa.Table]:
    def readable() -> Iterator[Row]:
        for row in rows:
            if row.problem:
                drops.add(row.problem, row)
            else:
                yield row

    return (table.select(RAW.names) for table in recut(row_tables(readable())))


def clean_chunk(chunk: Chunk, work: Folder, config: PrepareConfig, shards: int, split: Split) -> CleanedChunk:
    raw = deserialize(work.read(f"raw-{chunk.number}"))
    rows, drops = table_rows(raw), Drops()
    kept, sources, targets = [], [], []
    for index, row in enumerate(rows):
        source, target = normalize(row.source), normalize(row.target)
        if fault := text_fault(source, target, config):
            drops.add(fault, row)
        else:
            kept.append(index)
            sources.append(source)
            targets.append(target)

    source_keys, target_keys = text_keys(sources), text_keys(targets)
    both = np.stack([source_keys, target_keys], axis=1).tobytes()
    keys = np.array([xxhash.xxh3_64_intdigest(both[i : i + 16], config.seed) for i in range(0, len(both), 16)], "u8")
    table = raw.select(["file", "line"]).take(pa.array(kept, pa.int64()))
    for name, column in {
        "source": pa.array([f"{chunk.tag} {source}" for source in sources] if chunk.tag else sources, pa.string()),
        "target": pa.array(targets, pa.string()),
        "corpus": pa.repeat(chunk.corpus, len(kept)),
        "key": pa.array(keys),
        "source_key": pa.array(source_keys),
        "target_key": pa.array(target_keys),
    }.items():
        table = table.append_column(name, column)

    shard_of = (keys >> 32) * shards >> 32
    if chunk.replaced:
        shard_of = shard_of[:0]
        for index in kept:
            drops.add("replaced", rows[index])
    parts = [serialize(table.take(np.flatnonzero(shard_of == shard))) for shard in range(shards)]
    work.write(f"clean-{chunk.number}", b"".join(parts))

    offered = [] if chunk.generated else split.offered(source_keys)
    return CleanedChunk(
        offsets=[0, *accumulate(len(part) for part in parts)],
        drops=drops,
        suspicions=suspicions(rows, config.languages, chunk.first_of_corpus),
        candidates=[(int(source_keys[i]), rows[kept[i]].source, rows[kept[i]].target) for i in offered],
    )


class Shard(NamedTuple):
    number: int
    spans: NDArray[np.int64]  # [chunks, 2]: where its rows start and end in each chunk's file.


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
    learned = vocabulary_of((_gather(shard, work, held_out, Drops()) for shard in shards), pairs, config)
    return learned.tokenizer, learned.warnings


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
