"""Excel workbooks: each sheet is a table."""

import io
import logging
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from model.errors import UserError
from pipeline.corpus import Corpus, Row
from pipeline.formats import tables
from pipeline.formats.cells import TableRecord
from pipeline.sources.files import File

log = logging.getLogger("raymt")

MAX_UNPACKED_BYTES = 1 << 28  # calamine holds the shared strings, and one sheet at a time.
# It holds the empty cells between a sheet's filled ones too.
FEW_CELLS, MAX_CELLS, MAX_CELLS_PER_FILLED = 5_000_000, 20_000_000, 100
_FILLED_CELL = re.compile(rb"""<(?:\w++:)?c(?>[^<>]*?\sr=["']([A-Z]{1,3})(\d{1,9})["'])[^<>]*+(?<!/)>(?!</)""")
_SAMPLE_ROWS = 200
_CURE = "Save it as CSV in UTF-8, and name that file"


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    with _opened(file) as workbook:
        for name in _corpus_sheets(workbook, file, corpus, languages):
            place = f"{file} [{name}]" if len(workbook.sheet_names) > 1 else str(file)
            yield from tables.read_records(_records(workbook, name), File(place, file.address), corpus, languages)


def sheets(file: File) -> dict[str, list[TableRecord]]:
    """All of a small workbook."""
    with _opened(file) as workbook:
        return {name: list(_records(workbook, name)) for name in workbook.sheet_names}


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    from python_calamine import CalamineError, load_workbook

    try:
        with load_workbook(_checked_content(file)) as workbook:
            yield workbook
    except (CalamineError, zipfile.BadZipFile) as error:
        reason = " ".join(str(error).split()).rstrip(".")
        raise UserError(f"{file} cannot be read as a workbook ({reason}). {_CURE}.") from error


def _checked_content(file: File) -> io.BytesIO:
    with file.open() as stream:
        if stream.read(2) != b"PK":
            raise UserError(f"{file} is no xlsx workbook, or it needs a password. {_CURE}.")
        with zipfile.ZipFile(stream) as zipped:
            size = sum(member.file_size for member in zipped.infolist())
            if size > MAX_UNPACKED_BYTES:
                raise UserError(f"{file} unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. {_CURE}.")
            for member in zipped.namelist():
                if "worksheets/" in member.lower():
                    _check_extent(zipped.read(member), file)
        stream.seek(0)
        return io.BytesIO(stream.read())


def _check_extent(sheet: bytes, file: File) -> None:
    """The extent that a sheet states cannot be trusted, so its cells are gone through."""
    filled, lowest, rightmost = 0, (0, b"A"), (1, b"A", 0)
    for cell in _FILLED_CELL.finditer(sheet):
        column, row = cell[1], int(cell[2])
        filled += 1
        lowest, rightmost = max(lowest, (row, column)), max(rightmost, (len(column), column, row))
    width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(rightmost[1])))
    if width * lowest[0] > min(MAX_CELLS, max(FEW_CELLS, MAX_CELLS_PER_FILLED * filled)):
        corners = dict.fromkeys([f"{rightmost[1].decode()}{rightmost[2]}", f"{lowest[1].decode()}{lowest[0]}"])
        raise UserError(
            f"{file} has a sheet of {filled:,} filled cells that reaches out to {' and '.join(corners)}."
            " Delete what has strayed there, or copy the table into a new workbook."
        )


def _corpus_sheets(workbook: Any, file: File, corpus: Corpus, languages: tuple[str, str]) -> list[str]:
    """Those whose header names the two sides. If none has such a header, all that have two columns."""
    samples = {name: list(islice(_records(workbook, name), _SAMPLE_ROWS)) for name in workbook.sheet_names}
    filled = [name for name, sample in samples.items() if sample]
    wide = [name for name in filled if any(sum(map(bool, row.cells)) > 1 for row in samples[name])]
    if not wide:
        raise UserError(f"{file} has no sheet with two columns. Put the source and the target side by side.")
    chosen = [name for name in wide if tables.has_named_header(samples[name], corpus, languages)] or wide
    if others := [name for name in filled if name not in chosen]:
        listing = ", ".join(others)
        log.warning("%s: not reading the sheets without a header that names %s and %s: %s.", file, *languages, listing)
    return chosen


def _records(workbook: Any, name: str) -> Iterator[TableRecord]:
    """The rows that hold anything. Rows and columns are counted as Excel shows them."""
    sheet = workbook.get_sheet_by_name(name)
    if sheet.start is None:
        return
    margin = [""] * sheet.start[1]
    for number, values in enumerate(sheet.iter_rows(), 1):
        if values.count("") == len(values):
            continue
        cells = [_text(value) for value in values]
        if any(map(str.strip, cells)):
            yield TableRecord(number, margin + cells, None)


def _text(value: object) -> str:
    """Excel stores every number as a float."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
