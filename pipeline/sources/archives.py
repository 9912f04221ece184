"""Compressed streams and the members of zip and tar archives. Nothing is extracted under its own name."""

import bz2
import errno
import gzip
import io
import lzma
import posixpath
import re
import shutil
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import IO, Any, BinaryIO, Self, cast

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_COMPRESSIONS = (
    (re.compile(rb"\x1f\x8b"), gzip.open),
    (re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"), bz2.open),
    (re.compile(rb"\xfd7zXZ\x00"), lzma.open),
    (re.compile(rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18"), zstd.open),  # pzstd starts with a skippable frame.
)
_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file, mtime=0),  # Without the temporary name and the time.
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
    **dict.fromkeys((".zst", ".zstd"), partial(zstd.open, mode="wb")),
}
FEW_PASSES = 8  # Through a compressed tar archive, before it is worth decompressing once.
_UNSUPPORTED = {b"7z\xbc\xaf\x27\x1c": "7-Zip", b"Rar!\x1a\x07": "RAR"}


class UnsupportedError(Exception):
    """A way of packing that raymt does not read."""


class MissingMemberError(Exception):
    def __init__(self, present: list[str]) -> None:
        self.present = present


def _start(stream: IO[bytes], size: int) -> bytes:
    start = stream.read(size)
    stream.seek(0)
    return start


def decompressed(stream: IO[bytes]) -> IO[bytes]:
    """Judged by content, as browsers and servers add and remove compression without renaming."""
    for _ in range(2):
        start = _start(stream, 10)
        for magic, kind in _UNSUPPORTED.items():
            if start.startswith(magic):
                raise UnsupportedError(f"it is packed with {kind}")
        opener = next((opener for pattern, opener in _COMPRESSIONS if pattern.match(start)), None)
        if opener is None:
            break
        stream = cast(IO[bytes], opener(stream))
    return stream


@contextmanager
def compressing(file: BinaryIO, name: str) -> Iterator[BinaryIO]:
    """Writes into `file` what a file of that name should hold."""
    if (compressor := _COMPRESSORS.get(posixpath.splitext(name)[1].lower())) is None:
        yield file
        return
    with io.BufferedWriter(compressor(file)) as stream:  # Flushing it does not end a compressed block.
        yield stream


def archive_kind(stream: IO[bytes]) -> str | None:
    start = _start(stream, 265)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    return "tar" if start[257:] in (b"ustar\x0000", b"ustar  \x00") else None


class _CheckedHeader(tarfile.TarInfo):
    """tarfile takes a cut or damaged header for the archive's end, which would silently lose members."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        try:
            return super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if buf == bytes(tarfile.BLOCKSIZE):
                raise
            raise tarfile.ReadError(str(error)) from error


def _normal(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _read_to_end(stream: IO[bytes]) -> None:
    """A compressed stream's checksum is only compared at its end."""
    stream.seek(0, io.SEEK_END)


class OpenZip:
    """A zip whose directory has been read. Any number of its members can be open at once."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)
        self._entries = {_normal(info.filename): info for info in self._zip.infolist() if not info.is_dir()}

    def open(self, member: str) -> IO[bytes]:
        if member not in self._entries:
            raise MissingMemberError(sorted(self._entries))
        if self._entries[member].flag_bits & 1:
            raise UnsupportedError("it needs a password")
        return self._zip.open(self._entries[member])


class OpenTar:
    """A tar archive whose headers have been read. `stored` opens it anew."""

    def __init__(self, stream: IO[bytes], stored: Callable[[], IO[bytes]]) -> None:
        self._stored, self._passes = stored, 0
        self.entries: dict[str, tarfile.TarInfo] = {}
        with tarfile.open(fileobj=stream, mode="r:", tarinfo=_CheckedHeader) as tar:
            for info in filter(tarfile.TarInfo.isfile, tar):
                self.entries.setdefault(_normal(info.name), info)
        _read_to_end(stream)

    @contextmanager
    def open(self, member: str) -> Iterator[IO[bytes]]:
        if self._passes == FEW_PASSES:
            yield cast(IO[bytes], self._seekable.extractfile(self.entries[member]))
            return
        self._passes += 1
        with self._stored() as stored, tarfile.open(fileobj=decompressed(stored), mode="r:") as tar:
            yield cast(IO[bytes], tar.extractfile(self.entries[member]))

    @cached_property
    def _seekable(self) -> tarfile.TarFile:
        """A compressed stream can go back only by starting again, so it is copied into a file without a name."""
        stored = self._stored()
        if (stream := decompressed(stored)) is stored:
            return tarfile.TarFile(fileobj=stored)
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with stored:
                shutil.copyfileobj(stream, copy)
            copy.seek(0)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise UnsupportedError(f"{tempfile.gettempdir()} has no room for its content") from error
            raise
        return tarfile.TarFile(fileobj=copy)


def zip_members(stream: IO[bytes]) -> list[str]:
    with zipfile.ZipFile(stream) as zipped:
        return sorted({_normal(info.filename) for info in zipped.infolist() if not info.is_dir()})


@contextmanager
def open_member(stream: IO[bytes], member: str, check_rest: bool) -> Iterator[IO[bytes]]:
    """One member. With `check_rest`, a tar archive is read to its end afterwards, to notice damage."""
    member = _normal(member)
    kind = archive_kind(stream)
    if kind is None:
        raise MissingMemberError([])
    if kind == "zip":
        with OpenZip(stream).open(member) as content:
            yield content
        return
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_CheckedHeader) as tar:
        found = next((info for info in tar if info.isfile() and _normal(info.name) == member), None)
        if found is None:
            raise MissingMemberError(sorted(_normal(info.name) for info in tar if info.isfile()))
        yield cast(IO[bytes], tar.extractfile(found))
        if check_rest:
            tar.getmembers()
            _read_to_end(stream)
