"""Translated files, kept in memory for a while under addresses that cannot be guessed."""

import asyncio
import secrets
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import quote

from starlette.responses import Response

from .admission import RequestError
from .messages import NamedFile

KEPT_SECONDS = 30 * 60
KEPT_BYTES = 2**26  # For all files, unless a few of the largest need more.
ENTRY_BYTES = 4096  # What a file costs besides its content, so that empty ones count too.


@dataclass
class _Kept:
    file: NamedFile
    expiry: asyncio.TimerHandle
    was_fetched: bool = False


class Downloads:
    """A file that nobody has fetched never gives way to another. For use from one event loop."""

    def __init__(self, largest_upload: int) -> None:
        self._free_bytes = max(KEPT_BYTES, 4 * largest_upload)
        self._kept: dict[str, _Kept] = {}  # By token, the oldest first.

    def make_room(self, file: NamedFile) -> None:
        while self._free_bytes < _cost(file):
            fetched = next((token for token, kept in self._kept.items() if kept.was_fetched), None)
            if fetched is None:
                message = "Too many translated files wait to be downloaded. Download them, or try again later."
                raise RequestError(message, HTTPStatus.TOO_MANY_REQUESTS)
            self._drop(fetched)

    def keep(self, file: NamedFile) -> str:
        """Returns the last part of its address. As in LibreTranslate's, the name follows the token."""
        self.make_room(file)
        token = secrets.token_hex(16)
        self._kept[token] = _Kept(file, asyncio.get_running_loop().call_later(KEPT_SECONDS, self._drop, token))
        self._free_bytes -= _cost(file)
        return f"{token}.{quote(file.name, safe='')}"

    def response(self, address: str, fetches: bool) -> Response:
        """Never a page: a browser would run its scripts as this server's."""
        kept = self._kept.get(address.partition(".")[0])
        if kept is None:
            message = f"There is no such file. One is kept for at most {KEPT_SECONDS // 60} minutes. Send it again."
            raise RequestError(message, HTTPStatus.NOT_FOUND)
        kept.was_fetched |= fetches
        name = quote(kept.file.name, safe="")
        headers = {
            "Content-Disposition": f"attachment; filename=\"{name}\"; filename*=UTF-8''{name}",
            "Content-Security-Policy": "sandbox; default-src 'none'",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(kept.file.content, headers=headers, media_type="application/octet-stream")

    def _drop(self, token: str) -> None:
        kept = self._kept.pop(token)
        kept.expiry.cancel()
        self._free_bytes += _cost(kept.file)


def _cost(file: NamedFile) -> int:
    return len(file.content) + ENTRY_BYTES
