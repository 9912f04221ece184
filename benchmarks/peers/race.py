"""Validation BLEU against the time spent training. Checkpoints are scored afterwards, off the clock."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from jobs.metrics.scoring import score

from .contest import Contest, Racer
from .watching import watch

SAVED_WITHIN = 3  # Updates. A checkpoint may be written in the background.

Curve = list[tuple[float, float]]  # Seconds since the first update ended, and BLEU.


class Entry(NamedTuple):
    racer: Racer
    steps: int  # The rate decays to zero over these.
    rate: float
    warmup: int

    def __str__(self) -> str:
        return f"{self.racer.name} ({self.steps} updates, rate {self.rate}, warm-up {self.warmup})"


def folder_of(entry: Entry, contest: Contest) -> Path:
    return contest.work / contest.recipe / "race" / re.sub(r"[^\w.]+", "-", str(entry)).strip("-")


def curve_of(entry: Entry, contest: Contest, points: int, first: int | None) -> Curve:
    every = -(-entry.steps // points)
    scored = [*range(every, entry.steps, every), entry.steps][:first]
    contest = replace(contest, steps=entry.steps, rate=entry.rate, warmup=entry.warmup, save_every=every)
    out = folder_of(entry, contest)
    ended = watch(entry.racer, contest, out, lambda trace: len(trace.seconds) > scored[-1] + SAVED_WITHIN).seconds
    references, curve = contest.data.valid().references, Curve()
    for step in scored:
        bleu = score(entry.racer.translate(contest, out, step), references, contest.data.manifest.languages[1])["bleu"]
        curve.append((ended[step - 1] - ended[0], bleu))
        print(f"{entry}: BLEU {bleu:.1f} at update {step}, after {curve[-1][0]:.0f} s", flush=True)
    (out / "curve.json").write_text(json.dumps(curve))
    return curve


def seconds_to_goal(curve: Curve, goal: float) -> float | None:
    """On the straight line between two checkpoints."""
    for (before, low), (after, high) in pairwise([(0.0, 0.0), *curve]):
        if high >= goal:
            return before + (after - before) * (goal - low) / (high - low)
    return None


def race(
    entries: Sequence[Entry], contest: Contest, points: int, first: int | None, goal: float, picture: Path
) -> None:
    curves = {str(entry): curve_of(entry, contest, points, first) for entry in entries}
    print(f"\n| Trainer | Seconds to BLEU {goal:.0f} | Final BLEU |\n| --- | --- | --- |")
    for name, curve in curves.items():
        seconds = seconds_to_goal(curve, goal)
        print(f"| {name} | {'not reached' if seconds is None else round(seconds)} | {curve[-1][1]:.1f} |")
    plot(curves, goal, picture)


def plot(curves: Mapping[str, Curve], goal: float, picture: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot([seconds / 60 for seconds, _ in curve], [bleu for _, bleu in curve], marker="o", label=name)
    axes.axhline(goal, color="grey", linestyle=":")
    axes.set(xlabel="Minutes of training", ylabel="Greedy BLEU on the validation set")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.legend(loc="lower right")
    figure.savefig(picture)
