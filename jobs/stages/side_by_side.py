"""Training a sweep's variations at the same time, each on its share of the cluster.

Each has a driver of its own, in a child process. That is a Ray job with its own placement groups and its own signals,
so one that fails or is stopped does so as a single run would.
"""

import logging
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import psutil

from model.errors import UserError
from model.hardware import cpu_worker_bytes
from pipeline.storage.folder import Folder

from ..child import Child, callers_ray
from ..child_main import answer
from ..process import Interrupted
from ..ray.capacity import NodeResources, WorkerRequest
from ..ray.session import is_private, private_ray_variables
from ..ray.shares import Need, Share, fit, share_out
from ..recipes.schema import Recipe
from ..runs.folder import RunFolder
from .cluster import Cluster
from .config import RunConfig, configure
from .tracking import Tracking

log = logging.getLogger("raymt")

POLL_SECONDS = 0.5
DRIVER_BYTES = 2e9  # Of this machine's memory, for a driver and Ray Train's controller, with as much again to spare.


class Variation(NamedTuple):
    """One whose data is prepared."""

    out: Folder
    recipe: Recipe
    config: RunConfig


class Plan(NamedTuple):
    shares: dict[str, Share]  # By title. A variation that needs the cluster for itself has none.
    room: NodeResources
    at_once: int


def plan_for(variations: Mapping[str, Variation], cluster: Cluster, at_most: int | None) -> Plan:
    """`at_most` limits how many train at once."""
    at_once = min(len(variations), at_most or int(psutil.virtual_memory().available / DRIVER_BYTES))
    if at_once < 2:
        return Plan({}, NodeResources(0, 0), 1)
    cluster.start()
    from ..ray.nodes import free_resources, possible_nodes

    nodes = possible_nodes()
    room = free_resources(nodes)
    needs = {title: _need(variation.config) for title, variation in variations.items()}
    return Plan(share_out(needs, nodes, room, at_once, elastic=not is_private()), room, at_once)


def _need(config: RunConfig) -> Need:
    train = config.recipe.train
    worker_bytes = cpu_worker_bytes(config.train.model, config.train.lanes.batch_tokens)
    return Need(train.workers, train.device, train.threads, train.lanes, worker_bytes, bool(train.minutes))


def train_side_by_side(
    plan: Plan, variations: Mapping[str, Variation], sweep: RunFolder, tracking: Tracking
) -> list[str]:
    """Returns the titles of those that failed."""
    waiting, failures = list(plan.shares), []
    running: dict[Future[Any], tuple[str, Child]] = {}
    tags = {}
    with suppress(UserError):  # Without MLflow, training goes on, and a variation joins its parent later.
        tags["mlflow.parentRunId"] = tracking.start().wait()

    def has_room(title: str) -> bool:
        titles = [title, *(other for other, _ in running.values())]
        return len(titles) <= plan.at_once and fit((plan.shares[each] for each in titles), plan.room)

    with ExitStack() as children, ThreadPoolExecutor(plan.at_once) as listeners:
        try:
            while waiting or running:
                while title := next(filter(has_room, waiting), None):
                    waiting.remove(title)
                    child = children.enter_context(_start(title, variations[title], plan.shares[title], tags))
                    running[listeners.submit(child.result, partial(_show, title))] = title, child
                for ended in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                    title, _ = running.pop(ended)
                    if error := ended.exception():
                        log.warning(f"{title} failed: {error}")
                        failures.append(title)
                    else:
                        log.info(f"{title} is trained. {len(running)} in training, {len(waiting)} waiting.")
                sweep.check_lease()
        finally:
            _stop(running)
    return failures


def _start(title: str, variation: Variation, share: Share, tags: Mapping[str, str]) -> Child:
    arguments = {
        "out": variation.out.uri,
        "settings": variation.recipe.model_dump(mode="json"),
        "share": asdict(share.request),
        "tags": {"mlflow.runName": title, **tags},
    }
    return Child(__name__, "train", arguments, private_ray_variables() if is_private() else callers_ray())


def _show(title: str, level: int, text: str) -> None:
    log.log(level, f"[{title}] {text}")


def _stop(running: Mapping[Future[Any], tuple[str, Child]]) -> None:
    """Each saves a checkpoint. A second signal is passed on too, and stops them without one."""
    while not all(future.done() for future in running):
        with suppress(Interrupted):
            for _, child in running.values():
                child.interrupt()
            wait(running)


def _train(out: str, settings: dict[str, Any], share: dict[str, Any], tags: dict[str, str]) -> None:
    """In the child. The sweep has prepared the data, and has put the run's own defaults into `settings`."""
    from .train import train_stage

    recipe = Recipe.model_validate(settings)
    with (
        RunFolder.open(Folder(out), recipe) as run,
        Tracking(run, recipe, tags=tags) as tracking,
        Cluster(run.out, recipe.train, will_train=True, share=WorkerRequest(**share)) as cluster,
    ):
        train_stage(run, configure(run, recipe), tracking, cluster)


def main() -> None:
    answer({"train": _train})
