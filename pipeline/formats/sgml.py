"""The <seg> elements of WMT's SGML and IWSLT's <mteval> XML. These have bare & and <, so no XML parser reads them."""

import html
import re
from collections.abc import Iterator

from model.errors import UserError
from pipeline.formats.lines import EXCERPT, MAX_LINE_BYTES, TooLong, Undecodable, text_lines
from pipeline.sources.files import File

_TAG = re.compile(r"(</?seg(?:\s[^<>]*)?/?>)", re.IGNORECASE)
_SET = re.compile(r"<(/?)(?:src|ref|tst)set\b", re.IGNORECASE)
# Only XML's own entities, and with their semicolon: "R&D" and "?a=1&copy=2" are text.
_ESCAPE = re.compile(r"<!\[CDATA\[(.*?)]]>|&(?:amp|lt|gt|quot|apos|#\d{1,7}|#[xX][0-9a-fA-F]{1,6});")


def segments(file: File, encoding: str | None) -> Iterator[str]:
    text: str | None = None  # Of the open segment.
    number, opened, in_set, undecodable = 0, 0, False, False
    for number, line in enumerate(text_lines(file, encoding), 1):
        if isinstance(line, TooLong) or (text and len(text) > MAX_LINE_BYTES):
            raise UserError(f"{file}, line {number}: longer than {MAX_LINE_BYTES:,} bytes. Put each <seg> on a line.")
        undecodable = isinstance(line, Undecodable) or (undecodable and text is not None)
        for index, piece in enumerate(_TAG.split(line)):
            if index % 2 == 0 and text is not None:
                text += f" {piece}" if index == 0 else piece
            elif index % 2 == 0:
                for closing in _SET.findall(piece):
                    in_set = not closing
            elif piece.startswith("</") != (text is not None):
                raise UserError(f"{file}, line {number}: <seg> and </seg> do not alternate. Add the missing tag.")
            elif text is not None:
                yield Undecodable(text[:EXCERPT]) if undecodable else _ESCAPE.sub(_unescape, text)
                text = None
            elif piece.endswith("/>"):
                yield ""
            else:
                text, opened = "", number
    if not opened:
        raise UserError(f"{file} has no <seg> elements. If it is plain text, set `format: text`.")
    if text is not None or in_set:
        raise UserError(f"{file} is cut short at line {number}: closing tags are missing. Copy or download it again.")


def _unescape(match: re.Match[str]) -> str:
    return html.unescape(match[0]).replace("\n", " ") if match[1] is None else match[1]
