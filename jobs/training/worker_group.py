"""How workers agree with each other. Always on the CPU, so that agreeing never makes a GPU wait."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from model.cpu.all_reduce import CpuAllReduce

T = TypeVar("T")


class WorkerGroup:
    """Without a process group, a group of one."""

    def __init__(self) -> None:
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        self.is_main = self.rank == 0
        self._process_group = dist.new_group(backend="gloo") if self.size > 1 else None
        self._all_reduce = CpuAllReduce(self._process_group) if self.size > 1 else None

    def sum(self, values: Sequence[float]) -> list[float]:
        total = torch.tensor(values, dtype=torch.float64)
        return (self._all_reduce.sum_(total) if self._all_reduce else total).tolist()

    def broadcast(self, value: T) -> T:
        """Rank 0's value."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, src=0, group=self._process_group)
        return values[0]

    def gather(self, value: T) -> list[T]:
        """Every worker's value, by rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, group=self._process_group)
        return values
