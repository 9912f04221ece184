"""How much each source token speaks for each target token, read from the model's own cross-attention.

A head's weight says where it looks, but not whether what it finds there matters. So each weight is multiplied by what
its value adds to the score of the token that was written (after Ferrando et al. 2023). No layer needs to be chosen.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..attention import CrossAttention, attention_weights, join_heads, split_heads
from ..batch import Batch, Pair, as_trained, make_batch
from ..layers import DecoderLayer
from ..transformer import Transformer
from .engine import IdPair, Weights, relative

SHARED_EMBEDDING = 4.0  # In one embedding for both languages, a word lies near its translations.


def contributions(model: Transformer, pairs: Sequence[IdPair]) -> list[Weights]:
    """For each pair [T, S], without the end tokens."""
    found = _contributions(model, [as_trained(*pair, model.config) for pair in pairs])
    if model.config.forced_tag:  # It was given as the source's first token, and read as the target's.
        return [np.pad(each[1:], ((0, 0), (1, 0)), mode="minimum") for each in found]
    return found


@torch.inference_mode()
def _contributions(model: Transformer, pairs: Sequence[Pair]) -> list[Weights]:
    batch = make_batch([[pair] for pair in pairs], model.config).to(model.device)
    written = batch.target.ids.roll(-1, dims=1)  # Position t writes what position t + 1 reads.
    centred = (model.output_weight[written] - model.output_weight.mean(dim=0)).float()
    votes = _votes(model, batch, centred).float().cpu().numpy()
    found = [relative(each[: len(target), : len(source)]) for each, (source, target) in zip(votes, pairs, strict=True)]
    if model.source_embedding is not None:
        return found
    read = (model.output_weight[batch.source.ids] - model.output_weight.mean(dim=0)).float()
    nearness = (SHARED_EMBEDDING * normalize(centred, dim=2) @ normalize(read, dim=2).mT).float().exp().cpu().numpy()
    return [each * near[: each.shape[0], : each.shape[1]] for each, near in zip(found, nearness, strict=True)]


def _votes(model: Transformer, batch: Batch, written: Tensor) -> Tensor:
    """written [B, T, D], the output vectors of the tokens -> [B, T, S], summed over layers and heads."""
    layers = cast(list[DecoderLayer], list(model.decoder))
    memory, memory_mask = model.encode(batch.source), model.mask(batch.target, batch.source)
    x, rotation = model.embed(batch.target.ids, batch.target.positions)
    mask = model.mask(batch.target, batch.target, causal=True)
    votes = written.new_zeros(memory_mask.squeeze(1).shape)

    def attending(x: Tensor, attention: CrossAttention, gain: Tensor) -> Tensor:
        keys, values = attention.project_memory(memory)
        weights = attention_weights(attention.project(x), keys, memory_mask)
        wanted = split_heads((written * gain) @ attention.output.weight, attention.heads)
        votes.add_((weights * (wanted @ values.mT)).sum(dim=1))
        return attention.output(join_heads(weights.to(values.dtype) @ values))

    for layer, gain in zip(layers, _gains(model, layers), strict=True):
        x = layer.around_self(x, layer.self_attention, mask, rotation)
        x = layer.around_cross(x, attending, layer.cross_attention, gain)
        x = layer.around_feed_forward(x, layer.feed_forward)
    return votes


def _gains(model: Transformer, layers: list[DecoderLayer]) -> list[Tensor]:
    """For each layer [D], how the norms between its cross-attention and the output scale each dimension."""
    if model.config.norm == "pre":
        return [cast(Tensor, model.decoder_norm.weight)] * len(layers)
    gains, later = [], torch.ones_like(layers[0].around_self.norm.weight)
    for layer in reversed(layers):
        later = later * layer.around_feed_forward.norm.weight * layer.around_cross.norm.weight
        gains.append(later / later.abs().mean())
        later = gains[-1] * layer.around_self.norm.weight
    return gains[::-1]
