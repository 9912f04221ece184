"""Attention for training on a CPU, over tokens laid out flat: [N, D] in place of [B, T, D].

oneDNN, which does the bf16 products, generates and keeps code for each shape that it meets, and B * T differs in
nearly every batch. N is B * T rounded up, so few shapes come up. And for sentences, PyTorch's fused attention is
slower on a CPU than the plain fp32 products below: ten times, in its bf16 backward pass.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

ROW_MULTIPLE = 64
MIN_KEYS = 16  # Over fewer values than a vector register holds, softmax is several times slower.


def row_multiple(dtype: torch.dtype) -> int:
    """Only products in a half-width `dtype` go through oneDNN."""
    return ROW_MULTIPLE if dtype.itemsize == 2 else 1


def flatten(x: Tensor, dtype: torch.dtype) -> Tensor:
    """[..., D] -> [N, D], padded with zeros to the rows that suit products in `dtype`."""
    x = x.flatten(0, -2)
    missing = -len(x) % row_multiple(dtype)
    return nn.functional.pad(x, (0, 0, 0, missing)) if missing else x


def attend_flat(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, rotation: Tensor | None, heads: int
) -> Tensor:
    """`attend`, with any rotation, on flat inputs whose heads are joined. The mask [B, 1, T, S] gives the layout."""
    with torch.autocast("cpu", enabled=False):
        return _FlatAttention.apply(queries, keys, values, mask, rotation, heads)


class _Layout(NamedTuple):
    """How flat tokens [N, H * K] become heads [B * H, `room`, K], in fp32 or more. Positions from T on hold zeros."""

    rows: int  # N
    sentences: int  # B
    heads: int  # H
    length: int  # T
    room: int

    def to_heads(self, x: Tensor) -> Tensor:
        new = x.new_zeros if self.room > self.length else x.new_empty
        width = x.size(1) // self.heads
        result = new(self.sentences * self.heads, self.room, width, dtype=torch.promote_types(x.dtype, torch.float32))
        self._in_heads(result).copy_(self._in_flat(x))
        return result

    def to_flat(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        result = x.new_empty(self.rows, self.heads * x.size(2), dtype=dtype)
        self._in_flat(result).copy_(self._in_heads(x))
        result[self.sentences * self.length :].zero_()
        return result

    def rotate(self, x: Tensor, angles: tuple[Tensor, Tensor], sign: int) -> None:
        """`positions.rotate` in place, and by whole rows, which vectorize where halves do not."""
        cos, sin = angles
        swapped = self._in_heads(x.roll(x.size(2) // 2, dims=2))
        self._in_heads(x).mul_(cos).addcmul_(swapped, sin, value=sign)

    def _in_flat(self, x: Tensor) -> Tensor:
        """Both views are [B, H, T, K]. One `as_strided` is several times cheaper than the three views it stands for."""
        row, step = x.stride()
        width = x.size(1) // self.heads
        strides = (self.length * row, width * step, row, step)
        return x.as_strided((self.sentences, self.heads, self.length, width), strides)

    def _in_heads(self, x: Tensor) -> Tensor:
        return x.as_strided(
            (self.sentences, self.heads, self.length, x.size(2)), (self.heads * x.stride(0), *x.stride())
        )


class _FlatAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, rotation: Tensor | None, heads: int
    ) -> Tensor:
        sentences, _, targets, sources = mask.shape
        q_layout = _Layout(queries.size(0), sentences, heads, targets, targets)
        kv_layout = _Layout(keys.size(0), sentences, heads, sources, max(sources, MIN_KEYS))
        q, k, v = q_layout.to_heads(queries), kv_layout.to_heads(keys), kv_layout.to_heads(values)
        ctx.layouts, ctx.angles = (q_layout, kv_layout), None
        if rotation is not None:
            sin, cos = rotation.chunk(2, dim=-1)
            ctx.angles = torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)
            q_layout.rotate(q, ctx.angles, 1)
            kv_layout.rotate(k, ctx.angles, 1)
        if kv_layout.room > sources:
            mask = nn.functional.pad(mask, (0, kv_layout.room - sources), value=-torch.inf)
        scores = q.bmm(k.mT)
        by_sentence = scores.view(sentences, heads, targets, -1)
        torch.add(mask, by_sentence, alpha=q.size(2) ** -0.5, out=by_sentence)
        weights = scores.softmax(dim=2)
        ctx.save_for_backward(q, k, v, weights)
        return q_layout.to_flat(weights.bmm(v), queries.dtype)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, weights = ctx.saved_tensors
        q_layout, kv_layout = ctx.layouts
        dtype = upstream[0].dtype
        grad_output = q_layout.to_heads(upstream[0])
        grad_scores = _softmax_backward(grad_output.bmm(v.mT), weights).mul_(q.size(2) ** -0.5)
        grad_q = grad_scores.bmm(k)
        grad_k = grad_scores.mT.bmm(q)
        grad_v = weights.mT.bmm(grad_output)
        if ctx.angles:
            q_layout.rotate(grad_q, ctx.angles, -1)
            kv_layout.rotate(grad_k, ctx.angles, -1)
        gradients = q_layout.to_flat(grad_q, dtype), kv_layout.to_flat(grad_k, dtype), kv_layout.to_flat(grad_v, dtype)
        return *gradients, None, None, None


def _softmax_backward(gradient: Tensor, weights: Tensor) -> Tensor:
    """Over the last dimension. PyTorch's kernel for it is private, so it may go."""
    if fused := getattr(torch, "_softmax_backward_data", None):
        return fused(gradient, weights, -1, weights.dtype)
    return weights * (gradient - (gradient * weights).sum(dim=-1, keepdim=True))
