"""Part 4: the time of a training step, and where it goes."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.profiler import DeviceType, ProfilerActivity

from model.cuda.candidates import EAGER, MASKED, Candidate, Update, batcher_for, build_updater, free_memory
from model.hardware import best_device, tune_process
from model.training.update import BaseUpdater
from model.transformer import Transformer

from ..step import matrix_peak, seconds_of, train_on
from .findings import Findings, check, figure
from .workload import Case, Sizes, static_step, target_tokens

ROUNDS, PROFILED_UPDATES, KERNELS_SHOWN = 3, 4, 40


def speed(one_round: Callable[[], object], updates: list[Update]) -> dict[str, float]:
    """The median of some rounds, after one to warm up."""
    one_round()
    seconds = statistics.median(seconds_of(one_round, best_device()) for _ in range(ROUNDS))
    return {"tokens_a_second": round(target_tokens(updates) / seconds), "ms": round(1000 * seconds / len(updates), 2)}


def time_and_profile(sizes: Sizes, _: Path) -> Findings:
    """The profiles come last, since launches stay slower once a profiler has run."""
    tune_process()
    cases = [Case(sizes, "base"), Case(sizes, "base", lanes=1), Case(sizes, "big")]
    static, peak = static_step(cases[0].model), matrix_peak(cases[0].device, cases[0].update.dtype)
    for candidate in (static, EAGER):
        for case in cases:
            yield from _time(case, candidate, peak)
    if static != MASKED:
        yield from _time(cases[0], MASKED, peak)
    for case in cases:
        yield figure(f"{case.name}, {static}: profile", _profile(case, static))


def _updater(case: Case, candidate: Candidate) -> BaseUpdater:
    free_memory(case.device)
    with case.device:
        model = Transformer(case.model)
    return build_updater(candidate, model, case.update, case.workload, case.budget)


def _time(case: Case, candidate: Candidate, peak: float) -> Findings:
    updater = _updater(case, candidate)

    def loss() -> float:
        done = updater.accumulate(batcher_for(updater)(case.timed[0], case.budget), 0)
        updater.apply(0.0, done.tokens)
        return float(done.loss / done.tokens)

    before = loss()
    figures = speed(partial(train_on, updater, case.timed, case.budget), case.timed)
    figures["share_of_peak"] = round(figures["tokens_a_second"] * case.model.flops_per_token / peak, 3)
    yield figure(f"{case.name}, {candidate}", figures)
    after = loss()
    yield check(f"{case.name}, {candidate}: the timed updates learn", after < before, f"from {before} to {after}")


def _profile(case: Case, candidate: Candidate) -> dict[str, Any]:
    """For each update: the time that passes, the time that the device computes, and on what."""
    on_gpu, updates = case.device.type == "cuda", case.timed[:PROFILED_UPDATES]
    one_round = partial(train_on, _updater(case, candidate), updates, case.budget)
    one_round()
    with torch.profiler.profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU]) as profiler:
        seconds = seconds_of(one_round, case.device)
    events = [each for each in profiler.key_averages() if each.device_type == DeviceType.CUDA or not on_gpu]
    busy = [(each.self_device_time_total if on_gpu else each.self_cpu_time_total, each.key) for each in events]
    per_update = 1000 * len(updates)  # From microseconds.
    return {
        "ms": round(1e6 * seconds / per_update, 2),
        "busy_ms": round(sum(time for time, _ in busy) / per_update, 2),
        "kernels": sum(each.count for each in events) // len(updates),
        "longest": [f"{time / per_update:.2f} ms {key[:120]}" for time, key in sorted(busy)[::-1][:KERNELS_SHOWN]],
    }
