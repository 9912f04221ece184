"""Searching batch after batch on a GPU, each with its step captured as a CUDA graph."""

import logging
from collections.abc import Callable, Sequence

import torch

from ..batch import source_side
from ..errors import describe_error
from ..hardware import autocast
from ..inference.search import EXTRA_TOKENS, Hypothesis, SearchConfig, SpecialTokens
from ..transformer import Transformer
from .decoding import FixedDecoding
from .graphs import Capture, Program, capture_for
from .kernels import has_kernels
from .search import FixedBeamSearch, FixedSampling, FixedSearch
from .working_copy import working_copy

log = logging.getLogger("raymt")

CHECKED_STEPS, TOLERANCE = 2, 0.05


class CapturedSearcher:
    """Capturing costs about two eager steps, so each batch gets a graph of exactly its shape, and none is kept."""

    def __init__(self, new_capture: Callable[[torch.device], Capture] = capture_for) -> None:
        self.new_capture = new_capture
        self.failed = self.without_kernels = False
        self._checked_widths: set[int] = set()

    @torch.inference_mode()
    def search(
        self,
        models: Sequence[Transformer],
        dtype: torch.dtype,
        batches: Sequence[tuple[list[list[int]], list[tuple[int, ...]]]],
        config: SearchConfig,
        special: SpecialTokens,
    ) -> list[list[list[Hypothesis]]]:
        """A batch is its sources, and their keys for sampling."""
        models = [working_copy(model, dtype) for model in models]
        device, results = models[0].device, []
        with autocast(device, dtype, cache=False):
            kind = self._kind(models, config.width)
            for sources, keys in batches:
                source = source_side(sources, models[0].config).to(device)
                caps = [len(ids) + EXTRA_TOKENS for ids in sources]
                members = [kind(model, source, config.width, max(caps) + 1) for model in models]
                search: FixedSearch
                if config.sampling:
                    search = FixedSampling(members, caps, config, special, keys)
                else:
                    search = FixedBeamSearch(members, caps, config, special)
                results.append(search.finish(self._captured(search.step, device)))
                del search, members  # Before the next ones take their memory.
        return results

    def _kind(self, models: Sequence[Transformer], width: int) -> type[FixedDecoding]:
        """The kernels, once they have passed a check. Triton needs a C compiler, which a server may lack."""
        if self.without_kernels or not all(has_kernels(m.config, m.device, m.compute_dtype) for m in models):
            return FixedDecoding
        try:
            from .kernels.decoding import KernelDecoding

            if width not in self._checked_widths:
                for model in models:
                    _check(KernelDecoding, model, width)
                self._checked_widths.add(width)
            return KernelDecoding
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            log.warning(f"Decoding without Triton's kernels, which is slower ({describe_error(error)}).")
            self.without_kernels = True
            return FixedDecoding

    def _captured(self, step: Program, device: torch.device) -> Program:
        try:
            return step if self.failed else self.new_capture(device)(step)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            log.warning(f"Decoding without CUDA graphs, which is slower: capturing failed ({describe_error(error)}).")
            self.failed = True
            return step


def _check(kind: type[FixedDecoding], model: Transformer, width: int) -> None:
    """Raises unless it computes the plain decoder's first steps, up to rounding."""
    config, device = model.config, model.device
    source = source_side([[config.start_id] * 40, []], config).to(device)
    decodings = [each(model, source, width, CHECKED_STEPS) for each in (kind, FixedDecoding)]
    for position in torch.arange(CHECKED_STEPS, device=device).split(1):
        tokens = (position + torch.arange(2 * width, device=device).view(2, width)) % config.vocab_size
        for found, expected in zip(*(decoding.step(tokens, position) for decoding in decodings), strict=True):
            error = float((found - expected).float().norm() / expected.float().norm())
            if not error <= TOLERANCE:
                raise FloatingPointError(f"their logits are {error:.0%} off")
