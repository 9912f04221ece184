"""Looking at the nodes of the Ray cluster that we are connected to."""

import os
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from model.errors import UserError
from pipeline.storage import Folder

from .capacity import Node, launchable_nodes
from .ray_session import is_private

PROBE = ".probe"


def _alive() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def live_nodes() -> list[Node]:
    offers = [node["Resources"] for node in _alive()]
    return [Node(int(offer.get("CPU", 0)), int(offer.get("GPU", 0)), offer.get("memory", 0)) for offer in offers]


def possible_nodes() -> list[Node]:
    """The live nodes, or what the autoscaler could bring up if that is more."""
    options = live_nodes(), [] if is_private() else launchable_nodes()
    return max(options, key=lambda nodes: (sum(node.gpus for node in nodes), sum(node.cpus for node in nodes)))


def not_shared(out: Folder, node: str) -> UserError:
    return UserError(
        f"The node {node} does not see {out}. A run on several nodes needs an --out that they share:"
        " an s3:// address, or a folder mounted at the same path on all of them."
    )


def require_shared(out: Folder) -> None:
    """Every other node must be able to read what this one has just written."""
    here = ray.get_runtime_context().get_node_id()
    if not (others := [node for node in _alive() if node["NodeID"] != here]):
        return
    token = os.urandom(16)
    out.write(PROBE, token)

    @ray.remote(num_cpus=0)
    def sees() -> bool:
        try:
            return out.read(PROBE) == token
        except UserError:
            return False

    pinned = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in others)
    try:
        for node, seen in zip(
            others, ray.get([sees.options(scheduling_strategy=s).remote() for s in pinned]), strict=True
        ):
            if not seen:
                raise not_shared(out, node["NodeManagerAddress"])
    finally:
        out.delete(PROBE)
