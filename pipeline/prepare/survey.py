"""The first look at a stored file, a span to a task: its checksum, and where its lines end."""

import codecs
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.formats.decoding import SAMPLE_BYTES, evident_encoding
from pipeline.sources import archives
from pipeline.sources.files import File

SPAN_BYTES = 2**30
BLOCK_BYTES = 2**18  # Line feeds are counted for each.
READ_BYTES = 2**24


class FileSpan(NamedTuple):
    file: File
    start: int
    stop: int
    count_lines: bool = False
    encoding: str | None = None


@dataclass(frozen=True)
class Surveyed:
    digest: str
    feeds: list[int] | None  # In each block. None unless it is plain text that starts as UTF-8.
    utf8: bool | None  # Whether the first bytes that are not ASCII are UTF-8.
    ends_with_feed: bool


def spans_of(file: File, size: int, count_lines: bool = False, encoding: str | None = None) -> list[FileSpan]:
    starts = range(0, max(size, 1), SPAN_BYTES)
    return [FileSpan(file, start, min(size, start + SPAN_BYTES), count_lines, encoding) for start in starts]


def stored_blocks(file: File, start: int, stop: int) -> Iterator[bytes]:
    with file.stored() as stored:
        stored.seek(start)
        for position in range(start, stop, READ_BYTES):
            yield stored.read(min(READ_BYTES, stop - position))


def survey(span: FileSpan) -> Surveyed:
    digest, feeds = hashlib.sha256(), list[int]()
    utf8, content = None, b""
    counting = span.count_lines and (span.start > 0 or _is_plain_utf8(span.file, span.encoding))
    for content in stored_blocks(span.file, span.start, span.stop):
        digest.update(content)
        if not counting:
            continue
        for start in range(0, len(content), BLOCK_BYTES):
            block = content[start : start + BLOCK_BYTES]
            feeds.append(int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))))
            if utf8 is None and not block.isascii():
                utf8 = (span.start == 0 and len(feeds) == 1) or _is_utf8(block)  # The start has been judged.
    return Surveyed(digest.hexdigest(), feeds if counting else None, utf8, content.endswith(b"\n"))


def _is_plain_utf8(file: File, encoding: str | None) -> bool:
    with file.stored() as stored:
        if archives.decompressed(stored) is not stored:
            return False
    return evident_encoding(file.head(SAMPLE_BYTES), encoding) == "utf-8"


def _is_utf8(block: bytes) -> bool:
    """The block's edges may cut a character."""
    try:
        codecs.getincrementaldecoder("utf-8")().decode(block.partition(b"\n")[2])
    except UnicodeDecodeError:
        return False
    return True


def digest_of(spans: Sequence[Surveyed]) -> str:
    """Of a file of one span, its SHA-256. Of a larger one, that of its spans', which tasks work out side by side."""
    digests = [span.digest for span in spans]
    return digests[0] if len(digests) == 1 else hashlib.sha256(" ".join(digests).encode()).hexdigest()


def feeds_of(spans: Sequence[Surveyed]) -> list[int] | None:
    """The line feeds in each block of a file, if it can be read from any line on."""
    utf8 = next((span.utf8 for span in spans if span.utf8 is not None), True)
    if not utf8 or not any(spans[0].feeds or ()):
        return None
    return [count for span in spans for count in span.feeds or ()]
