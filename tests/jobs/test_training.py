import errno
import os
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from small_corpora import grammar_pairs, prepared
from torch.testing import assert_close
from toy_training import Watcher, Workers, final_weights, toy_train_config, train_alone

from jobs.training.checkpoints import Checkpoints
from jobs.training.config import CheckpointConfig
from jobs.training.loop import CPU, Loop, train
from model.errors import UserError
from model.training.loss import Objective
from model.training.update import Updater
from pipeline.loader.augmentation import Augmentation

assert_identical = partial(assert_close, atol=0, rtol=0)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    pairs = grammar_pairs(305)
    return prepared(tmp_path_factory.mktemp("data"), pairs[:300], valid=pairs[300:])


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    workers = Workers(tmp_path_factory.mktemp("groups"))
    yield workers
    workers.close()


@contextmanager
def forward_fault(fault):
    """`fault(step, batch)` may raise, or return a factor for the loss."""
    accumulate, forward, now = Updater.accumulate, Objective.forward, {}

    def noting_step(self, batches, step):
        now["step"] = step
        return accumulate(self, batches, step)

    def faulty(self, batch, scale=None):
        factor = fault(now["step"], batch) if torch.is_grad_enabled() else None
        smoothed, plain = forward(self, batch, scale)
        return smoothed * (factor or 1), plain

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Updater, "accumulate", noting_step)
        patch.setattr(Objective, "forward", faulty)
        yield


def rank_one_runs_out_of_memory(rank):
    def fault(step, batch):
        if rank == 1 and step >= 3 and batch.padded_tokens > 100:
            raise torch.OutOfMemoryError

    return forward_fault(fault)


def rank_one_overflows_at(steps, rank):
    return forward_fault(lambda step, _: torch.inf if rank == 1 and step in steps else None)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_any_number_of_workers_follows_one_curve(data, workers, tmp_path, optimizer):
    def config(name):
        return toy_train_config(tmp_path / name, data, steps=50, every=25, optimizer=optimizer)

    alone = train_alone(config("1"), data)
    assert list(alone.curve()) == list(range(1, 51)) and alone.curve()[50] < alone.curve()[1] - 1
    for count in (2, 3):  # Three workers divide one of the two lanes.
        together = workers.train(count, config(str(count)), data)
        assert together.curve() == pytest.approx(alone.curve(), abs=1e-3)
        assert together.curve("valid_loss") == pytest.approx(alone.curve("valid_loss"), abs=1e-3)
        assert together.progress.tokens == alone.progress.tokens
    first_half = workers.train(3, config("changing"), data, stop_at=24).curve()
    assert max(first_half) == 24
    assert first_half | workers.train(2, config("changing"), data).curve() == pytest.approx(alone.curve(), abs=1e-3)


@pytest.mark.parametrize(("optimizer", "norm"), [("muon", "pre"), ("muon", "post"), ("adam", "pre")])
def test_only_muon_with_pre_norm_starts_quietly_and_every_matrix_then_learns(data, tmp_path, optimizer, norm):
    config = toy_train_config(tmp_path, data, steps=4, optimizer=optimizer)
    config = replace(
        config, model=replace(config.model, norm=norm), optimizer=replace(config.optimizer, weight_decay=0.0)
    )
    with closing(Loop(config, data, Watcher(), CPU, "here")) as loop:
        first = {name: weight.clone() for name, weight in loop.model.state_dict().items() if weight.ndim == 2}
        loop.run()
    quiet = (optimizer, norm) == ("muon", "pre")
    assert sum(not weight.any() for weight in first.values()) == (5 if quiet else 0)  # One for each sublayer.
    assert float(first["embedding.weight"].std()) == pytest.approx((0.4 if quiet else 1) / 32**0.5, rel=0.1)
    last = final_weights(config)
    assert not [name for name, weight in first.items() if weight.equal(last[name])]


