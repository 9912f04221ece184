"""`training.loss.chunk_loss` in one kernel, which makes a row's gradient while the row is in the cache."""

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK, WARPS = 8192, 16


@triton.jit
def _cross_entropy(
    logits: tl.tensor, labels: tl.tensor, losses: tl.tensor, smoothing: tl.tensor,
    size: tl.constexpr, block: tl.constexpr,
) -> None:  # fmt: skip
    token = tl.program_id(0).to(tl.int64)
    row, label = logits + token * size, tl.load(labels + token)
    real = label >= 0
    of_label = tl.load(row + tl.maximum(label, 0)).to(tl.float32)

    largest, total = of_label, 0.0
    sums = tl.zeros([block], tl.float32)
    for start in range(0, size, block):
        columns = start + tl.arange(0, block)
        x = tl.load(row + columns, columns < size, other=-float("inf")).to(tl.float32)
        before, largest = largest, tl.maximum(largest, tl.max(x))
        total = total * tl.exp(before - largest) + tl.sum(tl.exp(x - largest))
        sums += tl.where(columns < size, x, 0.0)
    normalizer = largest + tl.log(total)
    plain = normalizer - of_label
    smoothed = (1 - smoothing) * plain + smoothing * (normalizer - tl.sum(sums) / size)
    tl.store(losses + 2 * token, tl.where(real, smoothed, 0.0))
    tl.store(losses + 2 * token + 1, tl.where(real, plain, 0.0))

    for start in range(0, size, block):
        columns = start + tl.arange(0, block)
        x = tl.load(row + columns, columns < size).to(tl.float32)
        wanted = smoothing / size + tl.where(columns == label.to(tl.int32), 1 - smoothing, 0.0)
        tl.store(row + columns, tl.where(real, tl.exp(x - normalizer) - wanted, 0.0), columns < size)


def chunk_loss(logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The gradient takes the place of the logits."""
    count, size = logits.shape
    losses = logits.new_empty(count, 2, dtype=torch.float32)
    block = min(BLOCK, triton.next_power_of_2(size))
    _cross_entropy[(count,)](logits, labels, losses, smoothing, size, block, num_warps=WARPS)
    return losses.sum(dim=0), logits
