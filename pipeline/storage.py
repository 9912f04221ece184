"""A folder on a local disk or behind a pyarrow URI such as s3://, whose files appear whole or not at all."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import fs

from model.errors import UserError


class StorageError(UserError):
    """The storage refused a read or a write."""


@lru_cache
def _s3(bucket: str, endpoint: str | None) -> fs.FileSystem:
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    if endpoint:  # Asking AWS for the bucket's region would be wrong for another server.
        return fs.S3FileSystem(endpoint_override=endpoint, region=region or "us-east-1")
    return fs.S3FileSystem(region=fs.resolve_s3_region(bucket))


def open_filesystem(uri: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds `uri`, and the path inside it."""
    if "://" not in uri:
        return fs.LocalFileSystem(), os.path.abspath(uri)
    try:
        if uri.startswith("s3://") and "?" not in uri:
            path = uri.removeprefix("s3://").rstrip("/")
            endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
            return _s3(path.split("/")[0], endpoint), path
        filesystem, path = fs.FileSystem.from_uri(uri)
    except (OSError, pa.ArrowException) as error:
        raise StorageError(f"Cannot open {uri}: {error}. Check the address and the credentials.") from error
    return filesystem, path


@dataclass(frozen=True)
class Folder:
    """Only an address, so it can be sent to other processes and nodes."""

    uri: str

    @classmethod
    def at(cls, location: str | Path) -> "Folder":
        location = str(location).removeprefix("file://")
        return cls(location.rstrip("/") if "://" in location else os.path.abspath(os.path.expanduser(location)))

    def __truediv__(self, name: str) -> "Folder":
        base, mark, query = self.uri.partition("?") if not self.is_local else (self.uri, "", "")
        return Folder(f"{base}/{name}{mark}{query}")

    def __str__(self) -> str:
        return self.uri

    @property
    def is_local(self) -> bool:
        return "://" not in self.uri

    @contextmanager
    def _access(self, name: str, action: str) -> Iterator[tuple[fs.FileSystem, str]]:
        filesystem, root = open_filesystem(self.uri)
        try:
            yield filesystem, f"{root}/{name}" if name else root
        except (OSError, pa.ArrowInvalid) as error:
            reason = os.strerror(number) if (number := getattr(error, "errno", None)) else " ".join(str(error).split())
            cure = "Check the free space and the permissions" if action == "write" else "Check the storage and the file"
            raise StorageError(f"Cannot {action} {self / name}: {reason}. {cure}, then run again.") from error

    def exists(self, name: str) -> bool:
        with self._access(name, "read") as (filesystem, path):
            return bool(filesystem.get_file_info(path).type != fs.FileType.NotFound)

    def names(self) -> list[str]:
        """The files and folders directly inside."""
        with self._access("", "list") as (filesystem, path):
            return sorted(info.base_name for info in filesystem.get_file_info(fs.FileSelector(path, True)))

    @contextmanager
    def open(self, name: str) -> Iterator[pa.NativeFile]:
        with self._access(name, "read") as (filesystem, path), filesystem.open_input_file(path) as file:
            yield file

    def read(self, name: str) -> bytes:
        with self.open(name) as file:
            return bytes(file.read())

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        with self._access(name, "write") as (filesystem, path):
            if self.is_local:
                write_atomically(Path(path), content)
            else:  # An object appears only when its upload completes.
                with filesystem.open_output_stream(path, compression=None) as stream:
                    stream.write(content)

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError as error:
            raise StorageError(f"{self / name} is damaged ({error}). Restore it, or run with --overwrite.") from error

    def write_json(self, name: str, document: Any) -> None:
        self.write(name, (json.dumps(document, indent=1, ensure_ascii=False) + "\n").encode())

    def delete(self, name: str) -> None:
        """Remove a file, or a folder with all that it holds, if it is there."""
        with self._access(name, "delete") as (filesystem, path), suppress(FileNotFoundError):
            kind = filesystem.get_file_info(path).type
            if kind == fs.FileType.Directory:
                filesystem.delete_dir(path)
            elif kind == fs.FileType.File:
                filesystem.delete_file(path)


def write_atomically(path: Path, content: bytes | pa.Buffer) -> None:
    """Replace a local file so that neither a crash nor a full disk leaves part of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
