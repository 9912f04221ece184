"""Averaging checkpoints (section 6.1 of the paper), reading one at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from torch import Tensor

from .checkpoints import WEIGHTS, Checkpoints, Damaged


class AveragedWeights(NamedTuple):
    steps: list[int]
    weights: dict[str, Tensor]


def growing_averages(
    checkpoints: Checkpoints, steps: Sequence[int], warn: Callable[[str], None]
) -> Iterator[AveragedWeights]:
    """The mean of the last one of `steps`, then of the last two, and so on. Damaged checkpoints are left out."""
    total: dict[str, Tensor] = {}
    included: list[int] = []
    for step in sorted(steps, reverse=True):
        try:
            weights = checkpoints.tensors(step, WEIGHTS)
        except Damaged as damage:
            warn(f"The checkpoint of step {step} is damaged ({damage}), so it is not averaged.")
            continue
        for name in list(weights):
            total[name] = total[name].add_(weights.pop(name)) if included else weights.pop(name).double()
        included.insert(0, step)
        yield AveragedWeights(
            list(included), {name: (tensor / len(included)).float() for name, tensor in total.items()}
        )
