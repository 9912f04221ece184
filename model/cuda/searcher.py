"""Searching batch after batch on a GPU, each with its step captured as a CUDA graph."""

import logging
from collections.abc import Callable, Sequence

import torch

from ..batch import source_side
from ..errors import describe_error
from ..hardware import autocast
from ..inference.search import EXTRA_TOKENS, Hypothesis, SearchConfig, SpecialTokens
from ..transformer import Transformer
from .graphs import Capture, Program, capture_for
from .search import FixedBeamSearch, FixedSampling, FixedSearch
from .working_copy import working_copy

log = logging.getLogger("raymt")


class CapturedSearcher:
    """Capturing costs about two eager steps, so each batch gets a graph of exactly its shape, and none is kept."""

    def __init__(self, new_capture: Callable[[torch.device], Capture] = capture_for) -> None:
        self.new_capture = new_capture
        self.failed = False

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
        for sources, keys in batches:
            source = source_side(sources, models[0].config).to(device)
            caps = [len(ids) + EXTRA_TOKENS for ids in sources]
            with autocast(device, dtype, cache=False):
                search: FixedSearch
                if config.sampling:
                    search = FixedSampling(models, source, caps, config, special, keys)
                else:
                    search = FixedBeamSearch(models, source, caps, config, special)
                results.append(search.finish(self._captured(search.step, device)))
            del search  # Before the next one takes its memory.
        return results

    def _captured(self, step: Program, device: torch.device) -> Program:
        try:
            return step if self.failed else self.new_capture(device)(step)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            log.warning(f"Decoding without CUDA graphs, which is slower: capturing failed ({describe_error(error)}).")
            self.failed = True
            return step
