"""Clearing up after a process that cannot do so itself, since it was killed or a library ended it."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

# It goes to the background, so that it is no child of ours, and outlives a kill of our whole process tree.
WATCHER = 'trap "" HUP INT TERM; exec 3<&0; {{ read -r line <&3 || {{ {script}; }}; }} &'


class Scratch(NamedTuple):
    path: Path
    lifeline: int  # If we die, the folder stays until each child that was passed this descriptor has ended too.


@contextmanager
def if_killed(script: str, *arguments: str | Path, stderr: int | None = subprocess.DEVNULL) -> Iterator[int]:
    """A shell runs `script` if this process dies inside the block. It waits on the pipe whose descriptor is yielded."""
    theirs, ours = os.pipe()
    with open(ours, "wb", buffering=0) as lifeline:
        with open(theirs, "rb") as stdin:
            command = ["/bin/sh", "-c", WATCHER.format(script=script), "raymt-cleanup", *map(str, arguments)]
            subprocess.run(command, stdin=stdin, stdout=subprocess.DEVNULL, stderr=stderr, start_new_session=True)
        try:
            yield ours
        finally:
            with suppress(BrokenPipeError):
                lifeline.write(b"\n")


@contextmanager
def scratch_folder(parent: str | None = None) -> Iterator[Scratch]:
    """A temporary folder that is deleted even after a SIGKILL."""
    path = Path(tempfile.mkdtemp(prefix="raymt-", dir=parent)).absolute()
    with if_killed('sleep 1; rm -rf "$1"', path) as lifeline:  # Our children notice our death in that second.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            with suppress(OSError):  # systemd deletes a temporary folder that has been idle for days, unless locked.
                fcntl.flock(descriptor, fcntl.LOCK_SH)
            yield Scratch(path, lifeline)
        finally:
            os.close(descriptor)
            shutil.rmtree(path, ignore_errors=True)


@contextmanager
def private_tempdir() -> Iterator[None]:
    """For the whole work of a process: whatever it or a library makes with `tempfile` lies in one scratch folder."""
    with ExitStack() as stack:
        with suppress(OSError):  # A command that needs no temporary file also works where none can be written.
            shared = tempfile.gettempdir()
            # torch.compile keeps its cache among the temporary files, and that should outlive the command.
            os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{shared}/torchinductor_{os.getuid()}")
            tempfile.tempdir = str(stack.enter_context(scratch_folder()).path)
            stack.callback(setattr, tempfile, "tempdir", shared)
        yield
