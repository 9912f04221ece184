"""The lines of a text file. Only a line feed ends one; a carriage return just before it is dropped."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

from model.errors import UserError
from pipeline.formats.decoding import utf8_blocks

if TYPE_CHECKING:  # It imports Arrow, which a line of standard input need not wait for.
    from pipeline.sources.files import File

MAX_LINE_BYTES = 1 << 20
EXCERPT = 200


class DamagedLine(str):
    """What can be shown of a line that cannot be used."""

    problem: str


class Undecodable(DamagedLine):
    problem = "undecodable"


class TooLong(DamagedLine):
    problem = "too_long"


def problem_of(*texts: str) -> str | None:
    return next((text.problem for text in texts if isinstance(text, DamagedLine)), None)


def text_lines(file: "File", encoding: str | None) -> Iterator[str]:
    """One item for each line. One that cannot be used keeps its place, as a `DamagedLine`."""
    return chain.from_iterable(map(decode_lines, whole_lines(utf8_blocks(file, encoding), file)))


def whole_lines(blocks: Iterable[bytes], file: "File | None" = None) -> Iterator[bytes]:
    """The blocks cut at line ends, each without its last line feed. `file` is given if they are all of it.

    A line that passes the limit comes as soon as it does, and the rest of it is skipped.
    """
    unfinished, has_feeds, is_skipping = b"", False, False
    for block in blocks:
        has_feeds = has_feeds or b"\n" in block
        if is_skipping:
            _, feed, block = block.partition(b"\n")
            is_skipping = not feed
        whole, feed, rest = block.rpartition(b"\n")
        if feed:
            yield unfinished + whole
            unfinished = b""
        unfinished += rest
        if len(unfinished) > MAX_LINE_BYTES:
            if file and not has_feeds:
                _check_line_ends(file, unfinished)
            yield unfinished
            unfinished, is_skipping = b"", True
    if file and not has_feeds:
        _check_line_ends(file, unfinished)
    if unfinished:
        yield unfinished


def _check_line_ends(file: "File", only_line: bytes) -> None:
    if only_line.count(b"\r") > 1:
        raise UserError(f"{file} ends its lines with carriage returns alone. Save it with LF or CRLF line ends.")


def decode_lines(data: bytes) -> list[str]:
    """`decode_line` for each line, in one call where all are sound."""
    if len(data) <= MAX_LINE_BYTES:
        with suppress(UnicodeDecodeError):
            lines = data.decode().split("\n")
            return [line.removesuffix("\r") for line in lines] if b"\r" in data else lines
    return [decode_line(line) for line in data.split(b"\n")]


def decode_line(line: bytes) -> str:
    if len(line) > MAX_LINE_BYTES:
        return TooLong(line[:EXCERPT].decode(errors="ignore"))
    line = line.removesuffix(b"\r")
    try:
        return line.decode()
    except UnicodeDecodeError:
        return Undecodable(line.decode(errors="replace"))
