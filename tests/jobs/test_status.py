import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from commands import raymt
from quick_runs import Project, contents, stored
from test_lock import bucket  # noqa: F401

from jobs.recipes.loading import load_recipe
from jobs.runs import activity, lock
from jobs.runs.folder import RunFolder, Sibling
from jobs.runs.status import describe, read_status
from jobs.stages import train as train_stage
from jobs.training.progress import Record
from model.errors import UserError
from pipeline.storage.folder import Folder

TRAIN = """
import sys
from jobs.recipes.loading import load_recipe
from jobs.runs.folder import Folder, RunFolder
with RunFolder.open(Folder.at(sys.argv[1]), load_recipe("demo")) as run, run.timed("train"):
    run.activity.train(step=7, steps=400, tokens_per_second=1234.0, seconds_left=61.0, valid_bleu=2.5)
    run.activity.begin("train")
    run.activity.close()
    print(flush=True)
    input()
"""


def status(out="out"):
    return read_status(Folder.at(out))


def where(out="out"):
    found = status(out)
    return found.state, found.stage, found.step, found.steps


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        project = Project(tmp_path_factory.mktemp("finished"), monkeypatch)
        project.run()
    return project.folder / "out"


def test_it_follows_a_run_through_a_stop_a_failure_and_a_refusal_to_its_end(project, monkeypatch):
    project.run(stages=["prepare"])
    assert where() == ("stopped", "prepare", 0, None)

    project.stop_at = 3
    with pytest.raises(SystemExit):
        project.run()
    assert (status().state, status().stage, status().checkpoint, status().steps) == ("stopped", "train", 3, 6)
    assert status().step == 3 and "goes on from step 3" in describe(status())[-1]

    def fail(*_):
        raise UserError("Cannot reach https://me:secret@host/a.")

    project.stop_at = None
    with monkeypatch.context() as patch, pytest.raises(UserError):
        patch.setattr(train_stage, "_launch", fail)
        project.run()
    assert where() == ("failed", "train", 3, 6) and status().error == "Cannot reach https://host/a."

    project.run()
    with pytest.raises(UserError, match="were trained with"):
        project.run("train.seed=5")
    assert where() == ("finished", "evaluate", 6, 6) and status().error is None
    assert status().scores["test/news/chrf"] == stored("out/report.json")["test"]["news"]["chrf"]

    project.run("train.steps=8", stages=["train"])
    assert where() == ("finished", "train", 8, 8) and list(status().scores) == ["valid_bleu"]


def test_a_killed_run_is_not_running(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", TRAIN, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        assert describe(status(tmp_path)) == [
            "Running: train, step 7 of 400, 1,234 tokens/s, 0:01:01 of training left",
            "  valid_bleu: 2.50",
        ]
        run.kill()
    assert where(tmp_path) == ("stopped", "train", 7, 400) and status(tmp_path).seconds_left is None


def test_the_curves_points_reach_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(activity, "WRITE_SECONDS", 0)
    with RunFolder.open(Folder.at(tmp_path), load_recipe("demo")) as run:
        run.activity.begin("train")
        record = Record.now(10, {"train_loss": 3.0, "tokens_per_second": 500.0, "gradient_norm": 1.0})
        while status(tmp_path).step != 10:
            run.activity.train(**train_stage._pace(record, 9.0))
        found = status(tmp_path)
    assert (found.tokens_per_second, found.seconds_left, found.scores) == (500, 9, {"train_loss": 3})


def test_on_s3_only_a_renewed_lease_is_alive(bucket, monkeypatch):  # noqa: F811
    with pytest.raises(UserError, match="holds no run"):
        read_status(bucket)
    with RunFolder.open(bucket, load_recipe("demo")) as run, run.timed("prepare"):
        assert read_status(bucket).state == "running"
        left = {name: bucket.read(name) for name in (".lock", ".activity.json")}
    for name, content in left.items():  # As a kill leaves them.
        bucket.write(name, content)
    assert read_status(bucket).state == "stopped"
    monkeypatch.setattr(lock, "LARGEST_SKEW_SECONDS", -60)
    monkeypatch.setattr(lock, "_renewal", None)  # An old lease is not waited for.
    assert read_status(bucket).state == "stopped"


