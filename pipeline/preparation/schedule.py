"""Running those tasks of a pass that have no receipt yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from .engine import Pass, Progress, Task, TaskRunner, map_in_process, run_task
from .work import Receipt, WorkFolder


def _with_receipt(function: Callable[[int, Any], Any], work: WorkFolder, step: str, numbered: tuple[int, Any]) -> Any:
    receipt = function(*numbered)
    work.write_receipt(step, numbered[0], receipt)
    return receipt


@dataclass(frozen=True)
class Schedule:
    """Each method returns every task's receipt, in the tasks' order."""

    work: WorkFolder
    runner: TaskRunner
    progress: Progress
    resumed: bool

    def on_the_driver(self) -> "Schedule":
        """For work that is soon done, or that shows its own progress."""
        return replace(self, runner=TaskRunner(map_in_process), progress=lambda *_: None)

    def run(self, label: str, step: Pass, tasks: Sequence[Task], kind: type[Receipt]) -> list[Receipt]:
        receipts, left = self._resume(label, step.name, tasks, kind)
        for number in [number for number, task in left.items() if not task]:  # Ray Data would drop an empty table.
            receipts[number] = run_task(step, (number, left.pop(number)))
        if left:
            before = len(receipts)
            receipts |= self.runner.run(step, left, lambda done: self.progress(label, before + done, len(tasks)))
        return [receipts[number] for number in range(len(tasks))]

    def map(
        self, label: str, step: str, function: Callable[[int, Any], Receipt], tasks: Sequence[Any], kind: type[Receipt]
    ) -> list[Receipt]:
        """For work that is not on tables. `function` is given a task's number and the task."""
        receipts, left = self._resume(label, step, tasks, kind)
        if items := list(left.items()):
            for index, receipt in self.runner.map(partial(_with_receipt, function, self.work, step), items):
                receipts[items[index][0]] = receipt
                self.progress(label, len(receipts), len(tasks))
        return [receipts[number] for number in range(len(tasks))]

    def _resume(
        self, label: str, step: str, tasks: Sequence[Any], kind: type[Receipt]
    ) -> tuple[dict[int, Receipt], dict[int, Any]]:
        receipts = self.work.receipts(step, self.work.finished(step), kind) if self.resumed else {}
        if left := {number: task for number, task in enumerate(tasks) if number not in receipts}:
            self.progress(label, len(receipts), len(tasks))
        return receipts, left
