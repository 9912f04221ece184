"""From bytes to text, for corpora, documents, glossaries and recipes alike. `encoding_of` makes the choice."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from model.errors import UserError

if TYPE_CHECKING:  # It imports Arrow, which a line of standard input need not wait for.
    from pipeline.sources.files import File

log = logging.getLogger("raymt")

BLOCK_BYTES = 1 << 17
_SAMPLE_BLOCKS = 16
SAMPLE_BYTES = (1 + _SAMPLE_BLOCKS) * BLOCK_BYTES
_MIN_UTF8_SHARE = 0.2  # Of the lines that are not ASCII. Text in another encoding is almost never valid UTF-8.
# With less of both, chardet takes Western words for Cyrillic or Baltic ones. The evidence is bytes beyond ASCII.
_MIN_CONFIDENCE, _MIN_EVIDENCE = 0.08, 12
# A line of ASCII with a UTF-8 character that was cut, or with a byte that is rare in text.
_STRAY_BYTES = re.compile(rb"[\0-\x7f]*(\xc3(?![A-Z])|\xe2\x80|[\x81\x8d\x8f\x90\x9d\xfe\xff]{1,2})[\0-\x7f]*")
_BYTE_ORDER_MARKS = {  # UTF-32 first: its little-endian mark starts with that of UTF-16.
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-8": codecs.BOM_UTF8,
}
_WITHOUT_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
DECLARATION = re.compile(
    r"""(?: \A\s*<\?xml[^<>]*encoding\s*=\s*["']
          | \A(?=\s*(?:<|\{[{%#]))                                    # HTML, outside what it quotes
            (?> <!--.*?(?:-->|\Z) | <!\[CDATA\[.*?(?:]]>|\Z)
              | <(?:script|textarea|title)\b.*?(?:</(?:script|textarea|title)|\Z)
              | (?!<(?:xliff|tmx)\b)[^`] )*?
            <meta(?:\s[^<>]*?(?:text/html|xml);\s*+|(?:"[^"<>]*+"|[^"<>])*?\s)charset\s*+=\s*+["']?
          | \A(?:[ \t]*+(?:(?:[#"]|msg)[^\r\n]*+)?[\r\n])*?           # gettext, in the header
            msgid\s+""\s+msgstr\s+"(?:[^"\r\n]|"\s*+")*?Content-Type:[\w\ /]*+;\ *charset=
        ) ([\w.-]+)""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)

codecs.register_error("raymt.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


def encoding_of(data: bytes, where: object, named: str | None = None, has_declarations: bool = True) -> str:
    """The codec for a file that starts with `data`: the one that is evident, else chardet's answer."""
    if encoding := evident_encoding(data, named, has_declarations):
        return encoding
    lines = _non_ascii_lines(data)
    encoding, confidence = _detect(b"\n" + b"\n".join(lines))  # A line's start alone could pass for a mark.
    if encoding is None and len(lines) <= data.count(b"\n") / 2:  # ASCII, with a few lines of garbage.
        return "utf-8"
    if encoding is None:
        raise UserError(f"{where} is not text. Check the file and its format, or save it as UTF-8.")
    reading = f"{encoding}, which gives {lines[0].decode(encoding, 'replace')[:80]!r}"
    cure = "save it as UTF-8, or set its `encoding` in the recipe"
    evidence = sum(byte > 127 for line in lines[:_MIN_EVIDENCE] for byte in line)
    is_doubtful = confidence < _MIN_CONFIDENCE and evidence < _MIN_EVIDENCE
    if is_doubtful and any(line.decode(encoding, "replace") != line.decode("cp1252", "replace") for line in lines):
        number = data.split(b"\n").index(lines[0]) + 1
        raise UserError(
            f"{where}, line {number}: not UTF-8, and too little text to tell its encoding."
            f" It might be {reading}. To be sure, {cure}."
        )
    log.warning(f"{where} is not UTF-8: reading it as {reading}. If that is wrong, {cure}.")
    return encoding


def evident_encoding(data: bytes, named: str | None = None, has_declarations: bool = True) -> str | None:
    """The codec, where it takes no guess. `named` is the one that the user gave."""
    for encoding, mark in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return encoding
    start = data[:BLOCK_BYTES]
    if b"\0" in start and (wide := _detect(start)[0]) in _BYTE_ORDER_MARKS:
        return wide
    if named:
        encoding = codecs.lookup(named).name
        return _WITHOUT_MARK.get(encoding, encoding)
    declared = declared_encoding(data) if has_declarations else None
    if declared and declared.startswith("iso2022") and data.isascii():  # These use only the bytes of ASCII.
        return declared
    if _is_utf8(data):  # Before the declaration, which editors leave unchanged when they convert.
        return "utf-8"
    if declared == "iso8859-1":
        return "cp1252"  # As browsers do: Windows programs mix the two up.
    if declared not in (None, "utf-8", "ascii"):
        return declared
    return "utf-8" if all(map(_STRAY_BYTES.fullmatch, _non_ascii_lines(data))) else None


def declared_encoding(data: bytes) -> str | None:
    """The codec that an XML, HTML or PO file names, if it could be in it: ASCII must be ASCII there."""
    found = DECLARATION.search(data[:BLOCK_BYTES].decode("ascii", "replace"))
    try:
        return codecs.lookup(found[1]).name if found and "<".encode(found[1]) == b"<" else None
    except (LookupError, UnicodeError):  # Such as gettext's placeholder, CHARSET.
        return None


def check_encoding(encoding: str, where: object) -> None:
    try:
        "".encode(encoding)
        codecs.getincrementaldecoder(encoding)
    except LookupError:
        raise UserError(f"{where}: unknown encoding {encoding}. Give one such as `encoding: cp1251`.") from None


def decode(data: bytes, encoding: str, where: object) -> str:
    """A whole file's text, with its byte-order mark if it has one. Invalid bytes are refused."""
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UserError(f"{where}, line {line}: not valid text in {encoding}. Mend it and save it as UTF-8.") from None


def utf8_blocks(file: "File", named: str | None) -> Iterator[bytes]:
    """A file of any size as UTF-8. Bytes that cannot be decoded stay invalid, for the format's reader to report."""
    with file.open() as stream:
        blocks = iter(partial(stream.read, BLOCK_BYTES), b"")
        start = b""  # The first block, once it has been passed on. It may hold a declaration.
        for block in blocks:
            # Unless the first block shows otherwise, ASCII is the same in any encoding: the choice can wait.
            if not named and block.isascii() and (start or evident_encoding(block) == "utf-8"):
                start = start or block
                yield block
                continue
            sample = [block, *islice(blocks, _SAMPLE_BLOCKS)]
            encoding = encoding_of(b"".join([start, *sample]), file, named)
            if not start:
                sample[0] = block.removeprefix(_BYTE_ORDER_MARKS.get(encoding, b""))
            yield from _transcode(chain(sample, blocks), encoding)


def preview(file: "File") -> str:
    """The start of a file, decoded well enough to recognise its format."""
    start = file.head(1 << 14)
    return start.decode(evident_encoding(start) or "utf-8", "replace").removeprefix("\ufeff").lstrip()


def _detect(data: bytes) -> tuple[str | None, float]:
    import chardet

    found = chardet.detect(
        data,
        max_bytes=len(data),
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        exclude_encodings=["iso8859-13", "iso8859-15"],  # Their Windows twins get taken for them, and lose “ and ”.
        prefer_superset=True,
        compat_names=False,
    )
    return found["encoding"], found["confidence"]


def _is_utf8(data: bytes) -> bool:
    """Damaged or not. chardet would take one stray byte for another encoding, and so garble every line."""
    if _is_mostly_valid(data):
        return True
    lines = _non_ascii_lines(data)
    return sum(map(_is_mostly_valid, lines)) > _MIN_UTF8_SHARE * len(lines)


def _is_mostly_valid(data: bytes) -> bool:
    """Whether UTF-8 finds as many characters beyond ASCII as invalid bytes."""
    text = data.decode(errors="ignore")
    invalid_bytes = len(data) - len(text.encode())
    return len(text) - len(text.encode("ascii", "ignore")) >= invalid_bytes


def _non_ascii_lines(data: bytes) -> list[bytes]:
    return [line for line in data.split(b"\n") if not line.isascii()]


def _transcode(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    if encoding == "utf-8":
        yield from blocks
        return
    decoder = codecs.getincrementaldecoder(encoding)("raymt.mark")
    for block in blocks:
        yield decoder.decode(block).encode("utf-8", "surrogatepass")
    yield decoder.decode(b"", final=True).encode("utf-8", "surrogatepass")
