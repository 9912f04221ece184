"""Capturing programs as CUDA graphs, with their all-reduces left outside.

A captured collective can hang, needs NCCL's error handling off, and forces all ranks to replay the same graph.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from weakref import WeakSet

import torch
from torch import Tensor

# Yields each tensor that must be summed over the workers. Its inputs and results live in tensors that stay in place,
# its shapes are fixed, and it reads nothing back to the host.
Program = Callable[[], Iterator[Tensor]]
Capture = Callable[[Sequence[Program]], list[Program]]

POOLED_STREAMS = 32  # PyTorch hands these out in turn, so a new stream may be one that is in use.

_owners: WeakSet["CudaGraphs"] = WeakSet()


def capture_for(device: torch.device) -> Capture:
    """A new owner of graphs. A CPU has none, and runs each program as it is."""
    return CudaGraphs(device).capture if device.type == "cuda" else list


class CudaGraphs:
    """Graphs that live and die together, on a stream of their own.

    Dropping a graph frees the cuBLAS workspace of its stream, which all graphs of that stream use (PyTorch 2.13).
    They also share one memory pool, so one program must end before the next begins.
    """

    def __init__(self, device: torch.device) -> None:
        self.stream = _unowned_stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: list[torch.cuda.CUDAGraph] = []
        _owners.add(self)

    def capture(self, programs: Sequence[Program]) -> list[Program]:
        """Each program really runs once, so that libraries can set up.

        All do so before any is captured. Those runs cannot use the pool, and would need their memory beside it.
        """
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):  # After a failure, `torch.cuda.graph` does not leave its stream.
            for program in programs:
                run(program)
            replays: list[Program] = [partial(self._replay, self._record(program)) for program in programs]
        torch.cuda.current_stream().wait_stream(self.stream)
        return replays

    def _record(self, program: Program) -> list[tuple[torch.cuda.CUDAGraph, Tensor | None]]:
        """A graph for each stretch between two yields, with what it yields."""
        running, parts = program(), []
        while True:
            graph = torch.cuda.CUDAGraph()
            self._graphs.append(graph)
            # Other threads pin memory and watch NCCL meanwhile.
            with _without_collection(), torch.cuda.graph(graph, self._pool, self.stream, "thread_local"):
                yielded = next(running, None)
            parts.append((graph, yielded))
            if yielded is None:
                return parts

    def _replay(self, parts: Sequence[tuple[torch.cuda.CUDAGraph, Tensor | None]]) -> Iterator[Tensor]:
        """A method, so that whoever keeps one program keeps all the graphs."""
        for graph, yielded in parts:
            graph.replay()
            if yielded is not None:
                yield yielded


def run(program: Program) -> None:
    """To its end, without summing anything."""
    for _ in program():
        pass


def _unowned_stream(device: torch.device) -> torch.cuda.Stream:
    owned = [owner.stream for owner in _owners]
    for _ in range(POOLED_STREAMS):
        stream = torch.cuda.Stream(device)
        if stream not in owned:
            return stream
    raise RuntimeError("every CUDA stream already has graphs")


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
