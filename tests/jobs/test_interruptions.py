"""A real run, stopped in every way in turn. benchmarks/fault_drill/ does more of this, at random moments."""

import json
import os
import signal
import subprocess
from dataclasses import replace

import psutil
import pytest
from commands import RAYMT, TOY_MODEL, client_in, curve, environment, raymt
from torch.testing import assert_close
from toy_training import Workers, final_weights

from benchmarks.services import RayCluster, kill_tree, training_workers, wait_until
from benchmarks.services import start as start_process
from jobs.recipes.loading import load_recipe
from jobs.runs.folder import RunFolder
from jobs.stages.config import configure
from jobs.training.checkpoints import Checkpoints
from pipeline.storage.folder import Folder

SETTINGS = [*TOY_MODEL, "model.dropout=0.1", "train.steps=600", "train.tokens_per_update=256", "train.workers=2"]
SETTINGS += ["train.checkpoint_every=50", "train.precision=fp32", "data.valid=valid.tsv"]


@pytest.mark.slow
def test_a_killed_worker_ctrl_c_and_sigkill_change_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "valid.tsv").write_text("The dog sees a cat.\tDer Hund sieht eine Katze.\n")
    checkpoints, log = Checkpoints(Folder.at("out")), tmp_path / "log"

    def start():
        with log.open("w") as stderr:
            command = [*RAYMT, "train", "demo", "--out", "out", *SETTINGS]
            return psutil.Popen(command, env=environment(), stderr=stderr, stdout=subprocess.DEVNULL, process_group=0)

    def next_checkpoint(driver):
        before = max(checkpoints.steps(), default=0)
        wait_until(lambda: driver.poll() is not None or max(checkpoints.steps(), default=0) > before)
        assert driver.poll() is None, log.read_text()

    def ends_with_its_processes(driver, end):
        processes = driver.children(recursive=True)
        end()
        status = driver.wait(120)
        alive = psutil.wait_procs(processes, timeout=30)[1]
        assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
        return status

    driver = start()
    try:
        next_checkpoint(driver)
        training_workers([driver])[-1].kill()
        assert "is using" in raymt("train", "demo", "--out", "out", *SETTINGS, cwd=tmp_path, status=1).stderr
        wait_until(lambda: "resuming from step" in log.read_text())
        next_checkpoint(driver)
        assert ends_with_its_processes(driver, lambda: os.killpg(driver.pid, signal.SIGINT)) == 130
        assert "A worker failed (its process or machine died)" in log.read_text()
        assert "To resume, run the same command" in log.read_text()
        saved = checkpoints.steps()[-1]
        client = client_in(tmp_path)
        [run] = client.search_runs([client.get_experiment_by_name("demo").experiment_id])
        assert (run.info.status, curve(client, run.info.run_id)[-1][0]) == ("KILLED", saved)

        driver = start()
        next_checkpoint(driver)
        wait_until(lambda: "Training on" in log.read_text())  # A checkpoint can come sooner than the workers' news.
        assert f"resuming from step {saved}" in log.read_text()
        ends_with_its_processes(driver, driver.kill)
    finally:
        if driver.poll() is None:
            driver.kill()
    saved = checkpoints.steps()[-1]
    raymt("train", "demo", "--out", "out", *SETTINGS, cwd=tmp_path)
    assert json.loads((tmp_path / "out" / "report.json").read_bytes())["resumed_from"] == saved < 600

    recipe = load_recipe("demo", SETTINGS)
    with RunFolder.open(Folder.at("out"), recipe) as stored:
        config = configure(stored, recipe)
    train_config, data = config.train, config.data
    undisturbed, workers = replace(train_config, out=Folder.at("undisturbed")), Workers(tmp_path)
    try:
        expected = workers.train(2, undisturbed, data).curve()
    finally:
        workers.close()
    assert_close(final_weights(train_config), final_weights(undisturbed), atol=0, rtol=0)
    [run] = client.search_runs([run.info.experiment_id])
    assert run.info.status == "FINISHED"
    assert curve(client, run.info.run_id) == sorted(expected.items())


def test_an_impossible_request_fails_instead_of_waiting(tmp_path):
    result = raymt("train", "demo", "train.device=cpu", "train.workers=9999", cwd=tmp_path, status=1)
    assert "needs 9999 CPUs" in result.stderr


@pytest.mark.slow
def test_workers_save_before_a_new_node_makes_them_restart(tmp_path):
    log = tmp_path / "log"
    endless = ["train.steps=1000000", "train.checkpoint_every=1000000", "train.workers=[1,3]", "train.lanes=4"]
    with RayCluster(tmp_path / "cluster") as cluster:
        driver = start_process([*RAYMT, "train", "demo", *TOY_MODEL, *endless], log, environment(**cluster.environment))
        try:
            wait_until(lambda: driver.poll() is not None or "Training on 2 " in log.read_text())
            cluster.add_node()
            wait_until(lambda: driver.poll() is not None or "Training on 3 " in log.read_text())
        finally:
            kill_tree(driver)
    assert "resuming from step" in log.read_text(), log.read_text()
