"""What a command sets up in its own process: Ctrl-C and SIGTERM, Python's garbage collector, and what `ps` shows."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM)

# Between two collections. At Python's 700, they take a fifth of the time of importing the large libraries.
ALLOCATIONS = 100_000


class Interrupted(SystemExit):
    """A SystemExit, since Ray's blocking calls let few other exceptions out of a signal handler."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(128 + signal_number)


def interrupt(number: int) -> None:
    raise Interrupted(number)


@contextmanager
def on_signals(handle: Callable[[int], None] | None = None) -> Iterator[None]:
    """Use `handle` inside the block. The handlers from before come back after it, whatever a library installed."""

    def handler(number: int, _frame: FrameType | None) -> None:
        (handle or interrupt)(number)

    before = [signal.signal(number, handler) for number in SIGNALS]
    try:
        yield
    finally:
        for number, previous in zip(SIGNALS, before, strict=True):
            signal.signal(number, previous)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For the whole work of a process. What is alive at its end is not searched for cycles again on exit."""
    before = gc.get_threshold()
    gc.set_threshold(ALLOCATIONS, *before[1:])
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(*before)


def hide_option(option: str, variable: str, secret: str) -> None:
    """Any user can read a command line. If `option` is on ours, the process starts again with `variable` instead."""
    kept, arguments = [], iter(sys.orig_argv[1:])
    for argument in arguments:
        if argument == option:
            next(arguments, None)
        elif not argument.startswith(f"{option}="):
            kept.append(argument)
    if kept != sys.orig_argv[1:]:
        os.execve(sys.executable, [sys.executable, *kept], os.environ | {variable: secret})
