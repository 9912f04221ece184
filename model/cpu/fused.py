"""The C kernels as functions of flat tokens [N, D] that autograd can differentiate. Ask `available` first."""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .kernels import call, library


def products_dtype() -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32


def available(x: Tensor) -> bool:
    """Whether a layer's input is flat tokens in training, of a model in fp32, and the kernels could be built."""
    flat = x.ndim == 2 and x.is_cpu and torch.is_grad_enabled()
    return flat and x.dtype in (torch.float32, products_dtype()) and library(products_dtype()) is not None


def attend(parts: Sequence[Tensor], widths: Sequence[int], mask: Tensor, rotation: Tensor | None, heads: int) -> Tensor:
    """`attend_flat` of projections not yet split: [queries, keys and values], or [queries], [keys and values]."""
    return _FusedAttention.apply(widths, mask.contiguous(), rotation, heads, *parts)


def normalize(x: Tensor, norm: nn.LayerNorm) -> Tensor:
    """`norm(x)`, already rounded for the product that follows."""
    return _Normalize.apply(x.contiguous(), norm.weight, norm.bias, norm.eps)


def add_masked(x: Tensor, y: Tensor, mask: Tensor) -> Tensor:
    """`x + y * mask`."""
    return _AddMasked.apply(x.contiguous(), y, mask)


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """`loss.chunk_loss`, which turns the logits into their gradient in place."""
    lowest, highest = labels.aminmax()
    if labels.dtype != torch.int64 or int(lowest) < 0 or int(highest) >= logits.size(1):
        raise IndexError(f"Labels must be int64 from 0 to {logits.size(1) - 1}.")
    losses = torch.empty(len(logits), 2, dtype=torch.float32)
    call("cross_entropy", logits.dtype, *logits.shape, logits, labels.contiguous(), float(smoothing), losses)
    return losses.sum(dim=0), logits


class _Tokens(ctypes.Structure):
    _fields_ = (("start", ctypes.c_void_p), *((name, ctypes.c_int64) for name in ("stride", "length", "width")))


def _slices(parts: Sequence[Tensor], widths: Sequence[int], lengths: Sequence[int], heads: int) -> Any:
    """Where each of `widths` lies in the columns of `parts`, taken one after the other."""
    slices, remaining, column = [], list(parts), 0
    for width, length in zip(widths, lengths, strict=True):
        x = remaining[0]
        slices.append(_Tokens(x.data_ptr() + column * x.itemsize, x.size(1), length, width // heads))
        column += width
        if column == x.size(1):
            remaining, column = remaining[1:], 0
    return (_Tokens * len(slices))(*slices)


def _unwritten(like: Tensor, width: int, written: int) -> Tensor:
    """An output buffer for a kernel's `written` rows, followed by the zeros that fill up a flat batch."""
    x = like.new_empty(len(like), width)
    if written < len(x):
        x[written:].zero_()
    return x


class _FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, widths: Sequence[int], mask: Tensor, rotation: Tensor | None, heads: int, *parts: Tensor
    ) -> Tensor:
        ctx.widths, ctx.heads = widths, heads
        ctx.save_for_backward(mask, rotation, *parts)
        result = _unwritten(parts[0], widths[2], mask.size(0) * mask.size(2))
        _run_attention(widths, heads, mask, rotation, parts, result, [])
        return result

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        mask, rotation, *parts = ctx.saved_tensors
        gradients = [
            _unwritten(x, x.size(1), len(mask) * length) for x, length in zip(parts, mask.shape[2:], strict=False)
        ]
        _run_attention(ctx.widths, ctx.heads, mask, rotation, parts, upstream[0].contiguous(), gradients)
        return None, None, None, None, *gradients


def _run_attention(
    widths: Sequence[int],
    heads: int,
    mask: Tensor,
    rotation: Tensor | None,
    parts: Sequence[Tensor],
    result: Tensor,
    gradients: Sequence[Tensor],
) -> None:
    rows, _, targets, sources = mask.shape
    assert all(x.dtype == mask.dtype and x.is_contiguous() for x in (*parts, result))
    inputs, outputs = (
        _slices(x, widths, (targets, sources, sources), heads) if x else None for x in (parts, gradients)
    )
    joined = _slices([result], widths[2:], [targets], heads)
    call("attend", mask.dtype, rows, heads, inputs, mask, rotation, joined, outputs)


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, epsilon: float) -> Tensor:
        assert x.dtype == weight.dtype == torch.float32
        result, moments = torch.empty_like(x, dtype=products_dtype()), x.new_empty(len(x), 2)
        call("normalize", result.dtype, *x.shape, x, weight, bias, epsilon, result, moments)
        ctx.save_for_backward(x, weight, moments)
        return result

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, moments = ctx.saved_tensors
        grad_output = upstream[0].contiguous()
        grad_x, grad_parameters = torch.empty_like(x), x.new_zeros(torch.get_num_threads(), 2, x.size(1))
        call(
            "normalize_backward", grad_output.dtype, *x.shape, x, weight, moments, grad_output, grad_x, grad_parameters
        )
        return grad_x, *grad_parameters.sum(dim=0), None


class _AddMasked(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, mask: Tensor) -> Tensor:
        assert x.dtype == mask.dtype == torch.float32 and x.shape == y.shape == mask.shape
        ctx.mask, ctx.dtype = mask, y.dtype
        sums = torch.empty_like(x)
        call("add_masked", y.dtype, x.numel(), x, y, mask, sums)
        return sums

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        grad_output = upstream[0].contiguous()
        grad_y = torch.empty_like(grad_output, dtype=ctx.dtype)
        call("add_masked_backward", ctx.dtype, grad_output.numel(), grad_output, ctx.mask, grad_y)
        return grad_output, grad_y, None
