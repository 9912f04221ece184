"""What the passes ask of whatever runs them, and the plain runner that defines what Ray Data's must give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from .work_folder import Receipt, WorkFolder

# Runs a function on each item, and yields (index, result) in any order.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[tuple[int, Any]]]
ProgressCallback = Callable[[str, int, int | None], None]


def map_in_process(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """The plain mapper, which defines what `map_on_ray` must return."""
    return enumerate(map(function, items))


class RowBlock(Protocol):
    """Stored rows, of which a task reads a few."""

    @property
    def rows(self) -> int: ...

    @property
    def text_bytes(self) -> int: ...


Task = Sequence[Any]  # Of row blocks.


@dataclass(frozen=True)
class Pass:
    """Each task is read as one Arrow table, taken through the transforms, and written.

    A transform keeps every row and column. It marks the rows to drop in the column `problem`, which the writer counts.
    """

    name: str  # In the work folder.
    work: WorkFolder
    source: str  # In Ray's dashboard, as are the transforms' names.
    transforms: Mapping[str, Callable[[pa.Table], pa.Table]]
    read: Callable[[Task], pa.Table]
    write: Callable[[int, pa.Table], Any]  # Given the task's number, it returns the receipt.

    def finish(self, number: int, table: pa.Table) -> Any:
        receipt = self.write(number, table)
        self.work.write_receipt(self.name, number, receipt)
        return receipt


def _run_task(step: Pass, numbered: tuple[int, Task]) -> Any:
    number, task = numbered
    table = step.read(task)
    for transform in step.transforms.values():
        table = transform(table)
    return step.finish(number, table)


class TaskRunner:
    """Runs every task through a mapper."""

    def __init__(self, mapper: Mapper) -> None:
        self.map = mapper

    def run(self, step: Pass, tasks: Mapping[int, Task], progress: Callable[[int], None]) -> dict[int, Any]:
        """The receipts by task. `progress` is told how many of these tasks have finished."""
        numbers, receipts = list(tasks), {}
        for index, receipt in self.map(partial(_run_task, step), list(tasks.items())):
            receipts[numbers[index]] = receipt
            progress(len(receipts))
        return receipts

    def map_with_encoder(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """A mapper whose processes last, so that each loads a sentence encoder once."""
        return self.map(function, items)

    def unseen(self, paths: Sequence[str]) -> set[str]:
        """Those of the driver's local files that a task might not find."""
        return set()


def _with_receipt(function: Callable[[int, Any], Any], work: WorkFolder, step: str, numbered: tuple[int, Any]) -> Any:
    receipt = function(*numbered)
    work.write_receipt(step, numbered[0], receipt)
    return receipt


@dataclass(frozen=True)
class TaskScheduler:
    """Each method returns every task's receipt, in the tasks' order."""

    work: WorkFolder
    runner: TaskRunner
    progress: ProgressCallback
    resumed: bool

    def on_the_driver(self) -> "TaskScheduler":
        """For work that is soon done, or that shows its own progress."""
        return replace(self, runner=TaskRunner(map_in_process), progress=lambda *_: None)

    def with_encoder(self) -> "TaskScheduler":
        return replace(self, runner=TaskRunner(self.runner.map_with_encoder))

    def run(self, label: str, step: Pass, tasks: Sequence[Task], kind: type[Receipt]) -> list[Receipt]:
        receipts, left = self._resume(label, step.name, tasks, kind)
        for number in [number for number, task in left.items() if not task]:  # Ray Data would drop an empty table.
            receipts[number] = _run_task(step, (number, left.pop(number)))
        if left:
            before = len(receipts)
            receipts |= self.runner.run(step, left, lambda done: self.progress(label, before + done, len(tasks)))
        return [receipts[number] for number in range(len(tasks))]

    def map(
        self, label: str, step: str, function: Callable[[int, Any], Receipt], tasks: Sequence[Any], kind: type[Receipt]
    ) -> list[Receipt]:
        """For work that is not on tables. `function` is given a task's number and the task."""
        receipts, left = self._resume(label, step, tasks, kind)
        items = list(left.items())
        if items:
            for index, receipt in self.runner.map(partial(_with_receipt, function, self.work, step), items):
                receipts[items[index][0]] = receipt
                self.progress(label, len(receipts), len(tasks))
        return [receipts[number] for number in range(len(tasks))]

    def _resume(
        self, label: str, step: str, tasks: Sequence[Any], kind: type[Receipt]
    ) -> tuple[dict[int, Receipt], dict[int, Any]]:
        receipts = self.work.receipts(step, self.work.finished(step), kind) if self.resumed else {}
        left = {number: task for number, task in enumerate(tasks) if number not in receipts}
        if left:
            self.progress(label, len(receipts), len(tasks))
        return receipts, left
