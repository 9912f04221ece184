"""Attention over one long row of sentences, with the softmax computed tile by tile (Dao et al. 2022).

A tile holds neighbouring tokens, of whichever sentences, and meets only the tiles that those sentences reach.
FlashAttention gives each sentence a tile of 128 tokens, which a sentence of 30 leaves mostly empty.
"""

import math
from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import tiles

LOG2_E = tl.constexpr(math.log2(math.e))
LAST = tl.constexpr(2**31 - 1)
OWN, OTHER = 64, 32  # Tokens that a program computes for, and tokens of the other side that it takes at once.
WARPS, STAGES = 4, 2


class Spans(NamedTuple):
    """In place of a mask: where the tokens that each token meets start and stop. Padding meets none."""

    of_queries: Tensor  # [2, T], among the keys.
    of_keys: Tensor  # [2, S], among the queries.


def spans_between(queries: Tensor, keys: Tensor, causal: bool) -> Spans:
    """From the sentence numbers [T] and [S], which rise, and end in padding."""
    spans = Spans(_same_sentence(queries, keys), _same_sentence(keys, queries))
    if causal:
        places = torch.arange(len(queries), dtype=torch.int32, device=queries.device)
        spans.of_queries[1].clamp_(max=places + 1)
        spans.of_keys[0].clamp_(min=places)
    return spans


def _same_sentence(own: Tensor, others: Tensor) -> Tensor:
    rising = others.masked_fill(others == 0, LAST.value)
    return torch.searchsorted(rising, torch.stack([own, own + 1]), out_int32=True)


@triton.jit
def _spans(spans: tl.tensor, rows: tl.tensor, count: tl.tensor) -> tuple[tl.tensor, ...]:
    """Each row's start and stop, and then the whole tile's."""
    starts = tl.load(spans + rows, rows < count, other=0)
    stops = tl.load(spans + count + rows, rows < count, other=0)
    return starts[:, None], stops[:, None], tl.min(tl.where(starts < stops, starts, LAST)), tl.max(stops)


@triton.jit
def _scores(
    own: tl.tensor, other: tl.tensor, places: tl.tensor, starts: tl.tensor, stops: tl.tensor, width: tl.constexpr
) -> tl.tensor:
    """Scaled for powers of two, and masked."""
    scores = tl.dot(own, tl.trans(other)) * (LOG2_E * width**-0.5)
    return tl.where((starts <= places[None, :]) & (places[None, :] < stops), scores, -float("inf"))


@triton.jit
def _forward(
    queries: tl.tensor, keys: tl.tensor, values: tl.tensor, result: tl.tensor, normalizers: tl.tensor,
    spans: tl.tensor, count: tl.tensor,
    query_stride: tl.constexpr, key_stride: tl.constexpr, heads: tl.constexpr, width: tl.constexpr,
    padded: tl.constexpr, own: tl.constexpr, other: tl.constexpr,
) -> None:  # fmt: skip
    head = tl.program_id(0) % heads
    rows = tl.program_id(0) // heads * own + tl.arange(0, own)
    starts, stops, first, last = _spans(spans, rows, count)
    query = tiles.load(queries + head * width, rows, count, query_stride, width, padded)

    largest = tl.full([own], -1e30, tl.float32)
    total = tl.zeros([own], tl.float32)
    attended = tl.zeros([own, padded], tl.float32)
    for start in range(tl.minimum(first, last), last, other):
        places = start + tl.arange(0, other)
        key = tiles.load(keys + head * width, places, last, key_stride, width, padded)
        value = tiles.load(values + head * width, places, last, key_stride, width, padded)
        scores = _scores(query, key, places, starts, stops, width)
        before, largest = largest, tl.maximum(largest, tl.max(scores, 1))
        weights, fading = tl.exp2(scores - largest[:, None]), tl.exp2(before - largest)
        total = total * fading + tl.sum(weights, 1)
        attended = tl.dot(weights.to(value.dtype), value, attended * fading[:, None])

    total = tl.maximum(total, 1.0)  # Only padding has less.
    tiles.store(result + head * width, rows, count, heads * width, width, attended / total[:, None])
    tl.store(normalizers + head * count + rows, largest + tl.log2(total), rows < count)


@triton.jit
def _to_queries(
    queries: tl.tensor, keys: tl.tensor, values: tl.tensor, result: tl.tensor, normalizers: tl.tensor,
    upstream: tl.tensor, means: tl.tensor, query_gradients: tl.tensor, spans: tl.tensor, count: tl.tensor,
    query_stride: tl.constexpr, key_stride: tl.constexpr, heads: tl.constexpr, width: tl.constexpr,
    padded: tl.constexpr, own: tl.constexpr, other: tl.constexpr,
) -> None:  # fmt: skip
    """It also leaves `means` for `_to_keys`: of the gradients of each query's weights, by those weights."""
    head = tl.program_id(0) % heads
    rows = tl.program_id(0) // heads * own + tl.arange(0, own)
    starts, stops, first, last = _spans(spans, rows, count)
    query = tiles.load(queries + head * width, rows, count, query_stride, width, padded)
    incoming = tiles.load(upstream + head * width, rows, count, heads * width, width, padded)
    attended = tiles.load(result + head * width, rows, count, heads * width, width, padded)
    normalizer = tl.load(normalizers + head * count + rows, rows < count, other=0.0)
    mean = tl.sum(incoming.to(tl.float32) * attended.to(tl.float32), 1)
    tl.store(means + head * count + rows, mean, rows < count)

    gradient = tl.zeros([own, padded], tl.float32)
    for start in range(tl.minimum(first, last), last, other):
        places = start + tl.arange(0, other)
        key = tiles.load(keys + head * width, places, last, key_stride, width, padded)
        value = tiles.load(values + head * width, places, last, key_stride, width, padded)
        weights = tl.exp2(_scores(query, key, places, starts, stops, width) - normalizer[:, None])
        to_scores = weights * (tl.dot(incoming, tl.trans(value)) - mean[:, None])
        gradient = tl.dot(to_scores.to(key.dtype), key, gradient)
    tiles.store(query_gradients + head * width, rows, count, query_stride, width, gradient * width**-0.5)


