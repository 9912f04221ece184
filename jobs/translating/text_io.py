"""Lines in and out of `raymt translate`: UTF-8 whatever the locale, and only a newline ends one."""

import errno
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import BinaryIO

from model.errors import UserError
from model.translate.requests import Notice
from model.translate.translator import WINDOW_CHARACTERS, WINDOW_LINES, blocks_of
from pipeline.formats.lines import MAX_LINE_BYTES, decode_lines, problem_of, whole_lines
from pipeline.sources.archives import compressing
from pipeline.storage.addresses import public
from pipeline.storage.atomic import atomic_file, clear_partials

STANDARD_INPUT = "Standard input"  # As messages and reviews name it.
READ_BYTES = 2**18
MOST_LINKS = 40  # That Linux follows.
_ARCHIVE = re.compile(r"\.(zip|7z|rar|tgz|tar(\.\w+)?)$", re.IGNORECASE)


@dataclass(frozen=True)
class LineNotice:
    """A notice about the translation of one line of the input."""

    line: int  # From 1.
    notice: Notice
    document: str | None = None  # The file's name, unless it is a single one of plain text.

    def __str__(self) -> str:
        place = f"{self.document}, line {self.line}" if self.document else f"Line {self.line}"
        return f"{place}: {str(self.notice).rstrip('.')}."


def _read_lines(path: str) -> Iterator[str]:
    from pipeline.formats.reading import read_lines  # It imports Arrow, which standard input can do without.

    return read_lines(path)


def input_blocks(path: str | None) -> Iterator[list[str]]:
    return _standard_input() if path is None or path == "-" else blocks_of(_read_lines(path))


def _standard_input() -> Iterator[list[str]]:
    """Each block is the lines that have arrived, so a person or a program that waits gets its answer at once."""
    number = 0
    for arrived in whole_lines(iter(partial(os.read, 0, READ_BYTES), b"")):
        lines = decode_lines(arrived)
        for line in lines:
            number += 1
            if problem := problem_of(line):
                fault = f"longer than {MAX_LINE_BYTES:,} bytes" if problem == "too_long" else "not UTF-8"
                raise UserError(f"Standard input, line {number}: {fault}. Mend it; -i FILE reads other encodings too.")
        yield from blocks_of([line.removeprefix("\ufeff") for line in lines])


def aligned_blocks(first: str, second: str) -> Iterator[tuple[list[str], list[str]]]:
    counts, lefts, rights, characters = [0, 0], list[str](), list[str](), 0
    for left, right in zip_longest(_read_lines(first), _read_lines(second)):
        if left is not None:
            counts[0] += 1
        if right is not None:
            counts[1] += 1
        if counts[0] == counts[1]:
            lefts.append(left)
            rights.append(right)
            characters += len(left) + len(right)
        if len(lefts) == WINDOW_LINES or characters >= WINDOW_CHARACTERS:
            yield lefts, rights
            lefts, rights, characters = [], [], 0
    if counts[0] != counts[1] or not counts[0]:
        raise unequal_lines(first, second, counts[0], counts[1])
    if lefts:
        yield lefts, rights


def read_aligned(first: str, second: str) -> tuple[list[str], list[str]]:
    blocks = list(aligned_blocks(first, second))
    return [line for block, _ in blocks for line in block], [line for _, block in blocks for line in block]


def unequal_lines(first: str, second: str, first_lines: int, second_lines: int) -> UserError:
    return UserError(f"{first} has {first_lines:,} lines and {second} has {second_lines:,}. Match them line for line.")


def as_utf8(argument: str) -> str:
    """A command-line argument, whatever the locale made of its bytes."""
    return os.fsencode(argument).decode(errors="replace")


def file_identity(path: str) -> tuple[int, int] | str:
    """Equal for all names of one file. Its real path is not, where case is ignored or a folder is mounted twice."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


@contextmanager
def opened_output(path: str | None) -> Iterator[BinaryIO]:
    """Standard output, a pipe, or a file that appears only when it is complete. Its name says how it is compressed."""
    if path is None or path == "-":
        with _duplicate(1) as stdout:
            yield stdout
        return
    _check_output(path)
    try:
        with _opened(path) as file, compressing(file, path) as stream:
            yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Check the folder and the free space.") from error


def _check_output(path: str) -> None:
    if "://" in path:
        raise UserError(f"Cannot write {public(path)}: the output is a local file. Name one, and upload it afterwards.")
    if os.path.basename(path) in ("", ".", "..") or os.path.isdir(path):
        raise UserError(f"{path} names a folder. Name a file, such as {os.path.join(path, 'output.txt')}.")
    if _ARCHIVE.search(path):
        raise UserError(f"{path} names an archive. Name a plain file, or one that ends in .gz, .bz2, .xz or .zst.")
    if os.path.isfile(path) and not os.access(path, os.W_OK) and _descriptor(path) is None:
        raise UserError(f"{path} is read-only. Make it writable, or name another file.")


def _opened(path: str) -> AbstractContextManager[BinaryIO]:
    if (descriptor := _descriptor(path)) is not None:
        if not os.get_inheritable(descriptor):  # Then it is one of our own, and did not come from the shell.
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        return _duplicate(descriptor)
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device cannot be replaced.
        return open(path, "wb")
    clear_partials(Path(path))
    return atomic_file(Path(path))


def _duplicate(descriptor: int) -> BinaryIO:
    """It writes where the shell has left off, and stays put while Ray's output goes to its log."""
    return open(os.dup(descriptor), "wb")


def _descriptor(path: str) -> int | None:
    """1 for /dev/stdout, /dev/fd/1 or a link to either."""
    for _ in range(MOST_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name)
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


def write_lines(lines: Iterable[str], path: str | None) -> None:
    with opened_output(path) as stream:
        for line in lines:
            stream.write(line.encode(errors="replace") + b"\n")
            stream.flush()
