"""Any text file as blocks of UTF-8. Bytes that cannot be decoded stay invalid, for the format's reader to report."""

import codecs
import logging
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice

from model.errors import UserError
from pipeline.sources.files import File

log = logging.getLogger("raymt")

BLOCK_BYTES = 1 << 17
_EVIDENCE_BLOCKS = 16
_MARKS = {  # UTF-32 first: its little-endian mark starts with that of UTF-16.
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_DECLARATION = re.compile(rb"\s*<\?xml[^>]*encoding\s*=\s*[\"']([\w.-]+)")
# In Windows-1252: unassigned bytes, þ and ÿ, a cut UTF-8 sequence, or a whole word without an ASCII letter.
_NOT_WESTERN = re.compile(rb"[\x81\x8d\x8f\x90\x9d\xfe\xff]|\xc3(?![A-Z])|\xe2\x80|[\xa1-\xff]{4}")

codecs.register_error("raymt.mark", lambda error: ("\udcff", getattr(error, "end", 0)))


def check_encoding(encoding: str, where: object) -> None:
    try:
        "".encode(encoding)
        codecs.getincrementaldecoder(encoding)
    except LookupError:
        raise UserError(f"{where}: unknown encoding {encoding}. Give one such as `encoding: cp1251`.") from None


def utf8_blocks(file: File, encoding: str | None) -> Iterator[bytes]:
    """A byte-order mark decides, then `encoding`, then the content."""
    with file.open() as stream:
        marked, start = _strip_mark(stream.read(BLOCK_BYTES))
        blocks = chain([start], iter(partial(stream.read, BLOCK_BYTES), b""))
        if encoding := marked or _wide_encoding(start) or encoding:
            yield from _transcode(blocks, encoding)
            return
        for block in blocks:
            if block.isascii():  # The same in every encoding that is left, so the choice can wait.
                yield block
            else:
                evidence = [block, *islice(blocks, _EVIDENCE_BLOCKS)]
                encoding = _guess(b"".join(evidence), file, start)
                yield from _transcode(chain(evidence, blocks), encoding)


def preview(file: File) -> str:
    """The start of a file, decoded well enough to recognise its format."""
    marked, start = _strip_mark(file.head(1 << 14))
    return start.decode(marked or _wide_encoding(start) or "utf-8", "replace").lstrip()


def _strip_mark(start: bytes) -> tuple[str | None, bytes]:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding, start.removeprefix(mark)
    return None, start


def _wide_encoding(start: bytes) -> str | None:
    """UTF-16 without a mark shows in zero bytes at every other place, or beside every line feed."""
    even, odd, feeds = start[0::2].count(0), start[1::2].count(0), start.count(b"\n")
    encoding, zeros, others = ("utf-16-le", odd, even) if odd > even else ("utf-16-be", even, odd)
    dense = zeros > max(len(start) / 4, 1)
    beside_feeds = start.count("\n".encode(encoding)) > max(feeds / 2, 1)
    return encoding if zeros > 4 * others and (dense or beside_feeds) else None


def _declared(start: bytes, file: File) -> str | None:
    """An XML file's own word. Editors leave it unchanged when they convert, so it counts only for non-UTF-8 bytes."""
    match = _DECLARATION.match(start)
    encoding = match[1].decode().lower() if match else ""
    if not encoding or encoding.startswith("utf"):
        return None
    check_encoding(encoding, file)
    return "cp1252" if encoding == "iso-8859-1" else encoding  # As browsers do: Windows programs mix the two up.


def _guess(sample: bytes, file: File, start: bytes) -> str:
    if len(sample) > _EVIDENCE_BLOCKS * BLOCK_BYTES:  # It may end in the middle of a character.
        sample = sample.rstrip(bytes(range(128, 256)))
    if _is_utf8(sample):
        return "utf-8"
    lines = sample.split(b"\n")
    accented = [line for line in lines if not line.isascii()]
    invalid = [line for line in accented if not _is_utf8(line)]
    if len(invalid) < 0.8 * len(accented):
        return "utf-8"
    if declared := _declared(start, file):
        return declared
    if sum(bool(_NOT_WESTERN.search(line)) for line in invalid) < 0.2 * len(invalid):
        log.warning("%s is not UTF-8: reading it as Windows-1252. If that is wrong, set `encoding`.", file)
        return "cp1252"
    if len(invalid) > max(len(lines) / 2, 1):
        raise UserError(
            f"{file} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8, "
            "or name its encoding in the recipe, such as `encoding: gb18030` or `encoding: cp1251`."
        )
    return "utf-8"


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _transcode(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    name = codecs.lookup(encoding).name
    if name in ("utf-8", "utf-8-sig"):
        yield from blocks
        return
    unmarked = {"utf-16": "utf-16-le", "utf-32": "utf-32-le"}
    decoder = codecs.getincrementaldecoder(unmarked.get(name, name))("raymt.mark")
    for block in blocks:
        yield decoder.decode(block).encode("utf-8", "surrogatepass")
    yield decoder.decode(b"", final=True).encode("utf-8", "surrogatepass")
