"""Where a command's output goes: standard output, a pipe, or a file that appears only when it is complete."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from model.errors import UserError
from pipeline.atomic import appearing, clear_partials


@contextmanager
def opened_output(path: str | None) -> Iterator[BinaryIO]:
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
        with appearing(target) as unfinished, unfinished.open("wb") as file:
            yield file
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}. Check the folder and the free space.") from error
