"""Find a download in RAYMT_DATA or in the cache, or fetch it into the cache.

Without a checksum, only the server knows whether a copy is current, so it is asked. Each version of such a file has a
folder of its own, since a run may still be reading an older one.
"""

import hashlib
import logging
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from filelock import FileLock

from model.errors import UserError
from pipeline.corpus import Download
from pipeline.sources.transfer import DownloadProgress, Transfer, TransferError, Unavailable, WebPage, public_url
from pipeline.storage.atomic import atomic_file

log = logging.getLogger("raymt")

LATEST = ".latest"  # Names the newest version, and holds the stamp that the server gave it.
_PAGE_SUFFIXES = ("", ".php", ".asp", ".aspx", ".jsp", ".shtml")


def cache_folder() -> Path:
    if folder := os.environ.get("RAYMT_CACHE"):
        return Path(folder).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "raymt"


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def is_web_page(location: str) -> bool:
    """Of a URL whose name does not say what it is. Any other fault is left for the download to report."""
    if not is_url(location) or PurePosixPath(_file_name(location)).suffix.lower() not in _PAGE_SUFFIXES:
        return False
    try:
        Transfer(location, _folder(Download(location)) / ".partial", location, _no_progress).look()
    except TransferError as error:
        return isinstance(error, WebPage)
    return False


def _no_progress(name: str, done: int, total: int | None) -> None:
    pass


class Fetcher:
    """Turns the keys of `downloads`, and plain URLs, into complete local files."""

    def __init__(
        self,
        downloads: Mapping[str, Download],
        progress: DownloadProgress | None = None,
        *,
        pinned: Mapping[str, str] | None = None,
        works_offline: bool = False,
        takes_pages: bool = False,
    ) -> None:
        """`pinned` are an earlier fetcher's `versions`. Those that the cache has are taken without asking.

        With `works_offline`, the last copy stands in for a failing server. The caller must know it to be the right one.
        """
        self.downloads = downloads
        self.versions: dict[str, str] = {}  # Of the downloads without a checksum.
        self._progress = progress or _no_progress
        self._pinned, self._works_offline, self._takes_pages = pinned, works_offline, takes_pages
        self._fetched: dict[str, Path] = {}

    def fetch(self, key: str) -> Path:
        if key not in self._fetched:
            download = self.downloads.get(key) or Download(key)
            name = key if key in self.downloads else _file_name(key)
            try:
                self._fetched[key] = self._provided(key, name, download) or self._cached(name, download)
            except TransferError as error:
                place = f"{os.environ.get('RAYMT_DATA') or '$RAYMT_DATA'}/{name}"
                raise UserError(
                    f"Cannot download {public_url(download.url)}: {error}. Check the address and run again, "
                    f"or fetch it elsewhere and put it at {place} (RAYMT_DATA names a folder of yours)."
                ) from error
            except OSError as error:
                raise UserError(
                    f"Cannot get {name}: {error.strerror or error} ({error.filename or cache_folder()}). "
                    "Check the free space and the permissions, or set RAYMT_CACHE to another folder."
                ) from error
        return self._fetched[key]

    def _provided(self, key: str, name: str, download: Download) -> Path | None:
        """The user's own copy in RAYMT_DATA, if there is one."""
        if not (folder := os.environ.get("RAYMT_DATA")):
            return None
        root = Path(folder).expanduser().absolute()
        path = next((path for path in (root / name, root / PurePosixPath(name).name) if path.is_file()), None)
        if path is None:
            return None
        if mismatch := _mismatch(path, download):
            raise UserError(f"{path} is not {name}: {mismatch}. Copy it again from {public_url(download.url)}.")
        if not (download.sha256 or download.md5) and path in self._fetched.values():
            raise UserError(f"{path} would stand for two downloads. Give each its own key under `downloads`.")
        if key not in self.downloads:
            log.warning("Reading %s from RAYMT_DATA in place of %s.", path, public_url(key))
        return path

    def _cached(self, name: str, download: Download) -> Path:
        folder, file_name = _folder(download), _file_name(download.url)
        transfer = Transfer(download.url, folder / ".partial", name, self._progress, may_be_page=self._takes_pages)
        if not (download.sha256 or download.md5):
            self.versions[folder.name] = version = self._version(transfer, folder, file_name)
            return folder / version / file_name
        path = folder / file_name
        if path.is_file() and not _mismatch(path, download):  # Needs no lock, so a read-only cache works.
            return path
        with _locked(folder):
            if not path.is_file() or _mismatch(path, download):
                _download_checked(replace(transfer, has_checksum=True), download, path)
        return path

    def _version(self, transfer: Transfer, folder: Path, file_name: str) -> str:
        """The one to read, which is then in the cache. A copy from before there were versions is the version ""."""
        url = public_url(transfer.url)
        if self._pinned is not None and (folder / (pinned := self._pinned.get(folder.name, "")) / file_name).is_file():
            log.info(f"Going on with the copy of {url} that this run began with.")
            return pinned
        version, stamp = _latest(folder)
        copy = folder / version / file_name
        try:
            if stamp and copy.is_file():
                transfer.look()
                if transfer.stamp == stamp:
                    return version
            with _locked(folder):
                return _download_version(transfer, folder, file_name)
        except Unavailable as error:
            if not copy.is_file():
                raise
            day = time.strftime("%Y-%m-%d", time.localtime(copy.stat().st_mtime))
            if not self._works_offline:
                raise UserError(
                    f"Cannot check whether {url} has changed: {error}. Run again when the server answers."
                    f" If the copy of {day} will do, give its path in place of the address: {copy}"
                ) from error
            log.warning(f"Cannot check whether {url} has changed: {error}. Reading the copy of {day}.")
            return version


