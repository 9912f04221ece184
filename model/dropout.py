"""Dropout whose masks are cheap on a CPU, where PyTorch draws one random number for each element.

Here a mask is a window, at a random place, onto one long random row. It costs neither time nor memory.
"""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

LEVELS = 2**16
FEWEST_PLACES = 2**18


@lru_cache(maxsize=16)
def _row(rate: float, length: int) -> NDArray[np.float32]:
    dropped = min(round(rate * LEVELS), LEVELS - 1)
    kept = np.random.default_rng(0).integers(LEVELS, size=length, dtype=np.uint16) >= dropped
    return kept * np.float32(LEVELS / (LEVELS - dropped))


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.active:
            return x
        if x.device.type != "cpu" or torch.compiler.is_compiling():
            return nn.functional.dropout(x, self.rate)
        return x * self.mask(x)

    def mask(self, x: Tensor) -> Tensor:
        places = max(FEWEST_PLACES, 1 << x.numel().bit_length())
        start = int(torch.randint(places, ()))  # From torch, so that `manual_seed` governs it.
        return torch.from_numpy(_row(self.rate, 2 * places)[start : start + x.numel()].reshape(x.shape))
