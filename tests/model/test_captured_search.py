"""The GPU's searches against the plain ones, with stand-ins for CUDA's streams and graphs."""

import gc
import sys

import pytest
import torch
from stand_in_cuda import StandInCuda
from toy_models import (
    ARCHITECTURES,
    VARIATIONS,
    assert_same_hypotheses,
    random_pairs,
    real_logits,
    searcher_of,
    searches,
    talkative_model,
)

from model.batch import make_batch
from model.cuda.working_copy import working_copy
from model.search.engine import Sampling, SearchConfig

CONFIGS = [
    SearchConfig(beam=1),
    SearchConfig(beam=4),
    SearchConfig(beam=4, n_best=2, runners_up=True),
    SearchConfig(beam=3, n_best=3, length_penalty=1.0),
    SearchConfig(beam=2, length_penalty=0, no_repeat_ngram=2),
    SearchConfig(beam=2, no_repeat_ngram=1),
    SearchConfig(n_best=3, sampling=Sampling(seed=3)),
    SearchConfig(no_repeat_ngram=3, sampling=Sampling(temperature=0.7, top_k=5)),
]


@pytest.fixture(autouse=True)
def cuda(monkeypatch):
    gc.collect()
    return StandInCuda(monkeypatch)


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("members", [1, 2])
def test_a_replayed_search_finds_what_the_plain_one_does(config, members, cuda):
    assert_same_hypotheses(*searches(searcher_of(*map(talkative_model, range(members))), config))
    assert len(cuda.captured) == 1


@pytest.mark.parametrize("architecture", ARCHITECTURES + VARIATIONS)
def test_for_every_architecture(architecture):
    assert_same_hypotheses(*searches(searcher_of(talkative_model(**architecture)), SearchConfig(3, n_best=2)))


@pytest.mark.parametrize("size", [65, 70, 72])
def test_looking_in_the_best_blocks_alone_finds_the_same(size, monkeypatch):
    monkeypatch.setattr("model.search.fixed.BLOCK", 8)
    assert_same_hypotheses(*searches(searcher_of(talkative_model(vocab_size=size)), SearchConfig(4, n_best=4)))


def test_a_batch_of_a_known_shape_copies_and_captures_nothing(cuda, monkeypatch):
    copies = []
    monkeypatch.setattr("model.search.captured.working_copy", lambda *given: copies.append(1) or working_copy(*given))
    searcher, greedy = searcher_of(talkative_model()), SearchConfig(1)
    for length, rows, graphs in [(3, 1, 1), (20, 5, 1), (40, 2, 2), (9, 8, 2), (50, 1, 2)]:
        searcher.search([[5] * length] * rows, [()] * rows, greedy)
        assert (len(copies), len(cuda.captured)) == (1, graphs)


@pytest.mark.parametrize(("length", "rows"), [(30, 66), (2, 128)])
def test_a_full_batch_takes_the_room_of_all_kept_shapes(cuda, length, rows):
    searcher, greedy = searcher_of(talkative_model()), SearchConfig(1)
    small = searcher.search([[5, 6]], [()], greedy)
    searcher.search([[5] * length] * rows, [()] * rows, greedy)
    gc.collect()
    assert list(cuda.workspaces) == [cuda.captured[-1]] != [cuda.captured[0]]
    assert searcher.search([[5, 6]], [()], greedy) == small


def test_a_batch_that_overflowed_does_not_spoil_the_next():
    model = talkative_model()
    searcher = searcher_of(model)
    with torch.no_grad():
        model.source_embedding.weight[69] = torch.nan
    searcher.search([[69]] * 8, [()] * 8, SearchConfig(2))
    assert_same_hypotheses(*searches(searcher, SearchConfig(2)))


def without_triton(patch):
    patch.setattr("model.search.captured.has_kernels", lambda *_: True)
    patch.setitem(sys.modules, "model.cuda.kernels.decoding", None)


def failing_half_way(patch):
    def capture(programs):
        next(programs[0](), None)
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing\nAdvice.")

    patch.setattr("model.search.captured.capture_for", lambda _: capture)


@pytest.mark.parametrize(
    ("fault", "lacking"), [(without_triton, "Triton's kernels"), (failing_half_way, "CUDA graphs")]
)
def test_what_cannot_be_built_costs_only_speed_and_one_notice(fault, lacking, monkeypatch, caplog):
    fault(monkeypatch)
    searcher = searcher_of(talkative_model())
    for beam in (2, 4):
        assert_same_hypotheses(*searches(searcher, SearchConfig(beam)))
    assert [message.partition(",")[0] for message in caplog.messages] == [f"Decoding without {lacking}"]


@pytest.mark.parametrize("fault", [without_triton, failing_half_way])
def test_a_sticky_error_is_not_taken_for_that(fault, monkeypatch, caplog):
    def broken(_device):
        raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")

    fault(monkeypatch)
    monkeypatch.setattr("model.search.captured.check_device", broken)
    with pytest.raises(torch.AcceleratorError):
        searches(searcher_of(talkative_model()), SearchConfig(2))
    assert not caplog.messages


def test_the_searches_meet_both_early_ends_and_the_cap():
    found, _ = searches(searcher_of(talkative_model()), SearchConfig(beam=1))
    assert {best.capped for best, *_ in found} == {True, False}


def test_in_bf16_what_it_finds_has_nearly_the_score_that_it_says():
    model, config = talkative_model(), SearchConfig(4)
    searcher = searcher_of(model, dtype=torch.bfloat16)
    found, _ = searches(searcher, config)
    for (source, _), [best] in zip(random_pairs(9), found, strict=True):
        batch = make_batch([[(source, best.ids)]], model.config)
        loss = torch.nn.functional.cross_entropy(real_logits(model, batch), batch.labels, reduction="sum")
        assert best.score == pytest.approx(-loss.item() / config.penalty(len(batch.labels)), rel=0.03)
    assert not searcher.without_graphs
