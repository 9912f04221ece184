"""The one place where an address is parted from its secrets: the user and password, and a signed query.

People paste passwords as they are, so a raw @, / or ? in one is taken to be part of it. The one exception is
a password that starts with digits and a slash, which reads as a port.
"""

import re
from typing import NamedTuple
from urllib.parse import quote, unquote

from .uploads import as_submitted

STORAGE_OPTIONS = ("endpoint_override=", "scheme=", "region=", "allow_bucket_creation=")  # pyarrow's, and no secrets.

_HOST = re.compile(r"(\[.*\]|[^:]*)(:\d{1,5})?")
_IN_TEXT = re.compile(r"\b[A-Za-z][\w+.-]{0,30}://\S+")


class Address(NamedTuple):
    scheme: str  # With its ://, or empty for a local path.
    credentials: str
    place: str  # The host and the path.
    query: str
    member: str  # Of an archive, with its ::.

    @classmethod
    def parse(cls, text: str) -> "Address":
        scheme, mark, rest = text.partition("://")
        if not mark:
            return cls("", "", text, "", "")
        credentials, authority = "", re.split(r"[/?]|::(?![\da-fA-F:]*\])", rest, maxsplit=1)[0]
        has_password = ":" in authority if scheme == "s3" else not _HOST.fullmatch(authority)
        if "@" in authority or (has_password and "@" in rest):
            first = rest.index("@")
            last = first + re.split(r"\?[^@=]*=", rest[first:])[0].rindex("@")  # Not one in a query's value.
            credentials, rest = rest[:last], rest[last + 1 :]
        outer, *member = re.split(r"(?=::(?![\da-fA-F:]*\]))", rest, maxsplit=1)
        place, _, query = outer.partition("?")
        return cls(scheme + mark, credentials, place, query, "".join(member))

    @property
    def bare(self) -> str:
        return self.scheme + self.place + self.member

    @property
    def public(self) -> str:
        """Fit to store. It keeps the options that say where a storage is."""
        options = "&".join(option for option in self.query.split("&") if option.startswith(STORAGE_OPTIONS))
        return self._replace(credentials="", query=options).usable

    @property
    def usable(self) -> str:
        """With the credentials escaped, as libraries want them."""
        escaped = ":".join(quote(unquote(part), safe="") for part in self.credentials.split(":", 1))
        credentials = f"{escaped}@" if escaped else ""
        query = f"?{self.query}" if self.query else ""
        return self.scheme + credentials + self.place + query + self.member


def public(location: str) -> str:
    return Address.parse(as_submitted(location)).public


def without_secrets(text: str) -> str:
    """The addresses in `text`, without passwords and query strings."""
    return _IN_TEXT.sub(lambda found: Address.parse(found[0]).bare, text)
