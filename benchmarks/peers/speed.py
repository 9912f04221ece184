"""Tokens a second and peak memory, in alternating rounds."""

import statistics
from collections.abc import Sequence

import torch

from ..step import matrix_peak
from .contest import Contest, Contestant
from .watching import Trace, watch

WARM_UPDATES, WARM_SECONDS = 2, 3  # TorchScript optimizes during a peer's first two updates.
FEWEST_UPDATES = 2


def _first_timed(trace: Trace) -> int:
    warm = (i for i, at in enumerate(trace.seconds, 1) if i >= WARM_UPDATES and at >= trace.seconds[0] + WARM_SECONDS)
    return next(warm, len(trace.seconds))


def _timed(trace: Trace) -> tuple[list[int], float]:
    first = _first_timed(trace)
    return trace.tokens[first:], trace.seconds[-1] - trace.seconds[first - 1]


def compare_speed(contestants: Sequence[Contestant], contest: Contest, rounds: int, seconds: float) -> None:
    def enough(trace: Trace) -> bool:
        tokens, taken = _timed(trace)
        return len(tokens) >= FEWEST_UPDATES and taken >= seconds

    traces: dict[str, list[Trace]] = {contestant.name: [] for contestant in contestants}
    peaks = []
    for _ in range(rounds):
        peaks.append(matrix_peak(torch.device("cpu"), torch.bfloat16 if contest.bf16 else torch.float32))
        for contestant in contestants:
            traces[contestant.name].append(trace := watch(contestant, contest, contest.work / "speed", enough))
            tokens, taken = _timed(trace)
            print(f"{contestant.name}: {sum(tokens) / taken:,.0f} tokens/s, {trace.memory / 1e9:.2f} GB", flush=True)

    peak = statistics.median(peaks)
    print(f"\nWidth {contest.model.d_model}, {contest.cores} cores, a matrix-multiply peak of {peak / 1e9:.0f} GFLOP/s")
    print("| Trainer | Target tokens a second | Range | Share of the peak | Tokens an update | Peak memory |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, runs in traces.items():
        rates = sorted(sum(tokens) / taken for tokens, taken in map(_timed, runs))
        rate, size = statistics.median(rates), statistics.mean(count for run in runs for count in run.tokens)
        print(
            f"| {name} | {rate:,.0f} | {rates[0]:,.0f} to {rates[-1]:,.0f}"
            f" | {rate * contest.model.flops_per_token / peak:.0%} | {size:,.0f}"
            f" | {statistics.median(run.memory for run in runs) / 1e9:.2f} GB |"
        )
