"""A file's whole text, and how to store a changed one in the same encoding."""

import codecs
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
    has_declarations: bool

    def encoded(self, text: str, has_character_references: bool) -> bytes:
        """What the encoding lacks is written as `&#8364;`. A format without such references becomes UTF-8.

        So does a text that declares another encoding than the file had.
        """
        declaration = DECLARATION.match(text[:BLOCK_BYTES]) if self.has_declarations else None
        declared = _codec(declaration[1]) if declaration else None
        if self.has_declarations and not (declaration or self.byte_order_mark) and text.startswith("<?xml"):
            declared = "utf-8"
        if declared and not _reads_as(declared, self.encoding):
            log.warning(
                f"The file was in {self.encoding} and declares {declared}. It is written as UTF-8, and says so."
            )
        else:
            errors = "xmlcharrefreplace" if has_character_references else "strict"
            try:
                return (self.byte_order_mark + text).encode(self.encoding, errors)
            except UnicodeEncodeError:
                log.warning(f"The translation does not fit into {self.encoding}, so it is written as UTF-8.")
        if declaration and declared != "utf-8":
            text = text[: declaration.start(1)] + "UTF-8" + text[declaration.end(1) :]
        return text.encode()


def read_text(file: File, has_declarations: bool = True, encoding: str | None = None) -> StoredText:
    """Without `has_declarations`, as in Markdown or JSON, an encoding that the text names is only quoted."""
    with file.open() as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UserError(f"{file} is larger than {MAX_BYTES:,} bytes. Split it.")
    encoding = encoding_of(data, file, encoding, has_declarations=has_declarations)
    text = decode(data, encoding, file)
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise UserError(f"{file}, line {line}: holds a zero byte, so it is no text. Check the file and its format.")
    byte_order_mark = _BOM if text.startswith(_BOM) else ""
    written_as = _output_encoding(data, encoding) if has_declarations else encoding
    return StoredText(text.removeprefix(_BOM), written_as, byte_order_mark, has_declarations)


def _codec(name: str) -> str | None:
    try:
        return codecs.lookup(name).name
    except LookupError:  # Such as gettext's placeholder, CHARSET.
        return None


def _reads_as(declared: str, encoding: str) -> bool:
    is_superset = (declared, encoding) in (("iso8859-1", "cp1252"), ("utf-8", "ascii"))  # As browsers take the first.
    return is_superset or declared in (encoding, encoding.removesuffix("-le").removesuffix("-be"))


def _output_encoding(data: bytes, read_as: str) -> str:
    """Where the bytes fit a narrower encoding too, the declaration tells how the translation will be read."""
    declared = declared_encoding(data)
    if read_as == "utf-8" and data.isascii():
        return declared or ("ascii" if _PAGE.match(data[:BLOCK_BYTES]) else "utf-8")  # A browser would guess.
    if read_as == "cp1252" and declared == "iso8859-1" and not re.search(rb"[\x80-\x9f]", data):
        return declared
    return read_as
