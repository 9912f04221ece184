"""The optimizer's settings, and the learning rate at each step."""

from dataclasses import dataclass
from typing import Literal

OptimizerName = Literal["adam", "muon"]
Schedule = Literal["inverse_sqrt", "linear"]


@dataclass(frozen=True)
class OptimizerConfig:
    name: OptimizerName
    learning_rate: float  # The peak, reached when warm-up ends.
    warmup: int
    schedule: Schedule
    steps: int
    weight_decay: float = 0.0
    clip_norm: float = 0.0  # 0 does not clip.

    def rate(self, step: int, time_used: float = 0.0) -> float:
        """The rate of update `step`, counted from 1. `linear` reaches 0 with the steps or with the time budget."""
        if self.schedule == "inverse_sqrt":
            return self.learning_rate * min(step / self.warmup, (self.warmup / step) ** 0.5)
        warmup = min(self.warmup, max(1, self.steps // 2))
        left = min((self.steps + 1 - step) / (self.steps + 1 - warmup), 1 - time_used)
        return self.learning_rate * max(0.0, min(step / warmup, left))


def paper_peak_rate(d_model: int, warmup: int) -> float:
    """With this peak, `inverse_sqrt` is the paper's equation 3."""
    return (d_model * warmup) ** -0.5
