"""train.step=static through the real loop, on one to three workers."""

from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import pytest
import torch
from small_corpora import grammar_pairs, prepared
from torch.testing import assert_close
from toy_training import Workers, final_weights, toy_plan, train_alone

from benchmarks.gpu.tape import capture_on_tape
from jobs.training import loop, step_choice
from jobs.training.checkpoints import Checkpoints
from jobs.training.mailbox import Died, Mailbox
from jobs.training.plan import Record, Saved
from jobs.training.step_choice import candidates
from model.cuda import step
from model.cuda.candidates import EAGER, Candidate
from model.cuda.step import StaticUpdater
from model.cuda.trial import Outcome, Trial

static_plan = partial(toy_plan, step="static")
assert_identical = partial(assert_close, atol=0, rtol=0)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    pairs = grammar_pairs(305)
    return prepared(tmp_path_factory.mktemp("data"), pairs[:300], valid=pairs[300:])


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    with closing(Workers(tmp_path_factory.mktemp("groups"))) as workers:
        yield workers


@contextmanager
def patched(*changes):
    with pytest.MonkeyPatch.context() as patch:
        for change in changes:
            patch.setattr(*change)
        yield


def replayed(_rank):
    return patched((step, "capture_for", lambda _: capture_on_tape))


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_any_number_of_workers_follows_the_eager_curve(data, workers, tmp_path, optimizer):
    settings = {"steps": 50, "every": 25, "optimizer": optimizer}
    eager = train_alone(toy_plan(tmp_path / "eager", data, **settings), data)
    for count in (1, 2, 3):
        static = workers.train(count, static_plan(tmp_path / str(count), data, **settings), data, fault=replayed)
        assert static.progress.hardware.endswith("static masked step") and not static.notices
        assert static.curve() == pytest.approx(eager.curve(), abs=1e-3)
        assert static.curve("valid_loss") == pytest.approx(eager.curve("valid_loss"), abs=1e-3)
        assert static.progress.tokens == eager.progress.tokens


@pytest.mark.parametrize("count", [1, 2, 3])
def test_resuming_is_bit_identical_with_dropout(data, workers, tmp_path, count):
    straight, stopped = (static_plan(tmp_path / name, data, dropout=0.2) for name in "ab")
    train = partial(workers.train, count, data=data, fault=replayed)
    expected = train(straight)
    assert train(stopped, stop_at=7).curve() | train(stopped).curve() == expected.curve()
    assert_identical(final_weights(stopped), final_weights(straight))


def test_either_step_goes_on_from_the_others_checkpoint(data, tmp_path):
    expected, plan = train_alone(toy_plan(tmp_path / "a", data), data).curve(), toy_plan(tmp_path / "b", data)
    found = train_alone(plan, data, stop_at=6).curve()
    found |= train_alone(replace(plan, step="static"), data, stop_at=13).curve()
    assert found | train_alone(plan, data).curve() == pytest.approx(expected, abs=1e-3)


def test_workers_without_rows_still_take_part(workers, tmp_path):
    data = prepared(tmp_path, grammar_pairs(5))
    expected = train_alone(toy_plan(tmp_path / "a", data, steps=15, lanes=1, tokens=8), data)
    found = workers.train(3, static_plan(tmp_path / "b", data, steps=15, lanes=1, tokens=8), data)
    assert found.curve() == pytest.approx(expected.curve(), abs=1e-3) and not found.notices


def last_rank_runs_out_of_memory(count, rank):
    """From step 3 on, half-way through the backward pass, when the first all-reduces have begun."""
    accumulate, learn, now = StaticUpdater.accumulate, StaticUpdater._forward_and_backward, {"step": 0}

    def noting_step(self, batches, number):
        now["step"] = number if not self.config.alone else 0
        return accumulate(self, batches, number)

    def faulty(self, shape):
        for index, bucket in enumerate(learn(self, shape)):
            if rank == count - 1 and index == 1 and now["step"] >= 3 and self.layout.budget > 100:
                raise torch.OutOfMemoryError
            yield bucket

    return patched((StaticUpdater, "accumulate", noting_step), (StaticUpdater, "_forward_and_backward", faulty))


@pytest.mark.parametrize("count", [1, 2, 3])
def test_all_workers_redo_an_update_that_ran_out_of_memory(data, workers, tmp_path, count):
    expected, plan = train_alone(toy_plan(tmp_path / "a", data, steps=8), data), static_plan(tmp_path, data, steps=8)
    found = workers.train(count, plan, data, fault=partial(last_rank_runs_out_of_memory, count))
    assert found.curve() == pytest.approx(expected.curve(), abs=1e-4)
    assert found.notices[0].startswith("Out of memory")


def capture_fails_on_rank_one(spared, rank):
    """After so many updaters: the trial makes the first, and the run's own is the second."""
    made = iter(range(99))

    def refuse(_):
        raise RuntimeError("CUDA error: operation failed due to a previous error during capture")

    return patched((step, "capture_for", lambda _: refuse if rank == 1 and next(made) >= spared else capture_on_tape))


