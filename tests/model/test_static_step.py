"""The static step against the eager one, with a tape in place of CUDA graphs."""

import copy
import random
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close
from toy_models import ARCHITECTURES, SMALL, VARIATIONS, lengths_of, random_features, random_model, random_pairs

from benchmarks.gpu.tape import capture_on_tape
from model.cuda import step
from model.cuda.candidates import MASKED, UpdateSample, build_updater
from model.cuda.shapes import MAX_SHAPES, fit_layout
from model.training.loss import PADDING
from model.training.micro_batches import padded_batches
from model.training.schedule import OptimizerConfig
from model.training.update import UpdateConfig, Updater

UPDATES = [random_pairs(20 + 7 * seed, seed) for seed in range(6)]
WORKLOAD = UpdateSample([[pairs] for pairs in UPDATES], [lengths_of(pairs) for pairs in UPDATES], 13)


def config_for(name="adam", **options):
    return UpdateConfig(OptimizerConfig(name, 1e-2, 1, "linear", 10, weight_decay=0.1, clip_norm=1.0), 256, **options)


def static_for(model, config, budget=9999):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(step, "capture_for", lambda _: capture_on_tape)
        return build_updater(MASKED, model, config, WORKLOAD, budget)


def gradients_of(model):
    return {name: parameter.grad.clone() for name, parameter in model.named_parameters() if parameter.requires_grad}


def assert_same_gradients(eager, static):
    for pairs in UPDATES[::2]:
        expected = eager.accumulate(padded_batches([pairs], eager.model.config, 9999), 1)
        assert_close(static.accumulate(static.layout.batches([pairs]), 1), expected)
        assert_close(gradients_of(static.model), gradients_of(eager.model), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES + VARIATIONS)
@pytest.mark.parametrize("budget", [9999, 100])
def test_replayed_gradients_equal_the_eager_ones(architecture, budget):
    model = random_model(**architecture)
    assert_same_gradients(Updater(copy.deepcopy(model), config_for()), static_for(model, config_for(), budget))


@pytest.mark.parametrize("name", ["adam", "muon"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 3e-2), (torch.float16, 1e-2)])
def test_replayed_updates_follow_a_changing_rate_and_token_count(name, dtype, tolerance):
    model, config = random_model(norm="pre"), config_for(name, dtype=dtype)
    config = replace(config, piece_features=random_features() if name == "muon" else None)
    eager, static = Updater(copy.deepcopy(model), config), static_for(model, config)
    assert_close((static.model.state_dict(), static.state), (eager.model.state_dict(), eager.state), atol=0, rtol=0)
    for number, pairs in enumerate(UPDATES * 2, 1):
        results = []
        for updater, batches in (
            (eager, padded_batches([pairs], SMALL, 9999)),
            (static, static.layout.batches([pairs])),
        ):
            done = updater.accumulate(batches, number)
            results.append((done.loss / done.tokens, updater.apply(number * 1e-3, done.tokens)))
        assert_close(*results, atol=0, rtol=tolerance)


def test_replayed_dropout_is_a_function_of_the_step():
    static = static_for(random_model(dropout=0.3), config_for())
    first, second, again = (static.accumulate(static.layout.batches([UPDATES[0]]), step).loss for step in (1, 2, 1))
    assert first == again != second


@pytest.mark.parametrize("name", ["adam", "muon"])
def test_a_replayed_overflow_changes_nothing(name):
    static = static_for(random_model(), config_for(name))
    before = copy.deepcopy((static.model.state_dict(), static.state))
    done = static.accumulate(static.layout.batches([UPDATES[0]]), 1)
    static.model.embedding.weight.grad[0, 0] = torch.inf
    assert not static.apply(1e-2, done.tokens).isfinite()
    assert_close((static.model.state_dict(), static.state), before, atol=0, rtol=0)


@pytest.mark.parametrize("varlen", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_any_update_fits_shapes_made_for_others(varlen, seed):
    rng = random.Random(seed)
    longest = rng.choice([2, 12, 127, 128, 300])
    sample = [lengths_of(random_pairs(rng.randint(1, 80), n, rng.randint(1, longest))) for n in range(9)]
    layout = fit_layout(SMALL, sample, rng.choice([8, 200, 9999]), longest + 1, varlen)
    assert len(layout.shapes) <= MAX_SHAPES
    for pairs in (random_pairs(200, seed, longest), [([3] * longest, [4])] * 9, [([3], [4])] * 400, [([3], [4])]):
        found = []
        for batch in layout.batches([pairs]):
            source, target, labels = batch.shape.unpack(batch.planes)
            assert batch.shape in layout.shapes and batch.tokens == (labels != PADDING).sum()
            for number in target.sentences[labels != PADDING].unique():
                ours, theirs = source.sentences == number, target.sentences == number
                assert target.ids[theirs].tolist() == [SMALL.start_id, *labels[theirs].tolist()[:-1]]
                assert source.positions[ours].tolist() == list(range(ours.sum()))
                found.append((source.ids[ours].tolist()[:-1], labels[theirs].tolist()[:-1]))
            if varlen:
                assert set(source.sentences[0].tolist()) - {0} == set(target.sentences[0].tolist()) - {0}
                for [numbers] in (source.sentences, target.sentences):
                    assert numbers.tolist() == sorted(numbers.tolist(), key=lambda number: (number == 0, number))
        assert sorted(found) == sorted(pairs)


def test_a_forced_tag_is_in_neither_steps_loss():
    model = random_model(forced_tag=True, norm="pre", positions="fairseq")
    static = static_for(model, config_for())
    assert_same_gradients(Updater(copy.deepcopy(model), config_for()), static)
    [pairs, *_] = UPDATES
    assert sum(batch.tokens for batch in static.layout.batches([pairs])) == sum(len(target) for _, target in pairs)
