"""Sharing a cluster among runs that could each take all of it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from model.errors import UserError

from .capacity import NodeResources, WorkerCount, WorkerRequest, request_for

IDLE_SHARE = 1 / 7  # Of the devices, at most. One run on all of them loses about as much to its all-reduce.


class Need(NamedTuple):
    """What a run's recipe asks of the cluster."""

    workers: WorkerCount
    device: str
    threads: int | None
    lanes: int
    worker_bytes: int  # On a CPU.
    is_timed: bool  # With fewer devices, it would train less in its minutes.


class Share(NamedTuple):
    request: WorkerRequest
    size: NodeResources  # Of all its workers together.


def total(nodes: Iterable[NodeResources]) -> NodeResources:
    return NodeResources(*map(sum, zip(NodeResources(0, 0, 0), *nodes, strict=True)))


def fit(shares: Iterable[Share], room: NodeResources) -> bool:
    return all(used <= free for used, free in zip(total(share.size for share in shares), room, strict=True))


def share_out(
    needs: Mapping[str, Need], nodes: list[NodeResources], room: NodeResources, at_once: int, elastic: bool
) -> dict[str, Share]:
    """The shares of the runs that can have another beside them. `room` is the part of `nodes` that is free."""
    alone = {}
    for name, need in needs.items():
        with suppress(UserError):  # It is refused when its turn comes.
            alone[name] = _request(need, nodes, elastic)
    shares = {}
    for gpu, devices in ((True, room.gpus), (False, room.cpus)):
        names = [name for name, request in alone.items() if request.gpu == gpu]
        for name, parts in zip(names, _parts(len(names), devices, at_once), strict=True):
            need, request = needs[name], alone[name]
            if not need.is_timed:
                request = _smaller(request, need, nodes, room, parts, elastic)
            workers, memory = request.most, 0 if gpu else need.worker_bytes
            shares[name] = Share(request, NodeResources(workers * request.cpus_each, workers * gpu, workers * memory))
    return {
        name: share
        for name, share in shares.items()
        if at_once > 1 and any(fit([share, shares[other]], room) for other in shares if other != name)
    }


def _request(need: Need, nodes: list[NodeResources], elastic: bool) -> WorkerRequest:
    return request_for(need.workers, need.device, need.lanes, nodes, elastic, need.worker_bytes, need.threads)


def _parts(runs: int, devices: int, at_once: int) -> Iterator[int]:
    """Into how many parts the devices are divided for each run. Five runs on 8 GPUs take 2, 2, 2, 2, and then all 8."""
    while runs:
        most = max(1, min(runs, devices, at_once))
        parts = max(each for each in range(1, most + 1) if devices % each <= devices * IDLE_SHARE)
        yield from [parts] * parts
        runs -= parts


def _smaller(
    alone: WorkerRequest, need: Need, nodes: Sequence[NodeResources], room: NodeResources, parts: int, elastic: bool
) -> WorkerRequest:
    """A number of workers or of threads that the recipe gives stays as it is."""
    part = NodeResources(max(1, room.cpus // parts), room.gpus // parts if alone.gpu else 0, room.memory / parts)
    if alone.gpu:
        workers = max(1, min(alone.most, part.gpus)) if need.workers == "auto" else alone.most
        return replace(alone, fewest=min(alone.fewest, workers), most=workers)
    request = _request(need, [part], elastic) if need.workers == "auto" else alone
    if need.threads:
        return request
    cpus_each = max(1, part.cpus // request.most)
    if len(nodes) > 1:  # The cores that are left over on several machines would be of no use to one worker.
        cpus_each = math.gcd(cpus_each, *(node.cpus for node in nodes))
    return replace(request, cpus_each=cpus_each)
