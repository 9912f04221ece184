"""How far the run in a folder has come, and whether it is alive. It reads a few small files, and changes none."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import yaml
from pydantic import TypeAdapter

from model.description import CONFIG
from model.errors import UserError, check_format
from pipeline.shards import MANIFEST
from pipeline.storage.folder import Folder, StorageError

from ..console import duration
from .activity import FORMAT_VERSION
from .folder import RECIPE, REPORT
from .lock import is_held
from .ownership import ACTIVITY, STATE, VARIATIONS, holds_a_run, json_object
from .records import RunState
from .stage import Stage


@dataclass(frozen=True)
class Status:
    state: RunState
    stage: str
    step: int = 0
    steps: int | None = None  # Unknown until training begins.
    checkpoint: int | None = None  # The step that the run would resume from.
    tokens_per_second: float | None = None  # This and the next only while it trains.
    seconds_left: float | None = None
    scores: dict[str, float] = field(default_factory=dict)  # The latest, named as in MLflow.
    model_version: int | None = None
    error: str | None = None
    variations: dict[str, "Status"] = field(default_factory=dict)  # Those of a sweep that have begun.


def read_status(out: Folder) -> Status:
    if not holds_a_run(out):
        _record(out, STATE)
        with suppress(StorageError):  # The credentials need not reach that far.
            if holds_a_run(out.parent):
                raise UserError(f"{out} holds no run. Name its parent.")
        raise UserError(f"{out} holds no run. Name a run's --out, such as runs/demo.")
    alive = is_held(out)  # Asked first: a run records its end before it lets go of the lock.
    try:
        status = TypeAdapter(Status).validate_python(asdict(_status(out, alive)))
        describe(status)  # A value of the right type may still be no duration.
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError) as error:
        raise UserError(f"The records in {out} are damaged. `raymt run` says which, or makes them again.") from error
    return status


def _record(out: Folder, name: str) -> dict[str, Any]:
    """Empty if it is missing. Without a damaged one, the status would be that of an earlier stage."""
    if (content := out.read_if_present(name)) is None:
        return {}
    with suppress(ValueError, RecursionError):
        if isinstance(document := json.loads(content), dict):
            return document
    cure = "Restore it, or run with --overwrite" if name == STATE else "`raymt run` makes it again"
    raise UserError(f"{out / name} is damaged. {cure}.")


def _status(out: Folder, alive: bool) -> Status:
    activity = _record(out, ACTIVITY)
    if activity:
        check_format(activity, FORMAT_VERSION, out / ACTIVITY)
    status = _of_sweep(out, alive) if _record(out, STATE).get("sweep") else _from_results(out)
    if alive:
        status = replace(status, state="running")
    if not activity or (alive and activity.get("state") != "running"):  # Then it tells of an earlier command.
        return status
    if not alive:
        state: Any = "stopped" if activity.get("state") == "running" else activity.get("state", status.state)
        status = replace(status, state=state, error=activity.get("error"))
    pace, stage = activity.get("pace", {}), activity.get("stage", status.stage)
    step = max(status.step, pace.get("step", 0))  # A checkpoint may be newer.
    status = replace(status, stage=stage, step=step, steps=pace.get("steps", status.steps))
    if stage != Stage.TRAIN:
        return status
    latest = {name: pace[name] for name in ("train_loss", "valid_bleu") if name in pace}
    speed = {name: pace.get(name) for name in ("tokens_per_second", "seconds_left") if alive}
    return replace(status, scores=status.scores | latest, **speed)


def _from_results(out: Folder) -> Status:
    """All that is known after a command that went well, and of a run that has no record of its activity."""
    report = _record(out, REPORT)
    progress = _newest_progress(out)
    step = progress.get("step", report.get("steps", 0))
    stage = _stage_reached(out, report, step)
    scores = {"valid_bleu": validations[-1][1]} if (validations := progress.get("validations")) else {}
    if stage in (Stage.EVALUATE, Stage.REGISTER):
        sets = {"final/valid": report["valid"]} | {f"test/{name}": each for name, each in report["test"].items()}
        scores |= {f"{name}/{metric}": each[metric] for name, each in sets.items() for metric in ("bleu", "chrf")}
    return Status(
        "finished" if step and report.get("steps") == step else "stopped",
        stage,
        step,
        _planned_steps(out),
        checkpoint=progress.get("step"),
        scores=scores,
        model_version=report.get("model_version") if stage == Stage.REGISTER else None,
    )


def _stage_reached(out: Folder, report: dict[str, Any], step: int) -> Stage:
    if not step:
        return Stage.TRAIN if out.exists(RECIPE) and (out / "data").exists(MANIFEST) else Stage.PREPARE
    model = _record(out / "model", CONFIG)
    if report.get("steps") != step or model.get("origin", {}).get("candidates", [])[-1:] != [step]:
        return Stage.TRAIN
    if not report.get("scored"):
        return Stage.AVERAGE
    return Stage.REGISTER if "model_version" in report else Stage.EVALUATE


def _newest_progress(out: Folder) -> dict[str, Any]:
    """`Checkpoints` would import PyTorch."""
    folder = out / "checkpoints"
    names = [name for name in reversed(folder.names()) if re.fullmatch(r"step-\d+", name)]
    manifests = (json_object(folder / name, "checkpoint.json") for name in names)
    return next((progress for each in manifests if isinstance(progress := each.get("progress"), dict)), {})


def _planned_steps(out: Folder) -> int | None:
    try:
        return int(yaml.safe_load(out.read_if_present(RECIPE) or b"")["train"]["steps"])
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        return None


def _of_sweep(out: Folder, alive: bool) -> Status:
    """Its stage and step are those of the variation at work, or else of one that is unfinished, or else of the last."""
    folders = {name: out / VARIATIONS / name for name in (out / VARIATIONS).names()}
    variations = {name: _status(its, alive and is_held(its)) for name, its in folders.items() if holds_a_run(its)}
    order = ["finished", "failed", "stopped", "running"]
    shown = max(reversed(variations.values()), key=lambda each: order.index(each.state), default=None)
    if shown is None:
        return Status("stopped", Stage.PREPARE)
    is_finished = shown.state == "finished" and out.exists("table.md")
    return replace(shown, state="finished" if is_finished else "stopped", variations=variations)


def describe(status: Status) -> list[str]:
    if status.variations:
        width = max(map(len, status.variations))
        rows = [f"  {name:<{width}}  {_headline(each)}{_bleu(each)}" for name, each in status.variations.items()]
        return [f"A sweep, {status.state}.", *rows, *filter(None, [status.error])]
    lines = [_headline(status), *(f"  {name}: {value:.2f}" for name, value in status.scores.items())]
    if status.model_version:
        lines.append(f"Registered as version {status.model_version}.")
    if status.error:
        lines.append(status.error)
    if status.state in ("stopped", "failed"):
        lines.append(f"`raymt run` goes on{f' from step {status.checkpoint:,}' if status.checkpoint else ''}.")
    return lines


def _headline(status: Status) -> str:
    parts = [f"{status.state.capitalize()}: {status.stage}"]
    if status.steps:
        parts.append(f"step {status.step:,} of {status.steps:,}")
    if status.tokens_per_second:
        parts.append(f"{status.tokens_per_second:,.0f} tokens/s")
    if status.seconds_left is not None:
        parts.append(f"{duration(status.seconds_left)} of training left")
    return ", ".join(parts)


def _bleu(status: Status) -> str:
    bleu = status.scores.get("final/valid/bleu", status.scores.get("valid_bleu"))
    return "" if bleu is None else f", validation BLEU {bleu:.1f}"
