"""Content as one string, in which parts can be folded into new marks. Assembly spells those out again."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from .content import Atom, Close, Content, Mark, Open
from .invisible import without_invisible
from .words import Span

OPEN, CLOSE, ATOM = "\ufff9", "\ufffb", "\ufffc"  # Each holds a mark's place in the text.

Pair = tuple[Span, Span]  # What opens an element, and what closes it.


@dataclass(frozen=True)
class Count(Atom):
    """An atom that reads as a number, such as 10<sup>6</sup>."""


class MarkedText:
    def __init__(self, content: Content, keep_invisible: bool = False) -> None:
        self.spellings: dict[Mark, Content] = {}  # What each new mark stands for.
        cleaned = _without_holders if keep_invisible else without_invisible
        self._set(cleaned(part) if isinstance(part, str) else part for part in content)
        self._keys = count(max((mark.key for mark in self.marks.values()), default=0) + 1)

    def _set(self, content: Iterable[str | Mark]) -> None:
        self.marks: dict[int, Mark] = {}  # By offset, in order.
        parts, length = [], 0
        for part in content:
            if not isinstance(part, str):
                self.marks[length] = part
                part = OPEN if isinstance(part, Open) else CLOSE if isinstance(part, Close) else ATOM
            parts.append(part)
            length += len(part)
        self.text = "".join(parts)
        self._offsets = list(self.marks)

    def new_key(self) -> int:
        return next(self._keys)

    def content_in(self, span: Span) -> Content:
        content: list[str | Mark] = []
        done = span.start
        for offset in self._offsets[bisect_left(self._offsets, span.start) : bisect_left(self._offsets, span.end)]:
            content += [self.text[done:offset], self.marks[offset]]
            done = offset + 1
        return tuple(filter(None, [*content, self.text[done : span.end]]))

    def elements(self) -> list[Span]:
        """Each with its two marks, the outer before the inner."""
        ends = {mark.key: offset + 1 for offset, mark in self.marks.items() if isinstance(mark, Close)}
        return [Span(offset, ends[mark.key]) for offset, mark in self.marks.items() if isinstance(mark, Open)]

    def fold(self, folds: Iterable[tuple[Span, Mark | None]]) -> None:
        """Each span becomes its mark, or is removed. They do not overlap, and may be empty."""
        content: list[str | Mark] = []
        done = 0
        for span, mark in sorted(folds, key=lambda fold: fold[0]):
            content += self.content_in(Span(done, span.start))
            if mark:
                content.append(mark)
                self.spellings[mark] = self.content_in(span)
            done = span.end
        if content or done:
            self._set([*content, *self.content_in(Span(done, len(self.text)))])

    def fold_pairs(self, pairs: Iterable[Pair]) -> None:
        """Each becomes an element. One that would cross another becomes two atoms, and one that overlaps stays text."""
        taken = bytearray(character in (OPEN, CLOSE) for character in self.text)
        folds: list[tuple[Span, Mark]] = []
        for opening, closing in pairs:
            if not any(any(taken[span.start : span.end]) for span in (opening, closing)):
                key = self.new_key()
                folds += [(opening, Open(key)), (closing, Close(key))]
                for start, end in (opening, closing):
                    taken[start:end] = b"\1" * (end - start)
        crossing = self._crossing({span.start: mark for span, mark in folds})
        self.fold((span, Atom(self.new_key(), is_word=False) if mark.key in crossing else mark) for span, mark in folds)

    def _crossing(self, added: dict[int, Mark]) -> set[int]:
        """The keys of the added elements that must go for the rest to nest."""
        crossing, opened = set[int](), list[int]()
        for offset, mark in sorted((self.marks | added).items()):
            if isinstance(mark, Open):
                opened.append(mark.key)
            elif isinstance(mark, Close) and mark.key not in crossing:
                while opened[-1] != mark.key and (offset not in added or opened[-1] in crossing):
                    crossing.add(opened.pop())
                if opened[-1] == mark.key:
                    opened.pop()
                else:
                    crossing.add(mark.key)
        return crossing


def _without_holders(text: str) -> str:
    return text.replace(OPEN, "").replace(CLOSE, "").replace(ATOM, "")
