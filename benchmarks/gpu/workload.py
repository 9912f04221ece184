"""What is measured: random ids in sentences of news-like lengths, bucketed into updates as the lanes do it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from model.config import BASE, BIG, ModelConfig
from model.cuda.candidates import Update, Workload
from model.learning.ragged import Ragged, RaggedPairs
from model.learning.schedule import OptimizerConfig
from model.learning.update import UpdateConfig
from pipeline.bucketing import bucket, padded_budget

Figures = dict[str, Any]

LANES, WINDOW = 8, 65_536
SAMPLED_UPDATES = 256  # As many as a run fits its shapes to.


class Sizes(NamedTuple):
    models: Mapping[str, ModelConfig]
    tokens: int  # Of an update on one GPU. On eight, each has one lane's.
    updates: int  # In a timed round.
    sentences: int  # To translate.

    @property
    def lane_tokens(self) -> int:
        return self.tokens // LANES


TOY = replace(BASE, vocab_size=200, encoder_layers=1, decoder_layers=1, d_model=32, d_ff=64, heads=2)
FULL = Sizes({"base": BASE, "big": BIG}, 25_000, 20, 3000)
SMALL = Sizes({"base": TOY, "big": replace(TOY, d_model=64)}, 2400, 2, 4)


def news_pairs(count: int, config: ModelConfig, seed: int = 0) -> RaggedPairs:
    """Log-normal lengths of about 28 tokens, with a long tail. A target is within about a fifth of its source's."""
    random = np.random.default_rng(seed)
    sources = random.lognormal(3.2, 0.55, count)
    sides = []
    for drawn in (sources, sources * random.lognormal(0.03, 0.2, count)):
        lengths = drawn.round().clip(1, config.max_length).astype(np.int64)
        sides.append(Ragged.end_to_end(random.integers(3, config.vocab_size, lengths.sum(), np.int32), lengths))
    return RaggedPairs(*sides)


def news_window(config: ModelConfig, tokens: int, seed: int = 0) -> list[RaggedPairs]:
    """Batches of similar lengths, shuffled."""
    pairs = news_pairs(WINDOW, config, seed)
    sources, targets = pairs.lengths
    batches = bucket(sources, targets, tokens, padded_budget(tokens))
    order = np.random.default_rng(seed).permutation(len(batches))
    return [pairs.take(batches[index]) for index in order]


def news_updates(count: int, config: ModelConfig, lane_tokens: int, lanes: int = LANES) -> list[Update]:
    batches: list[RaggedPairs] = []
    while len(batches) < count * lanes:
        batches += news_window(config, lane_tokens, seed=len(batches))
    return [batches[start : start + lanes] for start in range(0, count * lanes, lanes)]


def target_tokens(updates: Sequence[Update]) -> int:
    return sum(int(RaggedPairs.joined(update).lengths[1].sum()) for update in updates)


def workload_of(updates: Sequence[Update], config: ModelConfig) -> Workload:
    lengths = [RaggedPairs.joined(update).lengths for update in updates[:SAMPLED_UPDATES]]
    return Workload(updates[:2], lengths, config.max_length + 1)


def update_config(tokens: int, dtype: torch.dtype) -> UpdateConfig:
    return UpdateConfig(OptimizerConfig("adam", 1e-4, 1, "inverse_sqrt", 1), tokens, dtype=dtype)
