"""Chunks: consecutive pairs of one corpus, few enough for one task. Their cuts depend on the text alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.corpus import Row
from pipeline.storage.checksums import sealed

from .runner import RowBlock
from .work_folder import WorkFolder

Each = TypeVar("Each", bound=RowBlock)

CHUNK_ROWS, CHUNK_CHARACTERS = 200_000, 2**26  # What one task holds. Characters are counted in bytes of UTF-8.
MOST_BLOCKS = 64  # That one task reads.
ROWS_AT_ONCE, CHARACTERS_AT_ONCE = 10_000, 2**22  # That a reader hands over as Python objects.
RAW = pa.schema({"source": pa.string(), "target": pa.string(), "file": pa.string(), "line": pa.int64()})
ROWS = pa.schema([*RAW, ("problem", pa.string()), ("score", pa.float64())])


@dataclass(frozen=True)
class Unpacked:
    """A chunk that has been written into the work folder."""

    name: str
    corpus: int
    rows: int
    text_bytes: int

    def read(self, work: WorkFolder) -> pa.Table:
        return deserialize(work.read(self.name))


def serialize(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(table)
    return sink.getvalue()


def deserialize(content: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()


def table_rows(table: pa.Table) -> list[Row]:
    return list(map(Row, *(table[name].to_pylist() for name in RAW.names)))


def text_bytes(table: pa.Table) -> int:
    return sum(pc.sum(pc.binary_length(table[side])).as_py() or 0 for side in ("source", "target"))


def joined_bytes(texts: pa.Array) -> pa.Buffer:
    """Their UTF-8 end to end, as Arrow holds it."""
    _, offsets, content = texts.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]].tolist()
    return content[start:stop]


def row_tables(rows: Iterable[Row]) -> Iterator[pa.Table]:
    held, characters = [], 0
    for row in rows:
        held.append(row[: len(ROWS)])
        characters += len(row.source) + len(row.target)
        if len(held) == ROWS_AT_ONCE or characters >= CHARACTERS_AT_ONCE:
            yield pa.table(list(zip(*held, strict=True)), schema=ROWS)
            held, characters = [], 0
    if held:
        yield pa.table(list(zip(*held, strict=True)), schema=ROWS)


def paired_table(sources: pa.Table, targets: pa.Table, file: str, first_line: int) -> pa.Table:
    """From the two sides' lines."""
    lines = np.arange(first_line, first_line + len(sources))
    problems = pc.coalesce(sources["problem"], targets["problem"])
    files, scores = pa.repeat(file, len(lines)), pa.nulls(len(lines), pa.float64())
    return pa.table([sources["text"], targets["text"], files, lines, problems, scores], schema=ROWS)


def write_chunks(tables: Iterable[pa.Table], corpus: int, work: WorkFolder, prefix: str) -> list[Unpacked]:
    chunks: list[Unpacked] = []
    for table in recut(tables):
        chunks.append(Unpacked(f"{prefix}-{len(chunks)}", corpus, len(table), text_bytes(table)))
        work.folder.write(chunks[-1].name, sealed(serialize(table)))
    return chunks


def recut(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, rows, size = [], 0, 0
    for table in tables:
        while table:
            held.append(table.slice(0, CHUNK_ROWS - rows))
            table = table.slice(len(held[-1]))
            rows += len(held[-1])
            size += text_bytes(held[-1])
            if rows == CHUNK_ROWS or size >= CHUNK_CHARACTERS:
                yield pa.concat_tables(held)
                held, rows, size = [], 0, 0
    if held:
        yield pa.concat_tables(held)


def packed(blocks: Iterable[Each]) -> list[Sequence[Each]]:
    """Neighbours, as many at a time as one task holds."""
    tasks: list[list[Each]] = []
    rows = size = 0
    for block in blocks:
        rows += block.rows
        size += block.text_bytes
        if not tasks or rows > CHUNK_ROWS or size > CHUNK_CHARACTERS or len(tasks[-1]) == MOST_BLOCKS:
            tasks.append([])
            rows, size = block.rows, block.text_bytes
        tasks[-1].append(block)
    return list(tasks)
