"""A request's parameters, from JSON or a form, read within bounds of memory and time."""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from .admission import RequestError
from .messages import NamedFile
from .settings import Limits

READ_SECONDS = 30
MOST_FIELDS = 2000
ARRIVING_BYTES = 2**26  # For all the bodies that are arriving, unless a few of the largest need more.
BYTES_A_CHARACTER = 12  # An emoji, escaped in either JSON or a form.


@dataclass(eq=False)
class _Upload:
    has_key: bool  # Known from the header already.
    takes_file: bool
    body: bytearray = field(default_factory=bytearray)
    rejection: RequestError | None = None


class BodyReader:
    """The key may stand at a body's end, so any client can fill the memory. Then the oldest uploads give way."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._most_bytes = BYTES_A_CHARACTER * limits.characters + 2**18
        self._free_bytes = max(ARRIVING_BYTES, 4 * self._most_bytes)
        self._arriving: dict[_Upload, None] = {}  # Those that hold bytes, the oldest first.

    async def parameters(self, request: Request, has_key: bool, takes_file: bool = False) -> dict[str, Any]:
        body = await self._read(request, _Upload(has_key, takes_file))
        kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            if kind == "multipart/form-data":
                found = await self._multipart(request.headers, body, takes_file)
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
            upload.rejection = self._too_large(upload.takes_file)
            self._release(upload)
        while self._free_bytes < 0:
            oldest = min(self._arriving, key=lambda each: each.has_key)
            message = "Too many requests are arriving at once. Try again shortly."
            oldest.rejection = RequestError(message, HTTPStatus.TOO_MANY_REQUESTS)
            self._release(oldest)

    def _too_large(self, is_file: bool) -> RequestError:
        limits = self._limits
        most = (
            f"a file of at most {limits.file_bytes:,} bytes" if is_file else f"at most {limits.characters:,} characters"
        )
        return RequestError(f"Send {most}.", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)

    def _release(self, upload: _Upload) -> None:
        self._arriving.pop(upload, None)
        self._free_bytes += len(upload.body)
        upload.body.clear()

    async def _multipart(self, headers: Headers, body: bytes, takes_file: bool) -> dict[str, Any]:
        async def stream() -> AsyncGenerator[bytes, None]:
            yield body

        files = int(takes_file)
        parser = MultiPartParser(headers, stream(), max_files=files, max_fields=MOST_FIELDS, max_part_size=len(body))
        parser.spool_max_size = len(body)  # So that nothing goes to the disk.
        form = await parser.parse()
        try:
            return _as_dict([(name, await self._value(value)) for name, value in form.multi_items()])
        finally:
            await form.close()

    async def _value(self, field: str | UploadFile) -> str | NamedFile:
        if isinstance(field, str):
            return field
        content = await field.read()
        if len(content) > self._limits.file_bytes:
            raise self._too_large(is_file=True)
        return NamedFile(field.filename or "", content)


def _as_dict(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A field that is repeated becomes a list."""
    lists: dict[str, list[Any]] = {}
    for name, value in fields:
        lists.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in lists.items()}
