"""On a private Ray, workers meet through a file.

PyTorch's TCP rendezvous listens on every interface without authentication, and asks DNS for its peers' names.
"""

import uuid
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig
from ray.train.torch.config import _TorchBackend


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
    @property
    def backend_cls(self) -> type:
        return _FileBackend
