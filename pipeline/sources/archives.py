"""Compressed streams and the members of zip and tar archives. Nothing is ever written to disk."""

import bz2
import gzip
import io
import lzma
import posixpath
import re
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Self, cast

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


def list_members(stream: IO[bytes]) -> list[str]:
    """The regular files of an archive, sorted. Links and devices are left out."""
    if archive_kind(stream) == "zip":
        with zipfile.ZipFile(stream) as zipped:
            return sorted({_normal(info.filename) for info in zipped.infolist() if not info.is_dir()})
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_CheckedHeader) as tar:
        names = sorted({_normal(info.name) for info in tar if info.isfile()})
    _read_to_end(stream)
    return names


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
