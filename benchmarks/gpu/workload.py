"""What is measured: the sizes, and random ids in sentences of news-like lengths, bucketed as the lanes do it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from model.config import BASE, BIG, ModelConfig
from model.cuda.candidates import KERNELS, MASKED, Candidate, Update, UpdateSample
from model.cuda.kernels import has_kernels
from model.hardware import best_device, choose_dtype, micro_batch_tokens
from model.training.ragged import Ragged, RaggedPairs
from model.training.schedule import OptimizerConfig
from model.training.update import UpdateConfig
from pipeline.loader.bucketing import bucket, padded_budget

RUN = "acceptance"  # The name of the whole run, and of its folder.
LANES = 8
SAMPLED_UPDATES = 256  # As many as a run fits its shapes to.
WINDOW = 65_536


class Sizes(NamedTuple):
    models: Mapping[str, ModelConfig]
    tokens: int  # Of an update on one GPU. On eight, each has one lane's.
    timed_updates: int  # In a round.
    pairs: int  # Of the corpus.
    steps: int  # Between the checkpoints of the whole run.
    sentences: int  # To translate.
    learning_rate: float

    @property
    def lane_tokens(self) -> int:
        return self.tokens // LANES


TOY = replace(BASE, vocab_size=500, encoder_layers=1, decoder_layers=1, d_model=32, d_ff=64, heads=2, max_length=32)
FULL = Sizes(
    {"base": BASE, "big": BIG},
    tokens=25_000, timed_updates=16, pairs=60_000, steps=200, sentences=3000, learning_rate=4e-4,
)  # fmt: skip
SMALL = Sizes(
    {"base": TOY, "big": replace(TOY, d_ff=128)},
    tokens=400, timed_updates=2, pairs=2000, steps=40, sentences=20, learning_rate=5e-3,
)  # fmt: skip
SIZES = {"full": FULL, "small": SMALL}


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


def workload_of(updates: Sequence[Update], config: ModelConfig) -> UpdateSample:
    lengths = [RaggedPairs.joined(update).lengths for update in updates[:SAMPLED_UPDATES]]
    return UpdateSample(updates[:2], lengths, config.max_length + 1)


def update_config(tokens: int, dtype: torch.dtype) -> UpdateConfig:
    return UpdateConfig(OptimizerConfig("adam", 1e-4, 1, "inverse_sqrt", 1), tokens, dtype=dtype)


def static_step(config: ModelConfig) -> Candidate:
    """The one that a run should end up with on this device."""
    device = best_device()
    return KERNELS if has_kernels(config, device, choose_dtype("auto", device)) else MASKED


class Case:
    """One model, on updates of so many lanes. Its shapes are fitted to other updates than the timed ones."""

    def __init__(self, sizes: Sizes, preset: str, lanes: int = LANES, dtype: torch.dtype | None = None) -> None:
        self.model, self.device, tokens = sizes.models[preset], best_device(), lanes * sizes.lane_tokens
        self.name = f"{preset}, {tokens} tokens"
        self.update = update_config(tokens, dtype or choose_dtype("auto", self.device))
        self.budget = micro_batch_tokens(self.model, self.device, self.update.dtype)
        updates = news_updates(SAMPLED_UPDATES + sizes.timed_updates, self.model, sizes.lane_tokens, lanes)
        self.workload, self.timed = workload_of(updates, self.model), updates[SAMPLED_UPDATES:]
