"""Our own engine: searching, aligning and scoring in PyTorch, by one model or an ensemble."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from typing import TypeVar

import numpy as np
import torch

from ..batch import as_trained, make_batch, source_side
from ..hardware import autocast, without_cudnn_attention
from ..text.tokenizer import Tokenizer
from ..transformer import Transformer
from .beam import beam_search
from .cache import (
    WIDEST_SHARED_CACHE,
    CachedDecoding,
    Decoding,
    EnsembleDecoding,
    ForcedDecoding,
    WideDecoding,
    mean_probability,
)
from .captured import CapturedSearcher, decoding_batch_tokens
from .constrained import constrained_search
from .contributions import contributions
from .engine import (
    EXTRA_TOKENS,
    Constraint,
    Hypothesis,
    IdPair,
    SearchConfig,
    SpecialTokens,
    Weights,
    batches_by_length,
    streams_for,
)
from .sampling import sample

WorkItem = TypeVar("WorkItem")
WorkResult = TypeVar("WorkResult")

# A new thread takes PyTorch's last setting, whichever thread made it. So it must not ask while that is lowered.
_THREAD_COUNT = threading.Lock()


class TorchEngine:
    """Several models are an ensemble, which averages the next token's probabilities.

    On a GPU it captures its searches as CUDA graphs, which keep the first weights that they saw, and their memory.
    Turn `capture` off for a model that is still being trained.
    """

    def __init__(
        self,
        models: Sequence[Transformer],
        tokenizer: Tokenizer,
        dtype: torch.dtype = torch.float32,
        capture: bool = True,
    ) -> None:
        self.models, self.dtype, self.capture = list(models), dtype, capture
        self._config = models[0].config
        self.max_length = self._config.max_length
        self.batch_tokens = decoding_batch_tokens(self.device, self._config)
        self._tokenizer = tokenizer
        self._special = SpecialTokens(tokenizer.start_id, tokenizer.end_id, tokenizer.never_written)
        self.searcher: CapturedSearcher | None = None
        if capture and self.device.type == "cuda":
            self.searcher = CapturedSearcher(self.models, dtype, self._special)

    @property
    def device(self) -> torch.device:
        return self.models[0].device

    def ensemble(self, others: Sequence["TorchEngine"]) -> "TorchEngine":
        models = [model for member in (self, *others) for model in member.models]
        return TorchEngine(models, self._tokenizer, self.dtype, self.capture)

    @without_cudnn_attention()
    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        indices = batches_by_length([len(ids) for ids in sources], batch_tokens)
        batches = [([sources[index] for index in batch], [keys[index] for index in batch]) for batch in indices]
        if self.searcher and config.width <= WIDEST_SHARED_CACHE:
            found = [self.searcher.search(*batch, config) for batch in batches]
        elif self.device.type == "cpu":
            found = _map_in_threads(lambda batch: self._search(*batch, config), batches)
        else:
            found = [self._search(*batch, config) for batch in batches]
        results = dict(zip(chain(*indices), chain(*found), strict=True))
        return [results[index] for index in range(len(sources))]

    @without_cudnn_attention()
    def search_constrained(
        self,
        sources: Sequence[list[int]],
        keys: Sequence[tuple[int, ...]],
        constraints: Sequence[Sequence[Constraint]],
        config: SearchConfig,
        batch_tokens: int,
    ) -> list[list[Hypothesis]]:
        """Few sentences need it, so it is not captured."""

        def of_batch(rows: list[int]) -> list[list[Hypothesis]]:
            return self._search([sources[row] for row in rows], [], config, [constraints[row] for row in rows])

        indices = batches_by_length([len(ids) for ids in sources], batch_tokens)
        found = _map_in_threads(of_batch, indices) if self.device.type == "cpu" else map(of_batch, indices)
        results = dict(zip(chain(*indices), chain(*found), strict=True))
        return [results[index] for index in range(len(sources))]

    @cached_property
    def _inside_word(self) -> list[bool]:
        """For each token, whether it goes on the word before it."""
        return [piece[0].isalnum() or piece.startswith("<0x") for piece in self._tokenizer.vocabulary()]

    @torch.inference_mode()
    def _search(
        self,
        sources: list[list[int]],
        keys: list[tuple[int, ...]],
        config: SearchConfig,
        constraints: list[Sequence[Constraint]] | None = None,
    ) -> list[list[Hypothesis]]:
        device, special = self.device, self._special
        read, forced = zip(*(as_trained(ids, [], self._config) for ids in sources), strict=True)
        source = source_side(read, self._config).to(device)
        caps = torch.tensor([len(ids) + EXTRA_TOKENS for ids in sources], device=device)
        with autocast(device, self.dtype):
            kind = CachedDecoding if config.width <= WIDEST_SHARED_CACHE else WideDecoding
            members: list[Decoding] = [kind(model, source, config.width) for model in self.models]
            decoding: Decoding = EnsembleDecoding(members) if len(members) > 1 else members[0]
            if self._config.forced_tag:
                decoding = ForcedDecoding(decoding, torch.tensor(forced, device=device).squeeze(1))
            if constraints:
                inside_word = torch.tensor(self._inside_word, device=device)
                return constrained_search(decoding, caps, config, special, constraints, inside_word)
            if config.sampling:
                return sample(decoding, caps, config, *special, keys)
            return beam_search(decoding, caps, config, *special)

    @without_cudnn_attention()
    def evidence(self, pairs: Sequence[IdPair], batch_tokens: int) -> list[Weights]:
        def of_batch(rows: list[int]) -> list[Weights]:
            with autocast(self.device, self.dtype):
                of_models = [contributions(model, [pairs[row] for row in rows]) for model in self.models]
            return [np.mean(of_pair, axis=0) for of_pair in zip(*of_models, strict=True)]

        indices = batches_by_length([max(map(len, pair)) for pair in pairs], batch_tokens)
        found = _map_in_threads(of_batch, indices) if self.device.type == "cpu" else map(of_batch, indices)
        results = dict(zip(chain(*indices), chain(*found), strict=True))
        return [results[index] for index in range(len(pairs))]

    @without_cudnn_attention()
    @torch.inference_mode()
    def score(self, pairs: Sequence[IdPair], batch_tokens: int) -> list[float]:
        """Each target's natural log-probability given its source, with the end token."""
        totals = [0.0] * len(pairs)
        with autocast(self.device, self.dtype):
            for rows in batches_by_length([max(map(len, pair)) for pair in pairs], batch_tokens):
                batch = make_batch([[as_trained(*pairs[row], self._config)] for row in rows], self._config)
                batch = batch.to(self.device)
                of_labels = [
                    model.logits(model(batch.source, batch.target).flatten(0, 1)[batch.real])
                    .log_softmax(dim=1, dtype=torch.float32)
                    .gather(1, batch.labels.unsqueeze(1))
                    for model in self.models
                ]
                sentences = mean_probability(of_labels).cpu().split([len(pairs[row][1]) + 1 for row in rows])
                for row, sentence in zip(rows, sentences, strict=True):
                    totals[row] = float(sentence.sum())
        return totals


def _map_in_threads(work: Callable[[WorkItem], WorkResult], items: Sequence[WorkItem]) -> list[WorkResult]:
    """Divides PyTorch's CPU threads among a few items at a time."""
    with _THREAD_COUNT:
        threads = torch.get_num_threads()
        streams = streams_for(threads)
        if streams > 1 and len(items) >= streams:
            try:
                with ThreadPoolExecutor(streams, "stream", torch.set_num_threads, (threads // streams,)) as pool:
                    return list(pool.map(work, items))
            finally:
                torch.set_num_threads(threads)
    return list(map(work, items))
