"""Compiled gettext catalogues, as a corpus. They have no lines, so a row has its message's number."""

import struct
from collections.abc import Iterator

import polib

from model.errors import UserError
from pipeline.corpus import Corpus, Row
from pipeline.formats import po
from pipeline.sources.files import File

SUFFIXES = (".mo", ".gmo")
MAX_BYTES = 1 << 25
_BYTE_ORDERS = {b"\xde\x12\x04\x95": "<", b"\x95\x04\x12\xde": ">"}  # By the magic number.


def is_compiled(file: File) -> bool:
    """The suffix alone may also stand for Moldavian."""
    return file.suffix in SUFFIXES and file.head(4) in _BYTE_ORDERS


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    catalogue = _catalogue(file, corpus.encoding)
    messages = (_message(number, entry) for number, entry in enumerate(catalogue, 1))
    return po.message_rows(messages, catalogue.metadata, file, languages)


def is_in(file: File, encoding: str | None, languages: tuple[str, str]) -> bool:
    """Latin-1 reads any bytes, so a catalogue in another language is not refused for its encoding."""
    return po.header_allows(_catalogue(file, encoding or "latin-1").metadata, file, languages)


def _message(number: int, entry: polib.MOEntry) -> po.Message:
    forms = entry.msgstr_plural if entry.msgid_plural else {0: entry.msgstr}
    return po.Message(number, entry.msgid, entry.msgid_plural or None, [forms[form] for form in sorted(forms)])


def _catalogue(file: File, encoding: str | None) -> polib.MOFile:
    with file.open() as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise UserError(f"{file} is larger than {MAX_BYTES:,} bytes. Split it, or convert it to TMX.")
    if content[:4] not in _BYTE_ORDERS:
        raise UserError(f"{file} is not a compiled gettext catalogue. Check the file and its `format`.")
    try:
        _check_bounds(content)
        return polib.mofile(content, encoding=encoding)
    except UnicodeDecodeError as error:
        raise UserError(f"{file} is not in {error.encoding}. Give this corpus its `encoding`.") from None
    except (OSError, LookupError, ValueError, struct.error):
        raise UserError(f"{file} is cut short or damaged. Copy it again, or compile it again with msgfmt.") from None


def _check_bounds(content: bytes) -> None:
    """polib would return the strings of a truncated file cut short, and overlapping ones however large."""
    order = _BYTE_ORDERS[content[:4]]
    count, *tables = struct.unpack_from(f"{order}3I", content, 8)
    strings = [each for at in tables for each in struct.iter_unpack(f"{order}2I", content[at : at + 8 * count])]
    is_outside = any(start + length >= len(content) for length, start in strings)
    if is_outside or len(strings) < 2 * count or sum(length for length, _ in strings) > 2 * len(content):
        raise ValueError("the strings do not fit into the file")
