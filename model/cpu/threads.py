"""Searching several batches at once, each on its own share of the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from ..inference.search import streams_for

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Divides PyTorch's CPU threads among a few items at a time."""
    threads = torch.get_num_threads()
    if (streams := streams_for(threads)) == 1 or len(items) < streams:
        return list(map(work, items))
    try:
        with ThreadPoolExecutor(streams, initializer=torch.set_num_threads, initargs=(threads // streams,)) as pool:
            return list(pool.map(work, items))
    finally:
        torch.set_num_threads(threads)  # The last setting is also that of any thread started later.
