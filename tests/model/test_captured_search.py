"""The GPU's searches against the plain ones, with a tape in place of CUDA graphs."""

import sys

import pytest
import torch
from toy_models import (
    ARCHITECTURES,
    VARIATIONS,
    assert_same_hypotheses,
    random_pairs,
    real_logits,
    searches,
    talkative_model,
)

from benchmarks.gpu.tape import capture_on_tape
from model.batch import make_batch
from model.cuda.searcher import CapturedSearcher
from model.inference.search import Sampling, SearchConfig

CONFIGS = [
    SearchConfig(beam=1),
    SearchConfig(beam=4),
    SearchConfig(beam=3, n_best=3, length_penalty=1.0),
    SearchConfig(beam=2, length_penalty=0, no_repeat_ngram=2),
    SearchConfig(beam=2, no_repeat_ngram=1),
    SearchConfig(n_best=3, sampling=Sampling(seed=3)),
    SearchConfig(no_repeat_ngram=3, sampling=Sampling(temperature=0.7, top_k=5)),
]


def on_tape():
    return CapturedSearcher(lambda _: capture_on_tape)


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize("members", [1, 2])
def test_a_replayed_search_finds_what_the_plain_one_does(config, members):
    searcher = on_tape()
    assert_same_hypotheses(*searches([talkative_model(seed) for seed in range(members)], searcher, config))
    assert not searcher.failed


@pytest.mark.parametrize("architecture", ARCHITECTURES + VARIATIONS)
def test_for_every_architecture(architecture):
    assert_same_hypotheses(*searches([talkative_model(**architecture)], on_tape(), SearchConfig(3, n_best=2)))


@pytest.mark.parametrize("size", [65, 70, 72])
def test_looking_in_the_best_blocks_alone_finds_the_same(size, monkeypatch):
    monkeypatch.setattr("model.cuda.search.BLOCK", 8)
    assert_same_hypotheses(*searches([talkative_model(vocab_size=size)], on_tape(), SearchConfig(4, n_best=4)))


def test_kernels_that_cannot_be_built_cost_only_speed_and_one_notice(monkeypatch, caplog):
    monkeypatch.setattr("model.cuda.searcher.has_kernels", lambda *_: True)
    monkeypatch.setitem(sys.modules, "model.cuda.kernels.decoding", None)
    searcher = on_tape()
    for _ in range(2):
        assert_same_hypotheses(*searches([talkative_model()], searcher, SearchConfig(2)))
    assert [message.partition(",")[0] for message in caplog.messages] == ["Decoding without Triton's kernels"]


def test_the_searches_meet_both_early_ends_and_the_cap():
    found, _ = searches([talkative_model()], on_tape(), SearchConfig(beam=1))
    assert {best.capped for best, *_ in found} == {True, False}


def test_in_bf16_what_it_finds_has_nearly_the_score_that_it_says():
    searcher, model, config = on_tape(), talkative_model(), SearchConfig(4)
    found, _ = searches([model], searcher, config, torch.bfloat16)
    for (source, _), [best] in zip(random_pairs(9), found, strict=True):
        batch = make_batch([[(source, best.ids)]], model.config)
        loss = torch.nn.functional.cross_entropy(real_logits(model, batch), batch.labels, reduction="sum")
        assert best.score == pytest.approx(-loss.item() / config.penalty(len(batch.labels)), rel=0.03)
    assert not searcher.failed


def test_a_capture_that_fails_half_way_costs_only_speed_and_one_notice(caplog):
    def capture(step):
        next(step(), None)
        raise RuntimeError("CUDA error: operation not permitted when stream is capturing\nAdvice.")

    assert_same_hypotheses(*searches([talkative_model()], CapturedSearcher(lambda _: capture), SearchConfig(4)))
    assert [message.partition(",")[0] for message in caplog.messages] == ["Decoding without CUDA graphs"]
