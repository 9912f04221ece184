"""Trying a step on this worker's own hardware: does it compute what the eager step does?

A trial has models of its own and involves no other worker, so it cannot hang them, and leaves no trace in training.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..batch import Pair
from ..config import ModelConfig
from ..errors import describe_error
from ..training.ragged import RaggedPairs
from ..training.update import Accumulated, BaseUpdater, UpdateConfig
from ..transformer import Transformer
from .candidates import EAGER, Batches, Candidate, UpdateSample, batcher_for, build_updater, free_memory, layout_for

RATES = (2e-5, 1e-4)  # Of the two updates that are compared. They differ, so that a frozen rate shows.
MIN_BUDGET = 64
EMPTY_PAIR: Pair = ([], [])  # One token on each side.
# Meant to lie well above rounding; not yet calibrated on a GPU, where fp32 products are TF32.
LOSS_TOLERANCE = {torch.float32: 1e-3, torch.float16: 1e-3, torch.bfloat16: 5e-3}
GRADIENT_TOLERANCE = {torch.float32: 0.05, torch.float16: 0.05, torch.bfloat16: 0.15}
MOVEMENT_TOLERANCE = 0.1
LEAST_DESCENT, DESCENT_SLACK = 0.5, 0.02  # Of the eager step's cosine.
MASKED_TOKENS, HEAVY_DROPOUT = 8, 0.9  # About two units in five are then dropped for every token.


class Outcome(NamedTuple):
    budget: int  # At which it fitted into memory.
    failure: str | None = None


class _Difference(Exception):
    """More than rounding. NaN differs from everything."""


class _Learning(NamedTuple):
    """What two updates without dropout did."""

    losses: list[float]
    gradients: dict[str, Tensor]  # Of the first.
    descents: dict[str, float]  # In the first, the cosine between each parameter's move and minus its gradient.
    movement: float  # How far the weights have moved.


class Trial:
    def __init__(
        self, model: ModelConfig, config: UpdateConfig, workload: UpdateSample, budget: int, device: torch.device
    ) -> None:
        self.model, self.config = model, replace(config, alone=True)
        self.workload, self.budget, self.device = workload, budget, device

    def run(self, candidate: Candidate) -> Outcome:
        """Never raises: whatever goes wrong is the outcome's `failure`."""
        budget = self.budget
        while True:
            free_memory(self.device)
            try:
                with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                    self._check_learning(candidate, budget)
                    if self.model.dropout:
                        self._check_dropout(candidate)
                return Outcome(budget)
            except _Difference as difference:
                return Outcome(budget, str(difference))
            except torch.OutOfMemoryError as error:
                largest_update = max(int(lengths.sum(axis=1).max()) for lengths in self.workload.lengths)
                budget = min(budget, largest_update) // 2
                if budget < MIN_BUDGET:
                    return Outcome(budget, describe_error(error))
            except Exception as error:
                return Outcome(budget, describe_error(error))

    def _check_learning(self, candidate: Candidate, budget: int) -> None:
        """The first update's gradients in every shape, and then both updates."""
        layout = layout_for(candidate, self.model, self.workload, budget) if candidate.static else None
        pairs = [pair for group in self.workload.updates[0] for pair in group]
        first = [EMPTY_PAIR, *(pair for pair in pairs if not layout or layout.fits_every_shape(pair))]
        updates = [[first], self.workload.updates[-1]]

        def learn(updater: BaseUpdater) -> _Learning:
            return _learn(updater, [batcher_for(updater)(update, budget) for update in updates])

        expected = learn(self._updater(EAGER, self.model, self.config, self.workload, budget, dropout=False))
        updater = self._updater(candidate, self.model, self.config, self.workload, budget, dropout=False)
        if layout:
            for shape in layout.shapes:
                done = _accumulate(updater, replace(layout, shapes=(shape,)).batches([first]), 0)
                self._compare_losses([float(done.loss) / done.tokens], expected.losses[:1])
                self._compare_gradients(_gradients(updater.model), expected.gradients)
        found = learn(updater)
        self._compare_gradients(found.gradients, expected.gradients)
        _compare_moves(found, expected)
        self._compare_losses(found.losses, expected.losses)

    def _check_dropout(self, candidate: Candidate) -> None:
        """Two steps draw different masks, so it cannot be held to the eager step's. But its gradients show its own.

        A sublayer's output has no gradient in the units that the backward pass dropped for every token.
        If the forward pass dropped the same, the loss does not depend on their biases.
        """
        update, budget = [[EMPTY_PAIR] * MASKED_TOKENS], MIN_BUDGET
        model = replace(self.model, dropout=HEAVY_DROPOUT, word_dropout=0.0)
        config = replace(self.config, tokens_per_update=budget)  # Gradients that fp16 does not round to zero.
        workload = UpdateSample([update], [RaggedPairs.joined(update).lengths], longest=1)
        updater = self._updater(candidate, model, config, workload, budget, dropout=True)
        batches = batcher_for(updater)(update, budget)
        outputs = updater.model.sublayer_outputs()

        _accumulate(updater, batches, step=1)
        dropped_before = {name: _units_without_gradient(output) for name, output in outputs.items()}
        loss = float(_accumulate(updater, batches, step=2).loss)
        for name, output in outputs.items():
            dropped = _units_without_gradient(output)
            if dropped.equal(dropped_before[name]):
                raise _Difference(f"its dropout mask after {name} is the same in every step")
            output.bias.detach().add_(dropped, alpha=10.0)
        if not math.isclose(float(_accumulate(updater, batches, step=2).loss), loss, rel_tol=1e-5):
            raise _Difference("its backward pass drops other units than its forward pass")

    def _updater(
        self,
        candidate: Candidate,
        model: ModelConfig,
        config: UpdateConfig,
        workload: UpdateSample,
        budget: int,
        dropout: bool,
    ) -> BaseUpdater:
        """On fresh weights: the run's own may be zero-initialized, which would hide most of a wrong gradient."""
        free_memory(self.device)
        torch.manual_seed(0)
        with self.device:
            fresh = Transformer(model).train(dropout)
        updater = build_updater(candidate, fresh, config, workload, budget)
        updater.scale.clamp_(max=2.0**10)  # Training may skip an overflow in fp16; a trial cannot.
        return updater

    def _compare_losses(self, found: Sequence[float], expected: Sequence[float]) -> None:
        for ours, theirs in zip(found, expected, strict=True):
            if not math.isclose(ours, theirs, rel_tol=LOSS_TOLERANCE[self.config.dtype]):
                raise _Difference(f"its loss is {ours:.4f}, and the eager step's {theirs:.4f}")

    def _compare_gradients(self, found: dict[str, Tensor], expected: dict[str, Tensor]) -> None:
        """A gradient that is nearly zero is mostly rounding, so each is also allowed an error by the typical size."""
        typical = torch.stack([gradient.square().mean() for gradient in expected.values()]).median().sqrt()
        for name, gradient in expected.items():
            size = max(gradient.norm(), typical * gradient.numel() ** 0.5)
            error = float((found[name] - gradient).norm() / size)
            if not error <= GRADIENT_TOLERANCE[self.config.dtype]:
                raise _Difference(f"its gradient of {name} is {error:.0%} off the eager step's")


