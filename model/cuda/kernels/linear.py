"""A linear layer with its ReLU: inside the product going forward, and with the bias's gradient going back."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

HEIGHT, WIDTH = 32, 128  # Of a tile.
PROGRAMS = 1024


@triton.jit
def _column_sums(
    gradient: tl.tensor, activated: tl.tensor, masked: tl.tensor, sums: tl.tensor, count: tl.tensor,
    size: tl.constexpr, height: tl.constexpr, width: tl.constexpr,
) -> None:  # fmt: skip
    columns = tl.program_id(0) * width + tl.arange(0, width)
    total = tl.zeros([height, width], tl.float32)
    for start in range(tl.program_id(1) * height, count, tl.num_programs(1) * height):
        rows = start + tl.arange(0, height)[:, None]
        places = rows.to(tl.int64) * size + columns[None, :]
        inside = (rows < count) & (columns[None, :] < size)
        tile = tl.load(gradient + places, inside, other=0.0)
        if activated is not None:
            tile = tl.where(tl.load(activated + places, inside, other=0.0) > 0, tile, 0.0)
            tl.store(masked + places, tile, inside)
        total += tile
    tl.store(sums + tl.program_id(1) * size + columns, tl.sum(total, 0), columns < size)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        # Private. If it goes, the step fails its trial, and another is taken.
        result = (torch._addmm_activation if relu else torch.addmm)(bias, x, weight.T)
        ctx.save_for_backward(x, weight, result if relu else None)
        return result

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, activated = ctx.saved_tensors
        gradient = upstream[0].contiguous()
        masked = gradient if activated is None else torch.empty_like(gradient)
        count, size = gradient.shape
        across = triton.cdiv(size, WIDTH)
        down = min(triton.cdiv(PROGRAMS, across), triton.cdiv(count, HEIGHT))
        sums = gradient.new_empty(down, size, dtype=torch.float32)
        _column_sums[(across, down)](gradient, activated, masked, sums, count, size, HEIGHT, WIDTH)
        return masked @ weight, masked.T @ x, sums.sum(dim=0), None


def linear(x: Tensor, layer: nn.Linear, relu: bool = False) -> Tensor:
    """For x [N, D] in the precision of the layer."""
    return _Linear.apply(x, layer.weight, layer.bias, relu)
