"""A file's whole text, and how to store a changed one in the same encoding."""

import codecs
import logging
import re
from dataclasses import dataclass

from model.errors import UserError
from pipeline.addresses import public
from pipeline.formats.decoding import encoding_of
from pipeline.sources.downloads import Fetcher
from pipeline.sources.files import File
from pipeline.sources.locations import find_files

log = logging.getLogger("raymt")

MAX_BYTES = 1 << 27
_HEAD = 1 << 16
_BOM = "\ufeff"
_DECLARATION = re.compile(  # Of XML, HTML and gettext.
    r"""(?:\A\s*<\?xml[^<>]*encoding\s*=\s*["']|<meta\s[^<>]*charset\s*=\s*["']?"""
    r"""|(?:\n"|\\n)Content-Type: text/plain; charset=)([\w.-]+)""",
    re.IGNORECASE,
)
_PAGE = re.compile(r"(?!\s*<\?xml).*?<(!doctype html|html|head|body)[\s>]", re.IGNORECASE | re.DOTALL)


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
            return _DECLARATION.sub(lambda found: found[0].removesuffix(found[1]) + "UTF-8", text, count=1).encode()


def one_file(location: str) -> File:
    file, *others = find_files(location, Fetcher({}))
    if others:
        raise UserError(f"{public(location)} holds {len(others) + 1} files. Name one, such as {file}.")
    return file


def read_text(file: File) -> StoredText:
    with file.open() as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UserError(f"{file} is larger than {MAX_BYTES:,} bytes. Split it.")
    encoding = _encoding(data, file)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UserError(f"{file}, line {line}: not valid text in {encoding}. Mend it and save it as UTF-8.") from None
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise UserError(f"{file}, line {line}: holds a zero byte, so it is no text. Check the file and its format.")
    return StoredText(text.removeprefix(_BOM), encoding, _BOM if text.startswith(_BOM) else "")


def _encoding(data: bytes, file: File) -> str:
    """As for a corpus. Here a declaration also counts for ASCII, since it tells how the translation will be read."""
    head = data[:_HEAD].decode("ascii", "replace")
    declared = _declared(head)
    if data.isascii() and "\0" not in head:
        return declared or ("ascii" if _PAGE.match(head) else "utf-8")  # A browser would guess.
    if declared not in (None, "utf-8", "ascii") and not _is_utf8(data):
        has_windows_characters = declared == "iso8859-1" and re.search(rb"[\x80-\x9f]", data)
        return "cp1252" if has_windows_characters else str(declared)
    try:
        encoding = encoding_of(File(str(file), "", content=data), None)
    except UserError:
        raise UserError(f"{file} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.") from None
    if encoding == "cp1252":
        log.warning(f"{file} is not UTF-8: reading it as Windows-1252. If that is wrong, save it as UTF-8.")
    return encoding


def _declared(head: str) -> str | None:
    """The encoding that the text names, if it could be in it: ASCII must be ASCII there."""
    found = _DECLARATION.search(head)
    try:
        return codecs.lookup(found[1]).name if found and "<".encode(found[1]) == b"<" else None
    except (LookupError, UnicodeError):  # Such as gettext's placeholder, CHARSET.
        return None


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
