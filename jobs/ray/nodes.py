"""Looking at the nodes of the Ray cluster that we are connected to."""

import logging
import math
import os
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from model.errors import UserError
from pipeline.storage.folder import Folder

from .capacity import NodeResources, launchable_nodes
from .gpus import Gpus, usable_gpus
from .session import is_private
from .shares import total

Answer = TypeVar("Answer")

log = logging.getLogger("raymt")

PROBE = ".probe"
PROBE_SECONDS, PING_SECONDS = 120, 20


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _others() -> list[dict[str, Any]]:
    here = ray.get_runtime_context().get_node_id()
    return [node for node in _alive() if node["NodeID"] != here]


def _ask(nodes: Sequence[dict[str, Any]], question: Callable[[], Answer]) -> list[Answer]:
    remote = ray.remote(num_cpus=0)(question)
    pinned = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes)
    return ray.get([remote.options(scheduling_strategy=strategy).remote() for strategy in pinned])


def all_answer(node_ids: Collection[str]) -> bool:
    """Whether these nodes are still there. Ray's own list can take half a minute to lose one."""
    ping = ray.remote(num_cpus=0, max_retries=0)(lambda: None)
    others = set(node_ids) - {ray.get_runtime_context().get_node_id()}
    places = (NodeAffinitySchedulingStrategy(node_id, soft=False) for node_id in others)
    try:
        ray.get([ping.options(scheduling_strategy=place).remote() for place in places], timeout=PING_SECONDS)
    except ray.exceptions.RayError:
        return False
    return True


def live_nodes() -> list[NodeResources]:
    """With the GPUs that their PyTorch can use."""
    nodes = []
    for node in _alive():
        offer = node["Resources"]
        gpus = int(offer.get("GPU", 0))
        if gpus and not is_private() and not _can_use_gpus(node["NodeID"], node["NodeManagerAddress"]):
            gpus = 0
        nodes.append(NodeResources(int(offer.get("CPU", 0)), gpus, offer.get("memory", 0)))
    return nodes


@cache
def _can_use_gpus(node_id: str, address: str) -> bool:
    there = NodeAffinitySchedulingStrategy(node_id, soft=False)
    probe = ray.remote(num_cpus=0, max_calls=1)(usable_gpus).options(scheduling_strategy=there)
    try:
        found: Gpus = ray.get(probe.remote(), timeout=PROBE_SECONDS)
    except ray.exceptions.RayError:  # A node that is going, or slow to answer, is taken at its word.
        return True
    reasons = found.left_out
    if not reasons and not found.usable:
        reasons = ["Its GPUs are left out: PyTorch finds none."]
    for reason in reasons:
        log.warning(f"On the node {address}: {reason}")
    return bool(found.usable)


def keep_ray_data_off_gpu_machines() -> None:
    """Busy Ray Data asks for ever more CPUs, and an autoscaler would start GPU machines to supply them."""
    import ray.data

    nodes = [] if is_private() else launchable_nodes()
    if any(node.gpus for node in nodes):
        cpus = max(1, sum(node.cpus for node in nodes if not node.gpus))
        # The default kind of scaling asks for single CPUs, and overshoots a limit. This one asks for whole nodes.
        os.environ.setdefault("RAY_DATA_CLUSTER_AUTOSCALER", "V2")
        options = ray.data.DataContext.get_current().execution_options
        options.resource_limits = options.resource_limits.copy(cpu=cpus, gpu=0)


def possible_nodes() -> list[NodeResources]:
    """The live nodes, or what the autoscaler could bring up if that is more."""
    options = live_nodes(), [] if is_private() else launchable_nodes()
    return max(options, key=lambda nodes: (sum(node.gpus for node in nodes), sum(node.cpus for node in nodes)))


def free_resources(nodes: list[NodeResources]) -> NodeResources:
    """Of these nodes together, less what other jobs hold."""
    whole = total(nodes)
    if is_private():
        return whole
    offered, available = ray.cluster_resources(), ray.available_resources()
    cpus, gpus = (math.ceil(offered.get(name, 0) - available.get(name, 0)) for name in ("CPU", "GPU"))
    return NodeResources(max(0, whole.cpus - cpus), max(0, whole.gpus - gpus), whole.memory)


def not_shared(out: Folder, node: str) -> UserError:
    return UserError(
        f"The node {node} does not see {out}. A run on several nodes needs an --out that they share:"
        " an s3:// address, or a folder mounted at the same path on all of them."
    )


def require_shared(out: Folder) -> None:
    """Every other node must be able to read what this one has just written."""
    if not (others := _others()):
        return
    token = os.urandom(16)
    probe = f"{PROBE}-{token.hex()}"
    out.write(probe, token)

    def sees() -> bool:
        try:
            return out.read(probe) == token
        except UserError:
            return False

    try:
        for node, seen in zip(others, _ask(others, sees), strict=True):
            if not seen:
                raise not_shared(out, node["NodeManagerAddress"])
    finally:
        out.delete(probe)


def unseen_by_some_node(paths: Sequence[str]) -> set[str]:
    """Those of this node's files that another lacks, or has in another version. A node yet to start lacks them all."""
    if len(launchable_nodes()) > len(_alive()):
        return set(paths)

    def versions() -> dict[str, tuple[int, int]]:
        found = {path: os.stat(path) for path in paths if os.access(path, os.R_OK)}
        return {path: (status.st_size, status.st_mtime_ns) for path, status in found.items()}

    here = versions()
    return {path for there in _ask(_others(), versions) for path in paths if there.get(path) != here.get(path)}
