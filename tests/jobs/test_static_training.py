"""train.step=static through the real loop, on one to three workers."""

from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from small_corpora import grammar_pairs, prepared
from stand_in_cuda import StandInCuda
from torch.testing import assert_close
from toy_training import Workers, final_weights, toy_train_config, train_alone

from benchmarks.gpu.tape import capture_on_tape
from jobs.metrics.scoring import bleu_metric
from jobs.training import loop, step_choice, validation
from jobs.training.checkpoints import Checkpoints
from jobs.training.step_choice import candidates
from model.cuda import step
from model.cuda.candidates import KERNELS, MASKED
from model.cuda.step import StaticUpdater
from model.cuda.trial import Outcome, Trial
from model.search.captured import CapturedSearcher
from model.search.torch_engine import TorchEngine
from pipeline.shards import Texts

static_config = partial(toy_train_config, step="static")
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
@pytest.mark.slow
def test_any_number_of_workers_follows_the_eager_curve(data, workers, tmp_path, optimizer):
    settings = {"steps": 50, "every": 25, "optimizer": optimizer}
    eager = train_alone(toy_train_config(tmp_path / "eager", data, **settings), data)
    for count in (1, 2, 3):
        static = workers.train(count, static_config(tmp_path / str(count), data, **settings), data, fault=replayed)
        assert static.progress.hardware.endswith("static masked step") and not static.notices
        assert static.curve() == pytest.approx(eager.curve(), abs=1e-3)
        assert static.curve("valid_loss") == pytest.approx(eager.curve("valid_loss"), abs=1e-3)
        assert static.progress.tokens == eager.progress.tokens


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.slow
def test_resuming_is_bit_identical_with_dropout(data, workers, tmp_path, count):
    straight, stopped = (static_config(tmp_path / name, data, dropout=0.2) for name in "ab")
    train = partial(workers.train, count, data=data, fault=replayed)
    expected = train(straight)
    assert train(stopped, stop_at=7).curve() | train(stopped).curve() == expected.curve()
    assert_identical(final_weights(stopped), final_weights(straight))


def test_either_step_goes_on_from_the_others_checkpoint(data, tmp_path):
    expected, train_config = (
        train_alone(toy_train_config(tmp_path / "a", data), data).curve(),
        toy_train_config(tmp_path / "b", data),
    )
    found = train_alone(train_config, data, stop_at=6).curve()
    found |= train_alone(replace(train_config, step="static"), data, stop_at=13).curve()
    assert found | train_alone(train_config, data).curve() == pytest.approx(expected, abs=1e-3)


def test_workers_shares_of_the_validation_add_up_to_sacrebleus_score():
    references = ["Der Hund sieht eine Katze im Garten.", "Ein Kind singt.", "Zwei Frauen lesen heute ein Buch."]
    translations = ["Der Hund sieht die Katze im Garten.", "Ein Kind.", "Zwei Frauen lesen ein Buch."]
    metric, total = bleu_metric("de"), 0

    def add(counts):
        nonlocal total
        total = total + torch.tensor(counts)
        return total.tolist()

    for rank in range(4):  # The last has no sentence, and sees the sum of all.
        group = SimpleNamespace(rank=rank, size=4, sum=add)
        found = validation._bleu(metric, translations[rank::4], Texts(references, references), group)
    assert 0 < found == metric.corpus_score(translations, [references]).score


def test_workers_without_rows_still_take_part(workers, tmp_path):
    data = prepared(tmp_path, grammar_pairs(5))
    expected = train_alone(toy_train_config(tmp_path / "a", data, steps=15, lanes=1, tokens=8), data)
    found = workers.train(3, static_config(tmp_path / "b", data, steps=15, lanes=1, tokens=8), data)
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
    expected, train_config = (
        train_alone(toy_train_config(tmp_path / "a", data, steps=8), data),
        static_config(tmp_path, data, steps=8),
    )
    found = workers.train(count, train_config, data, fault=partial(last_rank_runs_out_of_memory, count))
    assert found.curve() == pytest.approx(expected.curve(), abs=1e-4)
    assert found.notices[0].startswith("Out of memory")


def capture_fails_on_rank_one(spared, rank):
    """After so many updaters: the trial makes two, and the run's own is the third."""
    made = iter(range(99))

    def refuse(_):
        raise RuntimeError("CUDA error: operation failed due to a previous error during capture")

    return patched((step, "capture_for", lambda _: refuse if rank == 1 and next(made) >= spared else capture_on_tape))


@pytest.mark.parametrize("spared", [0, 2])
@pytest.mark.parametrize("count", [2, 3])
def test_a_failed_capture_on_one_rank_leaves_all_on_the_eager_step_with_no_trace(
    data, workers, tmp_path, spared, count
):
    eager, static = (
        toy_train_config(tmp_path / "a", data, dropout=0.2),
        static_config(tmp_path / "b", data, dropout=0.2),
    )
    workers.train(count, eager, data)
    found = workers.train(count, static, data, fault=partial(capture_fails_on_rank_one, spared))
    assert found.notices == [
        "Training with the eager step: the static masked step failed on worker 1"
        " (RuntimeError: CUDA error: operation failed due to a previous error during capture)."
    ]
    assert_identical(final_weights(static), final_weights(eager))


