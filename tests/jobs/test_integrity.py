"""Damage is named, what can be derived is made again, and what a run reports is what it did."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import mlflow
import pytest
from commands import client_in, environment
from quick_runs import UNREGISTERED, contents, stored
from small_corpora import grammar_pairs, write_corpus

from jobs.interop.models import load_translator
from jobs.runs.folder import RunFolder
from jobs.stages.finetuning import finetuning_recipe
from jobs.stages.workflow import run_stages
from jobs.tracking.tracker import Tracker
from jobs.training.progress import Record
from model import Translator
from model.errors import UserError

ALL = (*UNREGISTERED, "register")


def zero_the_middle(path):
    content = bytearray(path.read_bytes())
    size = min(4096, len(content) // 2)
    content[len(content) // 4 : len(content) // 4 + size] = bytes(size)
    path.write_bytes(content)


def results(out="out"):
    report = {
        key: value for key, value in stored(f"{out}/report.json").items() if key not in ("seconds", "resumed_from")
    }
    return report, *(contents(f"{out}/{name}") for name in ("data", "checkpoints", "model", "translations"))


def test_whatever_is_damaged_or_missing_is_made_again_and_the_checkpoints_stay(project):
    project.run()
    expected = results()
    names = ["data/train/00000.parquet", "data/valid/00000.parquet", "data/tokenizer.model", "data/manifest.json"]
    names += ["model/model.safetensors", "model/config.json", "model/tokenizer.model", "report.json"]
    for name in names:
        for harm in (zero_the_middle, Path.unlink):
            harm(Path("out", name))
            project.run(stages=UNREGISTERED[harm is zero_the_middle :])
            assert results() == expected, (name, harm)


def test_damaged_weights_neither_translate_nor_are_registered(project):
    project.run()
    zero_the_middle(Path("out/model/model.safetensors"))
    for use in (lambda: Translator.load("out/model"), lambda: project.run(stages=["evaluate", "register"])):
        with pytest.raises(UserError, match=r"model\.safetensors does not match its checksum.*raymt average"):
            use()
    assert not client_in(project.folder).search_registered_models()


def test_a_copy_is_a_run_of_its_own_and_a_moved_run_is_not(project):
    project.run()
    shutil.copytree("out", "copy")
    project.run("train.steps=8", out="copy")
    shutil.move("out", "moved")
    project.run("train.steps=10", out="moved")
    client = client_in(project.folder)
    runs = client.search_runs([client.get_experiment_by_name("toy").experiment_id])
    assert sorted(len(client.get_metric_history(run.info.run_id, "train_loss")) for run in runs) == [8, 10]


def test_scores_and_translations_commit_together(project, monkeypatch):
    project.run("train.steps=60")
    expected, add_to_report = results(), RunFolder.add_to_report

    def interrupted(run, **facts):
        if "valid" in facts:
            raise KeyboardInterrupt
        add_to_report(run, **facts)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "add_to_report", interrupted)
        project.run("train.steps=60", "search.beam=1", "search.length_penalty=0", stages=["evaluate"])
    assert results() != expected
    project.run("train.steps=60", stages=["evaluate"])
    assert results() == expected


def test_the_card_of_an_interrupted_run_is_true_and_keeps_names_as_text(project):
    project.stop_at, named = 5, 'data.train.name="a\\n\\n<img src=x>`"'
    with pytest.raises(SystemExit):
        project.run(named)
    project.run(named, stages=["average", "evaluate", "register"])
    card = client_in(project.folder).get_model_version("toy", "1").description
    assert "4 updates" in card and "on 1 × 1-thread CPU" in card and "`a <img src=x>'`" in card


def test_a_moved_project_keeps_its_registry(project, tmp_path_factory, monkeypatch):
    project.run(stages=ALL)
    expected = load_translator("models:/toy@champion").translate(["A dog."])
    moved = Path(shutil.move(project.folder, tmp_path_factory.mktemp("elsewhere") / "a b%"))
    monkeypatch.chdir(moved)
    mlflow.tracking._tracking_service.utils._artifact_repos_cache.clear()  # A new command would start without it.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{moved}/mlflow.db")
    assert load_translator("models:/toy@champion").translate(["A dog."]) == expected
    assert mlflow.pyfunc.load_model("models:/toy/1").predict(["A dog."]) == expected
    project.run("train.steps=8", stages=ALL)
    assert stored("out/report.json")["model_version"] == 2 and not project.folder.exists()


def test_fine_tuning_resumes_after_its_model_has_gone(project):
    project.run()
    write_corpus(project.folder, "new", grammar_pairs(100, seed=5))

    def finetune():
        recipe, out = finetuning_recipe("out/model", "new.en", "new.de", None, ["train.steps=4", "data.test_pairs=0"])
        run_stages(UNREGISTERED, recipe, out, False)
        return results("runs/new-en-de")

    expected = finetune()
    shutil.rmtree("out/model")
    shutil.rmtree("out/data")
    assert finetune() == expected


def test_a_store_whose_making_was_killed_is_made_again(tmp_path):
    command = [sys.executable, "-c", "from jobs.registry.registry import *; print(versions_of('a'))"]

    def has_a_table():
        for path in tmp_path.glob("*mlflow.db*[bl]"):
            if not path.name.endswith("journal") and path.stat().st_size:  # A journal comes and goes.
                return True
        return (tmp_path / "mlflow.db").exists() and (tmp_path / "mlflow.db").stat().st_size

    with subprocess.Popen(command, cwd=tmp_path, env=environment()) as making:
        while not has_a_table():
            assert making.poll() is None
        os.kill(making.pid, signal.SIGKILL)
    assert subprocess.check_output(command, cwd=tmp_path, env=environment()) == b"[]\n"
    assert not list(tmp_path.glob("*.partial"))
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_an_artifact_store_that_refuses_holds_up_nothing_else(project, caplog):
    Path("mlruns").write_text("A file, where MLflow needs a folder.")
    tracker = Tracker("toy", "key", {})
    tracker.log_text("a.txt", "text")
    tracker.describe({"after": 1})
    tracker.log([Record.now(1, {"train_loss": 2.0})])
    run_id, client = tracker.wait(), client_in(project.folder)
    assert client.get_run(run_id).data.params == {"after": "1"} and "refuses files" in caplog.text
    Path("mlruns").unlink()
    tracker.close("FINISHED")
    assert [file.path for file in client.list_artifacts(run_id)] == ["a.txt"]


@pytest.mark.parametrize("uri", ["databricks", "databricks-uc://profile"])
def test_a_registry_that_cannot_take_the_model_is_refused_at_the_start(project, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    with pytest.raises(UserError, match="cannot register"):
        project.run(stages=ALL)
    assert not Path("out").exists()


def test_a_store_that_cannot_register_is_found_before_training(project, monkeypatch):
    class WithoutLoggedModels(BaseHTTPRequestHandler):
        """As an MLflow 2 server answers."""

        def do_GET(self):
            self.send_response(404 if "logged-models" in self.path else 200)
            self.end_headers()
            self.wfile.write(b"Not Found" if "logged-models" in self.path else b"{}")

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), WithoutLoggedModels) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for uri in (f"http://127.0.0.1:{server.server_port}", Path("files").resolve().as_uri()):
            monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
            with pytest.raises(UserError, match="No model could be registered"):
                project.run(stages=ALL)
        server.shutdown()
    assert not Path("out").exists()
