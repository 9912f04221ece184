"""A file's whole text, and how to store a changed one in the same encoding."""

import logging
import re
from dataclasses import dataclass

from model.errors import UserError
from pipeline.formats.decoding import BLOCK_BYTES, DECLARATION, declared_encoding, decode, encoding_of
from pipeline.sources.files import File

log = logging.getLogger("raymt")

MAX_BYTES = 1 << 27
_BOM = "\ufeff"
_PAGE = re.compile(rb"(?!\s*<\?xml).*?<(!doctype html|html|head|body)[\s>]", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class StoredText:
    text: str
    encoding: str
    byte_order_mark: str

    def encoded(self, text: str, has_character_references: bool) -> bytes:
        """What the encoding lacks is written as `&#8364;`. A format without such references becomes UTF-8."""
        text = self.byte_order_mark + text
        try:
            return text.encode(self.encoding, "xmlcharrefreplace" if has_character_references else "strict")
        except UnicodeEncodeError:
            log.warning(f"The translation does not fit into {self.encoding}, so it is written as UTF-8.")
            return DECLARATION.sub(lambda found: found[0].removesuffix(found[1]) + "UTF-8", text, count=1).encode()


def read_text(file: File) -> StoredText:
    with file.open() as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UserError(f"{file} is larger than {MAX_BYTES:,} bytes. Split it.")
    encoding = encoding_of(data, file)
    text = decode(data, encoding, file)
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise UserError(f"{file}, line {line}: holds a zero byte, so it is no text. Check the file and its format.")
    byte_order_mark = _BOM if text.startswith(_BOM) else ""
    return StoredText(text.removeprefix(_BOM), _output_encoding(data, encoding), byte_order_mark)


def _output_encoding(data: bytes, read_as: str) -> str:
    """Where the bytes fit a narrower encoding too, the declaration tells how the translation will be read."""
    declared = declared_encoding(data)
    if read_as == "utf-8" and data.isascii():
        return declared or ("ascii" if _PAGE.match(data[:BLOCK_BYTES]) else "utf-8")  # A browser would guess.
    if read_as == "cp1252" and declared == "iso8859-1" and not re.search(rb"[\x80-\x9f]", data):
        return declared
    return read_as
