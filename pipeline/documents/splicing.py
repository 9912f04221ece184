"""Changing a text in places, so that the rest stays as it was written."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

LINE_END = re.compile(r"\r\n?|\n")


class Edit(NamedTuple):
    """`text` takes the place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


def spliced(text: str, edits: Iterable[Edit]) -> str:
    """The edits must not overlap. Insertions at one place keep their order."""
    parts, position = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        parts += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join(parts) + text[position:]


class MovingEdits:
    """Edits within marks, such as of a link's title. A mark may move in translation, and then its edits move too."""

    def __init__(self, text: str, edits: Iterable[Edit]) -> None:
        self._text, self._edits = text, sorted(edits)
        self._starts = [edit.start for edit in self._edits]
        self._moved: set[Edit] = set()

    def spelled(self, start: int, end: int) -> str:
        """That part of the text, with its edits made."""
        edits = self._edits[bisect_left(self._starts, start) : bisect_left(self._starts, end)]
        self._moved.update(edits)
        return spliced(self._text[start:end], (Edit(each.start - start, each.end - start, each.text) for each in edits))

    def remaining(self) -> list[Edit]:
        """Those in no part that was spelled."""
        return [edit for edit in self._edits if edit not in self._moved]


class Lines:
    """Where the lines of a text are, and how they end."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._starts = [0, *(found.end() for found in LINE_END.finditer(text))]
        first = LINE_END.search(text)
        self.ending = first[0] if first else "\n"

    def number_at(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def with_offsets(self) -> Iterable[tuple[int, str]]:
        """Each line's start, and the line without its ending."""
        for start, end in zip(self._starts, [*self._starts[1:], len(self._text)], strict=True):
            yield start, self._text[start:end].rstrip("\r\n")
