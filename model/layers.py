"""One layer of the encoder and one of the decoder (sections 3.1 and 3.3)."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from . import fused
from .attention import CrossAttention, SelfAttention
from .config import ModelConfig
from .dropout import Dropout

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "swish": nn.SiLU,
    "gelu": nn.GELU,
}


class FeedForward(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.expand = nn.Linear(config.d_model, config.d_ff)
        self.activation = ACTIVATIONS[config.activation]()
        self.contract = nn.Linear(config.d_ff, config.d_model)

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(self.activation(self.expand(x)))


class Residual(nn.Module):
    """The connection around a sublayer f: `norm(x + f(x))` as in the paper (post), or `x + f(norm(x))` (pre)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.d_model)
        self.dropout = Dropout(config.dropout)
        self.pre = config.norm == "pre"

    def enter(self, x: Tensor) -> Tensor:
        if not self.pre:
            return x
        return fused.normalize(x, self.norm) if fused.available(x) else self.norm(x)

    def leave(self, x: Tensor, result: Tensor) -> Tensor:
        if self.dropout.active and fused.available(x):
            x = fused.add_masked(x, result, self.dropout.mask(result))
        else:
            x = x + self.dropout(result)
        return x if self.pre else self.norm(x)


class EncoderLayer(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.feed_forward = FeedForward(config)
        self.around_self = Residual(config)
        self.around_feed_forward = Residual(config)

    def forward(self, x: Tensor, mask: Tensor, rotation: Tensor | None) -> Tensor:
        """x [B, S, D] -> [B, S, D]."""
        x = self.around_self.leave(x, self.self_attention(self.around_self.enter(x), mask, rotation))
        return self.around_feed_forward.leave(x, self.feed_forward(self.around_feed_forward.enter(x)))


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
        x = self.around_self.leave(x, self.self_attention(self.around_self.enter(x), mask, rotation))
        x = self.around_cross.leave(x, self.cross_attention(self.around_cross.enter(x), memory, memory_mask))
        return self.around_feed_forward.leave(x, self.feed_forward(self.around_feed_forward.enter(x)))
