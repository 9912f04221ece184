"""The layers of the encoder and of the decoder, and their stacks (sections 3.1 and 3.3)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from .attention import CrossAttention, SelfAttention
from .config import ModelConfig

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "swish": nn.SiLU,
    "gelu": nn.GELU,
}


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.dropout(x, self.rate) if self.active else x


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.expand = nn.Linear(config.d_model, config.d_ff)
        self.activation = ACTIVATIONS[config.activation]()
        self.contract = nn.Linear(config.d_ff, config.d_model)

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(self.activation(self.expand(x)))


class Residual(nn.Module):
    """The connection around a sublayer, with the norm after it as in the paper, or before it."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.d_model)
        self.dropout = Dropout(config.dropout)
        self.pre = config.norm == "pre"

    def forward(self, x: Tensor, sublayer: Callable[..., Tensor], *context: Tensor | None) -> Tensor:
        if self.pre:
            return x + self.dropout(sublayer(self.norm(x), *context))
        return self.norm(x + self.dropout(sublayer(x, *context)))


class EncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.feed_forward = FeedForward(config)
        self.around_self = Residual(config)
        self.around_feed_forward = Residual(config)

    def forward(self, x: Tensor, mask: Tensor, rotation: Tensor | None) -> Tensor:
        """x [B, S, D] -> [B, S, D]."""
        x = self.around_self(x, self.self_attention, mask, rotation)
        return self.around_feed_forward(x, self.feed_forward)


class DecoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.cross_attention = CrossAttention(config)
        self.feed_forward = FeedForward(config)
        self.around_self = Residual(config)
        self.around_cross = Residual(config)
        self.around_feed_forward = Residual(config)

    def forward(self, x: Tensor, mask: Tensor, rotation: Tensor | None, memory: Tensor, memory_mask: Tensor) -> Tensor:
        """x [B, T, D], memory [B, S, D] -> [B, T, D]."""
        x = self.around_self(x, self.self_attention, mask, rotation)
        x = self.around_cross(x, self.cross_attention, memory, memory_mask)
        return self.around_feed_forward(x, self.feed_forward)


class Stack(nn.ModuleList):
    """The encoder's layers or the decoder's, one after another. Only the decoder has a memory."""

    recompute = False  # Keep only each layer's input for the backward pass, and run the layer again then.

    def forward(
        self,
        x: Tensor,
        mask: Tensor,
        rotation: Tensor | None,
        memory: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        context = (mask, rotation) if memory is None else (mask, rotation, memory, memory_mask)
        for layer in self:
            x = self.run_layer(layer, x, *context)
        return x

    def run_layer(self, layer: nn.Module, x: Tensor, *context: Tensor | None) -> Tensor:
        if self.recompute and torch.is_grad_enabled():
            return checkpoint(layer, x, *context, use_reentrant=False)
        return layer(x, *context)
