"""Decoding one position at a time, with a key/value cache that is never reordered.

A sentence's W beams are W queries of one attention call. They share the encoder's keys and values, and one cache
that holds every token any of them has produced; a small mask says which of those are each beam's ancestors.

A cached layer computes what `DecoderLayer` does. Its tensors are small, so its time goes by the number of calls into
PyTorch, at each of which threads also contend for the GIL. So it calls no modules, and `as_strided` replaces views.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ..attention import attention_mask
from ..batch import Side
from ..config import ModelConfig
from ..cpu.products import Product, fixed_product
from ..layers import DecoderLayer, Residual
from ..positions import rotate
from ..transformer import Transformer

SPARE_POSITIONS = 6
WIDEST_SHARED_CACHE = 32  # Its mask grows with the square of the width.


class Decoding(Protocol):
    """What a search needs of a model."""

    def step(self, tokens: Tensor) -> Tensor:
        """Append tokens [B, W] to the beams, and return the log-probabilities [B, W, V] of the next."""

    def follow(self, parents: Tensor) -> None:
        """Beam w of sentence b now continues beam parents[b, w]."""

    def keep(self, rows: Tensor) -> None:
        """Go on with these sentences only, in this order."""


class _CachedAttention(NamedTuple):
    """What one layer attends to in one step. With so few queries, plain products beat the fused kernel."""

    keys: Tensor  # [B * H, K, slots]
    values: Tensor  # [B * H, slots, K]
    mask: Tensor  # [B * H, W or 1, slots]

    def __call__(self, queries: Tensor) -> Tensor:
        """[B, H, W, K] -> [B * W, D]."""
        sentences, heads, beams, width = queries.shape
        scores = torch.baddbmm(self.mask, queries.flatten(0, 1), self.keys, alpha=width**-0.5)
        mixed = torch.bmm(scores.softmax(dim=2), self.values)
        head, beam, _ = mixed.stride()
        joined = mixed.as_strided((sentences, beams, heads, mixed.size(2)), (heads * head, beam, head, 1))
        return joined.reshape(sentences * beams, -1)


class _Residual:
    def __init__(self, residual: Residual) -> None:
        norm = residual.norm
        self.pre, self.norm = residual.pre, (norm.normalized_shape, norm.weight, norm.bias, norm.eps)

    def enter(self, x: Tensor) -> Tensor:
        return torch.layer_norm(x, *self.norm) if self.pre else x

    def leave(self, x: Tensor, result: Tensor) -> Tensor:
        x += result
        return x if self.pre else torch.layer_norm(x, *self.norm)


def _heads(x: Tensor, sentences: int, heads: int, width: int, start: int = 0) -> Tensor:
    """`split_heads` of the columns from `start` on: [B * W, columns] -> [B, H, W, K]."""
    beams, row = x.size(0) // sentences, x.size(1)
    return x.as_strided((sentences, heads, beams, width), (beams * row, width, row, 1), start)


def _product(linear: nn.Linear) -> Product:
    return fixed_product(linear.weight, linear.bias)


class _CachedLayer:
    def __init__(self, layer: DecoderLayer, config: ModelConfig) -> None:
        own, cross, feed = layer.self_attention, layer.cross_attention, layer.feed_forward
        self.query_key_value, self.self_output = _product(own.query_key_value), _product(own.output)
        self.query, self.cross_output = _product(cross.query), _product(cross.output)
        self.expand, self.contract = _product(feed.expand), _product(feed.contract)
        self.activation = feed.activation.forward
        self.around = [_Residual(each) for each in (layer.around_self, layer.around_cross, layer.around_feed_forward)]
        self.sizes = config.heads, config.key_width, config.value_width

    def __call__(
        self,
        x: Tensor,
        rope: Tensor | None,
        place: tuple[Tensor, Tensor],
        earlier: _CachedAttention,
        memory: _CachedAttention,
    ) -> Tensor:
        """x [B * W, D], which is overwritten -> [B * W, D]. The new keys and values go to `place`, within `earlier`."""
        first, second, third = self.around
        heads, width, value_width = self.sizes
        sentences = place[0].size(0)
        projected = self.query_key_value(first.enter(x))
        beams, row = x.size(0) // sentences, projected.size(1)
        both = projected.as_strided((2, sentences, heads, beams, width), (heads * width, beams * row, width, row, 1))
        queries, keys = (both if rope is None else both.contiguous() @ rope).unbind()
        place[0].copy_(keys)
        place[1].copy_(_heads(projected, sentences, heads, value_width, start=2 * heads * width))
        x = first.leave(x, self.self_output(earlier(queries)))
        queries = _heads(self.query(second.enter(x)), sentences, heads, width)
        x = second.leave(x, self.cross_output(memory(queries)))
        return third.leave(x, self.contract(self.activation(self.expand(third.enter(x)))))


class _KeyValueCache:
    """Keys and values of every layer: [B, H, layers, slots, K], so that a sentence's are one block of memory."""

    def __init__(self, like: Tensor, sentences: int, config: ModelConfig, slots: int) -> None:
        shape = sentences, config.heads, config.decoder_layers, slots
        self.keys, self.values = like.new_empty(*shape, config.key_width), like.new_empty(*shape, config.value_width)

    def places(self, start: int, end: int) -> Iterator[tuple[Tensor, Tensor]]:
        """For each layer, where to copy the keys and values [B, H, end - start, K] of these slots."""
        slots = self.keys.size(3)
        if end > slots:  # By now most sentences have left, so little is copied.
            self.keys, self.values = (pad(store, (0, 0, 0, max(end, slots))) for store in (self.keys, self.values))
        return zip(*(store[..., start:end, :].unbind(2) for store in (self.keys, self.values)), strict=True)

    def attending(self, mask: Tensor) -> Iterator[_CachedAttention]:
        """For each layer, over as many slots as the mask [B, W or 1, slots] has."""
        keys, values = (store[..., : mask.size(2), :].flatten(0, 1) for store in (self.keys, self.values))
        mask = mask.repeat_interleave(self.keys.size(1), dim=0)
        return (_CachedAttention(*pair, mask) for pair in zip(keys.mT.unbind(1), values.unbind(1), strict=True))

    def select(self, rows: Tensor) -> None:
        self.keys, self.values = self.keys[rows], self.values[rows]

    def keep(self, count: int, gaps: Tensor, fillers: Tensor) -> None:
        self.keys, self.values = (
            store.index_copy_(0, gaps, store.index_select(0, fillers))[:count] for store in (self.keys, self.values)
        )


