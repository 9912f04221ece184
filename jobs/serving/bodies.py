"""A request's parameters, from JSON or a form, read within bounds of memory and time."""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from .admission import RequestError

READ_SECONDS = 30
MOST_FIELDS = 2000
ARRIVING_BYTES = 2**26  # For all the bodies that are arriving, unless a few of the largest need more.
BYTES_A_CHARACTER = 12  # An emoji, escaped in either JSON or a form.


@dataclass(eq=False)
class _Upload:
    has_key: bool  # Known from the header already.
    body: bytearray = field(default_factory=bytearray)
    rejection: RequestError | None = None


class BodyReader:
    """The key may stand at a body's end, so any client can fill the memory. Then the oldest uploads give way."""

    def __init__(self, characters: int) -> None:
        self._characters = characters
        self._most_bytes = BYTES_A_CHARACTER * characters + 2**18
        self._free_bytes = max(ARRIVING_BYTES, 4 * self._most_bytes)
        self._arriving: dict[_Upload, None] = {}  # Those that hold bytes, the oldest first.

    async def parameters(self, request: Request, has_key: bool) -> dict[str, Any]:
        body = await self._read(request, _Upload(has_key))
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            if kind == "multipart/form-data":
                found = await self._multipart(request.headers, body)
            elif kind.endswith("json") or body.lstrip().startswith(b"{"):  # As curl sends JSON unless told better.
                found = json.loads(body)
            else:
                found = _as_dict(parse_qsl(body.decode(), True, errors="strict", max_num_fields=MOST_FIELDS))
        except UnicodeDecodeError:
            raise RequestError("The request is not in UTF-8.") from None
        except (ValueError, RecursionError, MultiPartException) as error:
            raise RequestError(f"The request is neither valid JSON nor a valid form ({str(error)[:200]}).") from None
        if not isinstance(found, dict):
            raise RequestError("The request must be a JSON object, with the keys q, source and target.")
        return _as_dict(request.query_params.multi_items()) | found

    async def _read(self, request: Request, upload: _Upload) -> bytes:
        """A refused body is read to its end and dropped, or a client that is still sending would miss the answer."""
        try:
            async with asyncio.timeout(READ_SECONDS):
                async for chunk in request.stream():
                    if chunk and not upload.rejection:
                        self._add(upload, chunk)
            if upload.rejection:
                raise upload.rejection
            return bytes(upload.body)
        except TimeoutError:
            late = RequestError(f"The request took over {READ_SECONDS} s to send.", HTTPStatus.REQUEST_TIMEOUT)
            raise upload.rejection or late from None
        finally:
            self._release(upload)

    def _add(self, upload: _Upload, chunk: bytes) -> None:
        self._arriving[upload] = None
        upload.body += chunk
        self._free_bytes -= len(chunk)
        if len(upload.body) > self._most_bytes:
            message = f"Send at most {self._characters:,} characters."
            upload.rejection = RequestError(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
            self._release(upload)
        while self._free_bytes < 0:
            oldest = min(self._arriving, key=lambda each: each.has_key)
            message = "Too many requests are arriving at once. Try again shortly."
            oldest.rejection = RequestError(message, HTTPStatus.TOO_MANY_REQUESTS)
            self._release(oldest)

    def _release(self, upload: _Upload) -> None:
        self._arriving.pop(upload, None)
        self._free_bytes += len(upload.body)
        upload.body.clear()

    async def _multipart(self, headers: Headers, body: bytes) -> dict[str, Any]:
        async def stream() -> AsyncGenerator[bytes, None]:
            yield body

        parser = MultiPartParser(headers, stream(), max_files=0, max_fields=MOST_FIELDS, max_part_size=len(body))
        return _as_dict((await parser.parse()).multi_items())


def _as_dict(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A field that is repeated becomes a list."""
    lists: dict[str, list[Any]] = {}
    for name, value in fields:
        lists.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in lists.items()}
