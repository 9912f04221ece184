"""The server's socket. Beyond loopback, it opens only with an API key."""

import errno
import ipaddress
import socket

from model.errors import UserError

from .settings import Listener


def bind(listener: Listener) -> socket.socket:
    """It does not listen yet, so a client is refused, not kept waiting, until the model is ready."""
    host, port = listener.host, listener.port
    try:
        [(family, kind, protocol, _, address), *_] = sorted(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise UserError(f"--host {host} is not an address. Give one of this machine's, or 0.0.0.0 for all.") from None
    if not ipaddress.ip_address(address[0]).is_loopback and not listener.api_key:
        raise UserError(
            f"--host {host} lets other machines in, so it needs an API key. Set RAYMT_API_KEY, or add --api-key."
        )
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
