"""Scaled dot-product and multi-head attention (section 3.2), and the masks of its three uses.

A mask is added to the scores: 0 where a query may look, minus infinity elsewhere.
"""

import torch
from torch import Tensor, nn

from .config import ModelConfig
from .positions import rotate


def attention_weights(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    """Equation 1 before the values: queries [B, H, T, K], keys [B, H, S, K], mask [B, 1, T, S] -> [B, H, T, S]."""
    return mask.add(queries @ keys.mT, alpha=queries.size(-1) ** -0.5).softmax(dim=-1)


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """`attention_weights(...) @ values` in one fused kernel, with the heads joined again: [B, T, D]."""
    return join_heads(nn.functional.scaled_dot_product_attention(queries, keys, values, mask))


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[B, T, D] -> [B, H, T, K]. Without the transpose, positions would mix and the future would leak."""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    """[B, H, T, K] -> [B, T, D]."""
    return x.transpose(1, 2).flatten(2)


def attention_mask(queries: Tensor, keys: Tensor, dtype: torch.dtype, causal: bool = False) -> Tensor:
    """Let each token see its own sentence only: sentence numbers [B, T] and [B, S] -> [B, 1, T, S].

    Padding is sentence 0. No real token sees it; it sees everything, so that no softmax is over nothing.
    """
    visible = (queries.unsqueeze(2) == keys.unsqueeze(1)) | (queries.unsqueeze(2) == 0)
    if causal:
        visible = visible.tril()
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf).unsqueeze(1)


class SelfAttention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.widths = [config.heads * width for width in (config.key_width, config.key_width, config.value_width)]
        self.query_key_value = nn.Linear(config.d_model, sum(self.widths))
        self.output = nn.Linear(self.widths[-1], config.d_model)

    def project(self, x: Tensor, rotation: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """x [B, T, D], rotation [B, 1, T, K] -> queries, keys and values, each [B, H, T, K]."""
        parts = self.query_key_value(x).split(self.widths, dim=-1)
        queries, keys, values = (split_heads(part, self.heads) for part in parts)
        if rotation is not None:
            queries, keys = rotate(queries, rotation), rotate(keys, rotation)
        return queries, keys, values

    def forward(self, x: Tensor, mask: Tensor, rotation: Tensor | None) -> Tensor:
        """x [B, T, D] -> [B, T, D]."""
        queries, keys, values = self.project(x, rotation)
        return self.output(attend(queries, keys, values, mask))


class CrossAttention(nn.Module):
    """Queries from the decoder; keys and values from the encoder's output, the memory."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.widths = [config.heads * config.key_width, config.heads * config.value_width]
        self.query = nn.Linear(config.d_model, self.widths[0])
        self.key_value = nn.Linear(config.d_model, sum(self.widths))
        self.output = nn.Linear(self.widths[-1], config.d_model)

    def project(self, x: Tensor) -> Tensor:
        """x [B, T, D] -> queries [B, H, T, K]."""
        return split_heads(self.query(x), self.heads)

    def project_memory(self, memory: Tensor) -> tuple[Tensor, Tensor]:
        """memory [B, S, D] -> keys and values, each [B, H, S, K]."""
        keys, values = self.key_value(memory).split(self.widths, dim=-1)
        return split_heads(keys, self.heads), split_heads(values, self.heads)

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """x [B, T, D], memory [B, S, D] -> [B, T, D]."""
        keys, values = self.project_memory(memory)
        return self.output(attend(self.project(x), keys, values, mask))
