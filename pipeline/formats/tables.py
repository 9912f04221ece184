"""TSV and CSV: find the separator, the header and the width, then give rows."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from model.errors import UserError
from pipeline.corpus import Corpus, Row
from pipeline.formats import columns
from pipeline.formats.cells import TableRecord, records
from pipeline.formats.directions import RowDirections, holds_codes
from pipeline.formats.lines import EXCERPT, MAX_LINE_BYTES, text_lines
from pipeline.formats.quoting import Quoting, tsv_quoting, unquoted
from pipeline.formats.scores import ScoreColumn, is_number, is_text
from pipeline.sources.files import File

log = logging.getLogger("raymt")

_SAMPLE_LINES = 200
_HEADER_ROWS = 20
_USUAL_NAME = 30  # Characters, at most.
_SEPARATORS = ("\t", " ||| ", ";", "|", ",")  # Of two that fit, the one that is rarer in sentences wins.


@dataclass(frozen=True)
class TableLayout:
    file: str
    first_line: int  # After any title and header.
    separator: str
    quoting: Quoting
    names: list[str] | None
    source: int
    target: int
    width: int
    least: int  # Cells that a row must have.
    directions: RowDirections | None
    score: ScoreColumn | None

    def rows(self, records: Iterable[TableRecord]) -> Iterator[Row]:
        least, directions, score = self.least, self.directions, self.score
        for line, cells, problem in records:
            if cells == self.names:  # Files that were joined repeat their header.
                continue
            if not problem and (least <= len(cells) <= self.width or (_filled(cells) <= least < len(cells))):
                source, target = cells[self.source], cells[self.target]
                if self.quoting is Quoting.UNSEEN:
                    source, target = unquoted(source), unquoted(target)
                row = Row(source, target, self.file, line, None, score.in_row(cells, line) if score else None)
                yield directions.orient(row, [cells[index] for index in directions.positions]) if directions else row
            else:
                rest = self.separator.join(cells[1:])
                yield Row(cells[0][:EXCERPT], rest[:EXCERPT], self.file, line, problem or "columns")


def read_tsv(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    return _read(file, corpus, languages, is_csv=False)


def read_csv(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    return _read(file, corpus, languages, is_csv=True)


def _read(file: File, corpus: Corpus, languages: tuple[str, str], is_csv: bool) -> Iterator[Row]:
    rows, separator, quoting = _records(file, corpus, languages, is_csv)
    yield from read_records(rows, file, corpus, languages, separator, quoting)


def _records(
    file: File, corpus: Corpus, languages: tuple[str, str], is_csv: bool
) -> tuple[Iterator[TableRecord], str, Quoting]:
    """With their separator, and what quotes mean."""
    lines = text_lines(file, corpus.encoding)
    start = _first_lines(lines)
    if not any(map(str.strip, start)):
        return iter(()), "\t", Quoting.NONE
    separator = _separator(start, file, corpus, languages, is_csv)
    quoting = Quoting.CSV if _is_quoted(separator, is_csv) else Quoting.NONE
    if quoting is Quoting.NONE and separator == "\t" and "quotes" not in corpus.accept:
        quoting = tsv_quoting(start, file, corpus.accept)
    return records(chain(start, lines), separator, quoting is Quoting.CSV), separator, quoting


def line_by_line_layout(file: File, corpus: Corpus, languages: tuple[str, str]) -> TableLayout | None:
    """Of a TSV file, if each line can be read without the others."""
    rows, separator, quoting = _records(file, corpus, languages, is_csv=False)
    if quoting is Quoting.CSV:
        return None
    layout = _layout(list(islice(rows, _SAMPLE_LINES)), file, corpus, languages, separator, quoting)
    return layout if layout and not layout.directions else None


def has_named_header(sample: list[TableRecord], corpus: Corpus, languages: tuple[str, str]) -> bool:
    return corpus.header is not False and _named_header(sample, corpus, languages) is not None


def read_records(
    rows: Iterator[TableRecord],
    file: File,
    corpus: Corpus,
    languages: tuple[str, str],
    separator: str = "\t",
    quoting: Quoting = Quoting.CSV,
) -> Iterator[Row]:
    """The pairs of any table, such as a workbook's sheet, once it is split into cells."""
    sample = list(islice(rows, _SAMPLE_LINES))
    if layout := _layout(sample, file, corpus, languages, separator, quoting):
        yield from layout.rows(chain((record for record in sample if record.line >= layout.first_line), rows))
        if layout.directions:
            layout.directions.check()


def _layout(
    sample: list[TableRecord], file: File, corpus: Corpus, languages: tuple[str, str], separator: str, quoting: Quoting
) -> TableLayout | None:
    """None if the table has no rows."""
    names = None
    if (position := _header_position(sample, corpus, languages)) is not None:
        names = sample[position].cells
    titles = _title_rows(sample) if position is None else position
    if titles:
        log.warning("%s: skipping what is above line %d as a title.", file, sample[titles].line)
    header_rows = 0 if names is None else 1
    sample = sample[titles + header_rows :]
    if not sample:
        return None
    width = len(names) if names else _usual(len(record.cells) for record in sample)
    fitting = [record for record in sample if _filled(record.cells) <= width]
    padded = [record.cells + [""] * (width - len(record.cells)) for record in fitting]
    lines = [record.line for record in fitting]
    score = columns.score_column(names, padded, lines, file, corpus.keep) if corpus.keep else None
    source, target, directions = columns.layout(names, padded, file, corpus, languages)
    # Columns that are usually empty, such as a last one for notes, may be left off.
    last_needed = max(source, target, *(directions.positions if directions else ()))
    least = min(width, max(_usual(_filled(record.cells) for record in sample), last_needed + 1))
    first_line = sample[0].line
    return TableLayout(
        str(file), first_line, separator, quoting, names, source, target, width, least, directions, score
    )


