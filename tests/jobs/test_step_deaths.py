"""A step that kills its workers is given up. A lost machine is not its fault."""

import json
import re

import pytest
from commands import RAYMT, TOY_MODEL, environment

from benchmarks.services import RayCluster, kill_tree, start, training_workers, wait_until
from jobs.training.checkpoints import Checkpoints
from jobs.training.event_queue import EventQueue
from jobs.training.progress import Record, Saved
from pipeline.storage.folder import Folder

STATIC = [*RAYMT, "train", "demo", "--out", "out", *TOY_MODEL, "train.step=static", "train.tokens_per_update=256"]
STATIC += ["train.precision=fp32"]


def restarts_until_eager(steps, trains):
    """Each of the steps kills its worker: after a checkpoint, or else in its trial."""
    event_queue = EventQueue()
    for restarts in range(20):
        left = [step for step in steps if step not in event_queue.given_up_steps()]
        if not left:
            return restarts
        event_queue.trying(left[0], "node")
        if trains:
            event_queue.post([Record(1, 0.0, {}), Saved(1)])
        event_queue.report_death("CUDA error", lost_node=False)


@pytest.mark.parametrize(
    ("steps", "trains", "restarts"),
    [
        (["masked"], True, 2),
        (["kernels", "masked"], True, 3),
        (["masked"], False, 1),
        (["kernels", "masked"], False, 2),
    ],
)
def test_checkpoints_do_not_clear_the_count(steps, trains, restarts):
    assert restarts_until_eager(steps, trains) == restarts


def test_a_step_is_not_blamed_for_a_lost_node_a_lack_of_memory_or_the_eager_steps_deaths():
    event_queue = EventQueue()
    for _ in range(3):
        event_queue.trying("kernels", "node")
        event_queue.report_death("its machine died", lost_node=True)
        event_queue.trying("kernels", "node")
        event_queue.micro_batch_tokens(1000)
        event_queue.report_death("out of memory", lost_node=False)
        event_queue.report_death("before any step was tried", lost_node=False)
    assert event_queue.given_up_steps() == {}


def starts(log):
    return re.findall(r"Training on .*", log.read_text())


@pytest.mark.slow
def test_a_worker_that_dies_after_every_checkpoint_ends_in_a_finished_eager_run(tmp_path):
    (tmp_path / "valid.tsv").write_text("The dog sees a cat.\tDer Hund sieht eine Katze.\n")
    settings = ["train.workers=1", "train.steps=800", "train.checkpoint_every=40", "data.valid=valid.tsv"]
    log, checkpoints = tmp_path / "log", Checkpoints(Folder.at(tmp_path / "out"))
    driver = start([*STATIC, *settings], log, environment())

    def wait_for_more(count, than):
        wait_until(lambda: driver.poll() is not None or count() > than)

    def newest():
        return max(checkpoints.steps(), default=0)

    try:
        for restarts in range(5):
            wait_for_more(lambda: len(starts(log)), restarts)
            if driver.poll() is not None or "static" not in starts(log)[-1]:
                break
            wait_for_more(newest, newest())
            training_workers([driver])[0].kill()
        assert driver.wait(300) == 0, log.read_text()
    finally:
        kill_tree(driver)
    assert ["static" in line for line in starts(log)] == [True, True, False]
    assert "Training with the eager step: the static masked step failed and took a worker with it" in log.read_text()
    assert json.loads((tmp_path / "out" / "report.json").read_bytes())["steps"] == 800


@pytest.mark.slow
def test_lost_machines_leave_a_run_on_the_static_step(tmp_path):
    log, endless = tmp_path / "log", ["train.steps=1000000", "train.checkpoint_every=1000000", "train.workers=2"]
    with RayCluster(tmp_path / "cluster") as cluster:
        driver = start([*STATIC, *endless], log, environment(**cluster.environment))

        def wait_for_start(number):
            wait_until(lambda: driver.poll() is not None or len(starts(log)) == number)

        try:
            for number in (1, 2):
                wait_for_start(number)
                cluster.kill_node()
                cluster.add_node()
            wait_for_start(3)
        finally:
            kill_tree(driver)
    assert ["static" in line for line in starts(log)] == [True] * 3, log.read_text()
