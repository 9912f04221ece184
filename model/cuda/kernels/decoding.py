"""A step of a search over kernels. Reading memory bounds it, so attention reads only the slots that are written."""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...layers import Residual
from ..decoding import FixedDecoding
from . import tiles
from .layers import Normed, around

KEYS_AT_ONCE, WARPS, STAGES = 32, 1, 2
LOGITS_AT_ONCE = 4096


@triton.jit(do_not_specialize=["slots"], do_not_specialize_on_alignment=["last"])
def _attend(
    queries: tl.tensor, keys: tl.tensor, values: tl.tensor, mask: tl.tensor, last: tl.tensor, result: tl.tensor,
    slots: tl.tensor,
    beams: tl.constexpr, heads: tl.constexpr, width: tl.constexpr,
    sentence_stride: tl.constexpr, head_stride: tl.constexpr, beam_stride: tl.constexpr,
    padded_beams: tl.constexpr, padded: tl.constexpr, block: tl.constexpr,
) -> None:  # fmt: skip
    head, sentence = tl.program_id(0) % heads, (tl.program_id(0) // heads).to(tl.int64)
    rows, count = tl.arange(0, padded_beams), slots
    if last is not None:
        count = tl.load(last).to(tl.int32) + 1
    queries += sentence * sentence_stride + head * head_stride
    query = tiles.load(queries, rows, beams, beam_stride, width, padded)
    cache = (sentence * heads + head) * slots * width
    mask += (sentence * beams + tl.minimum(rows, beams - 1)[:, None]) * slots

    largest = tl.full([padded_beams], -1e30, tl.float32)
    total = tl.zeros([padded_beams], tl.float32)
    attended = tl.zeros([padded_beams, padded], tl.float32)
    for start in range(0, count, block):
        places = start + tl.arange(0, block)
        key = tiles.load(keys + cache, places, count, width, width, padded)
        value = tiles.load(values + cache, places, count, width, width, padded)
        scores = tl.dot(query, tl.trans(key)) * width**-0.5
        scores += tl.load(mask + places[None, :], places[None, :] < slots, other=-float("inf"))
        before, largest = largest, tl.maximum(largest, tl.max(scores, 1))
        weights, fading = tl.exp(scores - largest[:, None]), tl.exp(before - largest)
        total = total * fading + tl.sum(weights, 1)
        attended = tl.dot(weights.to(value.dtype), value, attended * fading[:, None])
    result += (sentence * beams * heads + head) * width
    tiles.store(result, rows, beams, heads * width, width, attended / total[:, None])


@triton.jit
def _log_sum_exp(logits: tl.tensor, result: tl.tensor, size: tl.constexpr, block: tl.constexpr) -> None:
    row = logits + tl.program_id(0).to(tl.int64) * size
    largest, total = tl.load(row).to(tl.float32), 0.0
    for start in range(0, size, block):
        columns = start + tl.arange(0, block)
        x = tl.load(row + columns, columns < size, other=-float("inf")).to(tl.float32)
        before, largest = largest, tl.maximum(largest, tl.max(x))
        total = total * tl.exp(before - largest) + tl.sum(tl.exp(x - largest))
    tl.store(result + tl.program_id(0), largest + tl.log(total))


class KernelDecoding(FixedDecoding):
    def _run_layers(self, x: Tensor, rotation: Tensor | None, slots: Tensor) -> Tensor:
        if self.model.config.norm == "pre":
            return super()._run_layers(x, rotation, slots)
        return super()._run_layers(Normed(x, x.to(self.model.compute_dtype)), rotation, slots).rounded

    def _around(self, connection: Residual, x: Any, sublayer: Callable[..., Tensor], *context: Tensor | None) -> Any:
        return around(connection, x, sublayer, *context)

    def _attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, last: Tensor | None = None
    ) -> Tensor:
        sentences, heads, beams, width = queries.shape
        result = queries.new_empty(sentences, beams, heads * width)
        padded_beams, padded = (max(16, triton.next_power_of_2(size)) for size in (beams, width))
        _attend[(sentences * heads,)](
            queries, keys, values, mask, last, result, keys.size(2),
            beams, heads, width, *queries.stride()[:3], padded_beams, padded, KEYS_AT_ONCE,
            num_warps=WARPS, num_stages=STAGES,
        )  # fmt: skip
        return result

    def _log_sum_exp(self, logits: Tensor) -> Tensor:
        result = logits.new_empty(logits.shape[:2], dtype=torch.float32)
        _log_sum_exp[(result.numel(),)](logits, result, logits.size(2), LOGITS_AT_ONCE)
        return result
