"""Attention for training on a CPU, over tokens laid out flat: [N, D] in place of [B, T, D].

oneDNN, which does the bf16 products, generates and keeps code for each shape that it meets, and B * T differs in
nearly every batch. N is B * T rounded up, so few shapes come up. And for sentences, PyTorch's fused attention is
slower on a CPU than the plain fp32 products below: ten times, in its bf16 backward pass.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

ROW_MULTIPLE = 64
FEWEST_KEYS = 16  # Over fewer values than a vector register holds, softmax is several times slower.


def flatten(x: Tensor, dtype: torch.dtype) -> Tensor:
    """[..., D] -> [N, D], filled up with zeros if its products will be in a half-width `dtype`."""
    x = x.flatten(0, -2)
    missing = -len(x) % ROW_MULTIPLE if dtype.itemsize == 2 else 0
    return nn.functional.pad(x, (0, 0, 0, missing)) if missing else x


def attend_flat(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, rotation: Tensor | None, heads: int
) -> Tensor:
    """`attend`, with any rotation, on flat inputs whose heads are joined. The mask [B, 1, T, S] gives the layout."""
    with torch.autocast("cpu", enabled=False):
        return _Attend.apply(queries, keys, values, mask, rotation, heads)


class _Layout(NamedTuple):
    """How flat tokens [N, H * K] become heads [B * H, `room`, K], in fp32 or more. Positions from T on hold zeros."""

    rows: int  # N
    sentences: int  # B
    heads: int  # H
    length: int  # T
    room: int

    def to_heads(self, x: Tensor) -> Tensor:
        new, width = x.new_zeros if self.room > self.length else x.new_empty, x.size(1) // self.heads
        result = new(self.sentences * self.heads, self.room, width, dtype=torch.promote_types(x.dtype, torch.float32))
        self._in_heads(result).copy_(self._in_flat(x))
        return result

    def to_flat(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        result = x.new_empty(self.rows, self.heads * x.size(2), dtype=dtype)
        self._in_flat(result).copy_(self._in_heads(x))
        result[self.sentences * self.length :].zero_()
        return result

    def turn(self, x: Tensor, angles: tuple[Tensor, Tensor], sign: int) -> None:
        """`positions.rotate` in place, and by whole rows, which vectorize where halves do not."""
        (cos, sin), swapped = angles, self._in_heads(x.roll(x.size(2) // 2, dims=2))
        self._in_heads(x).mul_(cos).addcmul_(swapped, sin, value=sign)

    def _in_flat(self, x: Tensor) -> Tensor:
        """Both views are [B, H, T, K]. One `as_strided` is several times cheaper than the three views it stands for."""
        (row, step), width = x.stride(), x.size(1) // self.heads
        strides = (self.length * row, width * step, row, step)
        return x.as_strided((self.sentences, self.heads, self.length, width), strides)

    def _in_heads(self, x: Tensor) -> Tensor:
        return x.as_strided(
            (self.sentences, self.heads, self.length, x.size(2)), (self.heads * x.stride(0), *x.stride())
        )


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, rotation: Tensor | None, heads: int
    ) -> Tensor:
        sentences, _, targets, sources = mask.shape
        asking = _Layout(queries.size(0), sentences, heads, targets, targets)
        asked = _Layout(keys.size(0), sentences, heads, sources, max(sources, FEWEST_KEYS))
        q, k, v = asking.to_heads(queries), asked.to_heads(keys), asked.to_heads(values)
        ctx.layouts, ctx.angles = (asking, asked), None
        if rotation is not None:
            sin, cos = rotation.chunk(2, dim=-1)
            ctx.angles = torch.cat([cos, cos], dim=-1), torch.cat([-sin, sin], dim=-1)
            asking.turn(q, ctx.angles, 1)
            asked.turn(k, ctx.angles, 1)
        if asked.room > sources:
            mask = nn.functional.pad(mask, (0, asked.room - sources), value=-torch.inf)
        scores = q.bmm(k.mT)
        by_sentence = scores.view(sentences, heads, targets, -1)
        torch.add(mask, by_sentence, alpha=q.size(2) ** -0.5, out=by_sentence)
        weights = scores.softmax(dim=2)
        ctx.save_for_backward(q, k, v, weights)
        return asking.to_flat(weights.bmm(v), queries.dtype)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        (q, k, v, weights), (asking, asked), dtype = ctx.saved_tensors, ctx.layouts, upstream[0].dtype
        of_result = asking.to_heads(upstream[0])
        of_scores = torch._softmax_backward_data(of_result.bmm(v.mT), weights, 2, q.dtype).mul_(q.size(2) ** -0.5)
        of_q, of_k, of_v = of_scores.bmm(k), of_scores.mT.bmm(q), weights.mT.bmm(of_result)
        if ctx.angles:
            asking.turn(of_q, ctx.angles, -1)
            asked.turn(of_k, ctx.angles, -1)
        return asking.to_flat(of_q, dtype), asked.to_flat(of_k, dtype), asked.to_flat(of_v, dtype), None, None, None
