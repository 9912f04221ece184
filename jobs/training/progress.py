"""How far training has come, and the events that the loop tells whoever watches it. Light enough for any process."""

import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.loader.lanes import Cursor

from .config import TrainConfig


class Validation(NamedTuple):
    step: int
    bleu: float  # Like the loss, the mean over the directions.
    loss: float  # Per token, without smoothing.

    @property
    def merit(self) -> tuple[float, float]:
        return self.bleu, -self.loss


@dataclass
class Progress:
    """With the weights and the optimizer's tensors, all that resuming needs."""

    step: int = 0
    cursors: list[Cursor] = field(default_factory=list)
    validations: list[Validation] = field(default_factory=list)
    seconds: float = 0.0
    tokens: int = 0
    skipped: int = 0
    skipped_in_a_row: int = 0
    workers: int = 0
    nodes: int = 0
    hardware: str = ""  # Of one worker.

    def ended_by(self, config: TrainConfig) -> str | None:
        """The setting that ends training here, if any does. A run always ends on a validation."""
        if not self.validations or self.validations[-1].step != self.step:
            return None
        if self.step >= config.optimizer.steps:
            return "train.steps"
        if config.minutes and self.seconds >= 60 * config.minutes:
            return "train.minutes"
        best = max(self.validations, key=lambda validation: validation.merit)
        if config.patience and sum(validation.step > best.step for validation in self.validations) >= config.patience:
            return "train.patience"
        return None


class Record(NamedTuple):
    """Points of the run's curves."""

    step: int
    time: float
    metrics: dict[str, float]

    @classmethod
    def now(cls, step: int, metrics: dict[str, float]) -> "Record":
        return cls(step, time.time(), metrics)


class Started(NamedTuple):
    step: int
    seconds: float  # Of earlier training.
    workers: int
    description: str


class Samples(NamedTuple):
    step: int
    rows: list[tuple[str, str, str]]  # Source, reference, translation.


class Saved(NamedTuple):
    step: int


class Notice(NamedTuple):
    text: str


Event = Record | Started | Samples | Saved | Notice


class Supervisor:
    """The loop's view of the world outside. This one ignores it and never interrupts."""

    def post(self, event: Event) -> None:
        """Called on rank 0. Must not block."""

    def wants_stop(self) -> bool:
        """Asked of rank 0 at every step. Must not block."""
        return False

    def wants_checkpoint(self) -> bool:
        """Asked of rank 0 at every step. Must not block."""
        return False

    def preempted(self) -> bool:
        """Whether a machine is newly about to be taken away. Asked of all ranks together, every few seconds."""
        return False

    def trying(self, step: str) -> AbstractContextManager[object]:
        """Entered by all ranks around the trial and the making of a step, which may hang or kill them."""
        return nullcontext()
