"""Local files and folders that appear whole or not at all."""

import glob
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

PARTIAL = re.compile(r"\.(?P<name>.+?)\.(?P<process>\d+)-[0-9a-f]{8}\.partial")


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Where to write a file or a folder, which then takes the place of `path`."""
    partial = path.with_name(f".{path.name}.{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        _remove(partial)


def clear_partials(path: Path) -> None:
    """Removes what killed processes had written of `path`."""
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        found = PARTIAL.fullmatch(partial.name)
        if found and found["name"] == path.name and not psutil.pid_exists(int(found["process"])):
            _remove(partial)


def _remove(path: Path) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.exists(path):
        path.unlink()
