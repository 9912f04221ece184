"""Files that can only be read from their start, such as compressed ones, become chunks in the work folder.

A TSV file's lines become Arrow tables at once. Only irregular lines go through the reader that defines the result.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.corpus import Corpus
from pipeline.formats import reading
from pipeline.formats.cells import TableRecord, records
from pipeline.formats.decoding import utf8_blocks
from pipeline.formats.line_batches import line_tables, side_by_side
from pipeline.formats.pairing import Part
from pipeline.formats.quoting import Quoting, is_quoted_column
from pipeline.formats.scores import ScoreColumn
from pipeline.formats.tables import TableLayout, line_by_line_layout
from pipeline.rows import read_part, read_parts

from .chunks import ROWS, Unpacked, paired_table, row_tables, write_chunks
from .line_ranges import ByteRange
from .work_folder import WorkFolder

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
    if reading.document_formats(part, corpus):
        return False
    return len(part) == 2 and all(reading.format_of(file, part, corpus) == "text" for file in part)


def tsv_layout(part: Part, corpus: Corpus, languages: tuple[str, str]) -> TableLayout | None:
    is_tsv = len(part) == 1 and reading.format_of(part[0], part, corpus) == "tsv"
    return line_by_line_layout(part[0], corpus, languages) if is_tsv else None


def unpack(number: int, task: Parts | TsvRange, languages: tuple[str, str], work: WorkFolder) -> UnpackedParts:
    with collected_notices() as notices:
        chunks = write_chunks(_task_tables(task, languages), task.number, work, f"read/{number}")
    return UnpackedParts(chunks, notices)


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


def _task_tables(task: Parts | TsvRange, languages: tuple[str, str]) -> Iterator[pa.Table]:
    if isinstance(task, TsvRange):
        return _tsv_tables(task.where.lines(task.lines), task.first + 1, task.layout)
    parts = _sharing_directories(task.parts) if task.in_large_zip else task.parts
    languages = task.corpus.languages or languages
    if task.corpus.align:
        return row_tables(read_parts(parts, task.corpus, languages))
    return (table for part in parts for table in _tables(part, task.corpus, languages))


def _tables(part: Part, corpus: Corpus, languages: tuple[str, str]) -> Iterator[pa.Table]:
    lines = (line_tables(utf8_blocks(file, corpus.encoding), file) for file in part)
    if len(part) == 2 and is_aligned_text(part, corpus):
        first_line = 1
        for sources, targets in side_by_side(part, *lines):
            if first_line == 1 and any(_is_quoted(side, corpus) for side in (sources, targets)):
                yield from row_tables(read_part(part, corpus, languages))
                return
            yield paired_table(sources, targets, str(part[0]), first_line)
            first_line += len(sources)
    # A member of a tar archive costs a pass through it each time that it is opened.
    elif not part[0].member and (layout := tsv_layout(part, corpus, languages)):
        yield from _tsv_tables(next(lines), 1, layout)
    else:
        yield from row_tables(read_part(part, corpus, languages))


def _is_quoted(lines: pa.Table, corpus: Corpus) -> bool:
    return is_quoted_column((text.as_py() for text in lines["text"]), corpus.accept)


def _sharing_directories(parts: Sequence[Part]) -> Iterator[Part]:
    """A large zip's open directory cannot be sent to a task, so it is read again here, once."""
    archives = {replace(file, member=None) for part in parts for file in part if file.member}
    shared = {str(member): member for archive in archives for member in archive.members() or ()}
    for part in parts:
        yield tuple(shared.get(str(file), file) for file in part)  # type: ignore[misc]


def _tsv_tables(line_tables: Iterable[pa.Table], first_line: int, layout: TableLayout) -> Iterator[pa.Table]:
    for lines in line_tables:
        numbered = lines.append_column("line", pa.array(np.arange(first_line, first_line + len(lines))))
        header_lines = max(0, layout.first_line - first_line)
        if header_lines < len(lines):
            yield _rows(numbered.slice(header_lines).combine_chunks(), layout)
        first_line += len(lines)


def _rows(lines: pa.Table, layout: TableLayout) -> pa.Table:
    cells = pc.split_pattern(lines["text"], layout.separator)
    is_regular = pc.equal(pc.list_value_length(cells), layout.width).to_numpy()
    is_regular = is_regular & lines["problem"].is_null().to_numpy()
    is_regular &= pc.match_substring_regex(lines["text"], r"[\pL\pN]").to_numpy()  # Not blank.
    if layout.quoting is Quoting.UNSEEN:
        is_regular &= ~pc.match_substring_regex(lines["text"], '""').to_numpy()
    if layout.names:
        is_regular &= pc.not_equal(lines["text"], layout.separator.join(layout.names)).to_numpy()
    scores = pa.nulls(np.count_nonzero(is_regular), pa.float64())
    if layout.score:
        scores = _plain_scores(pc.list_element(cells.filter(is_regular), layout.score.position), layout.score)
        is_regular[is_regular] = scores.is_valid().to_numpy()
        scores = scores.drop_null()
    cells, numbers = cells.filter(is_regular), lines["line"].filter(is_regular)
    sides = [pc.list_element(cells, side) for side in (layout.source, layout.target)]
    file, problems = pa.repeat(layout.file, len(numbers)), pa.nulls(len(numbers), pa.string())
    regular = pa.table([*sides, file, numbers, problems, scores], schema=ROWS)
    if is_regular.all():
        return regular
    irregular = row_tables(layout.rows(_records(lines.filter(~is_regular), layout.separator)))
    return pa.concat_tables([regular, *irregular]).sort_by("line")


def _plain_scores(cells: pa.ChunkedArray, score: ScoreColumn) -> pa.ChunkedArray:
    """Null for a cell that is written in any other way."""
    is_plain = pc.match_substring_regex(cells, rf"^-?\d{{1,20}}([{score.decimal_mark}]\d{{1,20}})?([eE][-+]?\d\d?)?$")
    return pc.replace_substring(pc.if_else(is_plain, cells, None), ",", ".").cast(pa.float64())


def _records(lines: pa.Table, separator: str) -> Iterator[TableRecord]:
    for line in lines.to_pylist():
        for record in records([line["text"]], separator, quoted=False):
            yield TableRecord(line["line"], record.cells, line["problem"])
