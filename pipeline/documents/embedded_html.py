"""HTML within another format's string, such as a gettext message: read as in a page, where blocks end a passage."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from model.text.inline_tags import partners
from pipeline.documents.attributes import StartTag
from pipeline.documents.html_elements import BLOCKS, CODE, is_icon, stated_translation
from pipeline.documents.passages import TAG, DocumentPassage, PassageBuilder

_MARKUP = re.compile(
    r"(?P<text>`[^`\n]{1,500}+`|<[a-z]++://)"  # Quoted code and an address in angle brackets are no tags.
    r"|<(?P<raw>script|style)\b[^<>]*+>(?:(?!</?(?P=raw)\b).)*+</(?P=raw)\s*+>"
    rf"|(?P<comment><!--(?:(?!<!--|-->).)*+-->)|{TAG.pattern}",
    re.DOTALL | re.IGNORECASE,
)
_NEED_NO_END = ("br", "dd", "dt", "hr", "li", "p", "td", "th", "tr")  # Alone, <table> or <option> stands for a word.
_NEXT_LETTER = re.compile(r"(?:\s|\\n)*+(\w)")


class Markup(NamedTuple):
    kind: Literal["block", "word", "filler", "tag"]
    found: re.Match[str]


def pieces(text: str) -> Iterator[tuple[int, int, Markup | None]]:
    """The markup, and the stretches of text between. An element that is not translated is one piece."""
    matches = [found for found in _MARKUP.finditer(text) if not found["text"]]
    closing = partners([found[0] if found["name"] else "<>" for found in matches])
    position = 0
    for index, found in enumerate(matches):
        if found.start() < position:
            continue
        if position < found.start():
            yield position, found.start(), None
        markup, position = _read(text, found, matches[closing[index]] if index in closing else None)
        yield found.start(), position, markup
    if position < len(text):
        yield position, len(text), None


def _read(text: str, found: re.Match[str], closing: re.Match[str] | None) -> tuple[Markup, int]:
    """With its end."""
    if not found["name"]:
        return Markup("block" if found["raw"] else "filler", found), found.end()
    name = found["name"].lower()
    if closing:
        written = found[0].replace('\\"', '"')  # As gettext has it.
        tag = StartTag.at(written, 0, len(written))
        stated = stated_translation(tag)
        if not stated and is_icon(name, tag, text, found.end(), closing.start()):
            return Markup("filler", found), closing.end()
        if stated is False or (name in CODE and not stated):
            return Markup("block" if name in BLOCKS else "word", found), closing.end()
    if closing or found["closing"]:
        is_block = name in BLOCKS
    else:
        following = _NEXT_LETTER.match(text, found.end())
        is_block = name in _NEED_NO_END and not (following and following[1].islower())
    return Markup("block" if is_block else "tag", found), found.end()


class PassageCutter:
    """Builds the passages of one string. Written one after the other, they give all of it."""

    def __init__(self, line: int) -> None:
        self.builder = PassageBuilder[str]()
        self._line = line
        self._passages: list[DocumentPassage[str]] = []

    def add(self, spelling: str, markup: Markup) -> None:
        if markup.kind == "block":
            self.cut(spelling)
        elif markup.kind == "tag":
            self.builder.tag(spelling, markup.found)
        else:
            self.builder.atom(spelling, is_word=markup.kind == "word")

    def cut(self, spelling: str) -> None:
        """A code that ends the passage."""
        self.builder.atom(spelling, is_word=False)
        self._passages.append(self.builder.build(self._line))
        self.builder = PassageBuilder[str]()

    def passages(self) -> list[DocumentPassage[str]]:
        return [*self._passages, self.builder.build(self._line)]
