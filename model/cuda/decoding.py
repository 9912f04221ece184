"""Decoding with a cache of fixed size, and the position as a tensor, so that every step launches the same kernels.

As in `search.cache`, a sentence's W beams share one cache that is never reordered, and a mask picks each one's
ancestors. Here the slots that are not yet written are masked too, and sentences that have ended stay in the batch.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn

from ..attention import CrossAttention, SelfAttention, attend, attention_mask
from ..batch import Side
from ..layers import DecoderLayer, Residual
from ..transformer import Transformer

SLOT_MULTIPLE = 16  # A mask of another width would be copied in every attention.


class FixedDecoding:
    """For batch after batch of B `sentences`, whose sources are padded to `length`. Its tensors stay in place."""

    def __init__(self, model: Transformer, sentences: int, length: int, beam: int, positions: int) -> None:
        config, dtype, device = model.config, model.compute_dtype, model.device
        self.model = model
        self.layers = cast(list[DecoderLayer], list(model.decoder))
        self.output_weight = model.output_weight.to(dtype)

        empty = partial(torch.empty, dtype=dtype, device=device)
        slots = math.ceil(positions * beam / SLOT_MULTIPLE) * SLOT_MULTIPLE
        heads, widths = config.heads, (config.key_width, config.value_width)
        self.memory = [[empty(sentences, heads, length, width) for width in widths] for _ in self.layers]
        self.cache = [[empty(sentences, heads, slots, width) for width in widths] for _ in self.layers]
        self.memory_mask = empty(sentences, 1, beam, length)
        self.ancestors = empty(sentences, beam, slots)
        self._only_itself = torch.eye(beam, dtype=dtype, device=device).log().expand(sentences, -1, -1)
        self._beams = torch.arange(beam, device=device)

    def start(self, source: Side) -> None:
        """Encodes a new batch, and forgets the last."""
        encoded = self.model.encode(source)
        for layer, memory, cache in zip(self.layers, self.memory, self.cache, strict=True):
            for place, projected in zip(memory, layer.cross_attention.project_memory(encoded), strict=True):
                place.copy_(projected)
            for place in cache:
                place.zero_()  # A mask does not hide a NaN.
        self.memory_mask.copy_(attention_mask(source.sentences[:, :1], source.sentences, self.memory_mask.dtype))
        self.ancestors.fill_(-torch.inf)

    def step(self, tokens: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        """Put tokens [B, W] at position [1]. Returns the next logits [B, W, V], and their log-sum-exp [B, W]."""
        slots = position * len(self._beams) + self._beams
        self.ancestors.index_copy_(2, slots, self._only_itself)
        states = self._run_layers(*self.model.embed(tokens, position.view(1, 1)), slots)
        logits = nn.functional.linear(self.model.decoder_norm(states), self.output_weight, self.model.output_bias)
        return logits, self._log_sum_exp(logits)

    def follow(self, parents: Tensor) -> None:
        """Beam w of sentence b now continues beam parents[b, w]."""
        self.ancestors.copy_(self.ancestors.take_along_dim(parents.unsqueeze(2), dim=1))

    def _run_layers(self, x: Any, rotation: Tensor | None, slots: Tensor) -> Any:
        for layer, cache, memory in zip(self.layers, self.cache, self.memory, strict=True):
            to_past = partial(self._attend_to_past, layer.self_attention)
            x = self._around(layer.around_self, x, to_past, rotation, slots, *cache)
            x = self._around(layer.around_cross, x, partial(self._attend_to_memory, layer.cross_attention), *memory)
            x = self._around(layer.around_feed_forward, x, layer.feed_forward)
        return x

    def _attend_to_past(
        self, attention: SelfAttention, x: Tensor, rotation: Tensor | None, slots: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        queries, new_keys, new_values = attention.project(x, rotation)
        keys.index_copy_(2, slots, new_keys)
        values.index_copy_(2, slots, new_values)
        return attention.output(self._attend(queries, keys, values, self.ancestors.unsqueeze(1), slots[-1:]))

    def _attend_to_memory(self, attention: CrossAttention, x: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return attention.output(self._attend(attention.project(x), keys, values, self.memory_mask))

    # `kernels.decoding` replaces the rest.

    def _around(self, connection: Residual, x: Any, sublayer: Callable[..., Tensor], *context: Tensor | None) -> Any:
        return connection(x, sublayer, *context)

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, last: Tensor | None = None
    ) -> Tensor:
        """The mask hides all slots after the `last` [1]."""
        return attend(queries, keys, values, mask)

    def _log_sum_exp(self, logits: Tensor) -> Tensor:
        return logits.float().logsumexp(dim=2)
