"""A decoder layer at one position, for W beams of each of B sentences.

It computes what `DecoderLayer` does. Its tensors are small, so its time goes by the number of calls into PyTorch,
at each of which threads also trade Python's lock. So it calls no modules, and `as_strided` replaces chained views.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..config import ModelConfig
from ..cpu.products import Product, fixed_product
from ..layers import DecoderLayer, Residual


class Attending(NamedTuple):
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


class CachedLayer:
    def __init__(self, layer: DecoderLayer, config: ModelConfig) -> None:
        own, cross, feed = layer.self_attention, layer.cross_attention, layer.feed_forward
        self.query_key_value, self.own_output = _product(own.query_key_value), _product(own.output)
        self.query, self.cross_output = _product(cross.query), _product(cross.output)
        self.expand, self.contract = _product(feed.expand), _product(feed.contract)
        self.activation = feed.activation.forward
        self.around = [_Residual(each) for each in (layer.around_self, layer.around_cross, layer.around_feed_forward)]
        self.sizes = config.heads, config.key_width, config.value_width

    def __call__(
        self, x: Tensor, rope: Tensor | None, place: tuple[Tensor, Tensor], earlier: Attending, memory: Attending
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
        x = first.leave(x, self.own_output(earlier(queries)))
        queries = _heads(self.query(second.enter(x)), sentences, heads, width)
        x = second.leave(x, self.cross_output(memory(queries)))
        return third.leave(x, self.contract(self.activation(self.expand(third.enter(x)))))
