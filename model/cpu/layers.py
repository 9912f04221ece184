"""The model's layers for training on a CPU. They get their tokens flat, as [N, D], and use the C kernels if built.

Without gradients, tokens keep their shape, and each class does what the plain one does.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..attention import CrossAttention, SelfAttention
from ..batch import Side
from ..layers import Dropout, Residual
from ..transformer import Transformer
from . import fused
from .dropout import WindowDropout
from .flat_attention import attend_flat, flatten


class FlatTransformer(Transformer):
    def decode(self, source: Side, memory: Tensor, target: Side) -> Tensor:
        if torch.is_grad_enabled():
            memory = flatten(memory, self.compute_dtype)
        return super().decode(source, memory, target)

    def run_layers(self, layers: nn.ModuleList, x: Tensor, *context: Tensor | None) -> Tensor:
        if not torch.is_grad_enabled():
            return super().run_layers(layers, x, *context)
        flat = super().run_layers(layers, flatten(x, self.compute_dtype), *context)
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


FAST: dict[type[nn.Module], type[nn.Module]] = {
    Transformer: FlatTransformer,
    SelfAttention: FlatSelfAttention,
    CrossAttention: FlatCrossAttention,
    Residual: FusedResidual,
    Dropout: WindowDropout,
}


def apply(model: Transformer) -> None:
    """Turns each module into its fast subclass, in place. The parameters and their names stay as they are."""
    for module in model.modules():
        module.__class__ = FAST.get(type(module), type(module))