def _folder(download: Download) -> Path:
    identity = f"{download.url} {download.sha256} {download.md5}"
    return cache_folder() / "downloads" / hashlib.sha256(identity.encode()).hexdigest()[:16]


def _locked(folder: Path) -> FileLock:
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock")


def _latest(folder: Path) -> tuple[str, str]:
    """The version and its stamp."""
    record = folder / LATEST
    version, _, stamp = (record.read_text(errors="replace") if record.is_file() else "").partition("\n")
    return version if version.isalnum() else "", stamp


def _download_version(transfer: Transfer, folder: Path, file_name: str) -> str:
    transfer.run()
    digest = _digest(transfer.partial, "sha256")
    version = digest[:16]
    path = folder / version / file_name
    if path.is_file() and _digest(path, "sha256") == digest:  # It keeps its date, so no run reads it again.
        transfer.discard()
    else:
        path.parent.mkdir(exist_ok=True)
        transfer.commit(path)
    with atomic_file(folder / LATEST) as record:
        record.write(f"{version}\n{transfer.stamp}".encode())
    return version


def _download_checked(transfer: Transfer, download: Download, path: Path) -> None:
    transfer.run()
    if not (mismatch := _mismatch(transfer.partial, download)):
        transfer.commit(path)
        return
    transfer.discard()
    if not transfer.resumed:
        raise UserError(
            f"The download of {public_url(download.url)} was discarded: {mismatch}. "
            "Run again, or correct the checksum under `downloads` if the file has changed."
        )
    _download_checked(replace(transfer, may_resume=False, resumed=False), download, path)  # The kept part may be bad.


def _digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def _file_name(url: str) -> str:
    return PurePosixPath(unquote(urlsplit(public_url(url)).path)).name.lstrip(".")[-100:] or "download"


def _mismatch(path: Path, download: Download) -> str | None:
    """How the file differs from its checksums, if it does."""
    for algorithm, expected in (("sha256", download.sha256), ("md5", download.md5)):
        if expected and (actual := _digest(path, algorithm)) != expected.lower():
            return f"its {algorithm} checksum is {actual}, not {expected}"
    return None
