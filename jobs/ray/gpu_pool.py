"""Processes that each hold one of the cluster's GPUs. A Ray task with a GPU would start Python and CUDA every time."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import ray

from model.errors import UserError, last_line

Item = TypeVar("Item")
Result = TypeVar("Result")


class GpuWorker:
    def ready(self) -> None:
        """Returns once a machine has been found for it."""

    def call(self, function: Callable[[Item], Result], item: Item) -> Result | UserError:
        try:
            return function(item)
        except UserError as error:  # Returned, so that it reaches the user without Ray's wrapping.
            return error


class GpuPool:
    """Work goes only to the workers that have a GPU, so a machine that never comes holds nothing up."""

    def __init__(self, size: int) -> None:
        worker = ray.remote(GpuWorker).options(num_cpus=0, num_gpus=1, max_restarts=-1)
        self._workers: list[Any] = [worker.remote() for _ in range(size)]

    def wait(self, seconds: float) -> bool:
        """Whether a worker is ready by then."""
        return bool(ray.wait([_ready(worker) for worker in self._workers], timeout=seconds)[0])

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], attempts: int = 3
    ) -> Iterator[tuple[int, Result]]:
        """Each item's index and result, in the order that they finish."""
        waiting, idle, losses = deque(range(len(items))), list[Any](), Counter[int]()
        calls: dict[Any, tuple[Any, int | None]] = {_ready(worker): (worker, None) for worker in self._workers}
        while waiting or any(index is not None for _, index in calls.values()):
            [finished], _ = ray.wait(list(calls))
            worker, index = calls.pop(finished)
            try:
                outcome = ray.get(finished)
            except ray.exceptions.RayError as error:
                if index is None or losses[index] + 1 == attempts:
                    raise UserError(f"Work on a GPU failed ({last_line(error)}). See Ray's log.") from error
                losses[index] += 1
                waiting.appendleft(index)
                calls[_ready(worker)] = worker, None
            else:
                if isinstance(outcome, UserError):
                    raise outcome
                idle.append(worker)
                if index is not None:
                    yield index, outcome
            while idle and waiting:
                worker, index = idle.pop(), waiting.popleft()
                calls[worker.call.remote(function, items[index])] = worker, index

    def close(self) -> None:
        for worker in self._workers:
            ray.kill(worker)


def _ready(worker: Any) -> Any:
    return worker.ready.options(max_task_retries=-1).remote()