def test_piece_sharing_learns_faster_on_any_number_of_workers_and_resumes_exactly(data, workers, tmp_path):
    def config(name):
        return toy_train_config(tmp_path / name, data, steps=40, every=40, piece_sharing=True)

    alone = train_alone(config("alone"), data)
    plain = train_alone(replace(config("plain"), piece_sharing=False), data)
    assert alone.curve("valid_loss")[40] < plain.curve("valid_loss")[40] - 0.1
    assert workers.train(2, config("straight"), data).curve() == pytest.approx(alone.curve(), abs=1e-3)
    workers.train(2, config("stopped"), data, stop_at=7)
    workers.train(2, config("stopped"), data)
    assert_identical(final_weights(config("stopped")), final_weights(config("straight")))


def test_pieces_share_in_a_rehearsal_whose_sample_did_not_fill_the_vocabulary(data, tmp_path):
    config = toy_train_config(tmp_path, data, steps=2, piece_sharing=True)
    train_alone(replace(config, model=replace(config.model, vocab_size=1000)), data)
    assert len(final_weights(config)["embedding.weight"]) == 1000 > data.manifest.vocab_size


@pytest.mark.parametrize("count", [1, 2])
def test_resuming_is_bit_identical_with_dropout(data, workers, tmp_path, count):
    straight, stopped = (toy_train_config(tmp_path / name, data, dropout=0.2) for name in "ab")
    expected = workers.train(count, straight, data)
    before, after = workers.train(count, stopped, data, stop_at=7), workers.train(count, stopped, data)
    assert (before.progress.step, min(after.curve())) == (7, 8)
    assert before.curve() | after.curve() == expected.curve()
    assert after.progress.validations == expected.progress.validations
    assert_identical(final_weights(stopped), final_weights(straight))


def test_an_augmented_run_resumes_exactly_and_follows_one_curve_on_one_and_two_workers(data, workers, tmp_path):
    def config(name):
        plain = toy_train_config(tmp_path / name, data)
        return replace(plain, lanes=replace(plain.lanes, augmentation=Augmentation(0.1, 0.1, 0.5, 0.2)))

    alone = train_alone(config("alone"), data).curve()
    assert alone != pytest.approx(train_alone(toy_train_config(tmp_path / "plain", data), data).curve(), abs=1e-2)
    assert workers.train(2, config("straight"), data).curve() == pytest.approx(alone, abs=1e-3)
    workers.train(2, config("stopped"), data, stop_at=7)
    workers.train(2, config("stopped"), data)
    assert_identical(final_weights(config("stopped")), final_weights(config("straight")))


def test_workers_without_rows_still_take_part(workers, tmp_path):
    data = prepared(tmp_path, grammar_pairs(5))  # One validation pair, and one training pair in each batch.
    alone, three = (toy_train_config(tmp_path / name, data, steps=15, lanes=1, tokens=8) for name in "ab")
    expected, found = train_alone(alone, data), workers.train(3, three, data)
    assert found.curve() == pytest.approx(expected.curve(), abs=1e-3)
    assert found.curve("valid_loss") == pytest.approx(expected.curve("valid_loss"), abs=1e-3)


def test_all_workers_redo_an_update_that_ran_out_of_memory(data, workers, tmp_path):
    expected = train_alone(toy_train_config(tmp_path / "a", data, steps=8), data)
    found = workers.train(2, toy_train_config(tmp_path / "b", data, steps=8), data, fault=rank_one_runs_out_of_memory)
    assert found.curve() == pytest.approx(expected.curve(), abs=1e-4)
    assert [notice.partition(":")[0] for notice in found.notices] == ["Out of memory"]


def test_a_sentence_that_never_fits_is_an_error(data, tmp_path):
    def fault(_, batch):
        if len(batch.labels) > 2:
            raise torch.OutOfMemoryError

    with forward_fault(fault), pytest.raises(UserError, match="does not fit in memory"):
        train_alone(toy_train_config(tmp_path, data), data)


def test_one_overflow_is_skipped_on_all_workers_and_counted(data, workers, tmp_path):
    config = toy_train_config(tmp_path, data, steps=8)
    found = workers.train(2, config, data, fault=partial(rank_one_overflows_at, [4]))
    assert list(found.curve()) == [1, 2, 3, 5, 6, 7, 8]
    assert found.progress.skipped == 1 and found.curve("skipped_updates") == {4: 1}


