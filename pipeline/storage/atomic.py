"""Local files and folders that appear whole or not at all, with the permissions of what they replace."""

import glob
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import psutil

PARTIAL = re.compile(r"\.(?P<name>.+?)\.(?P<process>\d+)-[0-9a-f]{8}\.partial")


@contextmanager
def atomic_write(path: Path, follow_link: bool = True) -> Iterator[Path]:
    """Where to write a file or a folder, which then takes the place of `path`, or of what that links to."""
    if follow_link:
        path = Path(os.path.realpath(path))
    partial = path.with_name(f".{path.name}.{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")
    try:
        if path.is_file() and not path.is_symlink():
            partial.touch(0o600)  # What replaces a private file is private from its first byte.
        yield partial
        if not path.is_symlink():
            with suppress(FileNotFoundError):
                _copy_permissions(path, partial)
        partial.replace(path)
    finally:
        _remove(partial)


@contextmanager
def atomic_file(path: Path, follow_link: bool = True) -> Iterator[BinaryIO]:
    """Neither a crash nor a full disk leaves part of it."""
    with atomic_write(path, follow_link) as unfinished, unfinished.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _copy_permissions(old: Path, new: Path) -> None:
    """As far as this user and the file system allow: only root can give a file away."""
    before, written = old.stat(), new.stat()
    for owner, group in ((-1, before.st_gid), (before.st_uid, -1)):
        with suppress(OSError):
            os.chown(new, owner, group)
    with suppress(OSError):
        shutil.copystat(old, new)  # The mode and the access control list, but also the dates.
        os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))
        if new.stat().st_gid != before.st_gid:  # Another group must not inherit the rights.
            new.chmod(stat.S_IMODE(before.st_mode) & ~stat.S_IRWXG)


def clear_partials(path: Path) -> None:
    """Removes what killed processes had written of `path`."""
    path = Path(os.path.realpath(path))
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        found = PARTIAL.fullmatch(partial.name)
        if found and found["name"] == path.name and not psutil.pid_exists(int(found["process"])):
            _remove(partial)


def _remove(path: Path) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.exists(path):
        path.unlink()
