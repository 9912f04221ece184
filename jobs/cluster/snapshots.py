"""Keeps MLflow's SQLite store, which must lie on a local disk, in step with numbered snapshots in the storage.

A snapshot is never overwritten, and a store adds to the series only while it descends from the newest one.
"""

import gzip
import hashlib
import logging
import re
import sqlite3
import time
import uuid
import zlib
from contextlib import closing
from pathlib import Path

from model.errors import UserError, check_format
from pipeline.storage.folder import Folder, write_atomically

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
KEEP = 5
SNAPSHOT = re.compile(r"(?P<number>\d{9})-(?P<digest>[0-9a-f]{16})\.db\.gz")


def digest(database: bytes) -> str:
    """Of the content alone: the 100-byte header counts writes and names the SQLite release."""
    return hashlib.sha256(memoryview(database)[100:]).hexdigest()[:16]


def consistent_copy(store: sqlite3.Connection, scratch: Path) -> bytes | None:
    """The store between two transactions, or None if it is damaged or holds nothing."""
    scratch.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(scratch)) as copy:
            store.backup(copy)
            tables = {name for (name,) in copy.execute("SELECT name FROM sqlite_master")}
            used = any(
                table in tables and copy.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone()
                for table in ("runs", "registered_models")
            )
            sound = copy.execute("PRAGMA quick_check").fetchone() == ("ok",)
        if not sound:
            log.warning("The local MLflow store is damaged.")
        return scratch.read_bytes() if used and sound else None
    except sqlite3.OperationalError:  # A full disk, say, which tells nothing of the store.
        raise
    except sqlite3.DatabaseError as error:
        log.warning("The local MLflow store is damaged: %s.", error)
        return None
    finally:
        scratch.unlink(missing_ok=True)


class Store:
    """The file `database`, brought up to date from `snapshots`. An unreachable storage is an error, never 'empty'."""

    def __init__(self, folder: Path, snapshots: Folder) -> None:
        self.database = folder / "mlflow.db"
        self._scratch = folder / "snapshot.db"
        self._folder = Folder.at(folder)
        self._snapshots = snapshots
        self._fork = f"forks/{uuid.uuid4().hex[:8]}.db.gz"
        self._base = ""  # The snapshot from which the local store descends.
        self._attempted: set[str] = set()  # An upload may arrive although it reported a failure.
        self._saved_version: int | None = None
        self._restore()
        # Held open, so that a new file under the same name is never mistaken for this store.
        self._connection = sqlite3.connect(self.database, timeout=30)

    def close(self) -> None:
        self._connection.close()

    def save(self) -> None:
        """Add a snapshot if the store has changed."""
        try:
            (version,) = self._connection.execute("PRAGMA data_version").fetchone()
        except sqlite3.DatabaseError as error:
            raise UserError(f"Cannot read {self.database}: {error}. Start the service again to restore it.") from error
        if version == self._saved_version:
            return
        content = consistent_copy(self._connection, self._scratch)
        if content is not None and digest(content) not in self._base:
            self._upload(content)
        self._saved_version = version

    def _names(self) -> list[str]:
        return [name for name in self._snapshots.names() if SNAPSHOT.fullmatch(name)]

    def _upload(self, content: bytes) -> None:
        names = self._names()
        packed = gzip.compress(content, compresslevel=1)
        if names and names[-1] != self._base and names[-1] not in self._attempted:
            self._snapshots.write(self._fork, packed)
            log.error(
                "Another service has saved to this storage, so this one saves to %s.", self._snapshots / self._fork
            )
            return
        number = int(names[-1][:9]) + 1 if names else 1
        name = f"{number:09d}-{digest(content)}.db.gz"
        self._attempted.add(name)
        self._snapshots.write(name, packed)
        self._descend_from(name)
        self._attempted.clear()
        for old in [*names, name][:-KEEP]:
            self._snapshots.delete(old)

    def _descend_from(self, name: str) -> None:
        self._base = name
        record = {"format_version": FORMAT_VERSION, "snapshots": str(self._snapshots), "base": name}
        self._folder.write_json("origin.json", record)

    def _restore(self) -> None:
        names = self._names()
        newest = names[-1] if names else ""
        origin = {"snapshots": "", "base": ""}
        if self._folder.exists("origin.json"):
            origin = self._folder.read_json("origin.json")
            check_format(origin, FORMAT_VERSION, self._folder / "origin.json")
        with closing(sqlite3.connect(self.database)) as connection:
            local = consistent_copy(connection, self._scratch)

        if local is not None and origin["snapshots"] == str(self._snapshots) and newest in ("", origin["base"]):
            self._descend_from(newest)  # It may hold changes that a crash kept from the storage.
            return
        restored = self._download(names) if names else b""
        if local is not None and digest(local) not in origin["base"]:
            aside = self.database.with_name(f"unsaved-{time.strftime('%Y%m%d-%H%M%S')}.db")
            write_atomically(aside, local)
            log.warning("The local store had changes that are in no snapshot. They are kept in %s.", aside)
        self.database.with_name("mlflow.db-journal").unlink(missing_ok=True)
        write_atomically(self.database, restored)
        self._descend_from(newest)

    def _download(self, names: list[str]) -> bytes:
        for name in reversed(names):
            packed = self._snapshots.read(name)
            try:
                content = gzip.decompress(packed)
            except (gzip.BadGzipFile, EOFError, zlib.error):
                content = b""
            if digest(content) in name:
                log.info("Restored the MLflow store from %s.", self._snapshots / name)
                return content
            log.warning("%s is damaged: trying the one before.", self._snapshots / name)
        raise UserError(f"Every snapshot in {self._snapshots} is damaged. Move them away to start with an empty store.")
