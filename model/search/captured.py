"""Searching batch after batch on a GPU, with a step that is captured once for each shape of batch."""

import logging
import math
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import torch

from ..batch import as_trained, source_side
from ..config import BIG, ModelConfig
from ..cuda.decoding import FixedDecoding
from ..cuda.graphs import Capture, Program, capture_for
from ..cuda.kernels import has_kernels
from ..cuda.working_copy import working_copy
from ..errors import describe_error
from ..hardware import autocast, check_device
from ..transformer import Transformer
from .engine import BATCH_TOKENS, EXTRA_TOKENS, MIN_COUNTED_TOKENS, Hypothesis, SearchConfig, SpecialTokens
from .fixed import FixedBeamSearch, FixedSampling, FixedSearch

log = logging.getLogger("raymt")

CHECKED_STEPS, TOLERANCE = 2, 0.05
MIN_ROWS, MIN_SOURCE_LENGTH = 8, 32
SMALL_BATCH = 0.25  # Of a full one.

_one_at_a_time = threading.Lock()  # A search works in tensors that are kept, and a process has one capture under way.


def decoding_batch_tokens(device: torch.device, config: ModelConfig = BIG) -> int:
    """A GPU is kept busy only by large batches. The cache of `big` takes up to 1 GB for each BATCH_TOKENS.

    A larger decoder, such as NLLB's, gets as many tokens as fill the same memory.
    """
    if device.type != "cuda":
        return BATCH_TOKENS
    tokens = BATCH_TOKENS * min(8, max(1, torch.cuda.get_device_properties(device).total_memory // (4 * 2**30)))
    times_big = math.ceil(config.decoder_layers * config.d_model / (BIG.decoder_layers * BIG.d_model))
    return max(1, tokens // times_big)


class BatchShape(NamedTuple):
    rows: int
    length: int  # Of the sources, with the end token.
    config: SearchConfig


class CapturedSearcher:
    """It reads the models' weights once, and keeps the graphs and caches of as many shapes as a full batch has room."""

    def __init__(self, models: Sequence[Transformer], dtype: torch.dtype, special: SpecialTokens) -> None:
        self.models, self.dtype, self.special = models, dtype, special
        self.device, self.config = models[0].device, models[0].config
        self.without_graphs = self.without_kernels = False
        self._checked_widths: set[int] = set()
        self._kept: dict[BatchShape, tuple[FixedSearch, Program]] = {}
        self._capture: Capture | None = None

    @torch.inference_mode()
    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig
    ) -> list[list[Hypothesis]]:
        """One batch. The keys are for sampling."""
        shape = self._rounded(len(sources), max(map(len, sources)) + 1, config)
        spare = shape.rows - len(sources)
        padding: list[list[int]] = [[]] * spare
        read, forced = zip(*(as_trained(ids, [], self.config) for ids in sources), strict=True)
        source = source_side([*read, *padding], self.config, shape.length).to(self.device)
        caps = [len(ids) + EXTRA_TOKENS for ids in sources] + [1] * spare
        with _one_at_a_time, autocast(self.device, self.dtype, cache=False):
            step: Program | None = None
            if shape in self._kept:
                search, step = self._kept[shape]
            else:
                search = self._new_search(shape)
            search.start(source, caps, [*keys, *[()] * spare])
            if self.config.forced_tag:
                search.force(torch.tensor(forced + forced[:1] * spare))
            step = step or self._captured(search.step)
            self._kept[shape] = search, step
            return search.finish(step)[: len(sources)]

    @cached_property
    def _working_copies(self) -> list[Transformer]:
        return [working_copy(model, self.dtype) for model in self.models]

    def _rounded(self, rows: int, length: int, config: SearchConfig) -> BatchShape:
        """A small batch leaves the GPU idle, so its padding is free. A large one is worth a capture of its own."""
        coarse = BatchShape(_power_of_two(rows, MIN_ROWS), _power_of_two(length, MIN_SOURCE_LENGTH), config)
        return coarse if self._share_of_full_batch(coarse) <= SMALL_BATCH else BatchShape(rows, length, config)

    def _share_of_full_batch(self, shape: BatchShape) -> float:
        tokens = shape.rows * max(MIN_COUNTED_TOKENS, shape.length)
        return tokens / shape.config.fitted(decoding_batch_tokens(self.device, self.config))

    def _new_search(self, shape: BatchShape) -> FixedSearch:
        if sum(self._share_of_full_batch(each) for each in (*self._kept, shape)) > 1:
            self._drop_graphs()
        config, positions = shape.config, shape.length + EXTRA_TOKENS
        kind = self._decoding_kind(config.width)
        cached = positions + 1 if self.config.forced_tag else positions
        members = [kind(model, shape.rows, shape.length, config.width, cached) for model in self._working_copies]
        search = FixedSampling if config.sampling else FixedBeamSearch
        return search(members, shape.rows, positions, config, self.special)

    def _drop_graphs(self) -> None:
        """All at once, since they share a stream."""
        self._kept.clear()
        self._capture = None

    def _decoding_kind(self, width: int) -> type[FixedDecoding]:
        """The kernels, once they have passed a check. Triton needs a C compiler, which a server may lack."""
        if self.without_kernels or not all(has_kernels(model.config, self.device, self.dtype) for model in self.models):
            return FixedDecoding
        try:
            from ..cuda.kernels.decoding import KernelDecoding

            if width not in self._checked_widths:
                for model in self._working_copies:
                    _check(KernelDecoding, model, width)
                self._checked_widths.add(width)
            return KernelDecoding
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            check_device(self.device)
            log.warning(f"Decoding without Triton's kernels, which is slower ({describe_error(error)}).")
            self.without_kernels = True
            return FixedDecoding

    def _captured(self, step: Program) -> Program:
        if self.without_graphs:
            return step
        try:
            self._capture = self._capture or capture_for(self.device)
            return self._capture([step])[0]
        except RuntimeError as error:
            self._drop_graphs()
            if isinstance(error, torch.OutOfMemoryError):
                raise
            check_device(self.device)
            log.warning(f"Decoding without CUDA graphs, which is slower: capturing failed ({describe_error(error)}).")
            self.without_graphs = True
            return step


def _power_of_two(size: int, least: int) -> int:
    return max(least, 2 ** math.ceil(math.log2(size)))


def _check(kind: type[FixedDecoding], model: Transformer, width: int) -> None:
    """Raises unless it computes the plain decoder's first steps, up to rounding."""
    config, device = model.config, model.device
    source = source_side([[config.start_id] * 40, []], config).to(device)
    rows, length = source.ids.shape
    decodings = [each(model, rows, length, width, CHECKED_STEPS) for each in (kind, FixedDecoding)]
    for decoding in decodings:
        decoding.start(source)
    for position in torch.arange(CHECKED_STEPS, device=device).split(1):
        tokens = (position + torch.arange(rows * width, device=device).view(rows, width)) % config.vocab_size
        for found, expected in zip(*(decoding.step(tokens, position) for decoding in decodings), strict=True):
            error = float((found - expected).float().norm() / expected.float().norm())
            if not error <= TOLERANCE:
                raise FloatingPointError(f"their logits are {error:.0%} off")
