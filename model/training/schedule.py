"""The optimizer's settings, and the learning rate at each step."""

from dataclasses import dataclass
from typing import Literal

OptimizerName = Literal["adam", "muon"]
Schedule = Literal["inverse_sqrt", "linear"]

LONGEST_WARMUP = 0.25  # Of a time budget.


@dataclass(frozen=True)
class OptimizerConfig:
    name: OptimizerName
    learning_rate: float  # The peak, reached when warm-up ends.
    warmup: int
    schedule: Schedule
    steps: int
    weight_decay: float = 0.0
    clip_norm: float = 0.0  # 0 does not clip.
    timed_warmup: bool = False  # Whether warm-up also ends with its share of a time budget.

    def rate(self, step: int, time_used: float = 0.0) -> float:
        """The rate of update `step`, counted from 1. `linear` reaches 0 with the steps or with the time budget."""
        warm_by_time = time_used / LONGEST_WARMUP if self.timed_warmup else 0.0
        if self.schedule == "inverse_sqrt":
            return self.learning_rate * min(max(step / self.warmup, warm_by_time), (self.warmup / step) ** 0.5, 1)
        warmup = min(self.warmup, max(1, self.steps // 2))
        left = min((self.steps + 1 - step) / (self.steps + 1 - warmup), 1 - time_used)
        return self.learning_rate * max(0.0, min(max(step / warmup, warm_by_time), left))


def paper_peak_rate(d_model: int, warmup: int) -> float:
    """With this peak, `inverse_sqrt` is the paper's equation 3."""
    return (d_model * warmup) ** -0.5
