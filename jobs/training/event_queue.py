"""The actor between the workers and the driver. `ray.train.report` would stall all workers for up to 2 s a call."""

import time
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from .progress import Record, Saved, Started
from .step_deaths import StepDeaths


class Died(NamedTuple):
    """Ray Train has seen a worker fail, and is about to start them all again."""

    cause: str
    gave_up_step: bool


class Failed(NamedTuple):
    """Starting again would not help."""

    message: str


class EventQueue:
    def __init__(self) -> None:
        self._events: list[object] = []
        self._stopping, self._posted = False, time.monotonic()
        self._budget: int | None = None
        self._steps = StepDeaths()
        self._running, self._saving = False, False
        self._controller: Any = None
        self._given_up = False

    def post(self, events: list[object]) -> bool:
        """Returns whether the driver wants training to stop."""
        self._events += events
        self._posted = time.monotonic()
        for event in events:
            if isinstance(event, Record):
                self._steps.trained()
            if isinstance(event, Started | Died):
                self._running = isinstance(event, Started)
            if isinstance(event, Saved | Died):
                self._saving = False
        return self._stopping

    def collect(self, stop: bool) -> tuple[list[object], float]:
        """The new events, and the seconds since anyone last called."""
        self._stopping = stop
        events, self._events = self._events, []
        return events, time.monotonic() - self._posted

    def micro_batch_tokens(self, at_most: int | None = None) -> int | None:
        """Remembers, for the workers that start next, that memory ran out."""
        if at_most:
            self._steps.clear_suspect()
        self._budget = min(filter(None, (self._budget, at_most)), default=None)
        return self._budget

    def ask_for_checkpoint(self) -> None:
        """The workers, if there are any, are about to be replaced."""
        self._saving, self._running = self._running, False

    def awaits_checkpoint(self) -> bool:
        return self._saving

    def exchange(self, events: list[object]) -> tuple[bool, bool]:
        """`post`, and also whether a checkpoint is awaited."""
        return self.post(events), self._saving

    def adopt(self, controller: Any) -> None:
        self._controller = controller
        if self._given_up:
            self.give_up()

    def give_up(self) -> None:
        """Ends Ray Train's controller, now or when it starts. Its workers go with it."""
        self._given_up = True
        if self._controller:
            ray.kill(self._controller)

    def trying(self, step: str, node: str) -> None:
        """A worker is about to run a step other than the eager one."""
        self._steps.trying(step, node)

    def nodes_of_suspect(self) -> set[str]:
        """Where a step runs that would be blamed for a death. Empty if no step would."""
        return self._steps.nodes

    def given_up_steps(self) -> dict[str, str]:
        return self._steps.given_up

    def report_death(self, cause: str, lost_node: bool) -> None:
        if lost_node:
            self._steps.clear_suspect()
        self.post([Died(cause, gave_up_step=self._steps.died(cause))])


def start_event_queue() -> Any:
    beside_driver = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(EventQueue).options(num_cpus=0, scheduling_strategy=beside_driver).remote()
