"""A run of text with inline codes: the content that a model gets, and how the document spells each mark."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, TypeVar

from model.text.content import Atom, Close, Content, Mark, Open
from model.text.inline_tags import SCRIPTS, stands_for_a_word

Spelling = TypeVar("Spelling")  # A mark's text in the document, or where to find it.

# A tag inside a string, as in a gettext message or a subtitle.
TAG = re.compile(r"<(?P<closing>/?)(?P<name>[A-Za-z][\w:-]*+)(?:[\s./][^<>]*+)?>")
CODE_OR_TAG = re.compile(rf"<(?P<code>code|kbd|samp|tt|var)(?:\s[^<>]*+)?>[^<]*+</(?P=code)>|{TAG.pattern}")
_WEBVTT_TAGS = ("c", "lang", "rt", "ruby", "v")
_NO_MARKS = frozenset[Mark]()  # Shared, as an empty set takes more memory than most table cells.


@dataclass(frozen=True, slots=True)
class DocumentPassage(Generic[Spelling]):
    content: Content
    before: Content  # Outer spaces, and the marks that enclose all of it. They stay where they are.
    after: Content
    line: int
    spellings: Mapping[Mark, Spelling]
    ordered: tuple[Mark, ...]  # Marks that must keep their order.
    padded: frozenset[Mark]  # Breaks that got a space, to keep the words on either side apart.

    @property
    def has_words(self) -> bool:
        return any(map(str.isalpha, text_of(self.content)))

    def in_order(self, translation: Content) -> Content:
        """The translation, with the ordered marks dealt out over their places in the source's order."""
        ordered, following = set(self.ordered), iter(self.ordered)
        return tuple(next(following) if item in ordered else item for item in translation)

    def written(
        self, translation: Content, escape: Callable[[str], str], spell: Callable[[Spelling], str] = str
    ) -> str:
        """In the document's own syntax. All text goes through `escape`."""
        items = self.whole(translation)
        return "".join(escape(item) if isinstance(item, str) else spell(self.spellings[item]) for item in items)

    def whole(self, translation: Content) -> Content:
        """With what stands before and after it, and without the spaces that its breaks got."""
        items = merged([*self.before, *translation, *self.after])
        result = []
        for index, item in enumerate(items):
            if isinstance(item, str) and self.padded.intersection(items[index + 1 : index + 2]):
                item = item.rstrip(" ")
            if isinstance(item, str) and index and items[index - 1] in self.padded:
                item = item.lstrip(" ")
            result.append(item)
        return merged(result)


class PassageBuilder(Generic[Spelling]):
    """Takes text and codes in the document's order. A start or an end without its partner becomes an atom."""

    def __init__(self) -> None:
        self._items: list[str | Mark] = []
        self._spellings: dict[int, Spelling] = {}  # By position in the items, as are the sets.
        self._ordered: set[int] = set()
        self._breaks: set[int] = set()
        self._open: list[tuple[str, int]] = []
        self._open_names: Counter[str] = Counter()

    def text(self, text: str) -> None:
        if text:
            self._items.append(text)

    def atom(self, spelling: Spelling, is_word: bool = True) -> None:
        self._add(Atom(len(self._items), is_word), spelling)

    def line_break(self, spelling: Spelling) -> None:
        self._breaks.add(len(self._items))
        self.atom(spelling, is_word=False)

    def start(self, spelling: Spelling, name: str, is_word_alone: bool = False) -> None:
        self._open.append((name, len(self._items)))
        self._open_names[name] += 1
        self.atom(spelling, is_word_alone)

    def end(self, spelling: Spelling, name: str) -> None:
        while self._open_names[name]:
            opened, position = self._open.pop()
            self._open_names[opened] -= 1
            if opened == name:
                self._items[position] = Open(position, is_script=name in SCRIPTS)
                self._add(Close(position), spelling)
                return
            self._ordered.add(position)
        self.atom(spelling, is_word=False)
        self.keep_in_order()

    def tag(self, spelling: Spelling, tag: re.Match[str]) -> None:
        """A code that stands for a match of `TAG` or `CODE_OR_TAG`."""
        name = (tag["name"] or "").lower()
        if name == "br":
            self.line_break(spelling)
        elif tag["closing"]:
            self.end(spelling, name)
        elif not name or tag[0].endswith("/>"):
            self.atom(spelling)
        else:
            self.start(spelling, name, name not in _WEBVTT_TAGS and stands_for_a_word(tag[0]))

    def keep_in_order(self) -> None:
        """The last code must keep its order among those so marked."""
        self._ordered.add(len(self._items) - 1)

    def build(self, line: int) -> DocumentPassage[Spelling]:
        items = self._items
        marks = {position: item for position, item in enumerate(items) if not isinstance(item, str)}
        first, last = _core(items)
        inner = [position for position in marks if first <= position < last]
        fixed = self._ordered | {position for _, position in self._open}
        ordered = [marks[position] for position in inner if position in fixed]
        if not all(isinstance(mark, Atom) for mark in ordered):  # Only moving all of them keeps the elements nested.
            ordered = [marks[position] for position in inner]
        padded = frozenset(marks[at] for at in inner if at in self._breaks and not _has_space_beside(items, at))
        core = [part for item in items[first:last] for part in ((" ", item) if item in padded else (item,))]
        leading, content, trailing = trimmed(core)
        spellings = {mark: self._spellings[position] for position, mark in marks.items()}
        before, after = (*items[:first], leading), (trailing, *items[last:])
        return DocumentPassage(content, before, after, line, spellings, tuple(ordered), padded or _NO_MARKS)

    def _add(self, mark: Mark, spelling: Spelling) -> None:
        self._spellings[len(self._items)] = spelling
        self._items.append(mark)


def text_of(content: Iterable[str | Mark]) -> str:
    return "".join(item for item in content if isinstance(item, str))


def merged(items: Iterable[str | Mark]) -> Content:
    """With neighbouring strings joined, and empty ones left out."""
    result: list[str | Mark] = []
    for is_text, group in groupby(filter(None, items), key=lambda item: isinstance(item, str)):
        run = list(group)
        result += [text_of(run)] if is_text else run
    return tuple(result)


def trimmed(content: Iterable[str | Mark]) -> tuple[str, Content, str]:
    """The leading spaces, the rest, and the trailing spaces."""
    items = list(merged(content))
    leading = trailing = ""
    if items and isinstance(first := items[0], str):
        items[0] = rest = first.lstrip()
        leading = first.removesuffix(rest)
    if items and isinstance(last := items[-1], str):
        items[-1] = rest = last.rstrip()
        trailing = last.removeprefix(rest)
    return leading, merged(items), trailing


def _core(items: list[str | Mark]) -> tuple[int, int]:
    """The range that is left without the outer spaces, breaks and enclosing elements."""
    first, last = 0, len(items)
    while first < last:
        head, tail = items[first], items[last - 1]
        if _is_filler(head):
            first += 1
        elif _is_filler(tail):
            last -= 1
        elif isinstance(head, Open) and tail == Close(head.key):
            first, last = first + 1, last - 1
        else:
            break
    return first, last


def _is_filler(item: str | Mark) -> bool:
    return item.isspace() if isinstance(item, str) else isinstance(item, Atom) and not item.is_word


def _has_space_beside(items: list[str | Mark], position: int) -> bool:
    left, right = items[position - 1], items[position + 1]
    return (isinstance(left, str) and left[-1].isspace()) or (isinstance(right, str) and right[0].isspace())
