"""Label-smoothed cross-entropy (section 5.4), fused with the output projection.

The [N, V] logits are the largest tensor of a training step. Here they exist one chunk at a time, and each chunk
yields its gradients at once, so none is kept for the backward pass.
"""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from ..batch import Batch
from ..hardware import products_dtype
from ..transformer import Transformer

CHUNK_LOGITS = {"cpu": 2**20, "cuda": 2**28}  # A CPU wants them in its cache, a GPU wants large products.
MIN_CHUNK_ROWS = 256
PADDING = -1  # A label that adds no loss and no gradient.

ChunkLoss = Callable[[Tensor, Tensor, float], tuple[Tensor, Tensor]]


def chunk_loss(logits: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """logits [N, V], labels [N] -> the summed [smoothed, plain] losses, and the first one's gradient [N, V]."""
    vocab_size = logits.size(1)
    real = (labels != PADDING).unsqueeze(1)
    labels = labels.clamp(min=0).unsqueeze(1)
    log_probs = logits.log_softmax(dim=1, dtype=torch.promote_types(logits.dtype, torch.float32))
    plain = -(log_probs.gather(1, labels) * real).sum()
    smoothed = (1 - smoothing) * plain - smoothing * (log_probs.mean(dim=1, keepdim=True) * real).sum()
    losses = torch.stack([smoothed, plain])
    gradient = log_probs.exp_().sub_(smoothing / vocab_size)
    if torch.compiler.is_compiling():  # A comparison fuses with the softmax; indexing would not.
        is_label = torch.arange(vocab_size, device=labels.device) == labels
        return losses, ((gradient - (1 - smoothing) * is_label) * real).to(logits.dtype)
    gradient.scatter_add_(1, labels, torch.full_like(labels, smoothing - 1, dtype=gradient.dtype))
    return losses, torch.mul(gradient, real, out=torch.empty_like(logits))  # Masks and rounds in one pass.


def _pad_rows(x: Tensor, multiple: int) -> Tensor:
    """Padding rows are zero, so they add no gradient."""
    missing = -len(x) % multiple
    return nn.functional.pad(x, (0, 0, 0, missing)) if missing else x


class _ProjectedLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        states: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        smoothing: float,
        needs_gradient: bool,
        of_chunk: ChunkLoss,
        row_multiple: int,
        scale: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        kind = states.device.type
        low = weight.to(products_dtype(weight))
        # The sum over a chunk's rows can overflow fp16. Scaled first, it is cured by a lower loss scale.
        ctx.scale = scale if low.dtype == torch.float16 else None
        rows = max(MIN_CHUNK_ROWS, CHUNK_LOGITS[kind] // len(weight))
        losses = weight.new_zeros(2)
        state_gradient, weight_gradient = torch.empty_like(states), torch.zeros_like(weight)
        for start in range(0, len(states), rows):
            chunk = _pad_rows(states[start : start + rows].to(low.dtype), row_multiple)
            chunk_labels = labels[start : start + rows]
            logits = nn.functional.linear(chunk, low, bias)
            chunk_losses, gradient = of_chunk(logits[: len(chunk_labels)], chunk_labels, smoothing)
            losses += chunk_losses
            if needs_gradient:
                gradient = _pad_rows(gradient, row_multiple)
                state_gradient[start : start + rows] = (gradient @ low)[: len(chunk_labels)]
                if ctx.scale is not None:
                    chunk = chunk * ctx.scale
                if low is weight:
                    torch.addmm(weight_gradient, gradient.T, chunk, out=weight_gradient)
                else:
                    weight_gradient += gradient.T @ chunk
        ctx.save_for_backward(state_gradient, weight_gradient)
        smoothed, plain = losses[0].clone(), losses[1].clone()
        ctx.mark_non_differentiable(plain)
        return smoothed, plain

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        state_gradient, weight_gradient = ctx.saved_tensors
        remaining = upstream[0] if ctx.scale is None else upstream[0] / ctx.scale
        return state_gradient * upstream[0], weight_gradient * remaining, None, None, None, None, None, None, None


def projected_loss(
    states: Tensor,
    weight: Tensor,
    labels: Tensor,
    smoothing: float,
    of_chunk: ChunkLoss | None = None,
    bias: Tensor | None = None,
    row_multiple: int = 1,
    scale: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """`cross_entropy(states @ weight.T, labels, reduction="sum")` with smoothing, and (no gradient) without.

    A `bias` is added to the logits, and is not learned. Each product has a `row_multiple` of rows.
    `scale` is what the backward pass will multiply by. It changes only the rounding, in fp16.
    """
    needs_gradient = torch.is_grad_enabled()
    of_chunk = of_chunk or chunk_loss
    return _ProjectedLoss.apply(states, weight, bias, labels, smoothing, needs_gradient, of_chunk, row_multiple, scale)


class Objective(nn.Module):
    """The model with its loss: a sum over the batch's real target tokens, so padding adds nothing."""

    def __init__(self, model: Transformer, smoothing: float) -> None:
        super().__init__()
        self.model = model
        self.smoothing = smoothing
        self.of_chunk: ChunkLoss = chunk_loss
        self.row_multiple = 1

    def forward(self, batch: Batch, scale: Tensor | None = None) -> tuple[Tensor, Tensor]:
        states = self.model(batch.source, batch.target).flatten(0, 1)
        return self.loss(states.index_select(0, batch.real), batch.labels, scale)

    def loss(self, states: Tensor, labels: Tensor, scale: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """states [N, D], labels [N] -> the smoothed and the plain loss."""
        weight, bias = self.model.output_weight, self.model.output_bias
        return projected_loss(states, weight, labels, self.smoothing, self.of_chunk, bias, self.row_multiple, scale)

    def compile_blocks(self, backend: Any = "inductor") -> None:
        """Compile each layer and the loss for any batch shape. The layers of a stack share their graphs."""
        with suppress(ImportError, AttributeError):  # Private, and only a matter of speed.
            dynamo = import_module("torch._dynamo")
            dynamo.config.optimize_ddp = False  # Splitting graphs at DDP's buckets is for a model compiled whole.
        for layer in (*self.model.encoder, *self.model.decoder):
            layer.compile(dynamic=True, backend=backend)
        self.of_chunk = torch.compile(chunk_loss, dynamic=True, backend=backend)