@pytest.mark.parametrize("spared", [0, 1])
@pytest.mark.parametrize("count", [2, 3])
def test_a_failed_capture_on_one_rank_leaves_all_on_the_eager_step_with_no_trace(
    data, workers, tmp_path, spared, count
):
    eager, static = toy_plan(tmp_path / "a", data, dropout=0.2), static_plan(tmp_path / "b", data, dropout=0.2)
    workers.train(count, eager, data)
    found = workers.train(count, static, data, fault=partial(capture_fails_on_rank_one, spared))
    assert found.notices == [
        "Training with the eager step: the static masked step failed on worker 1"
        " (RuntimeError: CUDA error: operation failed due to a previous error during capture)."
    ]
    assert_identical(final_weights(static), final_weights(eager))


def timed_as(seconds, rank):
    """Real trials, of the candidates of a GPU, whose times on each rank are then set."""
    run = Trial.run

    def timed(self, candidate, timed):
        outcome = run(self, candidate, timed)
        return Outcome(seconds[candidate.static][rank], outcome.budget, outcome.failure)

    return patched((step_choice, "candidates", lambda *_: [EAGER, Candidate(static=True)]), (Trial, "run", timed))


@pytest.mark.parametrize(("static_seconds", "winner"), [([1, 4], "static"), ([1, 6], "eager")])
def test_all_take_the_step_whose_slowest_rank_is_fastest(data, workers, tmp_path, static_seconds, winner):
    told, chosen = (toy_plan(tmp_path / kind, data, dropout=0.2, step=kind) for kind in (winner, "auto"))
    workers.train(2, told, data)
    workers.train(2, chosen, data, fault=partial(timed_as, {False: [5, 2], True: static_seconds}))
    assert_identical(final_weights(chosen), final_weights(told))


def preferring(dtypes, rank):
    return patched((loop, "choose_dtype", lambda *_: dtypes[rank]))


@pytest.mark.parametrize("kind", ["eager", "static"])
@pytest.mark.parametrize(
    ("dtypes", "common"),
    [([torch.bfloat16, torch.float16], "float16"), ([torch.float16, torch.bfloat16, torch.float32], "float32")],
)
def test_ranks_that_prefer_different_precisions_agree_on_one(data, workers, tmp_path, kind, dtypes, common):
    expected = train_alone(toy_plan(tmp_path / "a", data, steps=10), data)
    plan = toy_plan(tmp_path / "b", data, steps=10, step=kind)
    found = workers.train(len(dtypes), plan, data, fault=partial(preferring, dtypes))
    assert f", {common}" in found.progress.hardware
    assert found.curve() == pytest.approx(expected.curve(), abs=0.01)


def test_a_bf16_run_resumed_in_fp16_scales_its_loss(data, tmp_path):
    plan = toy_plan(tmp_path, data, steps=6, precision="bf16")
    train_alone(plan, data, stop_at=3)
    train_alone(replace(plan, precision="fp16"), data)
    assert Checkpoints(plan.out).load(6).optimizer["loss_scale"] > 1000


@pytest.mark.parametrize(
    ("changes", "on_gpu", "expected"),
    [
        ({}, False, ["eager"]),
        ({}, True, ["eager", "static", "static masked"]),
        ({"try_compiling": True}, True, ["eager", "static", "static masked", "compiled static masked"]),
        ({"try_compiling": True, "step": "eager"}, True, ["eager", "compiled eager"]),
        ({"compile": True}, True, ["compiled eager", "compiled static masked"]),
        ({"step": "static"}, True, ["static", "static masked"]),
        ({"recompute": True}, True, ["eager"]),
    ],
)
def test_the_candidates(data, tmp_path, changes, on_gpu, expected):
    assert list(map(str, candidates(toy_plan(tmp_path, data, **changes), on_gpu, varlen=on_gpu))) == expected


def test_a_gpu_without_the_kernels_tries_compiling(data, tmp_path):
    found = candidates(toy_plan(tmp_path, data, try_compiling=True), on_gpu=True, varlen=False)
    assert list(map(str, found)) == ["eager", "static masked", "compiled static masked"]


TRAINED, DIED = Record(1, 0.0, {}), Died("CUDA error")


@pytest.mark.parametrize(
    ("tried", "letters", "eager_because"),
    [
        (True, [DIED], "CUDA error"),
        (True, [TRAINED, DIED], None),
        (True, [TRAINED, DIED, TRAINED, DIED], "CUDA error"),
        (True, [TRAINED, DIED, TRAINED, Saved(2), DIED], None),
        (False, [DIED, DIED], None),
    ],
)
def test_the_next_workers_are_eager_if_a_step_seems_to_kill_them(tried, letters, eager_because):
    mailbox = Mailbox()
    if tried:
        mailbox.trying()
    mailbox.post(letters)
    assert mailbox.eager_because() == eager_because
