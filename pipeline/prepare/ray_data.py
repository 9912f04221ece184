"""A pass as a Ray Data pipeline: a datasource, `map_batches` over Arrow tables, and a datasink.

Ray Data fuses the three, so that no text passes through its object store or the driver.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import ray.data
from ray.data.block import BlockMetadata
from ray.data.datasource import Datasink, Datasource, ReadTask, WriteResult

from pipeline.storage.folder import StorageError

from . import ray_tasks
from .runner import Pass, Task
from .work_folder import WorkFolder

LOCAL_POLL_SECONDS, REMOTE_POLL_SECONDS = 1, 10


def _read_task(read: Callable[[Task], pa.Table], number: int, task: Task) -> ReadTask:
    def read_numbered() -> list[pa.Table]:
        table = read(task)
        return [table.append_column("task", pa.repeat(pa.scalar(number, pa.int32()), len(table)))]

    return ReadTask(read_numbered, BlockMetadata(None, None, None, None))


class TaskSource(Datasource):
    """One read task, and one block, for each of a pass's tasks."""

    def __init__(self, step: Pass, tasks: Mapping[int, Task]) -> None:
        super().__init__()
        self._name = step.source
        self._tasks = [_read_task(step.read, number, task) for number, task in tasks.items()]

    def get_name(self) -> str:
        return self._name

    def estimate_inmemory_data_size(self) -> None:
        """Told a size, Ray Data might split a task's block."""
        return None

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[ReadTask]:
        return self._tasks


class TaskSink(Datasink[dict[int, Any]]):
    def __init__(self, step: Pass) -> None:
        self._step = step
        self.receipts: dict[int, Any] = {}

    def write(self, blocks: Iterable[pa.Table], ctx: Any) -> dict[int, Any]:
        numbered = ((table["task"][0].as_py(), table) for table in blocks)
        return {number: self._step.finish(number, table.drop_columns("task")) for number, table in numbered}

    def on_write_complete(self, write_result: WriteResult[dict[int, Any]]) -> None:
        for receipts in write_result.write_returns:
            self.receipts |= receipts


def _named(name: str, transform: Callable[[pa.Table], pa.Table]) -> Callable[[pa.Table], pa.Table]:
    def call(table: pa.Table) -> pa.Table:
        return transform(table)

    call.__name__ = call.__qualname__ = name
    return call


def run_on_ray(step: Pass, tasks: Mapping[int, Task], progress: Callable[[int], None]) -> dict[int, Any]:
    with ray_tasks.executing():
        dataset = ray.data.read_datasource(TaskSource(step, tasks), override_num_blocks=len(tasks))
        for name, transform in step.transforms.items():
            dataset = dataset.map_batches(_named(name, transform), batch_format="pyarrow", batch_size=None)
        dataset.set_name(f"raymt-{step.name}")
        sink = TaskSink(step)
        with _counting_receipts(step, tasks, progress):
            dataset.write_datasink(sink)
    return sink.receipts


@contextmanager
def _counting_receipts(step: Pass, tasks: Mapping[int, Task], progress: Callable[[int], None]) -> Iterator[None]:
    """A datasink tells the driver nothing until its last write."""
    work, ended = WorkFolder(replace(step.work.folder, patient=False)), threading.Event()

    def count() -> None:
        while not ended.wait(LOCAL_POLL_SECONDS if work.folder.is_local else REMOTE_POLL_SECONDS):
            with suppress(StorageError):
                done = len(tasks.keys() & set(work.finished(step.name)))
                if not ended.is_set():
                    progress(done)

    threading.Thread(target=count, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
