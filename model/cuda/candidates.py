"""The ways to run a training step, and how to set each one up."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from ..batch import Batch, Pair
from ..config import ModelConfig
from ..training.micro_batches import packed_batches, padded_batches
from ..training.update import BaseUpdater, UpdateConfig, Updater
from ..transformer import Transformer
from .shapes import FixedBatch, Integers, Layout, fit_layout
from .step import StaticUpdater

Update = Sequence[Sequence[Pair]]  # One worker's pairs, lane by lane.
Batches = Sequence[Batch | FixedBatch]
BatchBuilder = Callable[[Update, int], Batches]  # Given the budget.


@dataclass(frozen=True)
class Candidate:
    static: bool = False
    varlen: bool = False  # One row of sentences, over the Triton kernels, which leave nothing to compile.
    compiled: bool = False

    def __str__(self) -> str:
        if not self.static:
            kind = "eager"
        elif self.varlen:
            kind = "static"
        else:
            kind = "static masked"
        return f"compiled {kind}" if self.compiled else kind


EAGER, MASKED, KERNELS = Candidate(), Candidate(static=True), Candidate(static=True, varlen=True)


class UpdateSample(NamedTuple):
    """A sample of what one worker will be given."""

    updates: Sequence[Update]  # A few, none of them empty.
    lengths: Sequence[Integers]  # Of many updates, each [2, pairs], with the end tokens.
    longest: int  # Of any sentence in the corpus, with its end token.


def build_updater(
    candidate: Candidate, model: Transformer, config: UpdateConfig, workload: UpdateSample, budget: int
) -> BaseUpdater:
    config = replace(config, compile=candidate.compiled)
    if not candidate.static:
        return Updater(model, config)
    return StaticUpdater(model, config, layout_for(candidate, model.config, workload, budget))


def layout_for(candidate: Candidate, config: ModelConfig, workload: UpdateSample, budget: int) -> Layout:
    return fit_layout(config, workload.lengths, budget, workload.longest, candidate.varlen)


def batcher_for(updater: BaseUpdater) -> BatchBuilder:
    """Makes batches in the form that this updater takes, on any thread. It does not keep the updater alive."""
    config, on_gpu = updater.model.config, updater.model.device.type == "cuda"
    layout = updater.layout if isinstance(updater, StaticUpdater) else None

    def batcher(update: Update, budget: int) -> Batches:
        batches: Batches
        if layout:
            batches = layout.batches(update)
        else:
            make_batches = packed_batches if on_gpu else padded_batches
            batches = make_batches([list(group) for group in update], config, budget)
        return [batch.pin_memory() for batch in batches] if on_gpu else batches

    return batcher


def free_memory(device: torch.device) -> None:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()
