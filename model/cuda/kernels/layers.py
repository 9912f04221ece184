"""The model's layers over the kernels. They take one row of sentences, flat, as [N, D]."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from ...attention import CrossAttention, SelfAttention
from ...batch import Side
from ...hardware import products_dtype
from ...layers import FeedForward, Residual, Stack
from ...replacing import replace_submodules
from ...training.loss import Objective
from ...transformer import Transformer
from ..backward import Cut, CutStack
from . import residual
from .attention import attend, spans_between
from .linear import linear
from .loss import chunk_loss
from .rotation import rotate


class Normed(NamedTuple):
    """What a post-norm sublayer hands on."""

    exact: Tensor  # In fp32, for the residual sum.
    rounded: Tensor  # For the products.


class RowTransformer(Transformer):
    def mask(self, queries: Side, keys: Side, causal: bool = False) -> Any:
        return spans_between(queries.sentences[0], keys.sentences[0], causal)


class RowStack(CutStack):
    def __init__(self, layers: Stack, cuts: list[Cut], post_norm: bool) -> None:
        super().__init__(layers, cuts)
        self.post_norm = post_norm

    def forward(
        self,
        x: Tensor,
        mask: Tensor,
        rotation: Tensor | None,
        memory: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        x, dtype = x.squeeze(0), products_dtype(x)
        if memory is not None:
            memory = memory.squeeze(0).to(dtype)
        if not self.post_norm:
            return super().forward(x, mask, rotation, memory, memory_mask).unsqueeze(0)
        normed = super().forward(Normed(x, x.to(dtype)), mask, rotation, memory, memory_mask)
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


def apply(objective: Objective, cuts: list[Cut]) -> None:
    """Replaces the modules of a working copy by their fast subclasses. `cuts` are those of its backward pass."""
    model, config = objective.model, objective.model.config
    objective.of_chunk = chunk_loss
    model.encoder = RowStack(model.encoder, cuts, post_norm=config.norm == "post")
    model.decoder = RowStack(model.decoder, cuts, post_norm=config.norm == "post")
    replace_submodules(
        objective,
        {
            Transformer: partial(RowTransformer, config),
            SelfAttention: partial(RowSelfAttention, config),
            CrossAttention: partial(RowCrossAttention, config),
            FeedForward: partial(RowFeedForward, config),
            Residual: partial(RowResidual, config),
        },
    )
