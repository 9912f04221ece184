"""The `raymt` command of this checkout, and the memory that it takes."""

import sys
from contextlib import suppress

import psutil

RAYMT = [sys.executable, "-P", "-m", "jobs"]


def memory_of(root: psutil.Process) -> int:
    """The summed PSS of a process and its descendants, in which shared pages count once."""
    total = 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += getattr(process.memory_full_info(), "pss", 0)
    return total
