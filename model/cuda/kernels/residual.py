"""What lies between two sublayers, in one pass over memory: dropout, the residual sum, the norm and the cast.

The backward pass draws the mask and finds the norm's statistics again, which is cheaper than reading them.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from . import tiles

FORWARD_TILE, BACKWARD_TILE = 2048, 1024  # Values.
BACKWARD_PROGRAMS = 512  # Each sums the gradients of the norm's parameters over its rows.


@triton.jit
def _hash(x: tl.tensor) -> tl.tensor:
    """MurmurHash3's finalizer. Philox would take longer than the memory does."""
    x = (x ^ (x >> 16)) * 0x85EBCA6B
    x = (x ^ (x >> 13)) * 0xC2B2AE35
    return x ^ (x >> 16)


@triton.jit
def _dropout(x: tl.tensor, rows: tl.tensor, seed: tl.tensor, rate: tl.tensor) -> tl.tensor:
    if seed is not None:
        of_rows = _hash(_hash(rows.to(tl.uint32)) ^ tl.load(seed).to(tl.uint32))
        bits = _hash(of_rows[:, None] + tl.arange(0, x.shape[1]).to(tl.uint32)[None, :] * 0x9E3779B9)
        x = tl.where(bits >> 8 >= tl.cast(rate * 2**24, tl.uint32), x * (1 / (1 - rate)), 0.0)
    return x


