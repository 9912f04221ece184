"""Summing CPU tensors over the workers: through shared memory if all are on one Linux machine, else over gloo.

CPU workers have no core to spare for gloo's threads, and over loopback each of its sums costs them milliseconds.
"""

import mmap
import os
import secrets
import socket
import struct
import sys
import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

SLOT_BYTES = 2**21  # A larger tensor passes through in pieces.
TIMEOUT_SECONDS = 1800  # As gloo's.


class CpuAllReduce:
    """All workers create one at the same point, and give it tensors of the same sizes in the same order."""

    def __init__(self, group: Any = None) -> None:
        self.group, self.rank, self.workers = group, dist.get_rank(group), dist.get_world_size(group)
        self._links: list[socket.socket] = []  # Rank 0 has one to each worker, and each has one to rank 0.
        weakref.finalize(self, _close, self._links)
        self._slots = self._share() if sys.platform == "linux" and self.workers > 1 else None

    @property
    def shares_memory(self) -> bool:
        return self._slots is not None

    def sum_(self, tensor: Tensor) -> Tensor:
        """In place, for a contiguous tensor. Every worker ends with the same bits."""
        if self._slots is None:
            dist.all_reduce(tensor, group=self.group)
            return tensor
        slots = self._slots.view(tensor.dtype)
        for piece in tensor.view(-1).split(slots.size(1)):
            size = len(piece)
            mine = slice(size * self.rank // self.workers, size * (self.rank + 1) // self.workers)
            slots[self.rank, :size] = piece
            self._barrier()
            total = torch.add(slots[0, mine], slots[1, mine], out=slots[-1, mine])
            for rank in range(2, self.workers):
                total += slots[rank, mine]
            self._barrier()
            piece.copy_(slots[-1, :size])
        return tensor

    def _barrier(self) -> None:
        """Returns once all workers are here. The socket of one that has died is closed, so nobody waits for it."""
        if self.rank != 0:
            self._links[0].sendall(b".")
        if not all(link.recv(1) for link in self._links):
            raise ConnectionError("Another worker died.")
        if self.rank == 0:
            for link in self._links:
                link.sendall(b".")

    def _share(self) -> Tensor | None:
        """A slot for each worker and one for the sum. Neither they nor the sockets have files to leave behind."""
        with socket.socket(socket.AF_UNIX) as listener:
            name = f"\0raymt-{secrets.token_hex(16)}"
            if self.rank == 0:
                listener.bind(name)
                listener.listen(socket.SOMAXCONN)
            name, owner = self._gather((name, os.geteuid()))[0]
            if self.rank != 0:
                self._links.append(socket.socket(socket.AF_UNIX))
            connected = self.rank == 0 or (os.geteuid() == owner and self._links[0].connect_ex(name) == 0)
            if not all(self._gather(connected)):
                _close(self._links)
                return None
            while self.rank == 0 and len(self._links) < self.workers - 1:
                link, _ = listener.accept()
                if _user_of(link) == owner:
                    self._links.append(link)
                else:
                    link.close()
        for link in self._links:
            link.settimeout(TIMEOUT_SECONDS)
        return self._map((self.workers + 1) * SLOT_BYTES).view(self.workers + 1, -1)

    def _map(self, size: int) -> Tensor:
        if self.rank == 0:
            memory = os.memfd_create("raymt")
        else:
            _, descriptors, _, _ = socket.recv_fds(self._links[0], 1, 1)
            memory = descriptors[0]
        try:
            if self.rank == 0:
                os.ftruncate(memory, size)
                for link in self._links:
                    socket.send_fds(link, [b"."], [memory])
            return torch.frombuffer(mmap.mmap(memory, size), dtype=torch.uint8)
        finally:
            os.close(memory)

    def _gather(self, value: object) -> list[Any]:
        values: list[Any] = [None] * self.workers
        dist.all_gather_object(values, value, group=self.group)
        return values


def _user_of(link: socket.socket) -> int:
    _, user, _ = struct.unpack("iII", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user


def _close(links: list[socket.socket]) -> None:
    while links:
        links.pop().close()
