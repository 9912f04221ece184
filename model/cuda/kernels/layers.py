"""The model's layers over the kernels. They take one row of sentences, flat, as [N, D]."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from ...attention import CrossAttention, SelfAttention
from ...batch import Side
from ...hardware import products_dtype
from ...layers import FeedForward, Residual
from ...learning.loss import Objective
from ..backward import CutTransformer
from . import residual
from .attention import attend, spans_between
from .linear import linear
from .loss import chunk_loss
from .rotation import rotate


class Normed(NamedTuple):
    """What a post-norm sublayer hands on."""

    exact: Tensor  # In fp32, for the residual sum.
    rounded: Tensor  # For the products.


class RowTransformer(CutTransformer):
    def mask(self, queries: Side, keys: Side, causal: bool = False) -> Any:
        return spans_between(queries.sentences[0], keys.sentences[0], causal)

    def encode(self, source: Side) -> Tensor:
        return super().encode(source).squeeze(0).to(self.compute_dtype)

    def run_layers(self, layers: nn.ModuleList, x: Tensor, *context: Tensor | None) -> Tensor:
        x = x.squeeze(0)
        if self.config.norm == "pre":
            return super().run_layers(layers, x, *context).unsqueeze(0)
        normed: Any = super().run_layers(layers, Normed(x, x.to(self.compute_dtype)), *context)
        return normed.rounded.unsqueeze(0)


class RowSelfAttention(SelfAttention):
    def forward(self, x: Tensor, mask: Any, rotation: Tensor | None) -> Tensor:
        projected = linear(x, self.query_key_value)
        if rotation is not None:
            projected = rotate(projected, rotation)
        return linear(attend(mask, self.heads, projected), self.output)


class RowCrossAttention(CrossAttention):
    def forward(self, x: Tensor, memory: Tensor, mask: Any) -> Tensor:
        return linear(attend(mask, self.heads, linear(x, self.query), linear(memory, self.key_value)), self.output)


class RowFeedForward(FeedForward):
    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.activation, nn.ReLU):
            return linear(linear(x, self.expand, relu=True), self.contract)
        return linear(self.activation(linear(x, self.expand)), self.contract)


def around(connection: Residual, x: Any, sublayer: Callable[..., Tensor], *context: Any) -> Any:
    """`Residual.forward`. With post-norm, x and the result are `Normed`."""
    rate = connection.dropout.rate if connection.dropout.active else 0.0
    if connection.pre:
        x, normed = residual.branch(x, connection.norm, products_dtype(x))
        return residual.add(x, sublayer(normed, *context), rate)
    return Normed(*residual.add_and_norm(x.exact, sublayer(x.rounded, *context), rate, connection.norm))


class RowResidual(Residual):
    forward = around


FAST: dict[type[nn.Module], type[nn.Module]] = {
    CutTransformer: RowTransformer,
    SelfAttention: RowSelfAttention,
    CrossAttention: RowCrossAttention,
    FeedForward: RowFeedForward,
    Residual: RowResidual,
}


def apply(objective: Objective) -> None:
    """Turns each module of a working copy into its fast subclass, in place."""
    objective.of_chunk = chunk_loss
    for module in objective.modules():
        module.__class__ = FAST.get(type(module), type(module))
