"""Telling the model where a token stands: the paper's sinusoids (section 3.5), added or applied as a rotation."""

import torch
from torch import Tensor


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[...] positions -> [..., width]: all sines, then all cosines, as Marian models lay them out."""
    frequencies = 10_000.0 ** (-torch.arange(0, width, 2, device=positions.device, dtype=torch.float32) / width)
    angles = positions.unsqueeze(-1) * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def fairseq_sinusoids(positions: Tensor, width: int) -> Tensor:
    """As M2M-100 and NLLB have them: the first position is 2, and the last frequency is exactly 1 / 10,000."""
    frequencies = 10_000.0 ** -torch.linspace(0, 1, width // 2, device=positions.device, dtype=torch.float32)
    angles = (positions.unsqueeze(-1) + 2) * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Rotate the pairs (i, i + K/2) of x [..., K] by `angles`, sinusoids of width K (Su et al. 2021).

    The product of a rotated query and a rotated key then depends only on their distance.
    """
    sin, cos = angles.chunk(2, dim=-1)
    first, second = x.chunk(2, dim=-1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], dim=-1).to(x.dtype)
