"""Dropout whose masks are cheap on a CPU, where PyTorch draws one random number for each element."""

import numpy as np
import torch
from torch import Tensor, nn

LEVELS = 2**16


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.rate == 0:
            return x
        if x.device.type != "cpu" or torch.compiler.is_compiling():
            return nn.functional.dropout(x, self.rate)
        # Each 64-bit random word decides four elements. The seed comes from torch, so `manual_seed` governs it.
        words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(x.numel() // 4 + 1)
        dropped = min(round(self.rate * LEVELS), LEVELS - 1)
        mask = (words.view(np.uint16)[: x.numel()] >= dropped).astype(np.float32)
        mask *= LEVELS / (LEVELS - dropped)
        return x * torch.from_numpy(mask).view(x.shape)
