"""The first pass: the driver cuts the corpora into chunks, and tasks clean each and sort it by a seeded hash.

A shard is a range of that hash. Equal pairs therefore meet in one shard, and the shards are a shuffle of the
corpus. Chunks travel through the run's own storage, so nodes share nothing else and memory stays bounded.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from model.text.tokenizer import normalize

from .cleaning import Drops, text_fault
from .corpus import Row
from .diagnostics import suspicions
from .held_out import Split, text_keys
from .settings import PrepareConfig
from .storage import Folder

CHUNK_ROWS, CHUNK_CHARACTERS = 50_000, 2**24
RAW = pa.schema({"source": pa.string(), "target": pa.string(), "file": pa.string(), "line": pa.int64()})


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


def serialize(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table)
    return sink.getvalue()


def deserialize(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()


def table_rows(table: pa.Table) -> list[Row]:
    return list(map(Row, *(table[name].to_pylist() for name in RAW.names)))


def cut_chunks(rows: Iterable[Row], drops: Drops) -> Iterator[pa.Table]:
    """Cuts that depend on the text alone, never on the cluster."""
    sources: list[str] = []
    targets: list[str] = []
    files: list[str] = []
    lines: list[int] = []
    characters = 0
    for row in rows:
        source, target, file, line, problem = row
        if problem:
            drops.add(problem, row)
            continue
        sources.append(source)
        targets.append(target)
        files.append(file)
        lines.append(line)
        characters += len(source) + len(target)
        if len(lines) == CHUNK_ROWS or characters >= CHUNK_CHARACTERS:
            yield pa.table([sources, targets, files, lines], schema=RAW)
            sources, targets, files, lines, characters = [], [], [], [], 0
    if lines:
        yield pa.table([sources, targets, files, lines], schema=RAW)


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
