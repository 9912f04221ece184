"""One readable file, wherever it lies and however it is packed."""

import difflib
import hashlib
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO, Any, NamedTuple

from model.errors import UserError
from pipeline.sources import archives
from pipeline.storage.folder import open_filesystem
from pipeline.storage.retrying import retry_storage

MANY_MEMBERS = 100
WORKBOOK_MEMBER = "xl/workbook.xml"
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, archives.zstd.ZstdError)


@dataclass(frozen=True)
class File:
    location: str  # As the user knows it.
    address: str = field(repr=False)  # A local path or a pyarrow URI.
    member: str | None = None
    checked: bool = False  # A checksum or a listing has shown that the whole archive is sound.
    content: bytes | None = field(default=None, repr=False)  # Of a pipe, which can be read only once.
    # The directory of an archive of many members, which they share.
    zipped: archives.OpenZip | archives.OpenTar | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.location}::{self.member}" if self.member else self.location

    @property
    def plain_name(self) -> str:
        """The whole name without a compression suffix."""
        return re.sub(r"(?i)\.(gz|bz2|xz|zstd?)$", "", str(self))

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.plain_name.replace("::", "/"))[1].lower()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The content, decompressed."""
        if self.zipped and self.member:
            with self.explained(), self.zipped.open(self.member) as content:
                yield archives.decompressed(content)
            return
        with self.stored() as stored:
            stream = archives.decompressed(stored)
            if self.member is None:
                yield stream
            else:
                with archives.open_member(stream, self.member, check_rest=not self.checked) as content:
                    yield archives.decompressed(content)

    def head(self, size: int) -> bytes:
        with replace(self, checked=True).open() as stream:
            return stream.read(size)

    def members(self) -> list["File"] | None:
        """The regular files inside, sorted, or None if this is no archive. Links and devices are left out."""
        with self.open() as stream:
            if (kind := archives.archive_kind(stream)) is None:
                return None
            zipped: archives.OpenZip | archives.OpenTar | None = None
            if kind == "tar":
                tar = archives.OpenTar(stream, self._open_stored)
                names = sorted(tar.entries)
                zipped = tar if len(names) > MANY_MEMBERS else None
            elif len(names := archives.zip_members(stream)) > MANY_MEMBERS:
                zipped = archives.OpenZip(archives.decompressed(self._open_stored()))
            return [replace(self, member=name, checked=True, zipped=zipped) for name in names]

    def is_workbook(self) -> bool:
        """Whether this is an xlsx file, whatever its name. It is a zip archive too."""
        with replace(self, checked=True).open() as stream:
            return archives.archive_kind(stream) == "zip" and WORKBOOK_MEMBER in archives.zip_members(stream)

    def digest(self) -> str:
        """SHA-256 of the file as stored; for a member, of its whole archive."""
        digest = hashlib.sha256()
        with self.stored() as stored:
            while block := stored.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()

    @contextmanager
    def stored(self) -> Iterator[IO[bytes]]:
        """The bytes as stored. Whatever goes wrong while they are read becomes a message."""
        with self.explained(), self._open_stored() as stream:
            yield stream

    def _open_stored(self) -> IO[bytes]:
        return _open_address(self.address) if self.content is None else io.BytesIO(self.content)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except archives.MissingMemberError as error:
            if not error.present:
                raise UserError(f"{self.location} is no zip or tar archive. Remove ::{self.member}.") from None
            near = difflib.get_close_matches(self.member or "", error.present, n=3, cutoff=0)
            raise UserError(f"{self.location} has no member {self.member}. The nearest: {', '.join(near)}.") from None
        except (archives.UnsupportedError, NotImplementedError) as error:
            raise UserError(f"Cannot read {self}: {error}. Unpack it first.") from error
        except (OSError, *_DAMAGE) as error:
            if isinstance(error, OSError) and error.errno:
                reason = os.strerror(error.errno)
                raise UserError(f"Cannot read {self}: {reason}. Check the path and the permissions.") from error
            reason = " ".join(str(error).split())
            if re.search("Unsupported frame parameter|too much memory", reason):  # As from `zstd --long=31`.
                raise UserError(f"Cannot read {self}: an unusual kind of Zstandard. Unpack it first.") from error
            if "AWS Error" in reason:
                raise UserError(f"Cannot read {self}: {reason}. Check the address and the credentials.") from error
            raise UserError(f"{self} is cut short or damaged ({reason}). Copy or download it again.") from error


class _RemoteFile(io.RawIOBase):
    """Each read is a request of its own, which can be repeated after an outage."""

    def __init__(self, address: str) -> None:
        filesystem, path = open_filesystem(address)
        self._bucket, self._position = path.partition("/")[0], 0
        self._file = retry_storage(lambda: filesystem.open_input_file(path), self._bucket)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._file.size()}[whence]
        if origin + offset < 0:
            raise OSError("seek before the start")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        start = min(self._position, self._file.size())
        content = retry_storage(lambda: self._file.read_at(len(buffer), start), self._bucket)
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


def _open_address(address: str) -> IO[bytes]:
    return io.BufferedReader(_RemoteFile(address), buffer_size=1 << 22) if "://" in address else open(address, "rb")


class Stamp(NamedTuple):
    size: int
    version: str  # Changes whenever the file is written.


def stamp_of(file: File) -> Stamp:
    if file.content is not None:
        return Stamp(len(file.content), hashlib.sha256(file.content).hexdigest())
    with file.explained():
        if "://" not in file.address:
            status = os.stat(file.address)  # `cp -p` and rsync restore the first time, and cannot set the second.
            return Stamp(status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns}")
        filesystem, path = open_filesystem(file.address)
        with retry_storage(lambda: filesystem.open_input_file(path), path.partition("/")[0]) as stored:
            version = stored.metadata().get("ETag") or filesystem.get_file_info(path).mtime_ns
            return Stamp(stored.size(), str(version))
