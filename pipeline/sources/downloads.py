"""Find a download in RAYMT_DATA or in the cache, or fetch it into the cache."""

import hashlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from filelock import FileLock

from model.errors import UserError
from pipeline.corpus import Download
from pipeline.sources.transfer import DownloadProgress, Transfer, TransferError, public_url

log = logging.getLogger("raymt")


def cache_folder() -> Path:
    if folder := os.environ.get("RAYMT_CACHE"):
        return Path(folder).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "raymt"


def is_url(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


class Fetcher:
    """Turns the keys of `downloads`, and plain URLs, into complete local files."""

    def __init__(self, downloads: Mapping[str, Download], progress: DownloadProgress | None = None) -> None:
        self.downloads = downloads
        self._progress = progress or (lambda name, done, total: None)
        self._fetched: dict[str, Path] = {}

    def fetch(self, key: str) -> Path:
        if key not in self._fetched:
            download = self.downloads.get(key) or Download(key)
            name = key if key in self.downloads else _file_name(key)
            try:
                self._fetched[key] = self._provided(key, name, download) or self._cached(name, download)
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
        identity = f"{download.url} {download.sha256} {download.md5}"
        folder = cache_folder() / "downloads" / hashlib.sha256(identity.encode()).hexdigest()[:16]
        path = folder / _file_name(download.url)
        if path.is_file() and not _mismatch(path, download):  # Needs no lock, so a read-only cache works.
            return path
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not path.is_file() or _mismatch(path, download):
                self._download(name, download, path)
        return path

    def _download(self, name: str, download: Download, path: Path) -> None:
        transfer = Transfer(download.url, path.with_name(".partial"), name, self._progress)
        while True:
            try:
                transfer.run()
            except TransferError as error:
                place = f"{os.environ.get('RAYMT_DATA') or '$RAYMT_DATA'}/{name}"
                raise UserError(
                    f"Cannot download {public_url(download.url)}: {error}. Check the address and run again, "
                    f"or fetch it elsewhere and put it at {place} (RAYMT_DATA names a folder of yours)."
                ) from error
            if not (mismatch := _mismatch(transfer.partial, download)):
                transfer.commit(path)
                return
            transfer.discard()
            if not transfer.resumed:  # Otherwise the kept part may have been at fault: try once from the start.
                raise UserError(
                    f"The download of {public_url(download.url)} was discarded: {mismatch}. "
                    "Run again, or correct the checksum under `downloads` if the file has changed."
                )
            transfer = Transfer(download.url, transfer.partial, name, self._progress, may_resume=False)


def _file_name(url: str) -> str:
    return PurePosixPath(unquote(urlsplit(public_url(url)).path)).name.lstrip(".")[-100:] or "download"


def _mismatch(path: Path, download: Download) -> str | None:
    """How the file differs from its checksums, if it does."""
    for algorithm, expected in (("sha256", download.sha256), ("md5", download.md5)):
        if expected:
            with path.open("rb") as file:
                actual = hashlib.file_digest(file, algorithm).hexdigest()
            if actual != expected.lower():
                return f"its {algorithm} checksum is {actual}, not {expected}"
    return None
