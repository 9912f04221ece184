"""The runner that prepares data on Ray."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pipeline.prepare.runner import Pass, Task, TaskRunner
from pipeline.storage.uploads import is_uploaded

from .session import is_private

log = logging.getLogger("raymt")

ENCODER_BYTES = 3 * 2**30  # For a process with LaBSE, whose weights take 1.9 GB.


class RayTaskRunner(TaskRunner):
    """`start_ray` is not called before there is a task, so that a faulty corpus fails at once."""

    def __init__(self, start_ray: Callable[[], None]) -> None:
        super().__init__(self._map)
        self._start_ray = start_ray

    def run(self, step: Pass, tasks: Mapping[int, Task], progress: Callable[[int], None]) -> dict[int, Any]:
        self._start()
        from pipeline.prepare import ray_data

        return ray_data.run_on_ray(step, tasks, progress)

    def map_with_encoder(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """An actor for each GPU, or without any for each core, as memory allows."""
        self._start()
        from pipeline.prepare.ray_tasks import ActorPool, map_on_actors

        from .nodes import possible_nodes

        nodes = possible_nodes()  # Asking for a GPU makes an autoscaler start one.
        if gpus := sum(node.gpus for node in nodes):
            pool = ActorPool(gpus, has_gpus=True, actor_bytes=0)
        elif room := sum(int(min(node.cpus, node.memory / ENCODER_BYTES)) for node in nodes):
            pool = ActorPool(room, has_gpus=False, actor_bytes=ENCODER_BYTES)
        else:
            pool = ActorPool(1, has_gpus=False, actor_bytes=0)
        size = min(pool.size, len(items))
        log.info(f"Running the sentence encoder on {size} {'GPU' if gpus else 'CPU'}{'s' if size > 1 else ''}.")
        return map_on_actors(function, items, pool)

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
