"""Excel workbooks: each sheet is a table."""

import io
import logging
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
        stream.seek(0)
        return io.BytesIO(stream.read())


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
        cells = [_text(value) for value in values]
        if any(map(str.strip, cells)):
            yield TableRecord(number, margin + cells, None)


def _text(value: object) -> str:
    """Excel stores every number as a float."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
