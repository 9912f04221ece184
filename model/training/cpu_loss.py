"""The loss for training on a CPU."""

import math

import torch
from torch import Tensor

from ..cpu import fused
from ..cpu.flat_attention import row_multiple
from ..cpu.kernels import library
from .loss import Objective

LOG2_E = math.log2(math.e)


def apply(objective: Objective, dtype: torch.dtype) -> None:
    objective.of_chunk = cpu_chunk_loss
    objective.row_multiple = row_multiple(dtype)


def cpu_chunk_loss(logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """`chunk_loss` in place and with one exponential a logit, where that has two."""
    if library(logits.dtype):
        return fused.cross_entropy(logits, labels, smoothing)
    work = logits.to(torch.promote_types(logits.dtype, torch.float32))
    labels = labels.unsqueeze(1)
    label_logits = work.gather(1, labels)
    means = work.mean(dim=1, keepdim=True)
    maxima = work.amax(dim=1, keepdim=True)
    torch.add(maxima * -LOG2_E, work, alpha=LOG2_E, out=work).exp2_()  # exp(work - maxima), in half the time of `exp`.
    totals = work.sum(dim=1, keepdim=True)
    normalizers = totals.log() + maxima
    plain = (normalizers - label_logits).sum()
    smoothed = (1 - smoothing) * plain + smoothing * (normalizers - means).sum()
    work.mul_(1 / totals).sub_(smoothing / work.size(1))
    work.scatter_add_(1, labels, torch.full_like(maxima, smoothing - 1))
    return torch.stack([smoothed, plain]), work.to(logits.dtype)
