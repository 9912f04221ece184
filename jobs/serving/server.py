"""Putting a server together, and running it until Ctrl-C or SIGTERM."""

import errno
import importlib
import ipaddress
import logging
import re
import socket
from contextlib import ExitStack
from dataclasses import replace

from model.errors import UserError
from model.text.directions import Directions
from model.text.glossary import Glossary
from pipeline.glossaries import read_glossary

from ..ray.session import ray_session, usable_cores
from .settings import Decoder, Limits, Listener
from .sources import read_model, resolve

log = logging.getLogger("raymt")


def serve_model(
    location: str, listener: Listener, decoder: Decoder, limits: Limits, replicas: int | None, glossary: str | None
) -> None:
    with ExitStack() as stack:
        bound = stack.enter_context(bind(listener))
        _require("prometheus_client", "starlette", "uvicorn")
        model = read_model(resolve(location))
        if glossary:
            decoder = replace(decoder, glossary=_read_glossary(glossary, model.directions))
        stack.enter_context(ray_session(None, max(usable_cores(), replicas or 1)))
        _require("ray.serve")  # Only now: Ray reads the session's settings when it is imported.
        from .alias_watcher import AliasWatcher
        from .connections import http_server
        from .deployment import deployed
        from .ingress import Ingress

        name = re.sub(r"[^\w.]+", "-", f"raymt-{socket.gethostname()}-{url_of(bound).removeprefix('http://')}")
        watcher = AliasWatcher(location, model, stack.enter_context(deployed(name, replicas, decoder, limits.requests)))
        del model  # The object store has the files.
        stack.enter_context(watcher.watching())
        server = http_server(Ingress(watcher, limits, listener.api_key).application())
        bound.listen(server.config.backlog)
        log.info(f"Serving {watcher.served.name} ({watcher.served.directions}) on {url_of(bound)}. Ctrl-C stops it.")
        server.run([bound])


def bind(listener: Listener) -> socket.socket:
    """It does not listen yet, so a client is refused, not kept waiting, until the model is ready."""
    host, port = listener.host, listener.port
    try:
        [(family, kind, protocol, _, address), *_] = sorted(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise UserError(f"--host {host} is not an address. Give one of this machine's, or 0.0.0.0 for all.") from None
    if not ipaddress.ip_address(address[0]).is_loopback and not listener.api_key:
        raise UserError(f"--host {host} lets other machines in, so it needs an API key. Set RAYMT_API_KEY.")
    bound = socket.socket(family, kind, protocol)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        bound.bind(address)
    except OSError as error:
        bound.close()
        if error.errno == errno.EADDRINUSE:
            raise UserError(f"Port {port} is in use. Choose another with --port.") from None
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port.") from None
    return bound


def url_of(bound: socket.socket) -> str:
    host, port, *_ = bound.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _read_glossary(file: str, directions: Directions) -> Glossary:
    if len(directions.trained) > 1:
        raise UserError(f"--glossary is for one direction, and the model translates from {directions}. Leave it out.")
    return read_glossary(file, directions.trained[0])


def _require(*modules: str) -> None:
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError as error:
        raise UserError("Serving needs Ray Serve. In raymt's folder, run: pip install '.[serve]'") from error