def _compare_moves(found: _Learning, expected: _Learning) -> None:
    """Each against its own gradient: Adam makes a full step of a gradient that is only rounding."""
    for name, descent in expected.descents.items():
        if not found.descents[name] >= min(descent, LEAST_DESCENT * descent) - DESCENT_SLACK:
            raise _Difference(f"it does not move {name} down its gradient")
    if not math.isclose(found.movement, expected.movement, rel_tol=MOVEMENT_TOLERANCE):
        raise _Difference(
            f"it moves the weights by {found.movement:.3g}, and the eager step by {expected.movement:.3g}"
        )


def _learn(updater: BaseUpdater, updates: Sequence[Batches]) -> _Learning:
    weights = updater.model.state_dict()
    before = {name: weight.clone() for name, weight in weights.items()}
    losses, gradients, descents = [], dict[str, Tensor](), dict[str, float]()
    for step, (batches, rate) in enumerate(zip(updates, RATES, strict=True)):
        done = _accumulate(updater, batches, step)
        losses.append(float(done.loss) / done.tokens)
        if step == 0:
            gradients = {name: gradient.clone() for name, gradient in _gradients(updater.model).items()}
        updater.apply(rate, done.tokens)
        if step == 0:
            descents = {name: _cosine(before[name] - weights[name], gradients[name]) for name in gradients}
    movement = nn.utils.get_total_norm([(weights[name] - before[name]).norm() for name in weights])
    return _Learning(losses, gradients, descents, float(movement))


def _accumulate(updater: BaseUpdater, batches: Batches, step: int) -> Accumulated:
    done = updater.accumulate(batches, step)
    if done.out_of_memory:
        raise torch.OutOfMemoryError("out of memory")
    return done


def _gradients(model: nn.Module) -> dict[str, Tensor]:
    return {name: parameter.grad for name, parameter in model.named_parameters() if parameter.grad is not None}


def _cosine(one: Tensor, other: Tensor) -> float:
    return float(nn.functional.cosine_similarity(one.flatten(), other.flatten(), dim=0, eps=1e-20))


def _units_without_gradient(output: nn.Linear) -> Tensor:
    """[D]. The bias's gradient alone may cancel to zero."""
    gradients = _gradients(output)
    return (gradients["bias"] == 0) & (gradients["weight"] == 0).all(dim=1)