@triton.jit
def _sum(
    x: tl.tensor, added: tl.tensor, seed: tl.tensor, rate: tl.tensor, rows: tl.tensor, count: tl.tensor,
    width: tl.constexpr, padded: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    total = tiles.load(x, rows, count, width, width, padded)
    if added is not None:
        total += _dropout(tiles.load(added, rows, count, width, width, padded).to(tl.float32), rows, seed, rate)
    return total


@triton.jit
def _standardize(x: tl.tensor, width: tl.constexpr, epsilon: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Also gives what each row was multiplied by."""
    centred = tl.where(tl.arange(0, x.shape[1])[None, :] < width, x - tl.sum(x, 1)[:, None] / width, 0.0)
    factor = tl.rsqrt(tl.sum(centred * centred, 1) / width + epsilon)[:, None]
    return centred * factor, factor


@triton.jit
def _forward(
    x: tl.tensor, added: tl.tensor, seed: tl.tensor, weight: tl.tensor, bias: tl.tensor, stream: tl.tensor,
    normed: tl.tensor, rate: tl.tensor, count: tl.tensor,
    epsilon: tl.constexpr, width: tl.constexpr, padded: tl.constexpr, height: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(0) * height + tl.arange(0, height)
    total = _sum(x, added, seed, rate, rows, count, width, padded)
    if weight is not None:
        columns = tl.arange(0, padded)[None, :]
        standard, _ = _standardize(total, width, epsilon)
        total = standard * tl.load(weight + columns, columns < width) + tl.load(bias + columns, columns < width)
        tiles.store(normed, rows, count, width, width, total)
    if added is not None:
        tiles.store(stream, rows, count, width, width, total)


@triton.jit
def _backward(
    x: tl.tensor, added: tl.tensor, seed: tl.tensor, weight: tl.tensor, from_stream: tl.tensor, from_normed: tl.tensor,
    to_x: tl.tensor, to_added: tl.tensor, to_norm: tl.tensor, rate: tl.tensor, count: tl.tensor,
    epsilon: tl.constexpr, width: tl.constexpr, padded: tl.constexpr, height: tl.constexpr,
) -> None:  # fmt: skip
    columns = tl.arange(0, padded)
    to_weight = tl.zeros([height, padded], tl.float32)
    to_bias = tl.zeros([height, padded], tl.float32)
    for start in range(tl.program_id(0) * height, count, tl.num_programs(0) * height):
        rows = start + tl.arange(0, height)
        gradient = tiles.load(from_stream, rows, count, width, width, padded)
        if weight is not None:
            incoming = tiles.load(from_normed, rows, count, width, width, padded).to(tl.float32)
            if added is not None:  # The stream itself was normed.
                incoming += gradient
                gradient = tl.zeros_like(gradient)
            standard, factor = _standardize(_sum(x, added, seed, rate, rows, count, width, padded), width, epsilon)
            to_weight += incoming * standard
            to_bias += incoming
            incoming *= tl.load(weight + columns, columns < width, other=0.0)[None, :]
            along = tl.sum(incoming * standard, 1)[:, None] * standard + tl.sum(incoming, 1)[:, None]
            gradient += (incoming - along / width) * factor
            tiles.store(to_x, rows, count, width, width, gradient)
        if to_added is not None:
            tiles.store(to_added, rows, count, width, width, _dropout(gradient, rows, seed, rate))
    if weight is not None:
        sums = to_norm + tl.program_id(0) * 2 * width + columns
        tl.store(sums, tl.sum(to_weight, 0), columns < width)
        tl.store(sums + width, tl.sum(to_bias, 0), columns < width)


def _tile(width: int, values: int) -> tuple[int, int]:
    """Its width and height."""
    padded = triton.next_power_of_2(width)
    return padded, max(1, values // padded)


class _Between(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        added: Tensor | None,
        weight: Tensor | None,
        bias: Tensor | None,
        epsilon: float,
        rate: float,
        dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor | None]:
        count, width = x.flatten(0, -2).shape
        padded, height = _tile(width, FORWARD_TILE)
        seed = torch.randint(2**31, (), device=x.device) if rate else None
        stream = x if added is None else torch.empty_like(x)
        normed = None if weight is None else torch.empty_like(x, dtype=dtype)
        _forward[(triton.cdiv(count, height),)](
            x, added, seed, weight, bias, stream, normed, rate, count, epsilon, width, padded, height
        )
        ctx.epsilon, ctx.rate = epsilon, rate
        ctx.save_for_backward(None if weight is None else x, None if weight is None else added, seed, weight)
        ctx.added_dtype = None if added is None else added.dtype
        return stream, normed

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> tuple[Tensor | None, ...]:
        x, added, seed, weight = ctx.saved_tensors
        from_stream, from_normed = (None if each is None else each.contiguous() for each in upstream)
        assert from_stream is not None
        count, width = from_stream.flatten(0, -2).shape
        padded, height = _tile(width, BACKWARD_TILE)
        programs = min(BACKWARD_PROGRAMS, triton.cdiv(count, height))
        to_x = from_stream if weight is None else torch.empty_like(from_stream)
        to_added = None if ctx.added_dtype is None else torch.empty_like(from_stream, dtype=ctx.added_dtype)
        to_norm = None if weight is None else weight.new_empty(programs, 2, width)
        _backward[(programs,)](
            x, added, seed, weight, from_stream, from_normed, to_x, to_added, to_norm, ctx.rate, count,
            ctx.epsilon, width, padded, height,
        )  # fmt: skip
        to_weight, to_bias = (None, None) if to_norm is None else to_norm.sum(dim=0)
        return to_x, to_added, to_weight, to_bias, None, None, None


def add_and_norm(x: Tensor, added: Tensor, rate: float, norm: nn.LayerNorm) -> tuple[Tensor, Tensor]:
    """`norm(x + dropout(added))` for x [..., D]: in fp32, and in the precision of `added`."""
    return _Between.apply(x.contiguous(), added.contiguous(), norm.weight, norm.bias, norm.eps, rate, added.dtype)


def add(x: Tensor, added: Tensor, rate: float) -> Tensor:
    """`x + dropout(added)`."""
    return _Between.apply(x.contiguous(), added.contiguous(), None, None, 0.0, rate, added.dtype)[0]


def branch(x: Tensor, norm: nn.LayerNorm, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """x, and `norm(x)` in `dtype`. Going on with this x lets one pass sum both gradients."""
    return _Between.apply(x.contiguous(), None, norm.weight, norm.bias, norm.eps, 0.0, dtype)
