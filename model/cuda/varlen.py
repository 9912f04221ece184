"""Attention over one long row of sentences, by FlashAttention's kernel for variable lengths.

It is told where each sentence starts, in place of a mask, and does no work across sentences.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..attention import CrossAttention, SelfAttention
from ..batch import Side
from ..config import ModelConfig
from ..transformer import Transformer
from .shapes import Layout

WIDEST_HEAD = 128


def has_varlen_kernel(config: ModelConfig, device: torch.device, dtype: torch.dtype) -> bool:
    """It needs Ampere or later, half precision, and keys and values of one usual width."""
    if device.type != "cuda" or dtype.itemsize != 2 or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    return config.key_width == config.value_width <= WIDEST_HEAD and config.key_width % 8 == 0


class Offsets(NamedTuple):
    """Where each sentence starts in the row, and then where the row ends. Unused sentences are empty."""

    queries: Tensor
    keys: Tensor
    longest: int
    causal: bool


def attend_varlen(queries: Tensor, keys: Tensor, values: Tensor, offsets: Offsets) -> Tensor:
    """`attend` for one row: queries [1, H, T, K], keys and values [1, H, S, K] -> [1, T, D]."""
    from torch.nn.attention.varlen import varlen_attn

    queries, keys, values = (x.squeeze(0).transpose(0, 1) for x in (queries, keys, values))
    window = (-1, 0) if offsets.causal else (-1, -1)
    result: Any = varlen_attn(
        queries, keys, values, offsets.queries, offsets.keys, offsets.longest, offsets.longest, window_size=window
    )
    return result.flatten(1).unsqueeze(0)


class VarlenSelfAttention(SelfAttention):
    def forward(self, x: Tensor, mask: Any, rotation: Tensor | None) -> Tensor:
        return self.output(attend_varlen(*self.project(x, rotation), mask))


class VarlenCrossAttention(CrossAttention):
    def forward(self, x: Tensor, memory: Tensor, mask: Any) -> Tensor:
        return self.output(attend_varlen(self.project(x), *self.project_memory(memory), mask))


def apply(model: Transformer, layout: Layout) -> None:
    """Makes the model take the batches of `layout`, and no others."""
    numbers = torch.arange(1, layout.sentences + layout.padding_sentences + 2, device=model.device)

    def offsets(queries: Side, keys: Side, causal: bool = False) -> Offsets:
        of_queries, of_keys = (
            torch.searchsorted(side.sentences[0], numbers, out_int32=True) for side in (queries, keys)
        )
        return Offsets(of_queries, of_keys, layout.longest, causal)

    vars(model)["mask"] = offsets
    for module in model.modules():
        if isinstance(module, SelfAttention):
            module.__class__ = VarlenSelfAttention
        elif isinstance(module, CrossAttention):
            module.__class__ = VarlenCrossAttention