def only_the_second_passes(rank):
    """Two candidates, as on a GPU. The first fails on rank 1 alone."""
    run = Trial.run

    def run_or_fail(self, candidate):
        if candidate == KERNELS:
            return Outcome(self.budget, "its loss is off" if rank == 1 else None)
        return run(self, candidate)

    return patched((step_choice, "candidates", lambda *_: [KERNELS, MASKED]), (Trial, "run", run_or_fail))


def test_all_take_the_first_step_that_passes_on_every_rank(data, workers, tmp_path):
    told, chosen = (
        toy_train_config(tmp_path / kind, data, steps=4, dropout=0.2, step=kind) for kind in ("static", "auto")
    )
    workers.train(2, told, data)
    found = workers.train(2, chosen, data, fault=only_the_second_passes)
    assert found.notices == [
        "Training with the static masked step: the static step failed on worker 1 (its loss is off)."
    ]
    assert_identical(final_weights(chosen), final_weights(told))


def test_a_passed_trial_is_remembered_for_the_card_the_versions_and_the_model(data, tmp_path, monkeypatch):
    monkeypatch.setenv("RAYMT_CACHE", str(tmp_path / "cache"))
    outs = (tmp_path / str(number) for number in range(99))

    def is_tried(card, failure=None, **settings):
        tried = []
        monkeypatch.setattr(step_choice, "card_and_versions", lambda _: card)
        monkeypatch.setattr(Trial, "run", lambda self, _: tried.append(1) or Outcome(self.budget, failure))
        train_alone(static_config(next(outs), data, steps=1, **settings), data)
        return bool(tried)

    assert is_tried("H100, torch 2.13", failure="no compiler") and is_tried("H100, torch 2.13")
    assert not is_tried("H100, torch 2.13")
    assert is_tried("H100, torch 2.14") and is_tried("H100, torch 2.13", dropout=0.1)
    assert is_tried(None) and is_tried(None)


def test_validation_captures_nothing_and_sees_the_present_weights(data, tmp_path, monkeypatch):
    expected = train_alone(static_config(tmp_path / "a", data, steps=6, every=2), data)
    cuda, initialize = StandInCuda(monkeypatch), TorchEngine.__init__

    def as_on_a_gpu(self, *arguments, **options):
        initialize(self, *arguments, **options)
        if self.capture:
            self.searcher = CapturedSearcher(self.models, self.dtype, self._special)

    monkeypatch.setattr(TorchEngine, "__init__", as_on_a_gpu)
    monkeypatch.setattr(Trial, "run", lambda self, _: Outcome(self.budget))
    found = train_alone(static_config(tmp_path / "b", data, steps=6, every=2), data)
    assert len(set(cuda.captured)) == 1 and not found.notices
    assert found.curve() == pytest.approx(expected.curve()) and found.curve("valid_bleu") == expected.curve(
        "valid_bleu"
    )
    assert found.curve("validation_seconds").keys() == found.curve("checkpoint_seconds").keys() == {2, 4, 6}


def preferring(dtypes, rank):
    return patched((loop, "choose_dtype", lambda *_: dtypes[rank]))


@pytest.mark.parametrize("kind", ["eager", "static"])
@pytest.mark.parametrize(
    ("dtypes", "common"),
    [([torch.bfloat16, torch.float16], "float16"), ([torch.float16, torch.bfloat16, torch.float32], "float32")],
)
def test_ranks_that_prefer_different_precisions_agree_on_one(data, workers, tmp_path, kind, dtypes, common):
    expected = train_alone(toy_train_config(tmp_path / "a", data, steps=10), data)
    train_config = toy_train_config(tmp_path / "b", data, steps=10, step=kind)
    found = workers.train(len(dtypes), train_config, data, fault=partial(preferring, dtypes))
    assert f", {common}" in found.progress.hardware
    assert found.curve() == pytest.approx(expected.curve(), abs=0.01)


def test_a_bf16_run_resumed_in_fp16_scales_its_loss(data, tmp_path):
    train_config = toy_train_config(tmp_path, data, steps=6, precision="bf16")
    train_alone(train_config, data, stop_at=3)
    train_alone(replace(train_config, precision="fp16"), data)
    assert Checkpoints(train_config.out).load(6).optimizer["loss_scale"] > 1000


@pytest.mark.parametrize(
    ("changes", "on_gpu", "kernels", "expected"),
    [
        ({}, False, False, []),
        ({}, True, True, ["static", "static masked"]),
        ({}, True, False, ["static masked"]),
        ({"step": "eager"}, True, True, []),
        ({"step": "static"}, False, False, ["static masked"]),
        ({"compile": True}, True, True, ["compiled static masked", "compiled eager"]),
        ({"compile": True}, False, False, ["compiled eager"]),
        ({"recompute": True}, True, True, []),
    ],
)
def test_the_candidates(data, tmp_path, changes, on_gpu, kernels, expected):
    assert list(map(str, candidates(toy_train_config(tmp_path, data, **changes), on_gpu, kernels))) == expected
