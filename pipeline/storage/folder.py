"""A folder on a local disk or S3, whose files appear whole or not at all."""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from model.errors import UserError

from .addresses import Address, public, without_secrets
from .atomic import atomic_file
from .retrying import is_outage, retry_storage
from .s3 import S3Object, s3_endpoint

T = TypeVar("T")

_FORBIDDEN = re.compile("ACCESS_DENIED|status 403")


class StorageError(UserError):
    """The storage refused a read or a write."""


class Outage(StorageError):
    """The storage does not answer, or is overloaded. This says nothing of the file."""


@lru_cache
def _s3(bucket: str, endpoint: str | None, credentials: str) -> fs.FileSystem:
    key, _, secret = credentials.partition(":")
    keys = {"access_key": unquote(key), "secret_key": unquote(secret)} if credentials else {}
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if endpoint:  # Asking AWS for the bucket's region would be wrong for another server.
        return fs.S3FileSystem(endpoint_override=endpoint, region=region or "us-east-1", **keys)
    region = retry_storage(partial(fs.resolve_s3_region, bucket), bucket, reached_before=False)
    return fs.S3FileSystem(region=region, **keys)


def open_filesystem(uri: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds `uri`, and the path inside it."""
    address = Address.parse(uri)
    if not address.scheme:
        return fs.LocalFileSystem(), os.path.abspath(uri)
    try:
        if address.scheme == "s3://" and not address.query:
            path = (address.place + address.member).rstrip("/")
            return _s3(path.split("/")[0], s3_endpoint(), address.credentials), path
        return fs.FileSystem.from_uri(address.usable)
    except (OSError, pa.ArrowException) as error:
        message = f"Cannot open {address.bare}: {error}. Check the address and the credentials."
        raise StorageError(without_secrets(message)) from None


_recordings: list[set[str]] = []


@contextmanager
def recording_writes() -> Iterator[set[str]]:
    """The addresses of the files that this process writes meanwhile."""
    written: set[str] = set()
    _recordings.append(written)
    try:
        yield written
    finally:
        _recordings[:] = [other for other in _recordings if other is not written]


@dataclass(frozen=True, repr=False)
class Folder:
    """Only an address, so it can be sent to other processes and nodes. As text, it shows no secret."""

    uri: str
    patient: bool = field(default=False, compare=False)  # It has answered once, so an outage is waited out.

    @classmethod
    def at(cls, location: str | Path) -> "Folder":
        location = str(location).removeprefix("file://")
        if "://" in location:
            return cls(Address.parse(location.rstrip("/")).usable)
        return cls(os.path.abspath(os.path.expanduser(location)))

    def __truediv__(self, name: str) -> "Folder":
        return self._moved(lambda path: f"{path}/{name}")

    @property
    def parent(self) -> "Folder":
        return self._moved(posixpath.dirname)

    def _moved(self, change: Callable[[str], str]) -> "Folder":
        base, mark, query = self.uri.partition("?") if not self.is_local else (self.uri, "", "")
        return Folder(f"{change(base)}{mark}{query}", self.patient)

    def resolved(self) -> str:
        """The same for every way of writing this place."""
        return os.path.realpath(self.uri) if self.is_local else Address.parse(self.uri).bare

    def __str__(self) -> str:
        return public(self.uri)

    def __repr__(self) -> str:
        return f"Folder(uri={str(self)!r})"

    @property
    def is_local(self) -> bool:
        return "://" not in self.uri

    @contextmanager
    def _access(self, name: str, action: str) -> Iterator[tuple[fs.FileSystem, str]]:
        filesystem, root = open_filesystem(self.uri)
        try:
            yield filesystem, f"{root}/{name}" if name else root
        except (OSError, pa.ArrowInvalid) as error:
            number = getattr(error, "errno", None)
            reason = os.strerror(number) if number else " ".join(str(error).split())
            cure = "Check the free space and the permissions" if action == "write" else "Check the storage and the file"
            if _FORBIDDEN.search(reason):
                cure = "Check the credentials and their permissions"
            kind = StorageError
            if is_outage(error):
                kind, cure = Outage, "Check the address, or wait until the storage is back"
            raise kind(f"Cannot {action} {self / name}: {reason}. {cure}, then run again.") from error

    def _do(self, name: str, action: str, work: Callable[[fs.FileSystem, str], T]) -> T:
        with self._access(name, action) as (filesystem, path):
            attempt = partial(work, filesystem, path)
            return retry_storage(attempt, path.partition("/")[0]) if self.patient else attempt()

    def on_s3(self, name: str, action: str, work: Callable[[S3Object], T]) -> T:
        if not self.uri.startswith("s3://"):
            raise StorageError(f"Cannot {action} {self / name}. Choose a local folder or an s3:// address.")
        return self._do(name, action, lambda filesystem, _: work(S3Object((self / name).uri, filesystem.region)))

    def exists(self, name: str) -> bool:
        return bool(self._do(name, "read", _kind) != fs.FileType.NotFound)

    def names(self) -> list[str]:
        """The files and folders directly inside."""
        infos = self._do("", "list", lambda filesystem, path: filesystem.get_file_info(fs.FileSelector(path, True)))
        return sorted(info.base_name for info in infos)

    def files(self, name: str) -> list[str]:
        """The file `name`, or every file below the folder of that name, from here."""

        def walk(filesystem: fs.FileSystem, path: str) -> list[str]:
            if (kind := _kind(filesystem, path)) != fs.FileType.Directory:
                return [] if kind == fs.FileType.NotFound else [name]
            infos = filesystem.get_file_info(fs.FileSelector(path, True, recursive=True))
            return [name + info.path[len(path) :] for info in infos if info.type != fs.FileType.Directory]

        return self._do(name, "list", walk)

    @contextmanager
    def open(self, name: str) -> Iterator[pa.NativeFile]:
        """What happens in the block cannot be repeated after an outage; `read_with` can."""
        with self._access(name, "read") as (filesystem, path), filesystem.open_input_file(path) as file:
            yield file

    def read_with(self, name: str, read: Callable[[pa.NativeFile], T]) -> T:
        def work(filesystem: fs.FileSystem, path: str) -> T:
            with filesystem.open_input_file(path) as file:
                return read(file)

        return self._do(name, "read", work)

    def read(self, name: str) -> bytes:
        return self.read_with(name, lambda file: bytes(file.read()))

    def read_if_present(self, name: str) -> bytes | None:
        """For a small file that another process may replace or delete at any moment."""

        def work(filesystem: fs.FileSystem, path: str) -> bytes | None:
            with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                return Path(path).read_bytes()
            return None

        if self.is_local:
            return self._do(name, "read", work)
        stored = self.on_s3(name, "read", S3Object.read)
        return stored.content if stored else None

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        self.write_from(name, lambda: [content])

    def write_from(self, name: str, blocks: Callable[[], Iterable[bytes | pa.Buffer]]) -> None:
        """`blocks` is called again after an outage."""
        if self.is_local:  # A link is replaced, since what it leads to is not this folder's.
            self._do(name, "write", lambda _, path: _write_blocks(Path(path), blocks(), follow_link=False))
        else:
            self.on_s3(name, "write", lambda file: file.write(blocks()))
        for written in _recordings:
            written.add((self / name).uri)

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError as error:
            raise StorageError(f"{self / name} is damaged ({error}). Restore it, or run with --overwrite.") from error

    def write_json(self, name: str, document: Any) -> None:
        self.write(name, (json.dumps(document, indent=1, ensure_ascii=False) + "\n").encode())

    def delete(self, name: str) -> None:
        """Remove a file, or a folder with all that it holds, if it is there."""

        def work(filesystem: fs.FileSystem, path: str) -> None:
            with suppress(FileNotFoundError):
                kind = _kind(filesystem, path)
                if kind == fs.FileType.Directory:
                    filesystem.delete_dir(path)
                elif kind == fs.FileType.File:
                    filesystem.delete_file(path)

        self._do(name, "delete", work)

    def move_to(self, other: "Folder") -> None:
        """`other` is on the same file system, and is not there yet. S3 moves one file at a time."""
        target = open_filesystem(other.uri)[1]
        for name in [""] if self.is_local else self.names():
            self._do(name, "move", partial(_move, target=posixpath.join(target, name).rstrip("/")))

    def delete_if_empty(self, name: str) -> None:
        """Remove a folder that holds no file."""
        if not self.files(name):
            self.delete(name)


def _kind(filesystem: fs.FileSystem, path: str) -> fs.FileType:
    return filesystem.get_file_info(path).type


def _move(filesystem: fs.FileSystem, path: str, target: str) -> None:
    filesystem.move(path, target)


def write_atomically(path: Path, content: bytes | pa.Buffer) -> None:
    """Replace a local file so that neither a crash nor a full disk leaves part of it."""
    _write_blocks(path, [content], follow_link=True)


def _write_blocks(path: Path, blocks: Iterable[bytes | pa.Buffer], follow_link: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path, follow_link) as file:
        file.writelines(blocks)
