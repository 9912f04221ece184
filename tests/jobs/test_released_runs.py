"""What each release stored opens, whole, in this one. tests/stored/ has their folders."""

import json
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import pytest
from commands import client_in, curve, environment, raymt
from quick_runs import contents, stored
from small_corpora import inputs_for
from stored.releases import FIRST, RECORDED, SECOND, unpack

from jobs.recipes.loading import load_recipe
from jobs.stages.workflow import run_stages
from jobs.translating.generated_corpora import search_key
from model import Translator
from model.search.engine import Sampling, SearchConfig
from pipeline.prepare.settings import significant

RUNS = [(release, name) for release, runs in RECORDED.items() for name in runs]
FINISHED = [(release, name) for release, name in RUNS if RECORDED[release][name]["translated"]]
PREDICT_WITHOUT_RAYMT = """
import json, sys
sys.modules.update(dict.fromkeys(["raymt", "model", "pipeline", "jobs", "ray"]))  # Importing these now fails.
import mlflow
for name, lines, params in json.load(sys.stdin):
    print(json.dumps(mlflow.pyfunc.load_model(f"models:/{name}@champion").predict(lines, params=params)))
"""


def commands_in(folder):
    return partial(raymt, cwd=folder, RAYMT_CACHE=str(folder / "cache"))


def test_the_fingerprints_are_the_releases(tmp_path):
    assert (
        inputs_for(tmp_path, [("A dog.", "Ein Hund.")]).fingerprint
        == "3a04f7496bea4ef565568058af37f1b1303f5d86ce82091269ade428b76aa96b"
    )
    assert search_key(SearchConfig(2, sampling=Sampling(7))) == (
        "SearchConfig(beam=2, length_penalty=0.6, n_best=1, no_repeat_ngram=0,"
        " sampling=Sampling(seed=7, temperature=1.0, top_k=0))"
    )


def test_a_later_setting_counts_only_where_it_is_used():
    @dataclass
    class Settings:
        old: int = 1
        new: bool = False

    assert significant(Settings(), ["old"]) == {"old": 1}
    assert significant(Settings(new=True), ["old"]) == {"old": 1, "new": True}


def test_both_releases_are_stored():
    assert {FIRST, SECOND} <= set(RECORDED) and (SECOND, "many") in FINISHED


@pytest.mark.parametrize(("release", "name"), FINISHED)
def test_a_model_folder_translates_as_it_did(tmp_path, release, name):
    translator = Translator.load(unpack(release, tmp_path) / "runs" / name / "model", precision="fp32")
    for each in RECORDED[release][name]["translated"]:
        assert translator.translate(each["lines"], source=each["from"], to=each["to"]) == each["translations"]


@pytest.mark.parametrize("release", RECORDED)
def test_a_registered_model_translates_as_it_did_with_raymt_and_without(tmp_path, release):
    command, runs = commands_in(unpack(release, tmp_path)), RECORDED[release]
    [toy] = runs["toy"]["translated"]
    # This also tells the store that its folder has moved.
    written = command(
        "translate", "models:/toy@champion", "--precision", "fp32", stdin="\n".join(toy["lines"]).encode()
    )
    assert written.stdout.splitlines() == toy["translations"]

    calls, expected = [], []
    for name, run in runs.items():
        for each in run["translated"]:
            direction = {"source": each["from"], "target": each["to"]} if len(run["translated"]) > 1 else {}
            calls.append((name, each["lines"], {"beam": 4, **direction}))
            expected.append(each["translations"])
    variables = environment(PYTHONPATH="", MLFLOW_TRACKING_URI=f"sqlite:///{tmp_path}/mlflow.db")
    program = [sys.executable, "-c", PREDICT_WITHOUT_RAYMT]
    printed = subprocess.check_output(program, input=json.dumps(calls), cwd=tmp_path, env=variables, text=True)
    assert list(map(json.loads, printed.splitlines())) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), FINISHED)
def test_a_finished_run_is_not_done_again(tmp_path, release, name):
    run = unpack(release, tmp_path) / "runs" / name
    before = [contents(run / part) for part in ("data", "checkpoints", "model")]
    again = commands_in(tmp_path)("run", f"{name}.yaml")
    assert "Starting Ray" not in again.stderr and "version 1 @champion" in again.stdout
    assert [contents(run / part) for part in ("data", "checkpoints", "model")] == before


def cells_of(table):
    header, _rule, *rows = table.splitlines()
    return [[cell.strip() for cell in row.split("|")] for row in (header, *rows)]


@pytest.mark.slow
@pytest.mark.parametrize("release", RECORDED)
def test_prepared_data_and_sweeps_are_up_to_date_and_other_settings_are_refused(tmp_path, release):
    command = commands_in(unpack(release, tmp_path))
    assert "is up to date" in command("prepare", "derived.yaml").stderr
    assert "trained with train.augment=" in command("train", "toy.yaml", "train.augment.typos=0.5", status=1).stderr

    table = (tmp_path / "runs/trial/table.md").read_text()
    again = command("sweep", "trial.yaml")
    assert "Starting Ray" not in again.stderr and cells_of(again.stdout) == cells_of(table)


def assert_went_on_as_the_release(folder, release, name):
    recorded, client = RECORDED[release][name], client_in(folder)
    assert stored(folder / "runs" / name / "report.json")["resumed_from"] == recorded["step"]
    [run] = client.search_runs([client.get_experiment_by_name(name).experiment_id])  # The one that the release began.
    losses = [loss for step, loss in curve(client, run.info.run_id) if step > recorded["step"]]
    assert losses[: len(recorded["losses"])] == pytest.approx(recorded["losses"], rel=1e-4)


@pytest.mark.parametrize(("release", "name"), RUNS)
def test_a_run_goes_on_to_the_releases_losses(project, monkeypatch, release, name):
    recorded = RECORDED[release][name]
    monkeypatch.setenv("RAYMT_CACHE", str(unpack(release, project.folder) / "cache"))
    run_stages(["train"], load_recipe(f"{name}.yaml", recorded["overrides"]), f"runs/{name}", False)
    assert_went_on_as_the_release(project.folder, release, name)


@pytest.mark.slow
@pytest.mark.parametrize("release", RECORDED)
def test_the_command_takes_a_stopped_run_to_the_registry(tmp_path, release):
    finished = commands_in(unpack(release, tmp_path))("run", "derived.yaml")
    assert_went_on_as_the_release(tmp_path, release, "derived")
    assert "version 1 @champion" in finished.stdout
