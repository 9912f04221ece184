"""Part 5: the real `raymt run` of `base`, stopped by a signal and resumed."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import torch

from jobs.training.checkpoints import Checkpoints
from pipeline.storage.folder import Folder

from .corpus import LANGUAGES, files_in
from .findings import Findings, check, figure
from .parts import ROOT
from .workload import LANES, RUN, Sizes, static_step

DIMENSIONS = ("encoder_layers", "decoder_layers", "d_model", "d_ff", "heads")
ENDLESS = 1_000_000  # Steps, so that the signal cannot come too late.
FALL, COMPARED_STEPS = 0.9, 10


class Ended(NamedTuple):
    status: int
    lines: list[str]

    @property
    def starts(self) -> list[str]:
        return [line for line in self.lines if line.startswith("Training on ")]

    def __str__(self) -> str:
        return f"exit status {self.status}: {' '.join(self.lines[-3:])}"


def recipe_for(sizes: Sizes, work: Path) -> dict[str, Any]:
    config, (source, target) = sizes.models["base"], files_in(work)
    return {
        "name": RUN,
        "languages": LANGUAGES,
        "data": {
            "train": {"source": str(source), "target": str(target)},
            "vocab_size": config.vocab_size,
            "max_length": config.max_length,
            "valid_pairs": sizes.sentences // 3,
        },
        "model": {"preset": "base"} | {key: getattr(config, key) for key in DIMENSIONS},
        "train": {
            "step": "static",
            "workers": 1,
            "device": "cuda" if torch.cuda.is_available() else "cpu",
            "tokens_per_update": sizes.tokens,
            "lanes": LANES,
            "learning_rate": sizes.learning_rate,
            "warmup": sizes.steps,
            "checkpoint_every": sizes.steps,
            "piece_sharing": True,  # Not in the paper, but a default of our own recipe that a graph must hold.
            "augment": {},
        },
        "average": {"last": 2, "choose": False},
        "scores": {"noisy_sentences": 10},
    }


def raymt_run(work: Path, steps: int, stop_at: str | None = None) -> Ended:
    """On a private Ray and a store in `work`, whatever the user's are. It is signalled when it says `stop_at`."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_ADDRESS", "MLFLOW_"))}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-m", "jobs", "run", "recipe.yaml", f"train.steps={steps}", "--out", RUN]
    lines = []
    with subprocess.Popen(command, cwd=work, env=environment, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            print(line, end="")
            lines.append(line.strip())
            if stop_at and stop_at in line:
                process.send_signal(signal.SIGTERM)
                stop_at = None
    if (ray_log := work / RUN / "ray.log").exists():
        print(ray_log.read_text(errors="replace"))
    return Ended(process.returncode, lines)


def stop_and_resume(sizes: Sizes, work: Path) -> Findings:
    (work / "recipe.yaml").write_text(json.dumps(recipe_for(sizes, work)))
    first = raymt_run(work, ENDLESS, stop_at="validation BLEU")
    saved = max(Checkpoints(Folder.at(work / RUN)).steps(), default=0)
    stopped = first.status == 128 + signal.SIGTERM and saved > sizes.steps
    yield check("a signal stops it at a new checkpoint", stopped, f"the newest is of step {saved}, and {first}")
    if not saved:
        return

    steps = (saved // sizes.steps + 2) * sizes.steps
    second = raymt_run(work, steps)
    starts, wanted = first.starts + second.starts, f", {static_step(sizes.models['base'])} step"
    yield check("it takes the static step", bool(starts) and all(wanted in line for line in starts), starts)
    failures = [line for line in first.lines + second.lines if "worker failed" in line]
    yield check("no worker restarts", len(starts) == 2 and not failures, failures or starts)
    yield check("it runs to the end", second.status == 0, second)
    if second.status == 0:
        report = json.loads((work / RUN / "report.json").read_bytes())
        trained = report["resumed_from"], report["steps"]
        yield check("it resumes where it stopped", trained == (saved, steps), f"it trained {trained}, not from {saved}")
        yield figure("run", {key: report[key] for key in ("steps", "resumed_from", "parameters", "seconds")})
        yield from _in_mlflow(work, report)


def _in_mlflow(work: Path, report: dict[str, Any]) -> Findings:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    from mlflow import MlflowClient

    store = f"sqlite:///{work / 'mlflow.db'}"
    client = MlflowClient(store, store)

    def curve(name: str) -> list[float]:
        points = client.get_metric_history(report["run_id"], name)
        return [point.value for point in sorted(points, key=lambda point: point.step)]

    losses = curve("train_loss")
    first, last = fmean(losses[:COMPARED_STEPS]), fmean(losses[-COMPARED_STEPS:])
    yield figure("loss", {"first": round(first, 3), "last": round(last, 3)})
    yield check("the loss falls", last < FALL * first, f"from {first:.3f} to {last:.3f}")
    registered = [version.run_id for version in client.search_model_versions(f"name = '{RUN}'")]
    yield check("the model is registered", registered == [report["run_id"]], f"the versions are of runs {registered}")

    tokens_a_second = median(curve("tokens_per_second"))
    update_ms = 1000 * report["target_tokens"] / report["steps"] / tokens_a_second
    yield figure("update", {"tokens_a_second": round(tokens_a_second), "ms": round(update_ms, 2)})
    for name in ("validation_seconds", "checkpoint_seconds"):
        yield figure(name, [round(seconds, 3) for seconds in curve(name)])
