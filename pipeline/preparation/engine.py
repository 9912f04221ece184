"""What the passes ask of whatever runs them, and the plain runner that defines what Ray Data's must give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import pyarrow as pa

from .work import WorkFolder

# Runs a function on each item, and yields (index, result) in any order.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[tuple[int, Any]]]
Progress = Callable[[str, int, int | None], None]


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


def run_task(step: Pass, numbered: tuple[int, Task]) -> Any:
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
        for index, receipt in self.map(partial(run_task, step), list(tasks.items())):
            receipts[numbers[index]] = receipt
            progress(len(receipts))
        return receipts

    def unseen(self, paths: Sequence[str]) -> set[str]:
        """Those of the driver's local files that a task might not find."""
        return set()
