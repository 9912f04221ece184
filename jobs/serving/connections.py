"""The HTTP server. It closes a connection on which no request arrives, for which uvicorn has no setting."""

import asyncio
import math
from contextlib import nullcontext
from typing import Any

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

HEADER_SECONDS = 10  # From a connection's start, or its last answer, until the whole header of a request.
HEADER_BYTES = 2**16
DRAIN_SECONDS = 30  # For the requests under way, once the server is told to stop.


class _Deadline:
    """It runs while the connection has no request under way. A trickle of bytes does not put it off."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._requests, self._is_open = transport, 0, True
        self._start()

    def _start(self, unsent: float = math.inf) -> None:
        self._timer = asyncio.get_running_loop().call_later(HEADER_SECONDS, self._expire, unsent)

    def _expire(self, unsent_before: float) -> None:
        unsent = self._transport.get_write_buffer_size()
        if 0 < unsent < unsent_before:  # A slow client is still reading its answer.
            self._start(unsent)
        else:
            self._transport.abort()

    def close(self) -> None:
        self._is_open = False
        self._timer.cancel()

    def __enter__(self) -> None:
        self._requests += 1
        self._timer.cancel()

    def __exit__(self, *_: object) -> None:
        self._requests -= 1
        if self._is_open and not self._requests:
            self._start()


def http_server(application: ASGIApp) -> uvicorn.Server:
    deadlines: dict[object, _Deadline] = {}  # By the addresses of a connection's two ends.

    class Connection(H11Protocol):  # Of uvicorn's parsers, this one bounds a header's size.
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            deadlines[self.client, self.server] = _Deadline(transport)

        def connection_lost(self, error: Exception | None) -> None:
            if deadline := deadlines.pop((self.client, self.server), None):
                deadline.close()
            super().connection_lost(error)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        with deadlines.get((scope["client"], scope["server"]), nullcontext()):
            await application(scope, receive, send)

    config = uvicorn.Config(
        answer,
        http=Connection,
        ws="none",
        lifespan="off",
        proxy_headers=False,  # They would replace the client's address.
        access_log=False,
        h11_max_incomplete_event_size=HEADER_BYTES,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return uvicorn.Server(config)
