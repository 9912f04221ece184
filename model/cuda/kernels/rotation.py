"""`positions.rotate` for the queries and keys of all heads at once."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _rotate(
    projected: tl.tensor, angles: tl.tensor, result: tl.tensor, direction: tl.tensor,
    size: tl.constexpr, width: tl.constexpr, padded: tl.constexpr,
) -> None:  # fmt: skip
    token = tl.program_id(0).to(tl.int64)
    columns = tl.arange(0, padded)
    turned = columns < size // 3 * 2
    side = tl.where(columns % width < width // 2, 1, -1)
    sines = angles + token * width + columns % (width // 2)
    sin, cos = tl.load(sines, turned, other=0.0), tl.load(sines + width // 2, turned, other=1.0)
    x = tl.load(projected + token * size + columns, columns < size)
    partner = tl.load(projected + token * size + columns + side * (width // 2), turned, other=0.0)
    tl.store(result + token * size + columns, x * cos - direction * side * partner * sin, columns < size)


def _rotated(projected: Tensor, angles: Tensor, direction: float) -> Tensor:
    result = torch.empty_like(projected)
    tokens, size = projected.shape
    _rotate[(tokens,)](projected, angles, result, direction, size, angles.size(-1), triton.next_power_of_2(size))
    return result


class _Rotation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, angles: Tensor) -> Tensor:
        ctx.angles = angles
        return _rotated(projected, angles, 1.0)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        return _rotated(upstream[0].contiguous(), ctx.angles, -1.0), None


def rotate(projected: Tensor, angles: Tensor) -> Tensor:
    """Queries, keys and values [T, 3D], and the angles [..., T, K] of one row -> [T, 3D]."""
    return _Rotation.apply(projected.contiguous(), angles.contiguous())
