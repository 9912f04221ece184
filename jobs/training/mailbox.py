"""The actor between the workers and the driver. `ray.train.report` would stall all workers for up to 2 s a call."""

import time
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .plan import Record, Saved, Started


class Died(NamedTuple):
    """Ray Train has seen a worker fail, and is about to start them all again."""

    cause: str


class Failed(NamedTuple):
    """Starting again would not help."""

    message: str


class Mailbox:
    def __init__(self) -> None:
        self._letters: list[object] = []
        self._stopping, self._posted = False, time.monotonic()
        self._budget: int | None = None
        self._tried, self._trained, self._deaths = False, False, 0
        self._eager_because: str | None = None
        self._running, self._saving = False, False
        self._controller: Any = None
        self._given_up = False

    def post(self, letters: list[object]) -> bool:
        """Returns whether the driver wants training to stop."""
        self._letters += letters
        self._posted = time.monotonic()
        for letter in letters:
            self._judge_the_step(letter)
            if isinstance(letter, Started | Died):
                self._running = isinstance(letter, Started)
            if isinstance(letter, Saved | Died):
                self._saving = False
        return self._stopping

    def collect(self, stop: bool) -> tuple[list[object], float]:
        """The new letters, and the seconds since anyone last called."""
        letters, self._letters, self._stopping = self._letters, [], stop
        return letters, time.monotonic() - self._posted

    def micro_batch_tokens(self, at_most: int | None = None) -> int | None:
        """Remembers, for the workers that start next, that memory ran out."""
        self._budget = min(filter(None, (self._budget, at_most)), default=None)
        return self._budget

    def ask_for_checkpoint(self) -> None:
        """The workers, if there are any, are about to be replaced."""
        self._saving, self._running = self._running, False

    def awaits_checkpoint(self) -> bool:
        return self._saving

    def exchange(self, letters: list[object]) -> tuple[bool, bool]:
        """`post`, and also whether a checkpoint is awaited."""
        return self.post(letters), self._saving

    def adopt(self, controller: Any) -> None:
        self._controller = controller
        if self._given_up:
            self.give_up()

    def give_up(self) -> None:
        """Ends Ray Train's controller, now or when it starts. Its workers go with it."""
        self._given_up = True
        if self._controller:
            ray.kill(self._controller)

    def trying(self) -> None:
        """The workers are about to run a step other than the eager one."""
        self._tried, self._trained = True, False

    def could_fall_back(self) -> bool:
        return self._tried and not self._eager_because

    def eager_because(self) -> str | None:
        """Why the workers that start next must try nothing, if they must not."""
        return self._eager_because

    def _judge_the_step(self, letter: object) -> None:
        """A CUDA error can cost a process its GPU for good, so only the next workers can fall back."""
        match letter:
            case Record():
                self._trained = True
            case Saved():
                self._deaths = 0
            case Died(cause):
                self._deaths += 1
                if self._tried and (not self._trained or self._deaths > 1):
                    self._eager_because = self._eager_because or cause


def start_mailbox() -> Any:
    beside_driver = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(Mailbox).options(num_cpus=0, scheduling_strategy=beside_driver).remote()
