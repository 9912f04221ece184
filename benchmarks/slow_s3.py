"""An S3 server on loopback, behind a proxy that can delay or refuse each request."""

import http.client
import json
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Literal

import requests

from jobs.ray.session import PROJECT

from .services import free_port, serving

BUCKET = "runs"
KEY = "loopback"  # The access key, and its secret.

Fault = Literal["503", "refused"]


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Proxy"

    def forward(self) -> None:
        body = self._body()
        self.server.requests += 1
        time.sleep(self.server.delay)
        if self.command == "PUT" and (on_write := self.server.on_write):
            on_write(self.path.partition("?")[0])
        if self.server.fault:
            self.close_connection = True
            if self.server.fault == "503":
                self.send_error(503)
            return
        behind = http.client.HTTPConnection("127.0.0.1", self.server.behind)
        headers = {
            key: value for key, value in self.headers.items() if key.lower() not in ("expect", "transfer-encoding")
        }
        behind.request(self.command, self.path, body, headers)
        answer = behind.getresponse()
        content = answer.read()
        self.send_response_only(answer.status)
        for key, value in answer.getheaders():
            if key.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(key, value)
        self.send_header("Content-Length", answer.getheader("Content-Length") or str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = forward

    def _body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, behind: int) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.behind, self.requests = behind, 0
        self.delay = 0.0  # Seconds added to each request.
        self.fault: Fault | None = None
        self.on_write: Callable[[str], object] | None = None  # Given the path, while the request waits.
        self._switching = threading.Lock()

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def fail(self, fault: Fault) -> None:
        """Answers 503; or refuses new connections, and drops those that are open."""
        with self._switching:
            if fault == "refused" and self.fault != "refused":
                self.shutdown()
                self.socket.close()
            self.fault = fault

    def recover(self) -> None:
        with self._switching:
            if self.fault == "refused":
                self.socket = socket.create_server(("127.0.0.1", self.server_port), backlog=self.request_queue_size)
                self.start()
            self.fault = None

    @property
    def uri(self) -> str:
        return f"http://127.0.0.1:{self.server_port}"

    @property
    def environment(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.uri,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": KEY,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def handle_error(self, request: object, client_address: object) -> None:
        """A client that goes away is no news."""


@contextmanager
def forwarding(port: int) -> Iterator[Proxy]:
    """A proxy before any HTTP server on loopback."""
    with Proxy(port) as proxy:
        proxy.start()
        try:
            yield proxy
        finally:
            proxy.recover()
            proxy.shutdown()


def _seaweedfs(folder: Path, port: int) -> list[str]:
    """As .ci/install-cluster-tools leaves it."""
    (folder / "objects").mkdir()
    identities = [
        {"name": "anonymous", "actions": ["Admin"]},
        {"name": KEY, "actions": ["Admin"], "credentials": [{"accessKey": KEY, "secretKey": KEY}]},
    ]
    (folder / "identities.json").write_text(json.dumps({"identities": identities}))
    command = [f"{PROJECT}/.tools/seaweedfs/bin/weed", "server", "-dir=objects", "-master.telemetry=false"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", f"-s3.port={port}", "-s3.port.iceberg=0"]
    command += [
        "-s3.config=identities.json",
        "-master.volumeSizeLimitMB=1024",
        "-volume.max=64",
        "-volume.minFreeSpace=0",
    ]
    ports = [
        "s3.port.grpc",
        *(f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")),
    ]
    return [*command, *(f"-{name}={free_port()}" for name in ports)]


@contextmanager
def s3_server(folder: Path, large: bool = False) -> Iterator[Proxy]:
    """With the empty bucket BUCKET. moto would read the whole of a `large` object for each range of it."""
    port = free_port()
    command, health = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)], "moto-api/"
    if large:
        command, health = _seaweedfs(folder, port), "status"
    with serving(command, f"http://127.0.0.1:{port}/{health}", folder / "s3.log", os.environ):
        requests.put(f"http://127.0.0.1:{port}/{BUCKET}", timeout=60).raise_for_status()
        with forwarding(port) as proxy:
            yield proxy
