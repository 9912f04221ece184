"""An endpoint's replies, each stored as it arrives, so that none is paid for twice."""

import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from model.errors import UserError
from pipeline.sources.downloads import cache_folder

LOCK_SECONDS = 60  # Other commands may be asking the same endpoint.
BROKEN_OFF = ("error", "abort", "rejected")  # Finish reasons. The last is our own.

Body = Mapping[str, Any]  # Of a request.


class Reply(NamedTuple):
    content: str
    finish_reason: str | None = None
    is_refusal: bool = False

    @property
    def is_final(self) -> bool:
        """Whether the model ended it. Anything else may be a passing failure, and is asked for again next time."""
        if self.finish_reason in BROKEN_OFF:
            return False
        if self.finish_reason in ("length", "content_filter"):
            return True
        return bool(self.content.strip()) or self.is_refusal


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class ReplyCache:
    """Threads may share one."""

    def __init__(self, url: str, name: str) -> None:
        self.path = cache_folder() / "replies" / f"{_digest([url, name])[:32]}.sqlite"
        self._lock = threading.Lock()
        with self._naming_failure():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # The texts may be confidential.
            self._database = sqlite3.connect(self.path, LOCK_SECONDS, isolation_level=None, check_same_thread=False)
            self._database.execute("CREATE TABLE IF NOT EXISTS replies (request TEXT PRIMARY KEY, reply TEXT)")

    def get(self, body: Body) -> Reply | None:
        with self._lock, self._naming_failure():
            row = self._database.execute("SELECT reply FROM replies WHERE request = ?", [_digest(body)]).fetchone()
        return Reply(**json.loads(row[0])) if row else None

    def put(self, body: Body, reply: Reply) -> None:
        with self._lock, self._naming_failure():
            self._database.execute("REPLACE INTO replies VALUES (?, ?)", [_digest(body), json.dumps(reply._asdict())])

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _naming_failure(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise UserError(
                f"Cannot keep the endpoint's replies in {self.path} ({error}). Check the free space, delete the file if"
                " it is damaged, or set RAYMT_CACHE to another folder."
            ) from error
