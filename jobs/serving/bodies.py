"""A request's parameters, from JSON or a form, read within bounds of memory and time."""

import asyncio
import json
from collections.abc import AsyncGenerator, Iterable
from contextlib import ExitStack
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from .admission import AdmissionLimit, RequestError

READ_SECONDS = 30
MOST_FIELDS = 2000
BYTES_A_CHARACTER = 12  # An emoji, escaped in either JSON or a form.


class BodyReader:
    def __init__(self, characters: int) -> None:
        self._characters = characters
        self._most_bytes = BYTES_A_CHARACTER * characters + 2**18
        self._arriving = AdmissionLimit(max(2**26, 4 * self._most_bytes))  # For all the bodies that are arriving.

    async def parameters(self, request: Request) -> dict[str, Any]:
        body = await self._read(request)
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

    async def _read(self, request: Request) -> bytes:
        """A refused body is read to its end and dropped, or a client that is still sending would miss the answer."""
        body, rejection = bytearray(), None
        try:
            async with asyncio.timeout(READ_SECONDS):
                with ExitStack() as held:
                    async for chunk in request.stream():
                        if rejection:
                            continue
                        try:
                            self._check_size(len(body) + len(chunk))
                            held.enter_context(self._arriving.admit(len(chunk)))
                            body += chunk
                        except RequestError as error:
                            body, rejection = bytearray(), error
                            held.close()
        except TimeoutError:
            rejection = rejection or RequestError(
                f"The request took over {READ_SECONDS} s to send.", HTTPStatus.REQUEST_TIMEOUT
            )
        if rejection:
            raise rejection
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._most_bytes:
            raise RequestError(f"Send at most {self._characters:,} characters.", HTTPStatus.REQUEST_ENTITY_TOO_LARGE)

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
