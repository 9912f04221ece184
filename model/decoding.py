"""Decoding one position at a time, with a key/value cache that is never reordered.

A sentence's W beams are W queries of one attention call. They share the encoder's keys and values, and one cache
that holds every token any of them has produced; a small mask says which of those are each beam's ancestors.
"""

import math
from collections.abc import Sequence
from typing import Protocol, cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from .attention import attention_mask, attention_weights, join_heads
from .batch import Side
from .config import ModelConfig
from .layers import DecoderLayer
from .positions import rotate
from .transformer import Transformer

SPARE_POSITIONS = 6


class Decoding(Protocol):
    """What a search needs of a model."""

    def step(self, tokens: Tensor) -> Tensor:
        """Append tokens [B, W] to the beams, and return the log-probabilities [B, W, V] of the next."""

    def follow(self, parents: Tensor) -> None:
        """Beam w of sentence b now continues beam parents[b, w]."""

    def keep(self, rows: Tensor) -> None:
        """Go on with these sentences only, in this order."""


class _Store:
    """Keys and values of every layer: [layers, B, H, slots, K]."""

    def __init__(self, like: Tensor, layers: int, sentences: int, config: ModelConfig, slots: int) -> None:
        self.keys = like.new_empty(layers, sentences, config.heads, slots, config.key_width)
        self.values = like.new_empty(layers, sentences, config.heads, slots, config.value_width)

    def write(self, layer: int, start: int, end: int, keys: Tensor, values: Tensor) -> None:
        if end > (slots := self.keys.size(3)):  # By now most sentences have left, so little is copied.
            self.keys, self.values = (pad(store, (0, 0, 0, max(end, slots))) for store in (self.keys, self.values))
        self.keys[layer, :, :, start:end], self.values[layer, :, :, start:end] = keys, values

    def attend(self, layer: int, queries: Tensor, mask: Tensor) -> Tensor:
        """Over as many slots as the mask has. With so few queries, plain products beat the fused kernel."""
        keys, values = (store[layer, :, :, : mask.size(-1)] for store in (self.keys, self.values))
        return join_heads(attention_weights(queries, keys, mask) @ values)

    def keep(self, rows: Tensor, filled: int) -> None:
        """Copies only the sentences whose place changes."""
        moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero().flatten()
        for store in (self.keys[..., :filled, :], self.values[..., :filled, :]):
            store[:, moved] = store[:, rows[moved]]
        self.keys, self.values = self.keys[:, : len(rows)], self.values[:, : len(rows)]


class CachedDecoding:
    def __init__(self, model: Transformer, source: Side, beam: int) -> None:
        self.model, self.beam, self.position = model, beam, 0
        self.layers = cast(list[DecoderLayer], list(model.decoder))
        self.memory_mask = attention_mask(source.sentences[:, :1], source.sentences, model.compute_dtype)
        (sentences, length), config = source.ids.shape, model.config
        shape = len(self.layers), sentences, config
        usual = (length + SPARE_POSITIONS) * beam  # Room up to the cap would be mostly unused, and slow to allocate.
        self.memory, self.cache = (_Store(self.memory_mask, *shape, slots) for slots in (length, usual))
        encoded = model.encode(source)
        for index, layer in enumerate(self.layers):
            self.memory.write(index, 0, length, *layer.cross_attention.project_memory(encoded))
        self.ancestors = self.memory_mask.new_empty(sentences, beam, 0)
        self._only_itself = torch.eye(beam, dtype=model.compute_dtype, device=model.device).log()

    def step(self, tokens: Tensor) -> Tensor:
        self.ancestors = torch.cat([self.ancestors, self._only_itself.expand(len(tokens), -1, -1)], dim=2)
        distinct = self.beam if self.position else 1  # All beams start with the same token.
        mask = self.ancestors[:, None, :distinct]
        x, rotation = self.model.embed(tokens[:, :distinct], tokens.new_full((1, 1), self.position))
        # All tokens stand at one position, so one small matrix turns them.
        turn = None if rotation is None else rotate(torch.eye(rotation.size(-1), device=x.device), rotation[0, 0])
        for index, layer in enumerate(self.layers):
            queries, keys, values = layer.self_attention.project(layer.around_self.enter(x), None)
            if turn is not None:
                queries, keys = queries @ turn, keys @ turn
            self.cache.write(index, self.position * self.beam, (self.position + 1) * self.beam, keys, values)
            x = layer.around_self.leave(x, layer.self_attention.output(self.cache.attend(index, queries, mask)))
            queries = layer.cross_attention.project(layer.around_cross.enter(x))
            mixed = self.memory.attend(index, queries, self.memory_mask)
            x = layer.around_cross.leave(x, layer.cross_attention.output(mixed))
            x = layer.around_feed_forward.leave(x, layer.feed_forward(layer.around_feed_forward.enter(x)))
        self.position += 1
        logits = self.model.logits(self.model.decoder_norm(x)).float()
        return (
            torch.log_softmax(logits, -1, out=logits if logits.is_cpu else None).expand(-1, self.beam, -1).contiguous()
        )

    def follow(self, parents: Tensor) -> None:
        self.ancestors = self.ancestors.take_along_dim(parents.unsqueeze(2), dim=1)

    def keep(self, rows: Tensor) -> None:
        self.cache.keep(rows, self.position * self.beam)
        self.memory.keep(rows, self.memory_mask.size(-1))
        self.memory_mask, self.ancestors = self.memory_mask[rows], self.ancestors[rows]


def mean_probability(log_probs: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(log_probs)).logsumexp(dim=0) - math.log(len(log_probs))


class EnsembleDecoding:
    def __init__(self, members: Sequence[Decoding]) -> None:
        self.members = members

    def step(self, tokens: Tensor) -> Tensor:
        return mean_probability([member.step(tokens) for member in self.members])

    def follow(self, parents: Tensor) -> None:
        for member in self.members:
            member.follow(parents)

    def keep(self, rows: Tensor) -> None:
        for member in self.members:
            member.keep(rows)
