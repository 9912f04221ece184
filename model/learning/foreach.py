"""In-place operations on many tensors in one launch. PyTorch's own are private, so each falls back to a loop."""

from collections.abc import Sequence

import torch
from torch import Tensor


def zero_(tensors: Sequence[Tensor]) -> None:
    if fused := getattr(torch, "_foreach_zero_", None):
        fused(tensors)
    else:
        for tensor in tensors:
            tensor.zero_()


def mul_(tensors: Sequence[Tensor], factor: Tensor) -> None:
    if fused := getattr(torch, "_foreach_mul_", None):
        fused(tensors, factor)
    else:
        for tensor in tensors:
            tensor.mul_(factor)


def sub_(tensors: Sequence[Tensor], others: Sequence[Tensor]) -> None:
    _pairwise("sub_", tensors, others)


def copy_(tensors: Sequence[Tensor], others: Sequence[Tensor]) -> None:
    _pairwise("copy_", tensors, others)


def _pairwise(method: str, tensors: Sequence[Tensor], others: Sequence[Tensor]) -> None:
    if fused := getattr(torch, f"_foreach_{method}", None):
        fused(tensors, others)
    else:
        for tensor, other in zip(tensors, others, strict=True):
            getattr(tensor, method)(other)
