"""What the cluster has or could have, and how many workers of what size to ask of it."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

from model.errors import UserError

from .internals.kuberay import in_kuberay_pod, kuberay_config

LAUNCHER_CONFIG = "~/ray_bootstrap_config.yaml"  # `ray up` leaves it on the head, with each node type's resources.
MOST_NODES_OF_A_TYPE = 1024  # A KubeRay group without `maxReplicas` may have two billion.

WorkerCount = Literal["auto"] | int | tuple[int, int]


class NodeResources(NamedTuple):
    cpus: int
    gpus: int
    memory: float = math.inf  # Bytes.


@dataclass(frozen=True)
class WorkerRequest:
    fewest: int
    most: int
    gpu: bool
    cpus_each: int

    def __str__(self) -> str:
        count = self.most if self.fewest == self.most else f"{self.fewest} to {self.most}"
        return f"{count} {'GPU' if self.gpu else 'CPU'} worker{'s' if self.most > 1 else ''}"


def _autoscaler_config() -> dict[str, Any]:
    if in_kuberay_pod():
        return kuberay_config()
    path = Path(os.path.expanduser(LAUNCHER_CONFIG))
    return (yaml.safe_load(path.read_text()) if path.is_file() else None) or {}


def launchable_nodes() -> list[NodeResources]:
    """Every node that the autoscaler may have running at once, if this is the head under `ray up` or KubeRay."""
    config = _autoscaler_config()
    heads, workers = [], []
    for name, kind in config.get("available_node_types", {}).items():
        resources = kind.get("resources") or {}
        node = NodeResources(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)))
        if name == config.get("head_node_type"):
            heads.append(node)
        workers += [node] * min(kind.get("max_workers", 0), MOST_NODES_OF_A_TYPE)
    workers.sort(key=lambda node: (node.gpus, node.cpus), reverse=True)
    return heads + workers[: config.get("max_workers")]


def request_for(
    workers: WorkerCount,
    device: str,
    lanes: int,
    nodes: list[NodeResources],
    elastic: bool,
    worker_bytes: int = 1,
    threads: int | None = None,
) -> WorkerRequest:
    """`auto` takes a worker for each GPU or core, as lanes and memory allow: small processes beat threads."""
    gpus, cpus = sum(node.gpus for node in nodes), sum(node.cpus for node in nodes)
    gpu = device == "cuda" or (device == "auto" and gpus > 0)
    available = gpus if gpu else cpus
    if workers == "auto":
        room = gpus if gpu else sum(int(min(node.cpus / (threads or 1), node.memory / worker_bytes)) for node in nodes)
        most = max(1, min(room, lanes))
        workers = (1 if elastic else most, most)
    fewest, most = workers if isinstance(workers, tuple) else (workers, workers)
    if fewest > available:
        unit = "GPU" if gpu else "CPU"
        cure = "Set train.device=cpu" if gpu and not gpus else "Lower train.workers"
        raise UserError(
            f"Training needs {fewest} {unit}{'s' if fewest > 1 else ''}, one for each worker, and the"
            f" cluster can offer {available}. {cure}, or add machines."
        )
    if gpu:
        cpus_per_gpu = min(node.cpus // node.gpus for node in nodes if node.gpus)
        return WorkerRequest(fewest, most, gpu, cpus_each=min(1, cpus_per_gpu))
    fitting = (each for each in range(threads or cpus, 0, -1) if sum(node.cpus // each for node in nodes) >= most)
    return WorkerRequest(fewest, most, gpu, cpus_each=next(fitting, 1))
