"""Trying a way to run the step on this worker's own hardware: does it compute what the eager step does, and how fast?

A trial has a model of its own and involves no other worker, so it cannot hang them, and leaves no trace in training.
"""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from ..config import ModelConfig
from ..errors import describe_error
from ..learning.optimizer import gradients
from ..learning.update import BaseUpdater, UpdateConfig
from ..transformer import Transformer
from .candidates import EAGER, Batches, Candidate, Workload, batcher_for, build_updater, free_memory

T = TypeVar("T")

RATES = (2e-5, 1e-4)  # Of the two updates that are compared. They differ, so that a frozen rate shows.
TIMED_UPDATES = 8
SMALLEST_BUDGET = 64
# Meant to lie well above rounding; not yet calibrated on a GPU, where fp32 products are TF32.
LOSS_TOLERANCE = {torch.float32: 1e-3, torch.float16: 1e-3, torch.bfloat16: 5e-3}
GRADIENT_TOLERANCE = {torch.float32: 0.05, torch.float16: 0.05, torch.bfloat16: 0.15}
MOVEMENT_TOLERANCE = 0.1


class Outcome(NamedTuple):
    seconds: float = math.inf  # For an update.
    budget: int = 0  # At which it fitted into memory.
    failure: str | None = None


class _Results(NamedTuple):
    """Of two updates without dropout."""

    losses: list[float]
    gradients: dict[str, Tensor]  # Of the first, on the CPU.
    movement: float  # How far the weights have moved.


class Trial:
    def __init__(
        self, model: ModelConfig, config: UpdateConfig, workload: Workload, budget: int, device: torch.device
    ) -> None:
        self.model, self.config = model, replace(config, alone=True)
        self.workload, self.budget, self.device = workload, budget, device
        self._expected: _Results | None = None

    def run(self, candidate: Candidate, timed: bool = True) -> Outcome:
        """Never raises: whatever goes wrong is the outcome's `failure`."""
        try:
            with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                budget = self.budget
                if candidate != EAGER:
                    self._expected = self._expected or self._in_memory(self._results, EAGER)[0]
                    found, budget = self._in_memory(self._results, candidate)
                    if difference := _difference(found, self._expected, self.config.dtype):
                        return Outcome(failure=difference)
                return Outcome(*self._in_memory(self._seconds, candidate)) if timed else Outcome(budget=budget)
        except Exception as error:
            return Outcome(failure=describe_error(error))

    def _in_memory(self, work: Callable[[Candidate, int], T], candidate: Candidate) -> tuple[T, int]:
        """What `work` gives, and the budget that it needed."""
        budget = self.budget
        while True:
            free_memory(self.device)
            try:
                return work(candidate, budget), budget
            except torch.OutOfMemoryError:
                budget = min(budget, max(int(lengths.sum(axis=1).max()) for lengths in self.workload.lengths)) // 2
                if budget < SMALLEST_BUDGET:
                    raise

    def _updater(self, candidate: Candidate, budget: int, dropout: bool) -> BaseUpdater:
        """On fresh weights: the run's own may be zero-initialized, which would hide most of a wrong gradient."""
        torch.default_generator.manual_seed(0)
        model = Transformer(self.model).to(self.device).train(dropout)
        updater = build_updater(candidate, model, self.config, self.workload, budget)
        updater.scale.clamp_(max=2.0**10)  # Training may skip an overflow in fp16; a trial cannot.
        return updater

    def _results(self, candidate: Candidate, budget: int) -> _Results:
        updater = self._updater(candidate, budget, dropout=False)
        names, parameters = zip(*updater.model.named_parameters(), strict=True)
        before = [parameter.detach().clone() for parameter in parameters]
        losses, first = [], dict[str, Tensor]()
        for step, rate in enumerate(RATES):
            update = self.workload.updates[step % len(self.workload.updates)]
            losses.append(float(_learn(updater, batcher_for(updater)(update, budget), step, rate)[0]))
            first = first or {
                n: g.to("cpu", copy=True) for n, g in zip(names, gradients(list(parameters)), strict=True)
            }
        moved = [parameter.detach() - old for parameter, old in zip(parameters, before, strict=True)]
        return _Results(losses, first, float(torch.nn.utils.get_total_norm(moved)))

    def _seconds(self, candidate: Candidate, budget: int) -> float:
        updater = self._updater(candidate, budget, dropout=True)
        updates = [batcher_for(updater)(update, budget) for update in self.workload.updates[:TIMED_UPDATES]]
        for _ in range(2):  # The first round warms up.
            began = time.perf_counter()
            norms = [_learn(updater, batches, step, RATES[0])[1] for step, batches in enumerate(updates)]
            if not torch.stack(norms).isfinite().all():  # Which also waits for a GPU.
                raise FloatingPointError("its gradient is not finite")
        return (time.perf_counter() - began) / len(updates)


def _learn(updater: BaseUpdater, batches: Batches, step: int, rate: float) -> tuple[Tensor, Tensor]:
    """One update's loss for each token, and its gradient's norm."""
    done = updater.accumulate(batches, step)
    if done.out_of_memory:
        raise torch.OutOfMemoryError("out of memory")
    return done.loss / done.tokens, updater.apply(rate, done.tokens)


def _difference(found: _Results, expected: _Results, dtype: torch.dtype) -> str | None:
    """Where they differ by more than rounding. NaN differs from everything."""
    for ours, theirs in zip(found.losses, expected.losses, strict=True):
        if not math.isclose(ours, theirs, rel_tol=LOSS_TOLERANCE[dtype]):
            return f"its loss is {ours:.4f}, and the eager step's {theirs:.4f}"
    # A gradient that is nearly zero is mostly rounding, so each is also allowed an error by the typical size.
    typical = torch.stack([gradient.square().mean() for gradient in expected.gradients.values()]).median().sqrt()
    for name, gradient in expected.gradients.items():
        size = max(gradient.norm(), typical * gradient.numel() ** 0.5)
        error = float((found.gradients[name] - gradient).norm() / size)
        if not error <= GRADIENT_TOLERANCE[dtype]:
            return f"its gradient of {name} is {error:.0%} off the eager step's"
    if not math.isclose(found.movement, expected.movement, rel_tol=MOVEMENT_TOLERANCE):
        return f"it moves the weights by {found.movement:.3g}, and the eager step by {expected.movement:.3g}"
    return None