@triton.jit
def _to_keys(
    queries: tl.tensor, keys: tl.tensor, values: tl.tensor, normalizers: tl.tensor, upstream: tl.tensor,
    means: tl.tensor, key_gradients: tl.tensor, value_gradients: tl.tensor, spans: tl.tensor, count: tl.tensor,
    query_count: tl.tensor,
    query_stride: tl.constexpr, key_stride: tl.constexpr, heads: tl.constexpr, width: tl.constexpr,
    padded: tl.constexpr, own: tl.constexpr, other: tl.constexpr,
) -> None:  # fmt: skip
    head = tl.program_id(0) % heads
    rows = tl.program_id(0) // heads * own + tl.arange(0, own)
    starts, stops, first, last = _spans(spans, rows, count)
    key = tiles.load(keys + head * width, rows, count, key_stride, width, padded)
    value = tiles.load(values + head * width, rows, count, key_stride, width, padded)

    to_key = tl.zeros([own, padded], tl.float32)
    to_value = tl.zeros([own, padded], tl.float32)
    for start in range(tl.minimum(first, last), last, other):
        places = start + tl.arange(0, other)
        query = tiles.load(queries + head * width, places, last, query_stride, width, padded)
        incoming = tiles.load(upstream + head * width, places, last, heads * width, width, padded)
        normalizer = tl.load(normalizers + head * query_count + places, places < last, other=0.0)
        mean = tl.load(means + head * query_count + places, places < last, other=0.0)
        weights = tl.exp2(_scores(key, query, places, starts, stops, width) - normalizer[None, :])
        to_value = tl.dot(weights.to(incoming.dtype), incoming, to_value)
        to_scores = weights * (tl.dot(value, tl.trans(incoming)) - mean[None, :])
        to_key = tl.dot(to_scores.to(query.dtype), query, to_key)
    tiles.store(key_gradients + head * width, rows, count, key_stride, width, to_key * width**-0.5)
    tiles.store(value_gradients + head * width, rows, count, key_stride, width, to_value)


def _split(projected: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Queries, keys and values, as views of one tensor [T, 3D], or of [T, D] and [S, 2D]."""
    if len(projected) > 1:
        return projected[0], *projected[1].chunk(2, dim=1)
    return projected[0].chunk(3, dim=1)


def _launch(kernel: Any, tokens: int, heads: int, *arguments: Any) -> None:
    queries, keys = arguments[:2]
    width = queries.size(1) // heads
    padded = max(16, triton.next_power_of_2(width))
    programs = heads * triton.cdiv(tokens, OWN)
    sizes = (queries.stride(0), keys.stride(0), heads, width, padded, OWN, OTHER)
    kernel[(programs,)](*arguments, *sizes, num_warps=WARPS, num_stages=STAGES)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, spans: Spans, heads: int, *projected: Tensor) -> Tensor:
        queries, keys, values = _split(projected)
        result = queries.new_empty(queries.shape)
        normalizers = queries.new_empty(heads, len(queries), dtype=torch.float32)
        arguments = (queries, keys, values, result, normalizers, spans.of_queries, len(queries))
        _launch(_forward, len(queries), heads, *arguments)
        ctx.spans = spans
        ctx.save_for_backward(result, normalizers, *projected)
        return result

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        result, normalizers, *projected = ctx.saved_tensors
        inputs = queries, keys, _ = _split(tuple(projected))
        gradients = tuple(torch.empty_like(each) for each in projected)
        to_queries, to_keys, to_values = _split(gradients)
        shared = (normalizers, upstream[0].contiguous(), torch.empty_like(normalizers))
        heads = len(normalizers)

        arguments = (*inputs, result, *shared, to_queries, ctx.spans.of_queries, len(queries))
        _launch(_to_queries, len(queries), heads, *arguments)
        arguments = (*inputs, *shared, to_keys, to_values, ctx.spans.of_keys, len(keys), len(queries))
        _launch(_to_keys, len(keys), heads, *arguments)
        return None, None, *gradients


def attend(spans: Spans, heads: int, *projected: Tensor) -> Tensor:
    """Queries, keys and values, as one projection [T, 3D] or as two, [T, D] and [S, 2D] -> [T, D]."""
    return _Attention.apply(spans, heads, *(each.contiguous() for each in projected))
