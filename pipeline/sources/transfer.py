"""One HTTP download into a partial file, resumed and retried."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from email.utils import parsedate
from pathlib import Path

import requests
import urllib3

from pipeline.storage.addresses import Address

DownloadProgress = Callable[[str, int, int | None], None]  # Name, bytes done, total bytes.

PAUSES = (0.1, 0.5, 2.0, 5.0, 15.0)  # Seconds before each retry. A try that gets further starts the list again.
OFFLINE_RETRIES = 2  # For a server that has not answered once.
TIMEOUTS = (10, 60)  # Seconds to connect, and of silence.


class TransferError(Exception):
    """The reason why a download failed."""


class WebPage(TransferError):
    """What came is HTML."""


class Unavailable(TransferError):
    """The server is out of reach, or failing. This says nothing of the file."""


class _Transient(Unavailable):
    """A failure that another try may get past."""


def public_url(url: str) -> str:
    """The URL without the password or the signed query that it may carry."""
    return Address.parse(url).bare.partition("#")[0]


@dataclass
class Transfer:
    url: str
    partial: Path
    name: str
    progress: DownloadProgress
    may_resume: bool = True
    has_checksum: bool = False
    may_be_page: bool = False  # Otherwise a web page is taken for a login or a preview in the file's place.
    resumed: bool = False
    stamp: str = ""  # Changes with the file. Empty if the server gives nothing that would.
    _answered: bool = False

    @property
    def _version(self) -> Path:
        """Holds the ETag or date of the partial file, so that two versions are never joined."""
        return self.partial.with_suffix(".version")

    def _size(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() else 0

    def run(self) -> None:
        self._retry(self._receive, self.may_resume)

    def look(self) -> None:
        """Reads only the headers. It is a GET, since a signed URL allows no HEAD."""
        self._retry(self._span, may_resume=False)

    def _retry(self, read: Callable[[requests.Response], object], may_resume: bool) -> None:
        failures, furthest = 0, self._size()
        while True:
            try:
                return self._attempt(read, may_resume)
            except _Transient:
                if self._size() > furthest:
                    failures, furthest = 0, self._size()
                if failures >= (len(PAUSES) if self._answered else OFFLINE_RETRIES):
                    raise
                time.sleep(PAUSES[failures])
                failures += 1

    def commit(self, path: Path) -> None:
        self.partial.replace(path)
        self.discard()

    def discard(self) -> None:
        self.partial.unlink(missing_ok=True)
        self._version.unlink(missing_ok=True)

    def _attempt(self, read: Callable[[requests.Response], object], may_resume: bool) -> None:
        # Some sites turn away the default agent.
        headers = {"Accept-Encoding": "identity", "Cache-Control": "no-cache", "User-Agent": "raymt"}
        version = self._version.read_text() if may_resume and self._version.exists() else ""
        if may_resume and self._size() and (version or self.has_checksum):
            headers["Range"] = f"bytes={self._size()}-"
            if version:
                headers["If-Range"] = version
        try:
            with requests.get(
                Address.parse(self.url).usable, headers=headers, stream=True, timeout=TIMEOUTS
            ) as response:
                self._answered = True
                read(response)
        except requests.exceptions.SSLError as error:
            raise TransferError("the secure connection failed (REQUESTS_CA_BUNDLE names certificates)") from error
        except requests.ConnectTimeout as error:
            kind = _Transient if self._answered else Unavailable
            raise kind("the server does not answer") from error
        except (requests.ConnectionError, requests.Timeout) as error:
            raise _Transient("the server cannot be reached") from error
        except urllib3.exceptions.HTTPError as error:
            raise _Transient(f"the connection broke after {self._size():,} bytes") from error
        except requests.RequestException as error:
            raise TransferError(f"the request failed ({type(error).__name__})") from error

    def _receive(self, response: requests.Response) -> None:
        done, total = self._span(response)
        if done:
            self.resumed = True
        else:
            self.discard()
            tag = response.headers.get("ETag", "W/")  # If-Range takes no weak tag.
            self._version.write_text(response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag)
        with self.partial.open("ab") as file:
            self.progress(self.name, done, total)
            # Undecoded: some servers label a .gz file as gzip-encoded, and checksums are of the file.
            for block in response.raw.stream(1 << 18, decode_content=False):
                done += file.write(block)
                self.progress(self.name, done, total)
            file.flush()
            os.fsync(file.fileno())
        if total is not None and done != total:
            raise _Transient(f"the connection closed after {done:,} of {total:,} bytes")

    def _span(self, response: requests.Response) -> tuple[int, int | None]:
        """Where in the file the response starts, and the file's size."""
        status = response.status_code
        if status == 200:
            if "text/html" in response.headers.get("Content-Type", "") and not self.may_be_page:
                raise WebPage("the server sent a web page, not the file itself")
            length = response.headers.get("Content-Length", "")
            self.stamp = _stamp(response, length)
            return 0, int(length) if length.isdigit() else None
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
        if status == 206 and span and int(span[1]) == self._size():
            self.stamp = _stamp(response, span[2])
            return int(span[1]), None if span[2] == "*" else int(span[2])
        if status in (206, 416):
            self.discard()
        is_transient = status in (206, 408, 416, 429) or status >= 500
        kind = _Transient if is_transient else TransferError
        raise kind(f"HTTP {status} {response.reason}")


def _stamp(response: requests.Response, size: str) -> str:
    """Dates count whole seconds, and many an ETag is made of one. So a file of this very second has no stamp."""
    tag, modified, now = (response.headers.get(name, "") for name in ("ETag", "Last-Modified", "Date"))
    is_settled = (parsedate(modified) or ()) < (parsedate(now) or ())
    return f"{tag} {modified} {size}" if (is_settled if modified else tag) else ""
