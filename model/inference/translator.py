"""Translating and scoring with our own decoder, by one model or an ensemble."""

from collections.abc import Sequence
from copy import copy
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from .. import limits
from ..batch import make_batch, source_side
from ..cpu.threads import side_by_side
from ..cuda.searcher import CapturedSearcher
from ..description import read_directions
from ..errors import UserError
from ..folder import load_folder
from ..hardware import autocast, best_device, decoding_batch_tokens, decoding_dtype, without_cudnn_attention
from ..text.directions import Direction, Directions
from ..text.glossary import read_glossary_file
from ..text.tokenizer import Tokenizer
from ..transformer import Transformer
from .alignment import Weights
from .beam import beam_search
from .cache import WIDEST_SHARED_CACHE, CachedDecoding, Decoding, EnsembleDecoding, WideDecoding, mean_probability
from .contributions import contributions
from .sampling import sample
from .search import BATCH_TOKENS, EXTRA_TOKENS, Hypothesis, SearchConfig, SpecialTokens, batches_by_length
from .text_translator import TextTranslator


class Translator(TextTranslator):
    def __init__(
        self,
        model: Transformer,
        tokenizer: Tokenizer,
        languages: Direction | Directions,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__(tokenizer, languages, model.config.max_length)
        self.model, self.dtype = model, dtype
        self.batch_tokens = decoding_batch_tokens(model.device)
        self._models = [model]
        self._special = SpecialTokens(tokenizer.start_id, tokenizer.end_id, tokenizer.never_written)
        self.searcher = CapturedSearcher([model], dtype, self._special) if model.device.type == "cuda" else None

    @classmethod
    def load(cls, folder: str | Path, precision: str = "auto") -> "Translator":
        """Open a model folder, on a GPU if there is one. Precision is auto, fp32, bf16 or fp16."""
        device = best_device()
        model, tokenizer, _ = load_folder(Path(folder))
        translator = cls(model.to(device), tokenizer, read_directions(Path(folder)), decoding_dtype(precision, device))
        translator.glossaries = read_glossary_file(Path(folder))
        return translator

    def ensemble(self, *others: "Translator") -> "Translator":
        """A translator that averages the next token's probabilities over this one's models and the others'."""
        together = copy(self)
        together._stand_ins = {}
        together._models = [model for member in (self, *others) for model in member._models]
        together.searcher = self.searcher and CapturedSearcher(together._models, self.dtype, self._special)
        for other in others:
            if not other.directions.covers(self.directions.trained) or other._interface() != self._interface():
                raise UserError(
                    "The models of an ensemble need the same languages and vocabulary."
                    " Train them on the same data, or with the same data.tokenizer."
                )
        return together

    def _interface(self) -> tuple[object, ...]:
        return self.tokenizer.source.vocabulary(), self.tokenizer.vocabulary(), self.directions.tagged

    @without_cudnn_attention()
    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        indices = batches_by_length([len(ids) for ids in sources], batch_tokens)
        batches = [([sources[index] for index in batch], [keys[index] for index in batch]) for batch in indices]
        if self.searcher and config.width <= WIDEST_SHARED_CACHE:
            found = [self.searcher.search(*batch, config) for batch in batches]
        elif self.model.device.type == "cpu":
            found = side_by_side(lambda batch: self._search(*batch, config), batches)
        else:
            found = [self._search(*batch, config) for batch in batches]
        results = dict(zip(chain(*indices), chain(*found), strict=True))
        return [results[index] for index in range(len(sources))]

    @torch.inference_mode()
    def _search(
        self, sources: list[list[int]], keys: list[tuple[int, ...]], config: SearchConfig
    ) -> list[list[Hypothesis]]:
        device, special = self.model.device, self._special
        source = source_side(sources, self.model.config).to(device)
        caps = torch.tensor([len(ids) + EXTRA_TOKENS for ids in sources], device=device)
        with autocast(device, self.dtype):
            kind = CachedDecoding if config.width <= WIDEST_SHARED_CACHE else WideDecoding
            members: list[Decoding] = [kind(model, source, config.width) for model in self._models]
            decoding: Decoding = EnsembleDecoding(members) if members[1:] else members[0]
            if config.sampling:
                return sample(decoding, caps, config, *special, keys)
            return beam_search(decoding, caps, config, *special)

    @without_cudnn_attention()
    def evidence(self, pairs: Sequence[tuple[list[int], list[int]]], batch_tokens: int) -> list[Weights]:
        def of_batch(rows: list[int]) -> list[Weights]:
            with autocast(self.model.device, self.dtype):
                of_models = [contributions(model, [pairs[row] for row in rows]) for model in self._models]
            return [np.mean(of_pair, axis=0) for of_pair in zip(*of_models, strict=True)]

        indices = batches_by_length([max(map(len, pair)) for pair in pairs], batch_tokens)
        found = side_by_side(of_batch, indices) if self.model.device.type == "cpu" else map(of_batch, indices)
        results = dict(zip(chain(*indices), chain(*found), strict=True))
        return [results[index] for index in range(len(pairs))]

    @without_cudnn_attention()
    @torch.inference_mode()
    def score(
        self, sources: Sequence[str], targets: Sequence[str], batch_tokens: int | None = None, first: int = 1
    ) -> list[tuple[float, int]]:
        """Each target's natural log-probability given its source, and its tokens, the end token counted in both."""
        pairs = list(zip(self.encode_sources(sources), self.tokenizer.encode(targets), strict=True))
        limits.check_scored((max(map(len, pair)) for pair in pairs), "tokens", first)
        totals = [0.0] * len(pairs)
        with autocast(self.model.device, self.dtype):
            for rows in batches_by_length([max(map(len, pair)) for pair in pairs], batch_tokens or BATCH_TOKENS):
                batch = make_batch([[pairs[row]] for row in rows], self.model.config).to(self.model.device)
                of_labels = [
                    model.logits(model(batch.source, batch.target).flatten(0, 1)[batch.real])
                    .log_softmax(dim=1, dtype=torch.float32)
                    .gather(1, batch.labels.unsqueeze(1))
                    for model in self._models
                ]
                sentences = mean_probability(of_labels).cpu().split([len(pairs[row][1]) + 1 for row in rows])
                for row, sentence in zip(rows, sentences, strict=True):
                    totals[row] = float(sentence.sum())
        return [(total, len(target) + 1) for total, (_, target) in zip(totals, pairs, strict=True)]
