"""Our training step: each candidate held to the eager one and timed, and a profile."""

import statistics
from collections.abc import Callable, Iterator
from functools import cache, partial

import torch
from torch.profiler import DeviceType, ProfilerActivity

from model.config import ModelConfig
from model.cost import flops_per_token
from model.cuda.candidates import EAGER, MASKED, Candidate, Update, build_updater, free_memory
from model.cuda.kernels import has_kernels
from model.cuda.trial import Trial
from model.hardware import best_device, choose_dtype, micro_batch_tokens
from model.transformer import Transformer

from ..step import matrix_peak, seconds_of, train_on
from .workload import LANES, Figures, Sizes, news_updates, target_tokens, update_config, workload_of

ROUNDS, PROFILED_UPDATES, KERNELS_SHOWN = 3, 4, 15
FITTED_UPDATES = 64


def speed(one_round: Callable[[], object], updates: list[Update]) -> Figures:
    """The median of some rounds, after one to warm up."""
    one_round()
    seconds = statistics.median(seconds_of(one_round, best_device()) for _ in range(ROUNDS))
    return {"tokens_a_second": round(target_tokens(updates) / seconds), "ms": round(1000 * seconds / len(updates), 2)}


class Bench:
    """One model, on updates of so many lanes."""

    def __init__(self, config: ModelConfig, sizes: Sizes, lanes: int) -> None:
        self.config, self.device, self.tokens = config, best_device(), lanes * sizes.lane_tokens
        self.update = update_config(self.tokens, choose_dtype("auto", self.device))
        self.budget = micro_batch_tokens(config, self.device, self.update.dtype)
        updates = news_updates(FITTED_UPDATES + sizes.updates, config, sizes.lane_tokens, lanes)
        self.workload, self.updates = workload_of(updates[:FITTED_UPDATES], config), updates[FITTED_UPDATES:]
        self.static = Candidate(static=True, varlen=has_kernels(config, self.device, self.update.dtype))

    def trainer(self, candidate: Candidate) -> Callable[[list[Update]], None]:
        free_memory(self.device)
        with self.device:
            model = Transformer(self.config)
        updater = build_updater(candidate, model, self.update, self.workload, self.budget)
        return partial(train_on, updater, budget=self.budget)


def time_candidates(preset: str, sizes: Sizes) -> Iterator[Figures]:
    """The slowest to start come last. Each is checked once, at the smaller size, as a run would check it."""
    config = sizes.models[preset]
    whole, share = Bench(config, sizes, LANES), Bench(config, sizes, 1)
    trial = Trial(config, share.update, share.workload, share.budget, share.device)
    failure_of = cache(lambda candidate: trial.run(candidate, timed=False).failure)
    peak = matrix_peak(whole.device, whole.update.dtype)
    candidates = dict.fromkeys([whole.static, EAGER, MASKED])
    if whole.device.type == "cuda":
        candidates[Candidate(static=True, compiled=True)] = None
    for candidate in candidates:
        for bench in (whole, share):
            name = f"{preset}, {bench.tokens} tokens, {candidate}"
            if failure := failure_of(candidate):
                yield {name: f"failed ({failure})"}
                continue
            figures = speed(partial(bench.trainer(candidate), bench.updates), bench.updates)
            figures["share_of_peak"] = round(figures["tokens_a_second"] * flops_per_token(config) / peak, 3)
            yield {name: figures}


def profile(sizes: Sizes) -> Iterator[Figures]:
    """Of `base`, for each update: the time that passes, the time that the device computes, and on what."""
    bench = Bench(sizes.models["base"], sizes, LANES)
    on_gpu, updates = bench.device.type == "cuda", bench.updates[:PROFILED_UPDATES]
    for candidate in (EAGER, bench.static):
        one_round = partial(bench.trainer(candidate), updates)
        one_round()
        with torch.profiler.profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU]) as profiler:
            seconds = seconds_of(one_round, bench.device)
        del one_round
        events = [each for each in profiler.key_averages() if each.device_type == DeviceType.CUDA or not on_gpu]
        busy = [(each.self_device_time_total if on_gpu else each.self_cpu_time_total, each.key) for each in events]
        per_update = 1000 * len(updates)  # From microseconds.
        yield {
            f"profile, {candidate}": {
                "ms": round(1e6 * seconds / per_update, 2),
                "busy_ms": round(sum(time for time, _ in busy) / per_update, 2),
                "kernels": sum(each.count for each in events) // len(updates),
                "longest": [
                    f"{time / per_update:.2f} ms {key[:120]}" for time, key in sorted(busy)[::-1][:KERNELS_SHOWN]
                ],
            }
        }
