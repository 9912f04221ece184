"""What quotes mean in a TSV or text file. In most they are text, but a spreadsheet encloses cells in them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import chain, islice

from model.errors import UserError
from pipeline.corpus import accepting

_ENCLOSED = re.compile(r'"[^"]*+(?:""[^"]*+)*+"')
# One that spans lines has no tab. Otherwise it is a speech that opens in one row and closes in a later one.
_CELL = re.compile(r'(?:"[^"\t]*+(?:""[^"\t]*+)*+"|"[^"\n]*+(?:""[^"\n]*+)*+"|[^\t\n]*+)[\t\n]')
_CUT_OFF = re.compile(r'(?<=[\t\n])"[^"\t]*+(?:""[^"\t]*+)*+\Z')  # It may close after the lines that are judged.
_JUDGED_LINES, _FEWEST_WITH_COMMAS = 200, 3


class Quoting(Enum):
    NONE = auto()
    CSV = auto()
    UNSEEN = auto()  # The first lines do not tell, so each cell is judged alone.


def tsv_quoting(start: Sequence[str], file: object, accepted: Collection[str]) -> Quoting:
    """A spreadsheet encloses each cell that has a quote, and doubles that quote. Text does neither as a rule."""
    cells = list(_written_cells(start))
    doubled = [line for line, cell in cells if unquoted(cell) != cell]
    bare = [line for line, cell in cells if '"' in cell and not _ENCLOSED.fullmatch(cell)]
    if 0 < len(bare) <= len(doubled):
        raise UserError(
            f"{file}: line {doubled[0]} is quoted as a spreadsheet does it, and line {bare[0]} has a quote as text."
            f" If quotes enclose its cells, add `format: csv` to the corpus. {accepting('quotes', accepted)}"
        )
    if bare:
        return Quoting.NONE
    texts = [cell for _, cell in cells if any(map(str.isalpha, cell))]
    has_line_ends = any("\n" in cell for cell in texts)
    if doubled or has_line_ends or _all_enclosed(texts, 1) or _encloses_commas(texts):
        return Quoting.CSV
    return Quoting.UNSEEN


def is_quoted_column(lines: Iterable[str], accepted: Collection[str]) -> bool:
    """Whether a file of one language was saved as CSV of one column, by its first lines."""
    start = list(islice(lines, _JUDGED_LINES))
    if "quotes" in accepted or not _all_enclosed([line for line in start if '"' in line], 1):
        return False
    return any(unquoted(line) != line for line in start) or _encloses_commas(start)


def column_cells(lines: Iterator[str], accepted: Collection[str]) -> Iterator[str]:
    """The lines, without their quotes if they are such a column. One that has a problem stays as it is."""
    start = list(islice(lines, _JUDGED_LINES))
    lines = chain(start, lines)
    if not is_quoted_column(start, accepted):
        return lines
    return (_inside(line) if type(line) is str and _ENCLOSED.fullmatch(line) else line for line in lines)


def unquoted(cell: str) -> str:
    """Of a cell that only a spreadsheet would write: it is enclosed, and the quotes inside it are doubled."""
    return _inside(cell) if '""' in cell[1:-1] and _ENCLOSED.fullmatch(cell) else cell


def _inside(cell: str) -> str:
    return cell[1:-1].replace('""', '"')


def _encloses_commas(cells: Sequence[str]) -> bool:
    """As Excel does, whatever the separator."""
    return _all_enclosed([cell for cell in cells if "," in cell], _FEWEST_WITH_COMMAS)


def _all_enclosed(cells: Sequence[str], fewest: int) -> bool:
    return len(cells) >= fewest and all(map(_ENCLOSED.fullmatch, cells))


def _written_cells(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """With their quotes, and the line that each starts on."""
    line = 1
    for found in _CELL.finditer(_CUT_OFF.sub("", "\n".join(lines)) + "\n"):
        yield line, found[0][:-1]
        line += found[0].count("\n")
