"""The model's layers for training on a CPU. They get their tokens flat, as [N, D], and use the C kernels if built.

Without gradients, tokens keep their shape, and each class does what the plain one does.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..attention import CrossAttention, SelfAttention
from ..hardware import products_dtype
from ..layers import Dropout, Residual, Stack
from ..replacing import replace_submodules
from ..transformer import Transformer
from . import fused
from .dropout import WindowDropout
from .flat_attention import attend_flat, flatten


class FlatStack(Stack):
    def __init__(self, plain: Stack) -> None:
        super().__init__(plain)
        self.recompute, self.training = plain.recompute, plain.training

    def forward(
        self,
        x: Tensor,
        mask: Tensor,
        rotation: Tensor | None,
        memory: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        if not torch.is_grad_enabled():
            return super().forward(x, mask, rotation, memory, memory_mask)
        dtype = products_dtype(x)
        if memory is not None:
            memory = flatten(memory, dtype)
        flat = super().forward(flatten(x, dtype), mask, rotation, memory, memory_mask)
        return flat[: x.size(0) * x.size(1)].view(x.shape)


class FlatSelfAttention(SelfAttention):
    def forward(self, x: Tensor, mask: Tensor, rotation: Tensor | None) -> Tensor:
        if x.ndim != 2:
            return super().forward(x, mask, rotation)
        projected = self.query_key_value(x)
        if fused.available(x):
            return self.output(fused.attend([projected], self.widths, mask, rotation, self.heads))
        queries, keys, values = projected.split(self.widths, dim=-1)
        return self.output(attend_flat(queries, keys, values, mask, rotation, self.heads))


class FlatCrossAttention(CrossAttention):
    def forward(self, x: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        if x.ndim != 2:
            return super().forward(x, memory, mask)
        if fused.available(x):
            parts = [self.query(x), self.key_value(memory)]
            return self.output(fused.attend(parts, [self.widths[0], *self.widths], mask, None, self.heads))
        keys, values = self.key_value(memory).split(self.widths, dim=-1)
        return self.output(attend_flat(self.query(x), keys, values, mask, None, self.heads))


class FusedResidual(Residual):
    dropout: WindowDropout

    def forward(self, x: Tensor, sublayer: Callable[..., Tensor], *context: Tensor | None) -> Tensor:
        if not fused.available(x):
            return super().forward(x, sublayer, *context)
        if self.pre:
            return self._add(x, sublayer(fused.normalize(x, self.norm), *context))
        return self.norm(self._add(x, sublayer(x, *context)))

    def _add(self, x: Tensor, result: Tensor) -> Tensor:
        return fused.add_masked(x, result, self.dropout.mask(result)) if self.dropout.active else x + result


def apply(model: Transformer) -> None:
    """Replaces the model's submodules by their fast subclasses. The parameters and their names stay as they are."""
    config = model.config
    model.encoder, model.decoder = FlatStack(model.encoder), FlatStack(model.decoder)
    replace_submodules(
        model,
        {
            SelfAttention: partial(FlatSelfAttention, config),
            CrossAttention: partial(FlatCrossAttention, config),
            Residual: partial(FusedResidual, config),
            Dropout: partial(WindowDropout, config.dropout),
        },
    )
