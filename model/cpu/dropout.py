"""Dropout whose masks are cheap on a CPU, where PyTorch draws one random number for each element.

Here a mask is a window, at a random place, onto one long random row. It costs neither time nor memory.
"""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..layers import Dropout

LEVELS = 2**16
MIN_OFFSETS = 2**18


@lru_cache(maxsize=16)
def _row(rate: float, length: int) -> NDArray[np.float32]:
    dropped = min(round(rate * LEVELS), LEVELS - 1)
    kept = np.random.default_rng(0).integers(LEVELS, size=length, dtype=np.uint16) >= dropped
    return kept * np.float32(LEVELS / (LEVELS - dropped))


class WindowDropout(Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return x * self.mask(x) if self.active else x

    def mask(self, x: Tensor) -> Tensor:
        places = max(MIN_OFFSETS, 1 << x.numel().bit_length())
        start = int(torch.randint(places, ()))  # From torch, so that `manual_seed` governs it.
        return torch.from_numpy(_row(self.rate, 2 * places)[start : start + x.numel()].reshape(x.shape))