def test_watching_keeps_no_run_from_starting(tmp_path):
    out, done = Folder.at(tmp_path), threading.Event()

    def watch():
        while not done.wait(0.001):
            lock.is_held(out)

    (watcher := threading.Thread(target=watch)).start()
    try:
        for _ in range(200):
            with lock.exclusive(out):
                assert lock.is_held(out)
    finally:
        done.set()
        watcher.join()


def test_the_command_is_light_and_changes_nothing(finished):
    before = contents(finished)
    result = raymt("status", finished, "--json", cwd=finished.parent, PYTHONPROFILEIMPORTTIME="1")
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "typer" in packages and not {"torch", "ray", "mlflow"} & packages
    assert {"state": "finished", "stage": "evaluate", "step": 6, "steps": 6}.items() <= json.loads(
        result.stdout
    ).items()
    assert contents(finished) == before


def test_a_sweep_shows_each_variation_and_the_one_at_work(finished, tmp_path):
    recipe, out = load_recipe("demo"), Folder.at(tmp_path)
    with RunFolder.open(out, recipe, sweep=True) as parent:
        shutil.copytree(finished, tmp_path / "variations" / "base")
        with RunFolder.open(out / "variations" / "a", recipe, sibling=Sibling("a", parent)):
            assert where(tmp_path) == ("running", "prepare", 0, None)
            assert [each.state for each in status(tmp_path).variations.values()] == ["running", "finished"]
        shutil.rmtree(tmp_path / "variations" / "a")
        out.write("table.md", b"")
    assert where(tmp_path) == ("finished", "evaluate", 6, 6)
    assert describe(status(tmp_path))[1].startswith("  base  Finished: evaluate, step 6 of 6, validation BLEU")


@pytest.mark.parametrize(
    "content", [b"", b"[1]", b"\xff\xfe", b'{"format_version": 1, "pace": 3, "steps": 6, "scored": 1}']
)
def test_a_damaged_file_gives_a_status_or_a_message(finished, tmp_path, content):
    for name in (".activity.json", "report.json", "recipe.yaml", "checkpoints/step-00000006/checkpoint.json"):
        copy = shutil.copytree(finished, tmp_path / Path(name).name)
        (copy / name).write_bytes(content)
        try:
            assert status(copy).state in ("finished", "stopped") and describe(status(copy))
        except UserError as error:
            assert "damaged" in str(error)


@pytest.mark.parametrize("name", ["run.json", "report.json", ".activity.json", "model/config.json"])
def test_a_record_that_is_cut_short_is_named(finished, tmp_path, name):
    copy = shutil.copytree(finished, tmp_path / "copy")
    (copy / name).write_text('{"format_')
    with pytest.raises(UserError, match=f"{name} is damaged"):
        status(copy)


@pytest.mark.parametrize(
    "wrong",
    [
        {"state": 3},
        {"state": "failed", "error": [1]},
        {"stage": "train", "pace": {"steps": "many"}},
        {"stage": "train", "pace": {"valid_bleu": None}},
    ],
)
def test_a_value_of_the_wrong_kind_is_damage(finished, tmp_path, wrong):
    copy = shutil.copytree(finished, tmp_path / "copy")
    (copy / ".activity.json").write_text(json.dumps({"format_version": 1, **wrong}))
    with pytest.raises(UserError, match="damaged"):
        status(copy)


def test_a_folder_without_a_run_is_named(finished):
    with pytest.raises(UserError, match="holds no run. Name its parent"):  # noqa: RUF043
        status(finished / "model")
