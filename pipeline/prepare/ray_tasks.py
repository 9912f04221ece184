"""Running Ray Data, and one function over a list of descriptors with it.

Ray Data's own readers split lines at carriage returns, give one large file to one task and reorder rows, so none of
them is used.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import ray.data
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from model.errors import UserError, last_line

TaskInput = TypeVar("TaskInput")
TaskResult = TypeVar("TaskResult")

# Ray Data would give up after 30 minutes without a finished task. Unpacking one huge file takes longer than that.
LONGEST_TASK_SECONDS = 24 * 3600


@contextmanager
def executing() -> Iterator[None]:
    """Datasets made meanwhile keep their blocks whole, and a task's message reaches the user without Ray's wrapping."""
    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = False
    context.target_max_block_size = None
    context.execution_no_progress_timeout_s = LONGEST_TASK_SECONDS
    context.raise_original_map_exception = True
    try:
        with ray.data.DataContext.current(context):
            yield
    except (RayError, ConnectionError) as error:
        if isinstance(error, RayTaskError) and isinstance(error.cause, UserError):
            raise error.cause from error
        raise UserError(f"A Ray task failed ({last_line(error)}). See Ray's log, then run again.") from error


def map_on_ray(
    function: Callable[[TaskInput], TaskResult], items: Sequence[TaskInput], gpus: int = 0
) -> Iterator[tuple[int, TaskResult]]:
    """Each item's index and result, in the order that they finish. A task is sent its own item alone."""

    def task(row: dict[str, Any]) -> dict[str, Any]:
        return {"id": row["id"], "result": cloudpickle.dumps(function(cloudpickle.loads(row["item"])))}

    rows = [{"id": index, "item": cloudpickle.dumps(item)} for index, item in enumerate(items)]
    with executing():
        for row in ray.data.from_items(rows, override_num_blocks=len(rows)).map(task, num_gpus=gpus).iter_rows():
            yield int(row["id"]), cloudpickle.loads(row["result"])
