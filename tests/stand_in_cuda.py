"""CUDA's streams and graphs as PyTorch 2.13 has them, for a CPU. The real `CudaGraphs` runs over these."""

from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import torch

from benchmarks.gpu.tape import Tape
from model.cuda import graphs, step
from model.search import captured


@dataclass
class Stream:
    number: int

    def wait_stream(self, _other):
        pass


class Graph:
    """It has the address of its stream's workspace, and frees that workspace when it is dropped."""

    def __init__(self, cuda):
        self.cuda, self.tape, self.stream, self.workspace = cuda, Tape(), None, None

    def replay(self):
        if self.cuda.workspaces.get(self.stream) is not self.workspace:
            raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")
        self.tape.replay()

    def __del__(self):
        self.cuda.workspaces.pop(self.stream, None)


class StandInCuda:
    def __init__(self, patch):
        self.workspaces = {}  # By stream.
        self.captured = []  # The stream of each graph.
        numbers = count()
        patch.setattr(torch.cuda, "Stream", lambda _: Stream(next(numbers) % graphs.POOLED_STREAMS))
        patch.setattr(torch.cuda, "current_stream", lambda: Stream(-1))
        patch.setattr(torch.cuda, "stream", contextmanager(lambda _: (yield)))
        patch.setattr(torch.cuda, "graph_pool_handle", object)
        patch.setattr(torch.cuda, "CUDAGraph", lambda: Graph(self))
        patch.setattr(torch.cuda, "graph", self._capturing)
        for module in (step, captured):
            patch.setattr(module, "capture_for", lambda device: graphs.CudaGraphs(device).capture)

    def _capturing(self, graph, _pool, stream, _mode):
        graph.stream = stream.number
        graph.workspace = self.workspaces.setdefault(stream.number, object())
        self.captured.append(stream.number)
        return graph.tape
