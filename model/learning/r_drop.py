"""R-Drop (Liang et al. 2021): each pair goes through the model twice, under different dropout masks.

The loss is the mean of the two cross-entropies, plus a penalty where the two predictions disagree.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..batch import Batch, Side
from ..transformer import Transformer
from .loss import ChunkLoss, Objective, chunk_loss, projected_loss


def paired_chunk_loss(logits: Tensor, labels: Tensor, smoothing: float, alpha: float) -> tuple[Tensor, Tensor]:
    """`chunk_loss` where rows 2i and 2i + 1 of logits [2N, V] predict the same token, and count as one together.

    It is half of the paper's loss, so `alpha` is the paper's.
    """
    work = logits.to(torch.promote_types(logits.dtype, torch.float32))
    losses, gradient = chunk_loss(work, labels, smoothing)
    pairs = work.view(-1, 2, work.size(1))
    probabilities, gaps = pairs.softmax(dim=2), pairs - pairs.flip(1)
    mean_gaps = (probabilities * gaps).sum(dim=2, keepdim=True)  # A pair's two add up to KL(p, q) + KL(q, p).
    divergence_gradient = probabilities * (gaps - mean_gaps + 1) - probabilities.flip(1)
    losses = losses / 2
    losses[0] += alpha / 4 * mean_gaps.sum()
    return losses, (gradient / 2 + alpha / 4 * divergence_gradient.flatten(0, 1)).to(logits.dtype)


def _twice(side: Side) -> Side:
    return Side(*(plane.repeat(2, 1) for plane in side))


class RDropObjective(Objective):
    def __init__(self, model: Transformer, smoothing: float, alpha: float) -> None:
        super().__init__(model, smoothing)
        self.alpha = alpha
        self.of_pairs: ChunkLoss = partial(paired_chunk_loss, alpha=alpha)
        self.passes = 2  # With 1, it is the plain objective.

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if self.passes == 1:
            return super().forward(batch)
        states = self.model(_twice(batch.source), _twice(batch.target)).flatten(0, 1)
        in_turns = torch.stack([batch.real, batch.real + batch.target.ids.numel()], dim=1).flatten()
        states, labels = states.index_select(0, in_turns), batch.labels.repeat_interleave(2)
        weight, bias = self.model.output_weight, self.model.output_bias
        return projected_loss(states, weight, labels, self.smoothing, self.of_pairs, bias, self.row_multiple, passes=2)

    def compile_blocks(self, backend: Any = "inductor") -> None:
        super().compile_blocks(backend)
        self.of_pairs = torch.compile(self.of_pairs, dynamic=True, backend=backend)