class CachedDecoding:
    def __init__(self, model: Transformer, source: Side, beam: int) -> None:
        self.model, self.beam, self.position = model, beam, 0
        layers = cast(list[DecoderLayer], list(model.decoder))
        sentences, length = source.ids.shape
        self.layers = [_CachedLayer(layer, model.config) for layer in layers]
        self.logits = fixed_product(model.output_weight, model.output_bias)
        self.memory_mask = attention_mask(source.sentences[:, :1], source.sentences, model.compute_dtype).squeeze(1)
        usual = (length + SPARE_POSITIONS) * beam  # Slots up to the cap would be mostly unused, and slow to allocate.
        self.memory = _KeyValueCache(self.memory_mask, sentences, model.config, length)
        self.cache = _KeyValueCache(self.memory_mask, sentences, model.config, usual)
        encoded = model.encode(source)
        for layer, place in zip(layers, self.memory.places(0, length), strict=True):
            for into, projected in zip(place, layer.cross_attention.project_memory(encoded), strict=True):
                into.copy_(projected)
        self.ancestors = self.memory_mask.new_empty(sentences, beam, 0)
        self._only_itself = torch.eye(beam, dtype=model.compute_dtype, device=model.device).log()

    def step(self, tokens: Tensor) -> Tensor:
        self.ancestors = torch.cat([self.ancestors, self._only_itself.expand(len(tokens), -1, -1)], dim=2)
        distinct = self.beam if self.position else 1  # All beams start with the same token.
        x, rotation = self.model.embed(tokens[:, :distinct], tokens.new_full((1, 1), self.position))
        # All tokens stand at one position, so RoPE is one small matrix.
        rope = None if rotation is None else rotate(torch.eye(rotation.size(-1), device=x.device), rotation[0, 0])
        places = self.cache.places(self.position * self.beam, (self.position + 1) * self.beam)
        earlier = self.cache.attending(self.ancestors[:, :distinct])
        memory = self.memory.attending(self.memory_mask)
        x = x.flatten(0, 1)
        for layer, place, own, cross in zip(self.layers, places, earlier, memory, strict=True):
            x = layer(x, rope, place, own, cross)
        self.position += 1
        logits = self.logits(self.model.decoder_norm(x)).float().view(len(tokens), distinct, -1)
        log_probs = torch.log_softmax(logits, -1, out=logits if logits.is_cpu else None)
        return log_probs.expand(-1, self.beam, -1).contiguous()

    def follow(self, parents: Tensor) -> None:
        self.ancestors = self.ancestors.take_along_dim(parents.unsqueeze(2), dim=1)

    def keep(self, rows: Tensor) -> None:
        gaps = (rows != torch.arange(len(rows), device=rows.device)).nonzero().flatten()
        for store in (self.cache, self.memory):  # Only the sentences whose place changes are copied.
            store.keep(len(rows), gaps, rows[gaps])
        self.memory_mask, self.ancestors = self.memory_mask[rows], self.ancestors[rows]


class WideDecoding:
    """For wide beams: each is a row with a cache of its own, which is reordered. The cost is linear in the width."""

    def __init__(self, model: Transformer, source: Side, beam: int) -> None:
        self.beam, self.rows = beam, CachedDecoding(model, source, 1)
        sentences = torch.arange(len(source.ids), device=model.device).repeat_interleave(beam)
        self.rows.memory.select(sentences)
        self.rows.cache.select(sentences)
        self.rows.memory_mask, self.rows.ancestors = self.rows.memory_mask[sentences], self.rows.ancestors[sentences]

    def step(self, tokens: Tensor) -> Tensor:
        return self.rows.step(tokens.reshape(-1, 1)).view(len(tokens), self.beam, -1)

    def follow(self, parents: Tensor) -> None:
        self.rows.cache.select(self._rows(torch.arange(len(parents), device=parents.device), parents))

    def keep(self, rows: Tensor) -> None:
        self.rows.keep(self._rows(rows, torch.arange(self.beam, device=rows.device)))

    def _rows(self, sentences: Tensor, beams: Tensor) -> Tensor:
        """sentences [B], beams [B, W] or [W] -> [B * W]"""
        return (sentences.unsqueeze(1) * self.beam + beams).flatten()


class ForcedDecoding:
    """Its first step reads the start token and then each sentence's tag, so that a search begins behind them."""

    def __init__(self, decoding: Decoding, tags: Tensor) -> None:
        """tags [B]"""
        self.decoding = decoding
        self._unread: Tensor | None = tags

    def step(self, tokens: Tensor) -> Tensor:
        if self._unread is not None:
            self.decoding.step(tokens)
            tokens, self._unread = self._unread.unsqueeze(1).expand_as(tokens), None
        return self.decoding.step(tokens)

    def follow(self, parents: Tensor) -> None:
        self.decoding.follow(parents)

    def keep(self, rows: Tensor) -> None:
        self.decoding.keep(rows)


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
