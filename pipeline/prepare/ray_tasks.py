"""Running Ray Data, and one function over a list of descriptors with it.

Ray Data's own readers split lines at carriage returns, give one large file to one task and reorder rows, so none of
them is used.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import ray.data
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from model.errors import UserError, last_line

TaskInput = TypeVar("TaskInput")
TaskResult = TypeVar("TaskResult")

# Ray Data would give up after 30 minutes without a finished task. Unpacking one huge file takes longer than that.
LONGEST_TASK_SECONDS = 24 * 3600


class ActorPool(NamedTuple):
    size: int
    has_gpus: bool  # Each actor holds one GPU, or else one CPU.
    actor_bytes: int  # Of memory.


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
        return _answer(function, row)

    with executing():
        yield from _results(_questions(items).map(task, num_gpus=gpus))


def map_on_actors(
    function: Callable[[TaskInput], TaskResult], items: Sequence[TaskInput], pool: ActorPool
) -> Iterator[tuple[int, TaskResult]]:
    """As `map_on_ray`, in processes that last until the last item. No task feeds them, so they may take every CPU."""

    class SentenceEncoder:
        def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
            return _answer(function, row)

    with executing():
        if pool.has_gpus:  # The limits that keep the other passes off GPU machines would leave it none.
            options = ray.data.DataContext.get_current().execution_options
            options.resource_limits = options.resource_limits.copy(gpu=pool.size)
        answers = _questions(items).map(
            SentenceEncoder,
            compute=ray.data.ActorPoolStrategy(size=min(pool.size, len(items)), max_tasks_in_flight_per_actor=1),
            num_cpus=0 if pool.has_gpus else 1,
            num_gpus=1 if pool.has_gpus else 0,
            memory=pool.actor_bytes,
        )
        yield from _results(answers)


def _questions(items: Sequence[Any]) -> ray.data.Dataset:
    rows = [{"id": index, "item": cloudpickle.dumps(item)} for index, item in enumerate(items)]
    return ray.data.from_items(rows, override_num_blocks=len(rows))


def _answer(function: Callable[[Any], Any], row: dict[str, Any]) -> dict[str, Any]:
    return {"id": row["id"], "result": cloudpickle.dumps(function(cloudpickle.loads(row["item"])))}


def _results(answers: ray.data.Dataset) -> Iterator[tuple[int, Any]]:
    for row in answers.iter_rows():
        yield int(row["id"]), cloudpickle.loads(row["result"])
