"""The runner that prepares data on Ray."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pipeline.prepare.runner import Pass, Task, TaskRunner
from pipeline.storage.uploads import is_uploaded

from .session import is_private


class RayTaskRunner(TaskRunner):
    """`start_ray` is not called before there is a task, so that a faulty corpus fails at once."""

    def __init__(self, start_ray: Callable[[], None]) -> None:
        super().__init__(self._map)
        self._start_ray = start_ray

    def run(self, step: Pass, tasks: Mapping[int, Task], progress: Callable[[int], None]) -> dict[int, Any]:
        self._start()
        from pipeline.prepare import ray_data

        return ray_data.run_on_ray(step, tasks, progress)

    def unseen(self, paths: Sequence[str]) -> set[str]:
        if is_private():
            return set()
        self._start()
        from .nodes import unseen_by_some_node

        # A node that joins later may keep its copy of a job's working directory at another path.
        return unseen_by_some_node(paths) | set(filter(is_uploaded, paths))

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        self._start()
        from pipeline.prepare import ray_tasks

        return ray_tasks.map_on_ray(function, items)

    def _start(self) -> None:
        self._start_ray()
        from .nodes import keep_ray_data_off_gpu_machines

        keep_ray_data_off_gpu_machines()
