"""Copying tensors to the host without holding training up."""

from collections.abc import Mapping

import torch
from torch import Tensor


class Snapshot:
    """The tensors as they are now. A GPU copies them into pinned memory before its next work, and nobody waits."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._copies = {name: _start_copy(tensor) for name, tensor in tensors.items()}
        device = next(iter(tensors.values())).device
        self._copied = torch.get_device_module(device).Event()
        self._copied.record()

    def tensors(self) -> dict[str, Tensor]:
        """Waits for the copies. Any thread may call it."""
        self._copied.synchronize()
        return self._copies


def _start_copy(tensor: Tensor) -> Tensor:
    """PyTorch keeps pinned memory that is freed, so only the first snapshot pays for pinning."""
    return torch.empty_like(tensor, device="cpu", pin_memory=tensor.is_cuda).copy_(tensor, non_blocking=True)
