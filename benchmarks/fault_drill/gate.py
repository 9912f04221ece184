"""`python -m benchmarks.fault_drill.gate FOLDER ARGUMENTS` is `raymt ARGUMENTS`, which the drill can hold still.

Some stages take less than a second, so a fault at a random time would hardly ever land in them. A moment is therefore
named by the stage's number and the number of a request to the storage or to MLflow, and the command waits there.
"""

import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import requests

from jobs.cli import main as cli
from jobs.runs.stage import Stage
from pipeline.storage.folder import Folder, write_atomically


class Moment(NamedTuple):
    stage: int  # From 0. A sweep counts on through its variations.
    request: int


class Gate:
    """Both processes' side of it: three files in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._wanted, self._held, self._passed = folder / "wanted", folder / "held", folder / "passed"

    def close_at(self, moment: Moment) -> None:
        write_atomically(self._wanted, json.dumps(moment).encode())

    def open(self) -> None:
        self._wanted.unlink(missing_ok=True)

    def held(self) -> Moment | None:
        return _read(self._held)

    def release(self) -> None:
        self._held.unlink(missing_ok=True)

    def requests(self) -> Counter[int]:
        """How many each stage has made."""
        return Counter(map(int, self._passed.read_text().split()))

    def arrive(self, moment: Moment) -> None:
        with self._passed.open("a") as passed:
            print(moment.stage, file=passed)
        if (wanted := _read(self._wanted)) and moment >= wanted:
            self.open()
            write_atomically(self._held, json.dumps(moment).encode())
            while self._held.exists():
                time.sleep(0.02)


def _read(path: Path) -> Moment | None:
    with suppress(FileNotFoundError):
        return Moment(*json.loads(path.read_bytes()))
    return None


class Position:
    """Where the command's main thread is."""

    def __init__(self, gate: Gate) -> None:
        self.gate, self.stages_begun = gate, 0
        self.next: Moment | None = None

    def counting_stages(self, stage: Callable[..., None]) -> Callable[..., None]:
        def counted(*inputs: Any) -> None:
            self.next = Moment(self.stages_begun, 0)
            self.stages_begun += 1
            try:
                stage(*inputs)
            finally:
                self.next = None

        return counted

    def counting_requests(self, request: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(request)
        def counted(*arguments: Any, **options: Any) -> Any:
            if (now := self.next) and threading.current_thread() is threading.main_thread():
                self.next = Moment(now.stage, now.request + 1)
                self.gate.arrive(now)
            return request(*arguments, **options)

        return counted


def main() -> None:
    position = Position(Gate(Path(sys.argv.pop(1))))
    for stage in Stage:
        module, name = import_module(f"jobs.stages.{stage}"), f"{stage}_stage"
        setattr(module, name, position.counting_stages(getattr(module, name)))
    with (
        patch.object(Folder, "_do", position.counting_requests(Folder._do)),
        patch.object(requests.Session, "send", position.counting_requests(requests.Session.send)),
    ):
        cli.main()


if __name__ == "__main__":
    main()
