"""The runs of prose in a Markdown paragraph, heading or cell, and the texts inside its marks, such as an alt."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from markdown_it.common.utils import unescapeAll
from markdown_it.token import Token

from model.text.inline_tags import partners
from model.text.markdown_spans import Located, located
from pipeline.documents.attributes import Attribute, StartTag
from pipeline.documents.html import READ_ATTRIBUTES
from pipeline.documents.html_elements import BLOCKS, CODE, is_icon, stated_translation
from pipeline.documents.html_tree import RAW
from pipeline.documents.markdown_writing import Kind, Piece, Setting, escaped_text, escaped_title
from pipeline.documents.passages import TAG, DocumentPassage, PassageBuilder

_KINDS: dict[str, Kind] = {
    "text": "text",
    "text_special": "text",
    "softbreak": "soft",
    "hardbreak": "hard",
    "html_inline": "tag",
    "image": "image",
    "attributes": "filler",
    "footnote": "footnote",
    "line": "line",
    "statement": "line",
}
_TITLED = re.compile(r"""(?:\]\(|\]:)\s*+(?:<[^<>]*+>|\S++)\s++(?P<quote>["'])(?P<title>.*)(?P=quote)\s*+\)?""")
_MAY_ENCLOSE = ("{%", "{{<", "{{%", "<%")  # Tags of templates that come in pairs.
_NEXT_LETTER = re.compile(r"\s*(\w)")


class Field(NamedTuple):
    """Plain text with a spelling of its own."""

    start: int
    end: int
    text: str
    spell: Callable[[str], str]


class Excerpt:
    """A block's text as the parser gives it, without the marks of the lists and quotes around it."""

    def __init__(self, text: str, places: Sequence[tuple[int, int]]) -> None:
        """Each place is an offset in `text`, and the document's offset for it. From there on, the two run alike."""
        self.text, self._places = text, places

    def offset(self, position: int) -> int:
        """In the document."""
        start, offset = self._places[bisect_right(self._places, position, key=lambda place: place[0]) - 1]
        return offset + position - start


class Run(NamedTuple):
    """Its places, and those of its marks, are in the excerpt."""

    excerpt: Excerpt
    start: int
    end: int
    setting: Setting
    passage: DocumentPassage[Piece]


class InlineReader:
    def __init__(self, excerpt: Excerpt, tokens: Sequence[Token]) -> None:
        self._excerpt, self._text = excerpt, excerpt.text
        self.tokens = list(located(tokens, self._text))
        self.fields: list[Field] = []
        self._pieces: list[Piece] = []
        tags = [index for index, each in enumerate(self.tokens) if each.token.type == "html_inline"]
        closing = partners([self.tokens[index].token.content for index in tags])
        self._ends = {tags[start]: tags[end] for start, end in closing.items()}
        self._starts: dict[int, int] = {}
        opened = []
        for index, (token, _, _) in enumerate(self.tokens):
            if token.nesting > 0:
                opened.append(index)
            elif token.nesting < 0:
                self._starts[index] = opened.pop()
                self._ends[self._starts[index]] = index
        index = 0
        while index < len(self.tokens):
            index = self._read(index) + 1

    def runs(self, setting: Setting, line_at: Callable[[int], int]) -> Iterator[Run]:
        for pieces in filter(_has_words, self._groups()):
            start, end = pieces[0].start, pieces[-1].end
            yield Run(self._excerpt, start, end, setting, _built(pieces).build(line_at(self._excerpt.offset(start))))

    def _read(self, index: int) -> int:
        """Adds the piece that begins with this token, and returns the index of its last token."""
        token, start, end = self.tokens[index]
        last = self._ends.get(index, index)
        if token.markup == "autolink" or (token.type == "html_inline" and last > index and is_kept(token.content)):
            self._pieces.append(Piece("word", start, self.tokens[last].end))
            return last
        if token.type == "html_inline" and last > index and self._is_icon(index, last):
            self._pieces.append(Piece("filler", start, self.tokens[last].end))
            return last
        if token.type.endswith("link_open") and not any(map(_is_worded, self.tokens[index:last])):
            for each in self.tokens[index : last + 1]:  # As in a badge, or a link around code.
                self._read_fields(each)
            has_image = any(each.token.type in ("image", "html_inline") for each in self.tokens[index:last])
            self._pieces.append(Piece("image" if has_image else "word", start, self.tokens[last].end))
            return last
        self._read_fields(self.tokens[index])
        if token.nesting:
            kind: Kind = "open" if token.nesting > 0 else "close"
            self._pieces.append(Piece(kind, start, end, self._reference(index), "#" + token.type.rpartition("_")[0]))
        elif token.type == "attributes" and self._pieces and self._pieces[-1].kind in ("close", "word", "image"):
            self._pieces[-1] = self._pieces[-1]._replace(end=end)
        else:
            self._pieces.append(Piece(_KINDS.get(token.type, "word"), start, end, token.content, token.type))
        return index

    def _is_icon(self, first: int, last: int) -> bool:
        _, start, end = self.tokens[first]
        found, tag = TAG.match(self._text, start, end), StartTag.at(self._text, start, end)
        return found is not None and is_icon(found["name"].lower(), tag, self._text, end, self.tokens[last].start)

    def _reference(self, index: int) -> str:
        """The end of [this] link, whose text is its label, spelled so that the text is free. Empty for other marks."""
        token, start, end = self.tokens[index]
        if token.type != "link_close" or self._text[start:end] not in ("]", "][]"):
            return ""
        label = " ".join(self._text[self.tokens[self._starts[index]].end : start].split())
        return f"][{label}]"

    def _read_fields(self, each: Located) -> None:
        token, start, end = each
        if token.type == "image":
            alt_start, start = start + 2, start + 2 + len(token.content)
            is_plain = all(_KINDS.get(child.type) in ("text", "soft") for child in token.children or [])
            if is_plain and self._text[start:end] not in ("]", "][]"):  # Such an alt is the image's label.
                alt = " ".join(unescapeAll(token.content).split())
                self.fields.append(Field(alt_start, start, alt, escaped_text))
        if token.type in ("image", "link_close"):
            self.fields += title_fields(self._text, start, end)
        elif token.type == "html_inline" and TAG.match(token.content) and not is_kept(token.content):
            attributes = StartTag.at(self._text, start, end).attributes
            for found in filter(None, map(attributes.get, READ_ATTRIBUTES)):
                text = " ".join(found.value.split())
                self.fields.append(Field(found.value_start, found.end, text, partial(_attribute_value, found)))

    def _groups(self) -> Iterator[list[Piece]]:
        """A soft break is a space, unless a line beside it is no prose, such as a row of badges."""
        group: list[Piece] = []
        for soft_break, line in self._lines():
            is_open = group and group[0].name != "line"  # An alert's title ends with its line.
            if soft_break and is_open and _is_prose(line) and line[0].text.strip() != ":":
                group.append(soft_break)
            else:
                yield from self._parted(group)
                group = []
            if _is_prose(line):
                group += line
        yield from self._parted(group)

    def _lines(self) -> Iterator[tuple[Piece | None, list[Piece]]]:
        """Each with the soft break before it. One within emphasis or a link ends no line."""
        before: Piece | None = None
        line: list[Piece] = []
        for piece, depth in _with_depths(self._pieces):
            if piece.kind == "soft" and not depth:
                yield before, line
                before, line = piece, []
            else:
                line.append(piece)
        yield before, line

    def _parted(self, group: list[Piece]) -> Iterator[list[Piece]]:
        run: list[Piece] = []
        for piece, depth in _with_depths(group):
            if not depth and self._is_boundary(piece):
                yield from _menu_items(run)
                run = []
            else:
                run.append(piece)
        yield from _menu_items(run)

    def _is_boundary(self, piece: Piece) -> bool:
        """As in HTML, a break parts the lines of an address or a poem, unless the sentence visibly goes on."""
        tag = TAG.match(piece.text) if piece.kind == "tag" else None
        name = tag["name"].lower() if tag else ""
        if piece.kind == "hard" or name == "br":
            following = _NEXT_LETTER.match(self._text, piece.end)
            return not (following and following[1].islower())
        return piece.kind == "line" or name in BLOCKS


def is_kept(start_tag: str) -> bool:
    """Whether the element holds code, or asks not to be translated."""
    found, tag = TAG.match(start_tag), StartTag.at(start_tag, 0, len(start_tag))
    stated = stated_translation(tag)
    return stated is False or (not stated and found is not None and found["name"].lower() in (*CODE, *RAW))


def title_fields(text: str, start: int, end: int) -> list[Field]:
    """The title in `](address "title")` or `]: address "title"`, if there is one."""
    if found := _TITLED.fullmatch(text, start, end):
        return [Field(*found.span("title"), unescapeAll(found["title"]), partial(escaped_title, found["quote"]))]
    return []


def _attribute_value(attribute: Attribute, text: str) -> str:
    return attribute.changed_to(text).text.replace("|", "&#124;")


def _is_worded(each: Located) -> bool:
    return _KINDS.get(each.token.type) == "text" and any(map(str.isalpha, each.token.content))


def _has_words(pieces: list[Piece]) -> bool:
    return any(piece.kind == "text" and any(map(str.isalpha, piece.text)) for piece in pieces)


def _is_prose(line: list[Piece]) -> bool:
    return any(piece.kind in ("word", "footnote") or (piece.kind == "text" and piece.text.strip()) for piece in line)


def _with_depths(pieces: list[Piece]) -> Iterator[tuple[Piece, int]]:
    """How many of Markdown's elements enclose each piece."""
    depth = 0
    for piece in pieces:
        depth -= piece.kind == "close"
        yield piece, depth
        depth += piece.kind == "open"


def _menu_items(run: list[Piece]) -> list[list[Piece]]:
    """Links with no words between them are no sentence."""
    links: list[list[Piece]] = []
    for piece, depth in _with_depths(run):
        if piece.kind == "open" and not depth and piece.name.endswith("link"):
            links.append([piece])
        elif not depth and (piece.kind == "open" or _has_words([piece])):
            return [run]
        elif depth or piece.kind == "close":
            links[-1].append(piece)
    return links


def _built(pieces: list[Piece]) -> PassageBuilder[Piece]:
    builder = PassageBuilder[Piece]()
    for piece in pieces:
        if piece.kind in ("text", "soft"):
            builder.text(piece.text or " ")
        elif piece.kind == "open":
            builder.start(piece, piece.name)
        elif piece.kind == "close":
            builder.end(piece, piece.name)
        elif piece.kind == "hard":
            builder.line_break(piece)
        elif piece.kind == "footnote":  # An empty superscript stays with the word before it.
            builder.start(piece, "sup")
            builder.end(Piece("filler", piece.end, piece.end), "sup")
        elif piece.kind == "tag" and (tag := TAG.match(piece.text)):
            builder.tag(piece, tag)
        else:
            builder.atom(piece, is_word=piece.kind in ("word", "image"))
            if piece.name in ("variable", "statement") and piece.text.startswith(_MAY_ENCLOSE):
                builder.keep_in_order()
    return builder
