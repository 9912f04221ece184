"""Any text file as blocks of UTF-8. Bytes that cannot be decoded stay invalid, for the format's reader to report."""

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
_MAX_DAMAGED_SHARE = 0.8  # Of the lines that are not ASCII. Text in another encoding is almost never valid UTF-8.
_MIN_WESTERN_CONFIDENCE = 0.1  # Of the best guess's. A few accented words fit many Latin code pages.
_DAMAGE = re.compile(rb"\xc3(?![A-Z])|\xe2\x80|[\x81\x8d\x8f\x90\x9d\xfe\xff]")  # Cut UTF-8, or a stray byte.
_MARKS = {  # UTF-32 first: its little-endian mark starts with that of UTF-16.
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
# XML's declaration, or the header of a gettext catalogue.
_DECLARATION = re.compile(rb"(?:\A\s*<\?xml[^>]*encoding\s*=\s*[\"']|\n\"Content-Type: text/plain; charset=)([\w.-]+)")

codecs.register_error("raymt.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


def check_encoding(encoding: str, where: object) -> None:
    try:
        "".encode(encoding)
        codecs.getincrementaldecoder(encoding)
    except LookupError:
        raise UserError(f"{where}: unknown encoding {encoding}. Give one such as `encoding: cp1251`.") from None


def utf8_blocks(file: "File", encoding: str | None) -> Iterator[bytes]:
    """A byte-order mark decides, then `encoding`, then the content."""
    with file.open() as stream:
        encoding, start = _settled(stream.read(BLOCK_BYTES), encoding)
        blocks = chain([start], iter(partial(stream.read, BLOCK_BYTES), b""))
        if encoding:
            yield from _transcode(blocks, encoding)
            return
        for block in blocks:
            if block.isascii():  # The same in every encoding that is left, so the choice can wait.
                yield block
                continue
            sample = [block, *islice(blocks, _SAMPLE_BLOCKS)]
            encoding = _of_sample(b"".join(sample), start, file)
            if encoding == "cp1252" and not _declared(start, file):
                log.warning("%s is not UTF-8: reading it as Windows-1252. If that is wrong, set `encoding`.", file)
            yield from _transcode(chain(sample, blocks), encoding)


def encoding_of(file: "File", encoding: str | None) -> str:
    """The codec that `utf8_blocks` uses, as far as the first 2 MiB tell. ASCII, and UTF-8 with a mark, are "utf-8"."""
    encoding, start = _settled(file.head(BLOCK_BYTES * (1 + _SAMPLE_BLOCKS)), encoding)
    return encoding or _of_sample(start, start, file)


def preview(file: "File") -> str:
    """The start of a file, decoded well enough to recognise its format."""
    encoding, start = _settled(file.head(1 << 14), None)
    return start.decode(encoding or "utf-8", "replace").lstrip()


def _detect(sample: bytes) -> dict[str, float]:
    """The encodings that fit and the confidence in each, the best first."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect_all(
        sample, ignore_threshold=True, encoding_era=era, prefer_superset=True, compat_names=False
    )
    return {guess["encoding"] or "": guess["confidence"] for guess in found}


def _settled(start: bytes, encoding: str | None) -> tuple[str | None, bytes]:
    """The codec that a byte-order mark, UTF-16's zero bytes or the recipe gives, and `start` without its mark."""
    for mark, marked in _MARKS.items():
        if start.startswith(mark):
            return marked, start.removeprefix(mark)
    if b"\0" in start[:BLOCK_BYTES] and (wide := next(iter(_detect(start[:BLOCK_BYTES])))) in _MARKS.values():
        return wide, start
    name = codecs.lookup(encoding).name if encoding else ""
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(name, name or None), start


def _of_sample(sample: bytes, start: bytes, file: "File") -> str:
    """Only Windows-1252 is taken on a guess: a wrong guess at another script would garble every line."""
    if len(sample) > _SAMPLE_BLOCKS * BLOCK_BYTES:  # It may end in the middle of a character.
        sample = sample.rstrip(bytes(range(128, 256)))
    if _is_utf8(sample):
        return "utf-8"
    lines = sample.split(b"\n")
    accented = [line for line in lines if not line.isascii()]
    invalid = [line for line in accented if not _is_utf8(line)]
    if len(invalid) < _MAX_DAMAGED_SHARE * len(accented):
        return "utf-8"
    if declared := _declared(start, file):
        return declared
    # Only the accented words: markup, or English beside them, would blur the difference between the scripts.
    guesses = _detect(b" ".join(word for word in re.split(rb"[\s<>]", b" ".join(invalid)) if not word.isascii()))
    is_western = guesses.get("cp1252", 0) > _MIN_WESTERN_CONFIDENCE * max(guesses.values())
    if is_western and not all(map(_DAMAGE.search, invalid)):
        return "cp1252"
    if len(invalid) <= max(len(lines) / 2, 1):  # ASCII with a few damaged lines.
        return "utf-8"
    raise UserError(
        f"{file} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8, "
        f"or name its encoding in the recipe, such as `encoding: {next(iter(guesses)) or 'cp1251'}`."
    )


def _declared(start: bytes, file: "File") -> str | None:
    """A file's own word. Editors leave it unchanged when they convert, so it counts only for non-UTF-8 bytes."""
    match = _DECLARATION.search(start)
    encoding = match[1].decode().lower() if match else ""
    if encoding in ("", "charset") or encoding.startswith("utf"):  # CHARSET is gettext's placeholder.
        return None
    check_encoding(encoding, file)
    name = codecs.lookup(encoding).name
    return "cp1252" if name == "iso8859-1" else name  # As browsers do: Windows programs mix the two up.


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _transcode(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    if encoding == "utf-8":
        yield from blocks
        return
    decoder = codecs.getincrementaldecoder(encoding)("raymt.mark")
    for block in blocks:
        yield decoder.decode(block).encode("utf-8", "surrogatepass")
    yield decoder.decode(b"", final=True).encode("utf-8", "surrogatepass")
