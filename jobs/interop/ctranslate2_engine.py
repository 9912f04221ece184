"""Translating with CTranslate2, from a folder that `raymt export` wrote."""

import ctypes
import json
import logging
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from model.description import Traits, add_traits
from model.errors import UserError, check_format
from model.search.engine import (
    BATCH_TOKENS,
    EXTRA_TOKENS,
    Hypothesis,
    IdPair,
    SearchConfig,
    Weights,
    relative,
    streams_for,
)
from model.text.directions import Directions
from model.text.glossary import read_glossary_file
from model.text.tokenizer import Tokenizer
from model.translate.translator import Translator

from ..ray.session import usable_cores
from .weights import require

log = logging.getLogger("raymt")

CUBLAS = "libcublas.so.12"
FORMAT_VERSION = 1
MOST_OMISSIONS = 64  # For one sentence. A longer one has several words left out at a time.
DESCRIPTION = "raymt.json"
COMPUTE_TYPES = {"auto": "default", "fp32": "float32", "bf16": "bfloat16", "fp16": "float16", "int8": "int8"}


def _device() -> str:
    """CTranslate2's wheel loads cuBLAS 12 only at its first product, and PyTorch brings another version."""
    if not require("ctranslate2").get_cuda_device_count():
        return "cpu"
    try:
        ctypes.CDLL(CUBLAS)
    except OSError:
        log.warning(f"CTranslate2 runs on the CPU: for the GPU it needs {CUBLAS} on LD_LIBRARY_PATH.")
        return "cpu"
    return "cuda"


def read_export_description(folder: Path) -> dict[str, Any]:
    description: dict[str, Any] = json.loads((folder / DESCRIPTION).read_bytes())
    check_format(description, FORMAT_VERSION, folder / DESCRIPTION)
    return add_traits(description)


def load_ctranslate2(folder: Path, precision: str = "auto", threads: int | None = None) -> Translator:
    if precision not in COMPUTE_TYPES:
        raise UserError(f"Unknown precision {precision!r}. Choose one of: {', '.join(COMPUTE_TYPES)}.")
    threads = threads or usable_cores()
    options = {
        "device": _device(),
        "compute_type": COMPUTE_TYPES[precision],
        "inter_threads": streams_for(threads),
        "intra_threads": threads // streams_for(threads),
    }
    try:
        description = read_export_description(folder)
        traits = Traits.stored(description)
        model = require("ctranslate2").Translator(str(folder), **options)
    except (ValueError, RuntimeError) as error:
        raise UserError(
            f"CTranslate2 cannot load {folder} ({error}). Use another --precision, or export again."
        ) from error
    tokenizer = Tokenizer.load(folder)
    directions, glossaries = Directions.stored(description), read_glossary_file(folder)
    engine = CTranslate2Engine(model, tokenizer, description["max_length"], forced_tag=directions.source_tagged)
    return Translator(engine, tokenizer, directions, glossaries, **traits._asdict())


class CTranslate2Engine:
    def __init__(self, model: Any, tokenizer: Tokenizer, max_length: int, forced_tag: bool = False) -> None:
        """`model` is a `ctranslate2.Translator`, which takes and gives pieces."""
        self.model, self.tokenizer = model, tokenizer
        self.max_length, self.batch_tokens = max_length, BATCH_TOKENS
        self._forced = 1 if forced_tag else 0  # How many of a source's first tokens start the target instead.
        self._source_pieces, self._pieces = tokenizer.source.vocabulary(), tokenizer.vocabulary()
        self._ids = {piece: index for index, piece in enumerate(self._pieces)}

    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        """CTranslate2's own search: its length penalty is length to the power, and it stops sooner than ours."""
        if config.sampling:
            raise UserError("CTranslate2's samples would depend on the batch. Sample with --engine torch.")
        forced, spelled = self._forced, [[self._source_pieces[token] for token in ids] for ids in sources]
        results = self.model.translate_batch(
            [pieces[forced:] for pieces in spelled],
            target_prefix=[pieces[:forced] for pieces in spelled] if forced else None,
            max_batch_size=batch_tokens,
            batch_type="tokens",
            beam_size=config.beam,
            num_hypotheses=config.most_hypotheses,
            length_penalty=config.alpha,
            no_repeat_ngram_size=config.no_repeat_ngram,
            suppress_sequences=[[self._pieces[token]] for token in self.tokenizer.never_written],
            max_input_length=0,
            min_decoding_length=forced + 1,
            max_decoding_length=forced + max(map(len, sources), default=0) + EXTRA_TOKENS,
            return_scores=True,
        )
        caps = [len(ids) + EXTRA_TOKENS for ids in sources]
        return [
            [self._hypothesis(*each, cap, config.alpha) for each in zip(result.hypotheses, result.scores, strict=True)]
            for result, cap in zip(results, caps, strict=True)
        ]

    def _hypothesis(self, pieces: list[str], score: float, cap: int, alpha: float) -> Hypothesis:
        ids = [self._ids[piece] for piece in pieces[self._forced :]]
        log_probability = score * (len(pieces) + 1) ** alpha  # Its length counts the end token.
        return Hypothesis(score, ids[:cap], len(ids) >= cap, log_probability=log_probability)

    def evidence(self, pairs: Sequence[IdPair], batch_tokens: int) -> list[Weights]:
        """CTranslate2 does not show its heads' values. So each source word is left out in turn (Li et al. 2019)."""
        return [self._evidence(source, target, batch_tokens) for source, target in pairs]

    def _evidence(self, source: list[int], target: list[int], batch_tokens: int) -> Weights:
        forced = self._forced
        pieces = [self._source_pieces[token] for token in source[forced:]]
        starts = [
            at for at, piece in enumerate(pieces) if not at or not (piece[0].isalpha() and pieces[at - 1][-1].isalpha())
        ]
        stride = math.ceil(len(starts) / MOST_OMISSIONS)
        words = list(pairwise([*starts[::stride], len(pieces)]))
        unknown = self._source_pieces[self.tokenizer.source.unknown_id]
        sources = [pieces]
        for start, end in words:
            without_word = pieces[:start] + pieces[end:]
            sources.append(without_word or [unknown])  # CTranslate2 does not score an empty source.
        targets = [[self._pieces[token] for token in source[:forced] + target]] * len(sources)
        scored = self.model.score_batch(
            sources, targets, max_batch_size=batch_tokens, batch_type="tokens", max_input_length=0
        )
        whole, *without = np.array([result.log_probs[forced : forced + len(target)] for result in scored])
        lengths = [end - start for start, end in words]
        losses = np.repeat((whole - np.array(without)).T / lengths, lengths, axis=1)
        return relative(np.pad(losses, ((0, 0), (forced, 0))))
