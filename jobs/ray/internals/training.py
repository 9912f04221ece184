"""Ray Train: hooks into its controller, its placement groups, and a leaner trainer for a private Ray."""

import uuid
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.torch.config import _TorchBackend
from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError
from ray.train.v2._internal.execution.callback import ControllerCallback, WorkerGroupCallback
from ray.util.placement_group import PlacementGroup


def placement_groups() -> set[str]:
    """The ids of those that this job holds or waits for. Each ends with the job's own id."""
    job = ray.get_runtime_context().get_job_id()
    table = ray.util.placement_group_table()
    return {key for key, group in table.items() if key.endswith(job) and group["state"] != "REMOVED"}


def remove_placement_group(key: str) -> None:
    ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID.from_hex(key)))


def is_worker_death(error: Exception) -> bool:
    """Whether a worker's process or machine is gone. Its other errors are those that its code raised."""
    deaths = ray.exceptions.RayActorError, ray.exceptions.NodeDiedError
    return isinstance(error, WorkerHealthCheckFailedError) and isinstance(error.health_check_failure, deaths)


def controller_hooks(
    started: Callable[[Any], object], failed: Callable[[list[Exception]], object], resizing: Callable[[], object]
) -> Any:
    """A callback for Ray Train. Its controller calls `started` with its own handle, `failed` with the errors of a
    worker group, and `resizing` before it replaces one."""

    # Local, so that the controller gets it by value.
    class Hooks(ControllerCallback, WorkerGroupCallback):
        told = False  # While a machine is being preempted, every poll shows the same errors again.

        def after_controller_start(self, train_run_context: Any) -> None:
            started(ray.get_runtime_context().current_actor)

        def after_worker_group_start(self, worker_group: Any) -> None:
            self.told = False

        def after_worker_group_poll_status(self, status: Any) -> None:
            if status.errors and not self.told:
                self.told = True
                failed(list(status.errors.values()))

        def before_controller_execute_resize_decision(self, resize_decision: Any) -> None:
            resizing()

    return Hooks()


class PrivateTrainer(TorchTrainer):
    """Without two actors that would only take the workers' cores. One hands out datasets, which we read ourselves.
    The other cleans up after a dead controller: a private Ray ends with the run anyway, and has no dashboard for that
    actor to ask, so it would log a failure every second."""

    def _create_default_callbacks(self) -> list[Any]:
        unused = "DatasetsCallback", "PlacementGroupCleanerCallback"
        return [each for each in super()._create_default_callbacks() if type(each).__name__ not in unused]


class _FileBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        meeting_place = Path.home() / f"rendezvous-{uuid.uuid4().hex}"  # A private Ray has a temporary home.
        options = {
            "backend": backend_config.backend,
            "init_method": meeting_place.as_uri(),
            "world_size": len(worker_group),
            "timeout": timedelta(seconds=backend_config.timeout_s),
        }
        ranks = range(len(worker_group))
        ray.get([worker_group.execute_single_async(rank, _join, rank, options) for rank in ranks])


def _join(rank: int, options: dict[str, Any]) -> None:
    dist.init_process_group(rank=rank, **options)


class FileRendezvous(TorchConfig):
    """On a private Ray, workers meet through a file.

    PyTorch's TCP rendezvous listens on every interface without authentication, and asks DNS for its peers' names.
    """

    @property
    def backend_cls(self) -> type:
        return _FileBackend
