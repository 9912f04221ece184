"""Python's garbage collector, in a process that imports PyTorch, Ray and MLflow."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS = 100_000  # Between two collections. At Python's 700, they take a fifth of the time of those imports.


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
