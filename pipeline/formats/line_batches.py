"""Two line-aligned texts as Arrow tables, with no Python object for a line. `lines.py` defines the result."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.aligned import check_surplus
from pipeline.formats.lines import MAX_LINE_BYTES, decode_line, problem_of, whole_lines
from pipeline.sources.files import File

LINES = pa.schema({"text": pa.string(), "problem": pa.string()})
BATCH_BYTES = 1 << 22


def line_tables(blocks: Iterable[bytes], file: File | None = None) -> Iterator[pa.Table]:
    """The lines in blocks of UTF-8. `file` is given if they are all of it."""
    return map(_split, whole_lines(_joined(blocks), file))


def _joined(blocks: Iterable[bytes]) -> Iterator[bytes]:
    held, size = [], 0
    for block in blocks:
        held.append(block)
        size += len(block)
        if size >= BATCH_BYTES:
            yield b"".join(held)
            held, size = [], 0
    yield b"".join(held)


def _split(data: bytes) -> pa.Table:
    lines = pc.split_pattern(pa.array([data], pa.binary()), b"\n").values
    if pc.max(pc.binary_length(lines)).as_py() > MAX_LINE_BYTES:
        return _line_by_line(lines)
    try:
        texts = lines.cast(pa.string())
    except pa.ArrowInvalid:
        return _line_by_line(lines)
    if b"\r" in data:
        texts = pc.if_else(pc.ends_with(lines, b"\r"), pc.binary_slice(lines, 0, -1), lines).view(pa.string())
    return pa.table([texts, pa.nulls(len(texts), pa.string())], schema=LINES)


def _line_by_line(lines: pa.Array) -> pa.Table:
    texts = [decode_line(line) for line in lines.to_pylist()]
    return pa.table([texts, [problem_of(text) for text in texts]], schema=LINES)


def texts_of(tables: Iterable[pa.Table]) -> Iterator[str]:
    return chain.from_iterable(table["text"].to_pylist() for table in tables)


def side_by_side(
    files: tuple[File, File], sources: Iterator[pa.Table], targets: Iterator[pa.Table]
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Equally long tables of the two sides."""
    source, target, paired = next(sources, None), next(targets, None), 0
    while source and target:
        length = min(len(source), len(target))
        yield source.slice(0, length), target.slice(0, length)
        paired += length
        source = source.slice(length) or next(sources, None)
        target = target.slice(length) or next(targets, None)
    if source:
        check_surplus(files, 0, paired, texts_of(chain([source], sources)))
    if target:
        check_surplus(files, 1, paired, texts_of(chain([target], targets)))
