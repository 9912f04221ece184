"""What `raymt plan` finds, and how it is shown."""

from dataclasses import dataclass
from typing import Any

import yaml

from ..console import duration


@dataclass(frozen=True)
class Forecast:
    pairs: int  # That cleaning keeps.
    parameters: int
    steps: int
    seconds: float  # From the command to the registered model.
    memory_bytes: int  # The peak of all processes together, on all machines.
    disk_bytes: int  # The peak in --out.
    gpu_memory_bytes: int  # Of each, or 0.
    stage_seconds: dict[str, float]
    pairs_read: int
    pairs_sampled: int
    dropped: dict[str, int]
    examples: dict[str, int]  # The pairs that each direction trains on.
    vocab_size: int
    epochs: float
    workers: int
    hardware: str  # Of one worker.
    tokens_per_second: float
    projected: bool  # The hardware is not here.
    reasons: list[str]  # For the defaults.
    notes: list[str]
    settings: dict[str, Any]  # The resolved recipe, without its corpora.


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"


def describe(forecast: Forecast) -> list[str]:
    about = "about " if forecast.pairs_sampled < forecast.pairs_read else ""
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in forecast.dropped.items())
    stages = ", ".join(f"{stage} {duration(seconds)}" for stage, seconds in forecast.stage_seconds.items())
    directions = ", ".join(f"{name} {count:,}" for name, count in forecast.examples.items())
    projected = " (projected)" if forecast.projected else ""
    rows = {
        "Pairs": f"{about}{forecast.pairs:,} kept of {forecast.pairs_read:,}",
        "Dropped": f"{about}{dropped}" if dropped else "none",
        "Directions": directions if len(forecast.examples) > 1 else "",
        "Model": f"{forecast.parameters:,} parameters, {forecast.vocab_size:,} pieces",
        "Training": f"{forecast.steps:,} updates, {forecast.epochs:,.1f} epochs",
        "Workers": f"{forecast.workers} × {forecast.hardware}: {forecast.tokens_per_second:,.0f} tokens/s{projected}",
        "Time": f"{duration(forecast.seconds)}{projected}: {stages}",
        "Memory": f"{_size(forecast.memory_bytes)}{projected}",
        "Each GPU": f"{_size(forecast.gpu_memory_bytes)}{projected}" if forecast.gpu_memory_bytes else "",
        "Disk": _size(forecast.disk_bytes),
    }
    settings = yaml.safe_dump(
        forecast.settings, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110
    )
    table = [f"{name:<12}{text}" for name, text in rows.items() if text]
    reasons = ["Where the recipe leaves a setting open:", *(f"  {reason}" for reason in forecast.reasons)]
    return [*settings.splitlines(), "", *reasons, "", *table, *([""] if forecast.notes else []), *forecast.notes]
