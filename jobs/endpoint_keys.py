"""An endpoint's key. The environment says which server each key is for, so no recipe can send one elsewhere."""

import os
import re
from urllib.parse import unquote, urlsplit

from model.errors import UserError

OPENAI_URL = "https://api.openai.com/v1"
KEYS, OPENAI_KEY = KEY_VARIABLES = "RAYMT_ENDPOINT_KEYS", "OPENAI_API_KEY"


def key_for(url: str) -> str | None:
    """Of the URLs that it lies under, the longest one's."""
    fitting = [(variable, own_url, key) for variable, own_url, key in _keys() if _lies_under(url, own_url)]
    if not fitting or _climbs(url):
        return None
    variable, _, key = max(fitting, key=lambda entry: len(_segments(entry[1])))
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise UserError(f"The key in {variable} holds a character that no key has. Copy it again.")
    return key


def how_to_set_key(url: str) -> str:
    return f"Set OPENAI_API_KEY to its key, and OPENAI_BASE_URL={url} to say that the key is for this server."


def _keys() -> list[tuple[str, str, str]]:
    """Each with its variable and its URL."""
    keys = []
    for entry in os.environ.get(KEYS, "").split():
        url, _, key = entry.partition("=")
        if not key or "://" not in url:
            raise UserError(f"{KEYS} should hold URL=KEY for each endpoint, with spaces between them.")
        keys.append((KEYS, url, key))
    if key := os.environ.get(OPENAI_KEY, "").strip():
        keys.append((OPENAI_KEY, os.environ.get("OPENAI_BASE_URL") or OPENAI_URL, key))
    return keys


def _lies_under(url: str, base: str) -> bool:
    prefix = _segments(base)
    return _server(url) == _server(base) and _segments(url)[: len(prefix)] == prefix


def _segments(url: str) -> list[str]:
    return urlsplit(url.strip()).path.rstrip("/").split("/")


def _climbs(url: str) -> bool:
    """Whether a server could find `..` in the path. Each proxy on the way may decode it once more."""
    path = urlsplit(url.strip()).path
    while unquote(path) != path:
        path = unquote(path)
    return ".." in re.split(r"[/\\;]", path)


def _server(url: str) -> tuple[str, str]:
    """The scheme, and the host with its port. Anything else before the path makes it another server."""
    parts = urlsplit(url.strip())
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return parts.scheme, parts.netloc.lower().removesuffix(usual_port)
