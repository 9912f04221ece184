"""Whole runs in a second or two: the real stages and MLflow, with the plain mapper and loop, which need no Ray."""

import json
import tempfile
from contextlib import nullcontext
from functools import cache
from pathlib import Path

from commands import TOY_MODEL
from small_corpora import grammar_pairs, write_corpus
from toy_training import Watcher

from jobs.recipes.loading import load_recipe
from jobs.registry import fresh_process, registry
from jobs.registry.listing import list_versions
from jobs.stages import prepare as prepare_stage
from jobs.stages import train as train_stage
from jobs.stages.cluster import Cluster
from jobs.stages.workflow import run_stages
from jobs.tracking import sqlite_store
from jobs.training.checkpoints import Checkpoints
from jobs.training.loop import train
from pipeline.prepare.runner import TaskRunner, map_in_process

UNREGISTERED = ("prepare", "train", "average", "evaluate")
RECIPE = """
languages: [en, de]
data:
  train: {source: train.en, target: train.de}
  valid: {source: valid.en, target: valid.de}
  test: {news: {source: valid.en, target: valid.de}}
  vocab_size: 400
model: {dropout: 0.1}
train: {steps: 6, checkpoint_every: 2, tokens_per_update: 200, precision: fp32, workers: 1}
"""


def write_project(folder):
    pairs = grammar_pairs(103)
    write_corpus(folder, "train", pairs[:100])
    write_corpus(folder, "valid", pairs[100:])
    (folder / "toy.yaml").write_text(RECIPE)


@cache
def empty_store(create=sqlite_store.create):
    with tempfile.TemporaryDirectory() as folder:
        create(path := Path(folder) / "mlflow.db")
        return path.read_bytes()


def copy_empty_store(path):
    """Making a store takes seconds. test_integrity.py and the real commands make their own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(empty_store())


class Project:
    """A folder with a corpus, a recipe and an MLflow store. It becomes the current one."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.stop_at = folder, None
        write_project(folder)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        monkeypatch.setattr(sqlite_store, "create", copy_empty_store)
        monkeypatch.setattr(Cluster, "start", lambda _: None)
        monkeypatch.setattr(prepare_stage, "RayTaskRunner", lambda _: TaskRunner(map_in_process))
        monkeypatch.setattr(train_stage, "_launch", self._train)
        monkeypatch.setattr(registry, "check_in_fresh_process", lambda *_: None)
        monkeypatch.setattr(fresh_process, "warming_up", nullcontext)

    def _train(self, run, config, tracker, _cluster):
        progress = train(config.train, config.data, Watcher(self.stop_at))
        tracker.log(Checkpoints(run.out).records())
        if self.stop_at:
            raise SystemExit(143)
        return progress

    def run(self, *overrides, stages=UNREGISTERED, out="out", overwrite=False):
        run_stages(stages, load_recipe("toy.yaml", [*TOY_MODEL, *overrides]), out, overwrite)


def alias_history(name="toy"):
    versions = list_versions(name)[0]
    found = [(each["since"] or "~", v["version"], each["how"]) for v in versions for each in v["champion"]]
    return [(version, how) for _, version, how in sorted(found)]


def stored(path):
    return json.loads(Path(path).read_bytes())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
