"""Files that can only be read from their start, such as compressed ones, become chunks in the work folder."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from .. import reading
from ..corpus import Corpus
from ..formats.decoding import utf8_blocks
from ..formats.line_batches import line_tables, side_by_side
from ..formats.tables import TableLayout, line_by_line_layout
from ..sources.pairing import Part
from .chunks import Unpacked, paired_table, row_tables, write_chunks
from .line_ranges import ByteRange
from .tsv_tables import tsv_tables
from .work import WorkFolder

MOST_NOTICES = 20  # Of one task.


class Parts(NamedTuple):
    """One task: consecutive files, or pairs of files, of one corpus."""

    corpus: Corpus
    number: int  # The corpus's.
    parts: Sequence[Part]
    in_large_zip: bool


class TsvRange(NamedTuple):
    """One task: some lines of a large plain TSV file."""

    layout: TableLayout
    number: int  # The corpus's.
    where: ByteRange
    first: int  # From 0.
    lines: int


@dataclass(frozen=True)
class UnpackedParts:
    chunks: list[Unpacked]
    notices: list[str]


def is_aligned_text(part: Part, corpus: Corpus) -> bool:
    return len(part) == 2 and all(reading.format_of(file, part, corpus) == "text" for file in part)


def tsv_layout(part: Part, corpus: Corpus, languages: tuple[str, str]) -> TableLayout | None:
    is_tsv = len(part) == 1 and reading.format_of(part[0], part, corpus) == "tsv"
    return line_by_line_layout(part[0], corpus, languages) if is_tsv else None


def unpack(number: int, task: Parts | TsvRange, languages: tuple[str, str], work: WorkFolder) -> UnpackedParts:
    with collected_notices() as notices:
        chunks = write_chunks(_task_tables(task, languages), task.number, work, f"read/{number}")
    return UnpackedParts(chunks, notices)


def _task_tables(task: Parts | TsvRange, languages: tuple[str, str]) -> Iterator[pa.Table]:
    if isinstance(task, TsvRange):
        return tsv_tables(task.where.lines(task.lines), task.first + 1, task.layout)
    parts = _sharing_directories(task.parts) if task.in_large_zip else task.parts
    return (table for part in parts for table in _tables(part, task.corpus, task.corpus.languages or languages))


def _tables(part: Part, corpus: Corpus, languages: tuple[str, str]) -> Iterator[pa.Table]:
    lines = (line_tables(utf8_blocks(file, corpus.encoding), file) for file in part)
    if len(part) == 2 and is_aligned_text(part, corpus):
        first_line = 1
        for sources, targets in side_by_side(part, *lines):
            yield paired_table(sources, targets, str(part[0]), first_line)
            first_line += len(sources)
    # A member of a tar archive costs a pass through it each time that it is opened.
    elif not part[0].member and (layout := tsv_layout(part, corpus, languages)):
        yield from tsv_tables(next(lines), 1, layout)
    else:
        yield from row_tables(reading.read_part(part, corpus, languages))


def _sharing_directories(parts: Sequence[Part]) -> Iterator[Part]:
    """A large zip's open directory cannot be sent to a task, so it is read again here, once."""
    archives = {replace(file, member=None) for part in parts for file in part if file.member}
    shared = {str(member): member for archive in archives for member in archive.members() or ()}
    for part in parts:
        yield tuple(shared.get(str(file), file) for file in part)  # type: ignore[misc]


@contextmanager
def collected_notices() -> Iterator[list[str]]:
    """What readers log in a task would reach only Ray's own log."""
    log, notices = logging.getLogger("raymt"), list[str]()

    def collect(record: logging.LogRecord) -> bool:
        notice = record.getMessage()
        if notice not in notices and len(notices) < MOST_NOTICES:
            notices.append(notice)
        return False  # Keeps it from the handlers.

    log.addFilter(collect)
    try:
        yield notices
    finally:
        log.removeFilter(collect)
