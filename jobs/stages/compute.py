"""The compute that a run's defaults are fitted to. It is looked up until training has begun, and then it stays."""

from dataclasses import asdict

from model.description import CONFIG
from model.processor import has_bf16
from pipeline.storage.folder import Folder

from ..ray.capacity import NodeResources
from ..ray.gpus import may_have_gpus, usable_gpus
from ..ray.session import is_private, usable_cores
from ..recipes.editions import SCALING_EDITION
from ..recipes.scaling import Compute, vocabulary_limit
from ..recipes.schema import Recipe, Train
from ..runs.folder import RunFolder
from .cluster import Cluster

MOST_GPUS, MOST_CORES = 64, 256  # That `workers: auto` counts on. An autoscaler's configuration may have no limit.


def compute_of(train: Train, nodes: list[NodeResources]) -> Compute:
    """What the recipe asks for, or else what the nodes have. CPU workers share out the cores, however many they are."""
    gpus, cores = sum(node.gpus for node in nodes), sum(node.cpus for node in nodes)
    if train.workers == "auto":
        fewest, most = 1, train.lanes or MOST_GPUS
    else:
        fewest, most = train.workers if isinstance(train.workers, tuple) else (train.workers, train.workers)
    if train.device == "cuda" or (train.device == "auto" and gpus > 0):
        return Compute(max(fewest, min(most, gpus)), gpu=True)
    # Other nodes may not have started yet, so they are taken to have this machine's processor.
    bf16_cores = train.precision in ("auto", "bf16") and has_bf16()
    if fewest > 2 * cores:  # A plan for machines that are not here.
        return Compute(fewest, gpu=False, bf16_cores=bf16_cores)
    cores_each = train.threads or max(node.cpus for node in nodes)
    return Compute(min(cores, most * cores_each, MOST_CORES), gpu=False, bf16_cores=bf16_cores)


def settle_compute(run: RunFolder, recipe: Recipe, cluster: Cluster) -> None:
    """Data may be prepared on one machine and trained on another. A sweep's variations all have the sweep's compute."""
    if run.state["edition"] < SCALING_EDITION or ("compute" in run.state and _has_trained(run)):
        return
    if run.sibling:
        sweep = run.sibling.parent.state
        _remember(run, Compute(**sweep["compute"]), sweep["vocab_limit"])
    else:
        remember_compute(run, recipe, compute_of(recipe.train, _nodes(cluster)))


def remember_compute(run: RunFolder, recipe: Recipe, compute: Compute) -> None:
    _remember(run, compute, vocabulary_limit(compute.flops(recipe.train.minutes)))


def _remember(run: RunFolder, compute: Compute, vocab_limit: int) -> None:
    """The limit is part of the data's fingerprint, so it stays once preparation has begun."""
    if "data" in run.state or run.data_folder.names():
        vocab_limit = run.state.get("vocab_limit", vocab_limit)
    facts = {"compute": asdict(compute), "vocab_limit": vocab_limit}
    if any(run.state.get(key) != value for key, value in facts.items()):
        run.remember(**facts, derived_defaults=None)


def _has_trained(run: RunFolder) -> bool:
    def has_weights(out: Folder) -> bool:
        return bool((out / "checkpoints").names()) or (out / "model").exists(CONFIG)

    return any(map(has_weights, [run.out, *(variation.out for variation in run.files.variations())]))


def _nodes(cluster: Cluster) -> list[NodeResources]:
    if is_private():
        return [NodeResources(usable_cores(), len(usable_gpus().usable) if may_have_gpus() else 0)]
    cluster.join()
    from ..ray.nodes import possible_nodes

    return possible_nodes()
