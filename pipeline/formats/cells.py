"""Split the lines of a table into cells."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pipeline.formats.lines import problem_of

MAX_CELL_LINES = 50
_RETURN = "\ud800"  # Stands in for a carriage return, at which the csv module would end the row. No text holds it.


class TableRecord(NamedTuple):
    line: int
    cells: list[str]
    problem: str | None


def records(lines: Iterable[str], separator: str, quoted: bool) -> Iterator[TableRecord]:
    """The rows that hold anything. A quote that does not close as CSV prescribes is text, and swallows no rows."""
    numbered = enumerate(lines, 1)
    ahead: deque[tuple[int, str]] = deque()
    while item := (ahead.popleft() if ahead else next(numbered, None)):
        number, line = item
        cells, used = None, [line]
        if quoted and '"' in line:
            cells, used = _parse_quoted(line, separator, ahead, numbered)
        cells = cells or line.split(separator)
        if any(map(str.strip, cells)):
            yield TableRecord(number, cells, problem_of(*used))


def _parse_quoted(
    line: str, separator: str, ahead: deque[tuple[int, str]], numbered: Iterator[tuple[int, str]]
) -> tuple[list[str] | None, list[str]]:
    """The cells of the row that starts with `line`, and its lines. Lines that were only looked at stay in `ahead`."""
    used = [line]

    def feed() -> Iterator[str]:
        yield line.replace("\r", _RETURN) + "\n"
        for index in range(MAX_CELL_LINES - 1):
            if index == len(ahead):
                if (item := next(numbered, None)) is None:
                    return
                ahead.append(item)
            used.append(ahead[index][1])
            yield used[-1].replace("\r", _RETURN) + "\n"

    try:
        cells = next(csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=True))
    except csv.Error:
        return None, [line]
    for _ in used[1:]:
        ahead.popleft()
    return [cell.replace(_RETURN, "\r") for cell in cells], used
