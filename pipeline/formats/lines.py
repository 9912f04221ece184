"""The lines of a text file. Only a line feed ends one; a carriage return just before it is dropped."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

from model.errors import UserError
from pipeline.formats.decoding import utf8_blocks

if TYPE_CHECKING:  # It imports Arrow, which a line of standard input need not wait for.
    from pipeline.sources.files import File

MAX_LINE_BYTES = 1 << 20
EXCERPT = 200


class Damaged(str):
    """What can be shown of a line that cannot be used."""

    problem: str


class Undecodable(Damaged):
    problem = "undecodable"


class TooLong(Damaged):
    problem = "too_long"


def problem_of(*texts: str) -> str | None:
    return next((text.problem for text in texts if isinstance(text, Damaged)), None)


def text_lines(file: "File", encoding: str | None) -> Iterator[str]:
    """One item for each line. One that cannot be used keeps its place, as a `Damaged`."""
    return chain.from_iterable(_batches(file, encoding))


def _batches(file: "File", encoding: str | None) -> Iterator[list[str]]:
    """Blocks are smaller than the limit, so only a line that spans blocks can pass it."""
    unfinished, has_feeds = b"", False
    for block in utf8_blocks(file, encoding):
        first, feed, rest = block.partition(b"\n")
        if len(unfinished) <= MAX_LINE_BYTES:
            unfinished += first
        if feed:
            has_feeds = True
            yield [decode_line(unfinished)]
            whole, feed, unfinished = rest.rpartition(b"\n")
            if feed:
                yield _decode_lines(whole)
    if not has_feeds:
        check_line_ends(file, unfinished)
    if unfinished:
        yield [decode_line(unfinished)]


def check_line_ends(file: "File", only_line: bytes) -> None:
    if only_line.count(b"\r") > 1:
        raise UserError(f"{file} ends its lines with carriage returns alone. Save it with LF or CRLF line ends.")


def _decode_lines(data: bytes) -> list[str]:
    try:
        lines = data.decode().split("\n")
    except UnicodeDecodeError:
        return [decode_line(line) for line in data.split(b"\n")]
    return [line.removesuffix("\r") for line in lines] if b"\r" in data else lines


def decode_line(line: bytes) -> str:
    if len(line) > MAX_LINE_BYTES:
        return TooLong(line[:EXCERPT].decode(errors="ignore"))
    line = line.removesuffix(b"\r")
    try:
        return line.decode()
    except UnicodeDecodeError:
        return Undecodable(line.decode(errors="replace"))
