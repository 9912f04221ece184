"""Lines in and out of `raymt translate`: UTF-8 whatever the locale, and only a newline ends one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import BinaryIO

from model.errors import UserError
from model.translate.requests import Notice
from model.translate.translator import WINDOW_CHARACTERS, WINDOW_LINES, blocks_of
from pipeline.formats.lines import MAX_LINE_BYTES, decode_lines, problem_of, whole_lines
from pipeline.storage.atomic import atomic_write, clear_partials

READ_BYTES = 2**18


@dataclass(frozen=True)
class LineNotice:
    """A notice about the translation of one line of the input."""

    line: int  # From 1.
    notice: Notice
    document: str | None = None  # Its name, unless the input is plain text.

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


@contextmanager
def opened_output(path: str | None) -> Iterator[BinaryIO]:
    """Standard output, a pipe, or a file that appears only when it is complete."""
    if path is None or path == "-":
        with open(os.dup(1), "wb") as stdout:  # A copy, which stays put while Ray's output goes to its log.
            yield stdout
        return
    target = Path(os.path.realpath(path))
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device cannot be replaced.
            with open(path, "wb") as file:
                yield file
            return
        clear_partials(target)
        with atomic_write(target) as unfinished, unfinished.open("wb") as file:
            yield file
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Check the folder and the free space.") from error


def write_lines(lines: Iterable[str], path: str | None) -> None:
    with opened_output(path) as stream:
        for line in lines:
            stream.write(line.encode(errors="replace") + b"\n")
            stream.flush()
