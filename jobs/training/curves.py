"""Turning each step's loss into points of the curves, several steps at a time so that a GPU is rarely waited for."""

import math
import time
from typing import NamedTuple

import torch
from torch import Tensor

from model.errors import UserError

from .progress import Notice, Progress, Record, Supervisor
from .worker_group import WorkerGroup

DETAIL_EVERY = 10
MOST_SKIPPED_IN_A_ROW = 5


def diverged(step: int, symptom: str, dtype: torch.dtype) -> UserError:
    cure = "Lower train.learning_rate or raise train.warmup, and run with --overwrite."
    if dtype == torch.float16:
        cure = "fp16 may be overflowing: run again with train.precision=bf16 or fp32."
    return UserError(f"Training diverged at step {step}: {symptom}. Earlier checkpoints are intact. {cure}")


class Step(NamedTuple):
    number: int
    loss: Tensor  # Summed over this worker's tokens.
    gradient_norm: Tensor
    tokens: int  # Of all workers.
    rate: float


class Cost(NamedTuple):
    flops_per_token: int
    peak_flops: float  # A second, of all workers together.


class Curves:
    def __init__(
        self, group: WorkerGroup, supervisor: Supervisor, progress: Progress, dtype: torch.dtype, cost: Cost
    ) -> None:
        self.group, self.supervisor, self.progress, self.dtype = group, supervisor, progress, dtype
        self.cost = cost
        self.pending: list[Step] = []
        self._unsaved: list[Record] = []
        self.restart_clock()

    def restart_clock(self) -> None:
        self._since, self._tokens = time.monotonic(), 0

    def flush(self) -> None:
        """All workers call this at the same steps. A run that has diverged fails on all of them."""
        steps, self.pending = self.pending, []
        if not steps:
            return
        losses = self.group.sum(torch.stack([step.loss for step in steps]).tolist())
        norms = torch.stack([step.gradient_norm for step in steps]).tolist()
        self._tokens += sum(step.tokens for step in steps)
        for step, loss, norm in zip(steps, losses, norms, strict=True):
            if not math.isfinite(norm):
                self._skipped(step.number)
                continue
            self.progress.skipped_in_a_row = 0
            metrics = {"train_loss": loss / step.tokens}
            if step.number % DETAIL_EVERY == 0:
                metrics |= {"learning_rate": step.rate, "gradient_norm": norm}
                if self._tokens:
                    metrics |= self._throughput(self._tokens / (time.monotonic() - self._since))
                    self.restart_clock()
            self.add(step.number, metrics)

    def add(self, step: int, metrics: dict[str, float]) -> None:
        if self.group.is_main:
            self._unsaved.append(Record.now(step, metrics))
            self.supervisor.post(self._unsaved[-1])

    def take_unsaved(self) -> list[Record]:
        records, self._unsaved = self._unsaved, []
        return records

    def _throughput(self, tokens_per_second: float) -> dict[str, float]:
        flops = tokens_per_second * self.cost.flops_per_token
        share = flops / self.cost.peak_flops
        return {"tokens_per_second": tokens_per_second, "tflops": flops / 1e12, "share_of_peak": share}

    def _skipped(self, step: int) -> None:
        self.progress.skipped += 1
        self.progress.skipped_in_a_row += 1
        self.add(step, {"skipped_updates": self.progress.skipped})
        if self.progress.skipped_in_a_row >= MOST_SKIPPED_IN_A_ROW:
            raise diverged(step, f"the gradient was not finite {MOST_SKIPPED_IN_A_ROW} times in a row", self.dtype)
        if self.group.is_main:
            self.supervisor.post(Notice(f"Step {step} was skipped: its gradient was not finite."))
