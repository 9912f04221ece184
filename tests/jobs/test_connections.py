"""Clients that stall, against the real HTTP server with a route that only reads its parameters."""

import asyncio
import socket
import threading
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse

from benchmarks.services import wait_until
from jobs.serving import bodies, connections
from jobs.serving.admission import RequestError
from jobs.serving.settings import Limits

SIZE = 200_000  # Five such bodies fit in the server's memory.
BODY = b"q=" + b"a" * (SIZE - 2)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(bodies, "ARRIVING_BYTES", 0)
    reader = bodies.BodyReader(Limits(characters=1))

    async def application(scope, receive, send):
        request = Request(scope, receive)
        with suppress(ClientDisconnect):
            try:
                parameters = await reader.parameters(request, "authorization" in request.headers)
                await asyncio.sleep(float(parameters.get("seconds", 0)))
                response = PlainTextResponse("read")
            except RequestError as error:
                response = PlainTextResponse(str(error), error.status)
            await response(scope, receive, send)

    http = connections.http_server(application)
    with socket.create_server(("127.0.0.1", 0)) as bound, ExitStack() as clients:

        def connect():
            client = HTTPConnection(*bound.getsockname(), timeout=60)
            clients.callback(client.close)
            client.connect()
            return client

        thread = threading.Thread(target=http.run, args=[[bound]])
        thread.start()
        yield SimpleNamespace(connect=connect, reader=reader)
        clients.close()
        http.should_exit = True
        thread.join()


def status_of(client):
    with client.getresponse() as response:
        response.read()
        return response.status


def test_unfinished_uploads_give_way_to_a_new_request_and_to_one_whose_key_is_known(server):
    def begin(**headers):
        before, client = set(server.reader._arriving), server.connect()
        client.request("POST", "/", BODY[:-1], {"Content-Length": str(SIZE), **headers})
        wait_until(lambda: [each for each in set(server.reader._arriving) - before if len(each.body) == SIZE - 1])
        return client

    with_key, *without = [begin(Authorization="Bearer key"), *(begin() for _ in range(6))]
    new = server.connect()
    new.request("POST", "/", BODY)
    assert status_of(new) == 200
    for client in (with_key, *without):
        client.send(BODY[-1:])
    assert [status_of(client) for client in (with_key, *without)] == [200, 429, 429, 429, 200, 200, 200]
    assert not server.reader._arriving


@pytest.mark.parametrize("answered_before", [False, True])
def test_a_connection_without_a_whole_header_is_closed_though_it_trickles(server, monkeypatch, answered_before):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 1)
    client = server.connect()
    if answered_before:
        client.request("POST", "/", b"seconds=1.2", {"X-Forwarded-For": "192.0.2.1"})  # No deadline for the work.
        assert status_of(client) == 200
    client.send(b"POST / HTTP/1.1\r\nX-Padding: ")
    with pytest.raises(ConnectionError):
        wait_until(lambda: client.send(b"a"), 60)


def test_an_endless_header_is_refused(server):
    client = server.connect()
    client.send(b"POST / HTTP/1.1\r\nX-Padding: " + b"a" * connections.HEADER_BYTES)
    assert client.sock.recv(12) == b"HTTP/1.1 400"
