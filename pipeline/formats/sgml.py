"""The <seg> elements of WMT's SGML and IWSLT's <mteval> XML. These have bare & and <, so no XML parser reads them."""

import html
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from model.errors import UserError
from pipeline.corpus import Reference
from pipeline.formats.lines import EXCERPT, MAX_LINE_BYTES, DamagedLine, TooLong, Undecodable, text_lines
from pipeline.sources.files import File

_TAG = re.compile(r"(</?seg(?:\s[^<>]*)?/?>)", re.IGNORECASE)
_CONTAINER = re.compile(r"<(/?)(srcset|refset|tstset|doc)\b([^<>]*)", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""")
# Only XML's own entities, and with their semicolon: "R&D" and "?a=1&copy=2" are text.
_ESCAPE = re.compile(r"<!\[CDATA\[((?:(?!<!\[CDATA\[).)*?)]]>|&(?:amp|lt|gt|quot|apos|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")


class _SgmlSegment(NamedTuple):
    text: str
    place: tuple[str, str]  # Its document's id and its own.
    further: int | None  # Which further reference it belongs to, from 0.


class _Position:
    """Follows the tags around the segments. A document that another translator repeats is a further reference."""

    def __init__(self) -> None:
        self.in_set = False
        self._set: dict[str, str] = {}
        self._document, self._count = "", 0
        self._further: int | None = None
        self._translators: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)

    def follow(self, markup: str) -> None:
        for closing, name, attributes in _CONTAINER.findall(markup):
            if name.lower() != "doc":
                self.in_set, self._further = not closing, None
                self._set = _attributes(attributes) | {"#kind": name.lower()}
            elif not closing:
                self._enter_document(_attributes(attributes))

    def segment(self, text: str, tag: str) -> _SgmlSegment:
        self._count += 1
        return _SgmlSegment(text, (self._document, _attributes(tag).get("id", str(self._count))), self._further)

    def _enter_document(self, attributes: dict[str, str]) -> None:
        self._document, self._count, self._further = attributes.get("docid", ""), 0, None
        if not self._document or self._set.get("#kind") != "refset":
            return
        translator = self._set.get("refid", ""), attributes.get("sysid", "")
        translators = self._translators[self._set.get("setid", ""), self._set.get("trglang", ""), self._document]
        if translator not in translators:
            translators.append(translator)
        if rank := translators.index(translator):
            self._further = rank - 1


def segments(file: File, encoding: str | None) -> Iterator[str]:
    """Of several references, the first is given and carries the others, which are collected in a pass of their own."""
    further: dict[tuple[str, str], list[str | None]] = defaultdict(list)
    for text, place, rank in _segments(file, encoding):
        if rank is not None:
            if isinstance(text, DamagedLine):
                raise UserError(f"{file}: segment {place[1]} of {place[0]} cannot be decoded. Save the file as UTF-8.")
            further[place] += [None] * (rank + 1 - len(further[place]))
            further[place][rank] = text or None
    for text, place, rank in _segments(file, encoding):
        if rank is None:
            yield text if isinstance(text, DamagedLine) else Reference.of(text, further.get(place, ()))


def _segments(file: File, encoding: str | None) -> Iterator[_SgmlSegment]:
    text: str | None = None  # Of the open segment.
    position, tag = _Position(), ""
    number, opened, undecodable = 0, 0, False
    for number, line in enumerate(text_lines(file, encoding), 1):
        if isinstance(line, TooLong) or (text and len(text) > MAX_LINE_BYTES):
            raise UserError(f"{file}, line {number}: longer than {MAX_LINE_BYTES:,} bytes. Put each <seg> on a line.")
        undecodable = isinstance(line, Undecodable) or (undecodable and text is not None)
        for index, piece in enumerate(_TAG.split(line)):
            if index % 2 == 0 and text is not None:
                text += f" {piece}" if index == 0 else piece
            elif index % 2 == 0:
                position.follow(piece)
            elif piece.startswith("</") != (text is not None):
                raise UserError(f"{file}, line {number}: <seg> and </seg> do not alternate. Add the missing tag.")
            elif text is not None:
                text = Undecodable(text[:EXCERPT]) if undecodable else _ESCAPE.sub(_unescape, text)
                yield position.segment(text, tag)
                text = None
            elif piece.endswith("/>"):
                yield position.segment("", piece)
            else:
                text, tag, opened = "", piece, number
    if not opened:
        raise UserError(f"{file} has no <seg> elements. If it is plain text, set `format: text`.")
    if text is not None or position.in_set:
        raise UserError(f"{file} is cut short at line {number}: closing tags are missing. Copy or download it again.")


def _attributes(tag: str) -> dict[str, str]:
    return {name.lower(): "".join(values) for name, *values in _ATTRIBUTE.findall(tag)}


def _unescape(match: re.Match[str]) -> str:
    return html.unescape(match[0]).replace("\n", " ") if match[1] is None else match[1]
