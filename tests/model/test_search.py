import itertools
import re

import pytest
import torch
from torch.testing import assert_close
from toy_models import ARCHITECTURES, VARIATIONS, random_model, random_pairs, real_logits

from model.batch import make_batch, source_side
from model.cpu import products
from model.search.beam import beam_search, best_candidates
from model.search.cache import CachedDecoding
from model.search.constrained import constrained_search
from model.search.engine import Constraint, SearchConfig, SpecialTokens

START, END = 1, 2


class Uncached:
    """Decoding by its definition: `next_log_probs(sentence, prefix)` is asked afresh for every beam."""

    def __init__(self, next_log_probs, sentences, beam):
        self.next_log_probs = next_log_probs
        self.rows = [(sentence, [()] * beam) for sentence in range(sentences)]

    def step(self, tokens):
        self.rows = [
            (sentence, [(*prefix, token) for prefix, token in zip(beams, row, strict=True)])
            for (sentence, beams), row in zip(self.rows, tokens.tolist(), strict=True)
        ]
        return torch.stack([torch.stack([self.next_log_probs(s, p[1:]) for p in beams]) for s, beams in self.rows])

    def follow(self, parents):
        self.rows = [(s, [beams[p] for p in row]) for (s, beams), row in zip(self.rows, parents.tolist(), strict=True)]

    def keep(self, rows):
        self.rows = [self.rows[row] for row in rows.tolist()]


def of_model(model, sources):
    return lambda s, prefix: real_logits(model, make_batch([[(sources[s], prefix)]], model.config))[-1].log_softmax(0)


def search(next_log_probs, caps, **options):
    config = SearchConfig(**options)
    return beam_search(
        Uncached(next_log_probs, len(caps), config.beam), torch.tensor(caps), config, START, END, [START]
    )


def search_cached(model, sources, caps, **options):
    config = SearchConfig(**options)
    decoding = CachedDecoding(model, source_side(sources, model.config), config.beam)
    return beam_search(decoding, torch.tensor(caps), config, START, END, [START])


def exhaustive(next_log_probs, words, cap, alpha):
    def score(ids):
        total = sum(float(next_log_probs(0, ids[:i])[token]) for i, token in enumerate((*ids, END)))
        return total / ((5 + len(ids) + 1) / 6) ** alpha

    every = (ids for length in range(1, cap + 1) for ids in itertools.product(words, repeat=length))
    return sorted(((score(ids), list(ids)) for ids in every), reverse=True)


def assert_same(found, expected):
    assert [[(h.ids, h.capped) for h in hs] for hs in found] == [[(h.ids, h.capped) for h in hs] for hs in expected]
    assert_close(*([h.score for hs in results for h in hs] for results in (found, expected)), atol=1e-4, rtol=0)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.mark.parametrize("architecture", ARCHITECTURES + VARIATIONS)
@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("worth_packing", [1, 2**30])
def test_cached_decoding_equals_uncached(architecture, beam, worth_packing, monkeypatch):
    monkeypatch.setattr(products, "WORTH_PACKING", worth_packing)
    model, sources = random_model(**architecture), [source for source, _ in random_pairs(5)]
    model.embedding.weight.mul_(0.2)  # Otherwise a random model with tied weights only repeats its input.
    caps = [4, 9, 2, 7, 24]  # The last outgrows the cache.
    expected = search(of_model(model, sources), caps, beam=beam, n_best=beam)
    assert_same(search_cached(model, sources, caps, beam=beam, n_best=beam), expected)


@pytest.mark.parametrize("alpha", [0, 0.6, 1])
@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_equals_exhaustive_search(alpha, seed):
    torch.manual_seed(seed)
    table = {}

    def next_log_probs(_, prefix):
        return table.setdefault(tuple(prefix), (torch.randn(5) * 2).log_softmax(0))

    expected = exhaustive(next_log_probs, [0, 3, 4], 4, alpha)
    for n_best in (1, 5):
        [found] = search(next_log_probs, [4], beam=120, length_penalty=alpha, n_best=n_best)
        assert [hypothesis.ids for hypothesis in found] == [ids for _, ids in expected[:n_best]]
        assert found[0].score == pytest.approx(expected[0][0], abs=1e-5)


def test_a_wide_beam_over_the_transformer_equals_exhaustive_search():
    model, sources = random_model(vocab_size=5), [[3, 4, 0]]
    [found] = search_cached(model, sources, [3], beam=40, n_best=4)
    assert [h.ids for h in found] == [ids for _, ids in exhaustive(of_model(model, sources), [0, 3, 4], 3, 0.6)[:4]]


