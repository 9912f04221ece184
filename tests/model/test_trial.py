"""The trial passes a sound step, and rejects one with any of the faults that are planted here."""

from dataclasses import replace

import pytest
import torch
from toy_models import ARCHITECTURES, SMALL, VARIATIONS, lengths_of, random_pairs

from model.cuda import step
from model.cuda.candidates import EAGER, MASKED, UpdateSample, layout_for
from model.cuda.step import StaticUpdater
from model.cuda.trial import Trial
from model.training.loss import Objective
from model.training.schedule import OptimizerConfig
from model.training.update import UpdateConfig

UPDATES = [random_pairs(20 + 7 * seed, seed) for seed in range(6)]
WORKLOAD = UpdateSample([[pairs] for pairs in UPDATES[:2]], [lengths_of(pairs) for pairs in UPDATES], 13)
SHAPES = layout_for(MASKED, SMALL, WORKLOAD, 9999).shapes


def trial(dtype=torch.float32, optimizer="adam", **architecture):
    config = OptimizerConfig(optimizer, 1e-2, 1, "linear", 10, weight_decay=0.1, clip_norm=1.0)
    model = replace(SMALL, dropout=0.1, **architecture)
    return Trial(model, UpdateConfig(config, 256, dtype=dtype), WORKLOAD, 9999, torch.device("cpu"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("optimizer", ["adam", "muon"])
@pytest.mark.parametrize("architecture", ARCHITECTURES + VARIATIONS)
def test_it_passes_the_static_step_and_uses_up_no_random_numbers(dtype, optimizer, architecture):
    before = torch.get_rng_state()
    assert trial(dtype, optimizer, **architecture).run(MASKED) == (9999, None)
    assert torch.get_rng_state().equal(before)


def in_the_working_copy(patch, change):
    working_copy = step.working_copy

    def changed(model, dtype):
        working = working_copy(model, dtype)
        change(working)
        return working

    patch.setattr(step, "working_copy", changed)


def one_dropout_as(patch, dropout):
    def change(working):
        if working.training:
            module = working.encoder[1].around_self.dropout
            module.forward = lambda x: dropout(x, module.rate)

    in_the_working_copy(patch, change)


def a_frozen_batch(patch):
    patch.setattr(StaticUpdater, "_load", lambda self, batch: self._planes.fill_(1))


def a_frozen_rate(patch):
    apply = StaticUpdater.apply
    patch.setattr(StaticUpdater, "apply", lambda self, _, tokens: apply(self, 2e-5, tokens))


def one_wrong_gradient(patch):
    def change(working):
        working.decoder[1].cross_attention.key_value.weight.register_hook(lambda gradient: gradient * 0.7)

    in_the_working_copy(patch, change)


def wrong_gradients_in(wrong_shape):
    def plant(patch):
        learn = StaticUpdater._forward_and_backward

        def faulty(self, shape):
            for bucket in learn(self, shape):
                yield bucket.mul_(0.5 if shape == wrong_shape else 1)

        patch.setattr(StaticUpdater, "_forward_and_backward", faulty)

    return plant


def stepping_uphill(patch):
    apply = StaticUpdater.apply
    patch.setattr(StaticUpdater, "apply", lambda self, rate, tokens: apply(self, -rate, tokens))


def one_bias_stepping_uphill(patch):
    apply = StaticUpdater.apply

    def faulty(self, rate, tokens):
        self.model.encoder[0].feed_forward.expand.bias.grad.neg_()
        return apply(self, rate, tokens)

    patch.setattr(StaticUpdater, "apply", faulty)


def another_mask_going_back(patch):
    def dropout(x, rate):
        forward, backward = (torch.nn.functional.dropout(x, rate) for _ in range(2))
        return forward.detach() + (backward - backward.detach())

    one_dropout_as(patch, dropout)


def no_mask_going_back(patch):
    one_dropout_as(patch, lambda x, rate: torch.nn.functional.dropout(x, rate).detach() + (x - x.detach()))


def one_mask_that_never_changes(patch):
    def dropout(x, rate):
        return x * (torch.rand(x.shape, generator=torch.Generator().manual_seed(0)) > rate) / (1 - rate)

    one_dropout_as(patch, dropout)


def a_seed_that_never_changes(patch):
    patch.setattr(StaticUpdater, "_seed_dropout", lambda *_: torch.manual_seed(0))


def no_capture(patch):
    patch.setattr(step, "capture_for", lambda _: lambda _: 1 / 0)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (a_frozen_batch, "its loss is"),
        (a_frozen_rate, "it moves the weights by"),
        (one_wrong_gradient, "its gradient of decoder.1.cross_attention.key_value.weight is"),
        *((wrong_gradients_in(shape), "its gradient of") for shape in SHAPES),
        (stepping_uphill, "it does not move embedding.weight down"),
        (one_bias_stepping_uphill, "it does not move encoder.0.feed_forward.expand.bias down"),
        (another_mask_going_back, "its backward pass drops other units"),
        (no_mask_going_back, "its dropout mask after encoder.1.self_attention.output"),
        (one_mask_that_never_changes, "its dropout mask after encoder.1.self_attention.output"),
        (a_seed_that_never_changes, "its dropout mask after encoder.0.self_attention.output"),
        (no_capture, "ZeroDivisionError"),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_finds_what_is_wrong(fault, said, dtype, monkeypatch):
    fault(monkeypatch)
    assert len(SHAPES) > 3
    assert trial(dtype).run(MASKED).failure.startswith(said)


@pytest.mark.parametrize("candidate", [EAGER, MASKED])
def test_it_finds_a_budget_that_fits(candidate, monkeypatch):
    loss = Objective.loss

    def in_little_memory(self, states, labels, scale):
        if len(labels) > 150:
            raise torch.OutOfMemoryError
        return loss(self, states, labels, scale)

    monkeypatch.setattr(Objective, "loss", in_little_memory)
    outcome = trial().run(candidate)
    assert outcome.failure is None and 64 <= outcome.budget < 250