def _first_lines(lines: Iterator[str]) -> list[str]:
    """Enough to judge the table by. Excel's `sep=;` line is blanked."""
    start, size, filled = [], 0, 0
    for line in lines:
        start.append("" if not filled and re.fullmatch(r'("?sep=."?)?\s*', line) else line)
        size += len(line) + 1
        if start[-1].strip():
            filled += 1
        if filled == _SAMPLE_LINES or (filled and size > MAX_LINE_BYTES):
            break
    return start


def _is_quoted(separator: str, is_csv: bool) -> bool:
    return len(separator) == 1 and (is_csv or separator != "\t")


def _separator(start: list[str], file: File, corpus: Corpus, languages: tuple[str, str], is_csv: bool) -> str:
    """The separator that shows a header, else the one that gives most rows the same width."""
    shares = {}
    is_table = is_csv or corpus.format or corpus.columns or file.suffix == ".tsv"  # Otherwise commas may be prose.
    for separator in _SEPARATORS:
        sample = list(records(start, separator, _is_quoted(separator, is_csv)))
        if _named_header(sample, corpus, languages) is not None:
            return separator
        widths = [len(record.cells) for record in sample if not record.problem] or [len(r.cells) for r in sample]
        if (width := _usual(widths)) > 1 and (is_table or separator in _SEPARATORS[:2]):
            shares[separator] = widths.count(width) / len(widths)
    if not is_csv and shares.get("\t", 0) >= 0.3:
        return "\t"
    if shares and max(shares.values()) >= 0.5:
        return max(shares, key=shares.__getitem__)
    raise UserError(
        f"{file} has no columns that tabs, commas, semicolons or bars separate evenly. "
        "If it holds one language, name both files in the recipe: - {source: FILE, target: FILE}"
    )


def _named_header(sample: list[TableRecord], corpus: Corpus, languages: tuple[str, str]) -> int | None:
    for position, record in enumerate(sample[:_HEADER_ROWS]):
        if found := columns.by_name(record.cells, corpus, languages):
            # Not so where every row names its languages beside its text.
            echoes = [
                row
                for row in sample[position + 1 : position + 3]
                if row.cells != record.cells and all(row.cells[i : i + 1] == [record.cells[i]] for i in found)
            ]
            return None if echoes or _are_language_columns(sample, found) else position
    return None


def _are_language_columns(sample: list[TableRecord], positions: tuple[int, int]) -> bool:
    """Whether these two hold nothing but codes, whichever, with sentences beside them."""
    rows = [record.cells for record in sample if len(record.cells) >= max(4, max(positions) + 1)]
    has_sentences = any(" " in cell or not cell.isascii() for cells in rows for cell in cells)
    return has_sentences and all(holds_codes([cells[position] for cells in rows]) for position in positions)


def _header_position(sample: list[TableRecord], corpus: Corpus, languages: tuple[str, str]) -> int | None:
    if corpus.header is False:
        return None
    if (position := _named_header(sample, corpus, languages)) is not None:
        return position
    width = _usual(_filled(record.cells) for record in sample)
    for position, record in enumerate(sample[:_HEADER_ROWS]):
        if _filled(record.cells) >= max(width, 2):
            wants_names = any(isinstance(column, str) for column in corpus.columns or ())
            has_id = width > 2 and "id" in map(columns.plain, record.cells)
            is_header = corpus.header or wants_names or has_id or columns.names_languages(record.cells, languages)
            return position if is_header or _names_the_score(sample[position:], corpus) else None
    return None


def _names_the_score(sample: list[TableRecord], corpus: Corpus) -> bool:
    """Whether the first row has a name where the others have the numbers for `keep`."""
    if corpus.keep is None:
        return False
    column = corpus.keep.column
    if isinstance(column, str):
        return True
    first, *others = (record.cells[column - 1] if column <= len(record.cells) else "" for record in sample)
    are_names = first.strip()[:1].isalpha() and all(len(cell) <= _USUAL_NAME for cell in sample[0].cells)
    return are_names and is_text(first) and any(map(is_number, others))


def _title_rows(sample: list[TableRecord]) -> int:
    """Without a header, only the first lines that have no separator at all can be told from data."""
    return next((index for index, row in enumerate(sample[:_HEADER_ROWS]) if row.problem or len(row.cells) > 1), 0)


def _filled(cells: list[str]) -> int:
    """The width without the empty cells at the end."""
    return max((index for index, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _usual(widths: Iterable[int]) -> int:
    """The commonest width above 1; of equally common ones, the smallest."""
    counts = Counter(width for width in widths if width > 1)
    return min(counts, key=lambda width: (-counts[width], width), default=1)