def test_a_longer_translation_wins_although_the_top_beam_ended():
    def next_log_probs(_, prefix):
        end = {1: 0.55, 6: 1.0}.get(len(prefix), 0.0)
        return torch.tensor([0, 0, end, 1 - end]).log()

    assert search(next_log_probs, [9], beam=2, length_penalty=0)[0][0].ids == [3]
    assert search(next_log_probs, [9], beam=2, length_penalty=1)[0][0].ids == [3] * 6
    assert search(next_log_probs, [9], beam=1, length_penalty=1)[0][0].ids == [3]  # Greedy takes the likeliest token.


def test_a_translation_is_never_empty():
    [[best]] = search(lambda *_: torch.tensor([0.01, 0.01, 0.9, 0.08]).log(), [9])
    assert best.ids == [3]


def test_a_model_that_never_ends_is_capped_and_can_be_kept_from_repeating():
    def next_log_probs(*_):
        return torch.tensor([0.05, 0.01, 1e-30, 0.8, 0.1, 0.04]).log()

    short, long = search(next_log_probs, [5, 20], beam=2)
    assert (short[0].ids, short[0].capped, long[0].ids) == ([3] * 5, True, [3] * 20)
    [[blocked]] = search(next_log_probs, [11], beam=2, no_repeat_ngram=3)
    trigrams = [tuple(blocked.ids[i : i + 3]) for i in range(9)]
    assert len(blocked.ids) == 11 and len(set(trigrams)) == 9


def test_a_result_does_not_depend_on_the_batch():
    model, sources = random_model(norm="pre"), [source for source, _ in random_pairs(20)]
    model.embedding.weight.mul_(0.3)

    def in_batches(sentences, size):
        batches = (sentences[start : start + size] for start in range(0, len(sentences), size))
        return [h for b in batches for h in search_cached(model, b, [len(s) + 3 for s in b], beam=4, n_best=3)]

    alone = in_batches(sources, 1)
    assert any(hypotheses[0].capped for hypotheses in alone)
    assert_same(in_batches(sources, 3), alone)
    assert_same(in_batches(sources[::-1], 20)[::-1], alone)


def test_runners_up_take_no_step_and_leave_the_best_alone():
    table, asked = torch.randn(8, 10, 6, 6, generator=torch.Generator().manual_seed(0)).log_softmax(3), []

    def next_log_probs(sentence, prefix):
        asked.append(prefix)
        return table[sentence, len(prefix), prefix[-1] if prefix else START]

    plain = search(next_log_probs, [9] * 8, beam=4)
    steps = len(asked)
    found = search(next_log_probs, [9] * 8, beam=4, runners_up=True)
    assert [hypotheses[:1] for hypotheses in found] == plain and len(asked) == 2 * steps
    assert max(map(len, found)) == 4 and all(each == sorted(each, reverse=True) for each in found)


@pytest.mark.parametrize("size", [1024, 3001])
def test_the_best_candidates_are_topk_over_all_beams(size):
    torch.manual_seed(size)
    log_probs, scores = torch.randn(50, 4, size), torch.randn(50, 4)
    log_probs[0, 1, -3:] = torch.tensor([17.0, 18.0, 19.0])
    log_probs[2, 0, [-60, -1]] = torch.tensor([18.0, 19.0])  # Of 3,001, the last 64 span two blocks.
    scores[1, 1:] = -torch.inf
    best, beams, tokens = best_candidates(log_probs, scores, 8)
    expected = (log_probs + scores.unsqueeze(2)).flatten(1).topk(8)
    assert torch.equal(best, expected.values) and torch.equal(beams * size + tokens, expected.indices)


def test_a_wide_constrained_search_finds_the_best_translations_that_hold_the_phrases():
    table = torch.randn(3, 8, 5, 5, generator=torch.Generator().manual_seed(0)).log_softmax(3)

    def next_log_probs(sentence, prefix):
        return table[sentence, len(prefix), prefix[-1] if prefix else START].clone()

    constraints = [[Constraint(((3, 4), (0, 0)))], [Constraint(((4,),), may_go_on=False), Constraint(((4,),))], []]
    holds = [lambda text: "34" in text or "00" in text, lambda text: text.count("4") > 1, lambda text: True]
    config, inside_word = SearchConfig(beam=250, n_best=2), torch.tensor([True, False, False, False, False])
    decoding, special = Uncached(next_log_probs, 3, config.beam), SpecialTokens(START, END, [START])
    found = constrained_search(decoding, torch.tensor([2, 2, 4]), config, special, constraints, inside_word)
    for sentence, hypotheses in enumerate(found):
        every = exhaustive(lambda _, prefix, s=sentence: next_log_probs(s, prefix), [0, 3, 4], 4, config.alpha)
        texts = [("".join(map(str, ids)), ids) for _, ids in every]
        allowed = [
            ids for text, ids in texts if holds[sentence](text) and not (sentence == 1 and re.match("[03]*40", text))
        ]
        assert [hypothesis.ids for hypothesis in hypotheses] == allowed[:2]
