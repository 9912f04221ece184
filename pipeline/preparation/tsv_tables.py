"""A TSV file's lines as Arrow tables of rows. Only irregular lines go through the reader that defines the result."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..formats.cells import TableRecord, records
from ..formats.tables import TableLayout
from .chunks import ROWS, row_tables


def tsv_tables(line_tables: Iterable[pa.Table], first_line: int, layout: TableLayout) -> Iterator[pa.Table]:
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
    if layout.names:
        is_regular &= pc.not_equal(lines["text"], layout.separator.join(layout.names)).to_numpy()
    cells, numbers = cells.filter(is_regular), lines["line"].filter(is_regular)
    sides = [pc.list_element(cells, side) for side in (layout.source, layout.target)]
    file, problems = pa.repeat(layout.file, len(numbers)), pa.nulls(len(numbers), pa.string())
    regular = pa.table([*sides, file, numbers, problems], schema=ROWS)
    if is_regular.all():
        return regular
    irregular = row_tables(layout.rows(_records(lines.filter(~is_regular), layout.separator)))
    return pa.concat_tables([regular, *irregular]).sort_by("line")


def _records(lines: pa.Table, separator: str) -> Iterator[TableRecord]:
    for line in lines.to_pylist():
        for record in records([line["text"]], separator, quoted=False):
            yield TableRecord(line["line"], record.cells, line["problem"])
