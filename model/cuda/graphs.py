"""Capturing a program as CUDA graphs, with its all-reduces left outside.

A captured collective can hang, needs NCCL's error handling off, and forces all ranks to replay the same graph.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

# Yields each tensor that must be summed over the workers. Its inputs and results live in tensors that stay in place,
# its shapes are fixed, and it reads nothing back to the host.
Program = Callable[[], Iterator[Tensor]]
Capture = Callable[[Program], Program]


def capture_for(device: torch.device) -> Capture:
    """A CPU has no graphs, and runs each program as it is."""
    return CudaGraphs(device).capture if device.type == "cuda" else lambda program: program


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all captures, since cuBLAS keeps a workspace for each stream that it meets."""
    return torch.cuda.Stream(device)


@contextmanager
def _without_collection() -> Iterator[None]:
    """An old graph that is collected in the middle of a capture would spoil it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class CudaGraphs:
    """All its graphs share one memory pool, so one program must end before the next begins."""

    def __init__(self, device: torch.device) -> None:
        self.stream = _side_stream(device)
        self.pool = torch.cuda.graph_pool_handle()

    def capture(self, program: Program) -> Program:
        """A graph for each stretch between two yields. The program really runs once, so that libraries can set up."""
        parts: list[tuple[torch.cuda.CUDAGraph, Tensor | None]] = []
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):  # After a failure, `torch.cuda.graph` does not leave its stream.
            for _ in program():
                pass
            running = program()
            while not parts or parts[-1][1] is not None:
                graph = torch.cuda.CUDAGraph()
                # Other threads pin memory and watch NCCL meanwhile.
                with _without_collection(), torch.cuda.graph(graph, self.pool, self.stream, "thread_local"):
                    yielded = next(running, None)
                parts.append((graph, yielded))
        torch.cuda.current_stream().wait_stream(self.stream)

        def replay() -> Iterator[Tensor]:
            for graph, yielded in parts:
                graph.replay()
                if yielded is not None:
                    yield yielded

        return replay
