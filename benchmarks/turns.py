"""Giving programs the machine in short turns, so that a drift in its speed falls on all alike."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import psutil


@dataclass
class Player:
    roots: Sequence[psutil.Process]  # With all their descendants.
    done: Callable[[], bool]
    turns: list[tuple[float, float]] = field(default_factory=list)  # By `time.time`.

    def signal(self, send: Callable[[psutil.Process], None]) -> None:
        for root in self.roots:
            with suppress(psutil.NoSuchProcess):
                for process in (root, *root.children(recursive=True)):
                    with suppress(psutil.NoSuchProcess):
                        send(process)

    def seconds(self, start: float, end: float) -> float:
        """How long it ran between two times."""
        return sum(max(0.0, min(end, last) - max(start, first)) for first, last in self.turns)


def take_turns(players: Sequence[Player], seconds: float) -> None:
    """Until all are done. Those whose turn it is not are stopped."""
    try:
        for player in players:
            player.signal(psutil.Process.suspend)
        while playing := [player for player in players if not player.done()]:
            for player in playing:
                player.signal(psutil.Process.resume)
                began = time.time()
                time.sleep(seconds)
                player.signal(psutil.Process.suspend)
                player.turns.append((began, time.time()))
    finally:
        for player in players:
            player.signal(psutil.Process.resume)
