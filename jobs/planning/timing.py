"""One worker of a rehearsal: the real loop's updates, a validation and a search, each for a few seconds."""

import math
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import fmean

import psutil
import torch
import torch.distributed as dist

from model.batch import source_side
from model.hardware import autocast, tune_process
from model.search.beam import beam_search
from model.search.cache import WIDEST_SHARED_CACHE, CachedDecoding
from model.search.engine import SearchConfig
from model.translate.translator import Translator
from pipeline.loader.lanes import LaneReader
from pipeline.shards import PreparedData, Texts

from ..training.loop import Loop
from ..training.progress import Supervisor
from ..training.validation import summed_loss
from .rehearsal import Rehearsal, Timings

WARM_SECONDS, TIMED_SECONDS, MOST_UPDATES = 3.0, 6.0, 60
BATCHED_PAIRS = 8192


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _updates(loop: Loop, seconds: float) -> tuple[float, float]:
    """The mean time of the gradients and of the optimizer. A GPU's is only right in their sum."""
    began, count, in_optimizer, is_over = time.perf_counter(), 0, 0.0, 0.0
    while not is_over:
        count += 1
        mine = loop.updater.accumulate(loop.loader.next().batches, count)
        votes = [mine.tokens, mine.out_of_memory, count == MOST_UPDATES or time.perf_counter() - began > seconds]
        tokens, out_of_memory, is_over = loop.group.sum(votes)
        if out_of_memory:
            sys.exit("out of memory; lower train.micro_batch_tokens")
        in_optimizer += _seconds(partial(loop.updater.apply, loop.config.optimizer.rate(1), int(tokens)))
    mine.loss.item()  # Waits for a GPU.
    return (time.perf_counter() - began - in_optimizer) / count, in_optimizer / count


def _typical(translator: Translator, texts: Texts, count: int) -> Texts:
    """Sentences around the mean length, as alike as those of a batch are."""
    lengths = [len(ids) for ids in translator.tokenizer.encode(texts.references)]
    mean = fmean(lengths)
    rows = sorted(range(len(lengths)), key=lambda row: abs(lengths[row] - mean))[:count]
    return Texts([texts.sources[row] for row in rows], [texts.references[row] for row in rows])


@torch.inference_mode()
def _search(translator: Translator, texts: Texts, beam: int) -> None:
    """An untrained model ends no sentence. So none may end early, and each is cut where its reference ends."""
    model, longest = translator.model, translator.engine.max_length
    sources = [ids[:longest] for ids in translator.encode_sources(texts.sources)]
    lengths = [min(len(ids), longest) + 1 for ids in translator.tokenizer.encode(texts.references)]
    caps, never_an_output = torch.tensor(lengths, device=model.device), model.config.start_id
    with autocast(model.device, translator.torch_engine.dtype):
        decoding = CachedDecoding(model, source_side(sources, model.config).to(model.device), beam)
        beam_search(decoding, caps, SearchConfig(beam), model.config.start_id, never_an_output, [])


def _batching_seconds(data: PreparedData, loop: Loop) -> float:
    lanes = replace(loop.config.lanes, lanes=1, window=BATCHED_PAIRS)
    reader = LaneReader(data, lanes)
    windows = math.ceil(data.manifest.kept / BATCHED_PAIRS)
    return _seconds(reader.next_pairs) * windows / data.manifest.kept


def _own_bytes() -> int:
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def time_worker(rehearsal: Rehearsal, rank: int) -> Timings:
    import_seconds, began, config = time.process_time(), time.perf_counter(), rehearsal.config
    torch.set_num_threads(rehearsal.threads)
    tune_process()
    device = torch.device("cuda", rank) if rehearsal.gpus else torch.device("cpu")
    if rehearsal.gpus:
        torch.cuda.set_device(device)
    meeting = (rehearsal.scratch / "rendezvous").as_uri()
    dist.init_process_group("nccl" if rehearsal.gpus else "gloo", meeting, rank=rank, world_size=rehearsal.workers)
    data = PreparedData.open(config.data)
    assert data
    with closing(Loop(config, data, Supervisor(), device, node="here")) as loop:
        setup_seconds = time.perf_counter() - began
        _updates(loop, WARM_SECONDS)  # Memory is first touched, and oneDNN generates its code.
        gradient_seconds, optimizer_seconds = _updates(loop, TIMED_SECONDS)

        loop.model.eval()
        direction, valid = next(iter(loop.valid.items()))
        translator = loop.translator.towards(*direction)
        texts = _typical(translator, valid, rehearsal.sentences)
        tokens = sum(len(ids) + 1 for ids in translator.tokenizer.encode(texts.references))
        summed_loss(translator, texts.first(1))  # Builds its kernels.
        loss_seconds = _seconds(partial(summed_loss, translator, texts)) / tokens
        greedy_seconds = _seconds(partial(_search, translator, texts, 1)) / tokens
        memory_bytes = _own_bytes()  # A run's workers search no wider.
        beam = min(rehearsal.beam, WIDEST_SHARED_CACHE // 4)
        beam_seconds = _seconds(partial(_search, translator, texts, beam)) / tokens * rehearsal.beam / beam
        batching_seconds = _batching_seconds(data, loop)
        loop.group.sum([0])
    dist.destroy_process_group()
    return Timings(
        loop.progress.hardware,
        import_seconds,
        setup_seconds,
        gradient_seconds,
        optimizer_seconds,
        batching_seconds,
        loss_seconds,
        greedy_seconds,
        beam_seconds,
        memory_bytes,
        gpu_bytes=torch.cuda.max_memory_reserved(device) if rehearsal.gpus else 0,
    )


def _end_with_the_driver() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    answer = os.dup(1)
    os.dup2(2, 1)  # Whatever a library prints stays out of the answer.
    asked = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_driver, daemon=True).start()
    os.write(answer, pickle.dumps(time_worker(asked, int(sys.argv[1]))))
    os._exit(0)  # Unloading PyTorch would take another second.
