"""The workers that a recipe would get, and what each part of their work costs: timed if they are here, or projected."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from model.config import TINY
from model.errors import UserError
from model.hardware import CPU_MICRO_BATCH_TOKENS, activation_bytes, cpu_worker_bytes

from ..ray.capacity import NodeResources, WorkerRequest, launchable_nodes, request_for
from ..ray.gpus import usable_gpus
from ..ray.session import is_private, usable_cores, worker_threads
from ..recipes.schema import Recipe
from ..stages.train import require_memory
from ..training.config import TrainConfig
from . import overhead, projection
from .rehearsal import Rehearsal, Timings, rehearse

log = logging.getLogger("raymt")

UPDATE_FLOPS, SEARCH_FLOPS = 2e11, 5e10  # For each core: what a rehearsal can afford.
FEWEST_TOKENS, FEWEST_SENTENCES, MOST_SENTENCES = 128, 4, 128
RAYS_SHARE_OF_MEMORY = 0.7  # Of what is free, Ray offers this much.
TRAINED_BYTES_A_WEIGHT = 16  # With its gradient and two moments.


@dataclass(frozen=True)
class Workers:
    count: int
    cores: int  # Of all together, or 0 for GPUs.
    update_seconds: float
    each: Timings  # Its other times and its memory.
    projected: str | None = None  # How, if they are not here.


def _this_machine() -> NodeResources:
    memory = RAYS_SHARE_OF_MEMORY * psutil.virtual_memory().available
    return NodeResources(usable_cores(), len(usable_gpus().usable), memory)


def known_nodes() -> list[NodeResources]:
    """Without asking a cluster."""
    return ([] if is_private() else launchable_nodes()) or [_this_machine()]


def time_workers(
    recipe: Recipe, config: TrainConfig, parameters: int, sentence_tokens: float, scratch: Path
) -> Workers:
    train, cores, gpus = recipe.train, usable_cores(), usable_gpus().usable
    here = _this_machine()
    request = _request(recipe, config, here)
    share = min(request.cpus_each, cores // request.most)
    threads = train.threads or worker_threads(share)
    config = replace(config, step="eager", compile=False, initial=None, minutes=None)
    rehearsal = Rehearsal(config, request.most, threads, [], recipe.search.beam, MOST_SENTENCES, scratch)
    if not request.gpu:
        require_memory(config, [here])
        return _on_cpus(rehearsal, parameters, sentence_tokens, cores)
    if len(gpus) < request.most:
        return _projected_gpus(rehearsal, parameters)
    log.info(f"Timing a few updates on {request}.")
    each = _slowest(rehearse(replace(rehearsal, gpus=gpus[: request.most])))
    return Workers(request.most, 0, each.gradient_seconds + each.optimizer_seconds, each)


def _request(recipe: Recipe, config: TrainConfig, here: NodeResources) -> WorkerRequest:
    """Of this machine, or of the cluster whose head it is. If those are too small, of as many machines as it takes."""
    train, each = recipe.train, cpu_worker_bytes(config.model, config.lanes.batch_tokens)
    try:
        return request_for(train.workers, train.device, config.lanes.lanes, known_nodes(), False, each, train.threads)
    except UserError:
        if train.workers == "auto":
            count = 1
        elif isinstance(train.workers, int):
            count = train.workers
        else:
            count = train.workers[1]
        return WorkerRequest(count, count, train.device == "cuda" or (train.device == "auto" and here.gpus > 0), 1)


def _slowest(timings: list[Timings]) -> Timings:
    """One that waits for another's gradients has less time left for its optimizer, so both are those of rank 0."""
    most = Timings(*(max(values) for values in zip(*timings, strict=True)))
    return most._replace(gradient_seconds=timings[0].gradient_seconds, optimizer_seconds=timings[0].optimizer_seconds)


def _on_cpus(wanted: Rehearsal, parameters: int, sentence_tokens: float, cores: int) -> Workers:
    """A large update is timed on a part of its tokens. The optimizer's time does not grow with them."""
    config, threads, flops = wanted.config, wanted.threads, wanted.config.model.flops_per_token
    is_here = wanted.workers <= 2 * cores  # As `Cluster` allows.
    count = wanted.workers if is_here else max(1, cores // threads)
    tokens_each = config.lanes.tokens_per_update / wanted.workers
    timed_each = min(tokens_each, max(FEWEST_TOKENS, UPDATE_FLOPS * threads / flops))
    lanes = config.lanes
    if timed_each < tokens_each or not is_here:
        lanes = replace(lanes, lanes=count, tokens_per_update=max(1, round(count * timed_each)))
    affordable = SEARCH_FLOPS * threads / (flops / 3 * sentence_tokens * wanted.beam)
    sentences = round(min(MOST_SENTENCES, max(FEWEST_SENTENCES, affordable)))
    log.info(f"Timing a few updates on {WorkerRequest(count, count, False, threads)}.")
    each = _slowest(rehearse(replace(wanted, config=replace(config, lanes=lanes), workers=count, sentences=sentences)))

    seconds = each.gradient_seconds * tokens_each / timed_each + each.optimizer_seconds
    if count * threads >= cores:
        seconds *= overhead.SLOWDOWN
    at_once = min(tokens_each, config.lanes.batch_tokens, config.micro_batch_tokens or CPU_MICRO_BATCH_TOKENS)
    untimed_bytes = max(0.0, at_once - timed_each) * activation_bytes(config.model, 2, config.recompute)
    each = each._replace(memory_bytes=each.memory_bytes + round(untimed_bytes))
    if is_here:
        return Workers(count, min(cores, count * threads), seconds, each)
    seconds += projection.all_reduce_seconds(parameters, wanted.workers, projection.BETWEEN_CPU_NODES)
    how = f"from {count} on this machine, with an assumed {projection.BETWEEN_CPU_NODES / 1e9:.0f} GB/s between nodes"
    return Workers(wanted.workers, wanted.workers * threads, seconds, each, how)


def _projected_gpus(wanted: Rehearsal, parameters: int) -> Workers:
    """A small model on the CPU shows what starting and batching take."""
    model, lanes = wanted.config.model, wanted.config.lanes
    vocabulary = ("vocab_size", "source_vocab_size", "tied_embeddings", "start_id", "end_id", "max_length")
    small = replace(TINY, encoder_layers=1, decoder_layers=1, **{key: getattr(model, key) for key in vocabulary})
    config = replace(
        wanted.config, model=small, precision="auto", lanes=replace(lanes, lanes=1, tokens_per_update=FEWEST_TOKENS)
    )
    [each] = rehearse(replace(wanted, config=config, workers=1, sentences=FEWEST_SENTENCES))
    activations = lanes.tokens_per_update / wanted.workers * activation_bytes(model, 2, config.recompute)
    decoding = projection.gpu_decoding_seconds(model)
    each = each._replace(
        hardware=f"{projection.GPU}, bfloat16, eager step",
        loss_seconds=0.0,
        greedy_seconds=decoding,
        beam_seconds=decoding,
        gpu_bytes=round(TRAINED_BYTES_A_WEIGHT * parameters + min(activations, projection.GPU_BYTES / 2)),
    )
    seconds = projection.gpu_update_seconds(model, parameters, lanes.tokens_per_update, wanted.workers)
    return Workers(wanted.workers, 0, seconds, each, f"from `base` and `big` as measured on one {projection.GPU}")