def test_repeated_overflows_stop_the_run_and_save_no_bad_weights(data, workers, tmp_path):
    config = toy_train_config(tmp_path, data, every=2)
    with pytest.raises(UserError, match="diverged at step 9: the gradient was not finite 5 times in a row"):
        workers.train(2, config, data, fault=partial(rank_one_overflows_at, range(5, 99)))
    assert all(tensor.isfinite().all() for tensor in final_weights(config).values())


def test_early_stopping_survives_a_resume(data, tmp_path):
    def config(name):  # Nothing is learned, so the first validation stays the best.
        config = toy_train_config(tmp_path / name, data, steps=50, every=3, patience=3)
        return replace(config, optimizer=replace(config.optimizer, learning_rate=0.0))

    assert train_alone(config("a"), data).progress.step == 12
    train_alone(config("b"), data, stop_at=7)
    progress = train_alone(config("b"), data).progress
    assert (progress.step, progress.ended_by(config("b"))) == (12, "train.patience")


def test_a_time_budget_ends_on_a_validated_checkpoint(data, tmp_path):
    config = toy_train_config(tmp_path, data, steps=10**6, every=10**6, minutes=1e-9)
    progress = train_alone(config, data).progress
    assert progress.ended_by(config) == "train.minutes"
    assert Checkpoints(config.out).steps() == [progress.validations[-1].step]


def test_checkpoints_by_the_clock_are_not_scheduled_ones(data, tmp_path):
    config = toy_train_config(tmp_path, data, checkpoints=CheckpointConfig(every=5, minutes=1e-9))
    progress = train_alone(config, data, stop_at=9).progress
    assert Checkpoints(config.out).steps() == [5, 8, 9]
    assert [validation.step for validation in progress.validations] == [5]


def test_raising_the_steps_continues(data, tmp_path):
    train_alone(toy_train_config(tmp_path, data, steps=6), data)
    assert train_alone(toy_train_config(tmp_path, data, steps=6), data).curve() == {}
    assert list(train_alone(toy_train_config(tmp_path, data, steps=9), data).curve()) == [7, 8, 9]


def test_a_full_disk_is_reported_and_the_earlier_checkpoint_resumes(data, tmp_path, monkeypatch):
    straight, disturbed = (toy_train_config(tmp_path / name, data, every=5, dropout=0.1) for name in "ab")
    train_alone(straight, data)
    writes = iter(range(5))  # The four files of the first checkpoint, and one of the second.

    def fsync(_):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"step-00000010.*No space left"):
        patch.setattr(os, "fsync", fsync)
        train(disturbed, data, Watcher())
    assert (disturbed.out / "checkpoints").names() == ["step-00000005"]
    assert min(train_alone(disturbed, data).curve()) == 6
    assert_identical(final_weights(disturbed), final_weights(straight))


@pytest.mark.parametrize("name", ["model.safetensors", "optimizer.safetensors", "checkpoint.json"])
def test_a_damaged_newest_checkpoint_falls_back_with_a_notice(data, tmp_path, name):
    config = toy_train_config(tmp_path, data, steps=10, every=5)
    train_alone(config, data)
    expected, path = final_weights(config), Path(tmp_path, "checkpoints/step-00000010", name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    again = train_alone(config, data)
    assert min(again.curve()) == 6 and "step 10 is damaged" in again.notices[0]
    assert_identical(final_weights(config), expected)


def test_a_run_can_be_ended_at_the_step_where_it_was_interrupted(data, tmp_path):
    train_alone(toy_train_config(tmp_path, data), data, stop_at=7)
    progress = train_alone(toy_train_config(tmp_path, data, steps=7), data).progress
    assert (progress.step, progress.ended_by(toy_train_config(tmp_path, data, steps=7))) == (7, "train.steps")


def test_gradients_sent_in_bf16_follow_the_same_curve_nearly(data, workers, tmp_path):
    exact, rounded = (
        workers.train(2, toy_train_config(tmp_path / str(low), data, steps=10, bf16_all_reduce=low), data).curve()
        for low in (False, True)
    )
    assert rounded != exact and rounded == pytest.approx(exact, abs=0.02)
