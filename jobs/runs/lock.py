"""One run at a time in an --out: `flock` on a local folder, a lease on object storage. Neither outlives its holder."""

import errno
import fcntl
import logging
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace

from model.errors import UserError
from pipeline.storage.folder import Folder, Outage, StorageError, open_filesystem
from pipeline.storage.retrying import notify_outage
from pipeline.storage.s3 import NoConditionalWrites, S3Object, Stored

log = logging.getLogger("raymt")

LOCK = ".lock"
RENEW_SECONDS, EXPIRY_SECONDS = 3.0, 20.0
GLANCE_SECONDS = 0.2  # For which a run waits for the lock, since `is_held` takes it for an instant.
LARGEST_SKEW_SECONDS = 15 * 60  # S3 refuses a client whose clock is further off.
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # Lustre without `flock`, NFS without its lock service.


def exclusive(out: Folder) -> AbstractContextManager["Lease | None"]:
    return _flock(out) if out.is_local else Lease(out)


def is_held(out: Folder) -> bool:
    """Whether a run is alive in `out`. A lease is watched until it is renewed or has expired."""
    if not is_a_lock(out):
        return False
    if not out.is_local:
        return _is_renewed(out)
    with open(f"{out.uri}/{LOCK}", "rb") as file:
        return not _try_flock(out, file.fileno(), fcntl.LOCK_SH)


def _is_renewed(out: Folder) -> bool:
    filesystem, path = open_filesystem((out / LOCK).uri)
    written = filesystem.get_file_info(path).mtime
    if written and time.time() - written.timestamp() > LARGEST_SKEW_SECONDS + EXPIRY_SECONDS:
        return False
    file = LeaseFile(out)
    return _renewal(file, file.read()) is not None


class LeaseFile:
    """It is replaced only if nobody else has written it since it was read."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._seen: Stored | None = None

    def read(self) -> str:
        """Empty if there is no file."""
        self._seen = self.folder.on_s3(LOCK, "read", S3Object.read)
        return self._seen.content.decode(errors="replace") if self._seen else ""

    def replace(self, content: str) -> bool:
        """A write whose answer was lost may stand all the same, which only reading shows."""
        return self.folder.on_s3(LOCK, "write", lambda file: file.write_if_unchanged(content.encode(), self._seen))


def _renewal(lease: LeaseFile, found: str) -> str | None:
    """What the holder next writes in place of `found`; None if the lease is given up, or expires."""
    expires = time.monotonic() + EXPIRY_SECONDS
    while time.monotonic() < expires and (now := lease.read()):
        if now != found:
            return now
        time.sleep(RENEW_SECONDS / 3)
    return None


def _try_flock(out: Folder, descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in NO_LOCKS:
            raise
        raise UserError(
            f"The file system of {out} has no locks ({error.strerror}), so nothing would keep two runs apart."
            " Choose an --out on another one, or ask for it to be mounted with locks."
        ) from error
    return True


def _in_use(out: Folder, holder: str) -> UserError:
    return UserError(f"Another run ({holder}) is using {out}. Wait for it, stop it, or choose another --out.")


def _is_ours(content: str) -> bool:
    return not content or bool(re.match(r"process \d+ on ", content))


def is_a_lock(out: Folder) -> bool:
    """Whether the folder's LOCK is raymt's, and not another program's file of that name."""
    content = out.read_if_present(LOCK)
    return content is not None and _is_ours(content.decode(errors="replace"))


def _me() -> str:
    return f"process {os.getpid()} on {socket.gethostname()}"


@contextmanager
def _flock(out: Folder) -> Iterator[None]:
    try:
        os.makedirs(out.uri, exist_ok=True)
        descriptor = os.open(f"{out.uri}/{LOCK}", os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise UserError(f"Cannot write in {out}: {error.strerror}. Choose another --out.") from error
    try:
        deadline = time.monotonic() + GLANCE_SECONDS
        while not _try_flock(out, descriptor, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise _in_use(out, os.read(descriptor, 200).decode(errors="replace").strip())
            time.sleep(GLANCE_SECONDS / 20)
        with suppress(OSError, StorageError):  # The name is only a courtesy, and the disk may be full.
            if is_a_lock(out):
                os.write(descriptor, _me().ljust(200).encode())
        yield
    finally:
        os.close(descriptor)


class Lease:
    """A file that its holder keeps rewriting. One that stays the same for a while is free: no clocks are compared."""

    def __init__(self, out: Folder) -> None:
        self.out, self.token = out, uuid.uuid4().hex
        self._file = LeaseFile(out)
        self._released, self._lost = threading.Event(), False
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def __enter__(self) -> "Lease":
        if not _is_ours(found := self._file.read()):
            raise UserError(f"{self.out} holds a `{LOCK}` that no run made. Move it, or choose another --out.")
        if found:
            log.info(f"{self.out} is leased. Waiting up to {EXPIRY_SECONDS:.0f} s to see whether its holder is alive.")
            if renewed := _renewal(self._file, found):
                raise _in_use(self.out, renewed.partition("\n")[0])
        try:
            if self._write() and self._write():  # The second has the condition of the first, which no longer holds.
                self.out.delete(LOCK)
                raise NoConditionalWrites
        except NoConditionalWrites:
            raise UserError(
                f"The server of {self.out} has no conditional writes, so nothing would keep two runs apart."
                " Upgrade it, or choose another --out."
            ) from None
        if self.token not in (now := self._file.read()):
            raise _in_use(self.out, now.partition("\n")[0])
        self._file.folder = replace(self.out, patient=False)  # A renewal that waited out an outage would be stale.
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(StorageError):
            if self.token in self._file.read():
                self._file.folder.delete(LOCK)

    def check(self) -> None:
        """A holder that was cut off from the storage for long may find that another has taken over."""
        if self._lost:
            raise UserError(f"Another run took over {self.out} while this one could not renew its lease.")

    def _write(self) -> bool:
        return self._file.replace(f"{_me()}\n{self.token}\n{uuid.uuid4().hex}\n")

    def _renew(self) -> None:
        failing = False
        while not self._lost and not self._released.wait(RENEW_SECONDS):
            try:
                self._lost = bool(found := self._file.read()) and self.token not in found
                if not self._lost:
                    self._write()
                failing = False
            except (StorageError, NoConditionalWrites) as error:
                if isinstance(error, Outage) and not failing:  # The workers' own notices reach only Ray's log.
                    notify_outage(self.out.resolved().split("/")[2])
                failing = True
