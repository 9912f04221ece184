"""What every contestant is given, and what the benchmark needs to know of each."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from model.config import ModelConfig
from pipeline.shards import PreparedData

from .corpus import prepared

Command = Sequence[str | Path]

PADDED = 1.07  # Eole and JoeyNMT count padding in a batch's size, so they are asked for this much more.


@dataclass(frozen=True)
class Contest:
    work: Path
    model: ModelConfig
    cores: int
    bf16: bool
    tokens: int = 2048  # Real target tokens an update, as nearly as a contestant can be asked for them.
    steps: int = 100_000
    rate: float = 5e-4
    warmup: int = 100
    save_every: int = 100_000
    recipe: str = "multi30k"  # Whose corpus to train on.

    @property
    def data(self) -> PreparedData:
        return prepared(self.work, self.recipe)

    @property
    def pieces(self) -> Path:
        return self.work / self.recipe / "pieces"


class Contestant(ABC):
    name: str
    step_line = re.compile(r"^update of (\d+) tokens")  # Finds an update's real target tokens in a line of output.

    def processes(self, contest: Contest) -> int:
        """The cores are divided among this many."""
        return 1

    def lines_an_update(self, contest: Contest) -> int:
        return 1

    @abstractmethod
    def train(self, contest: Contest, out: Path) -> Command:
        """Write any settings into the empty folder `out`, and return the command that trains there."""


class Racer(Contestant):
    """A contestant whose checkpoints the benchmark can score."""

    @abstractmethod
    def translate(self, contest: Contest, out: Path, step: int) -> list[str]:
        """The validation set by greedy search, as plain text."""
