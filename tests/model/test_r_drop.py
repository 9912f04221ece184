import copy

import pytest
import torch
from torch.nn.functional import cross_entropy, kl_div
from torch.testing import assert_close
from toy_models import ARCHITECTURES, one_a_row, random_model, random_pairs

from model import cpu
from model.batch import Side, make_batch
from model.cpu import loss as cpu_loss
from model.learning import loss
from model.learning.loss import Objective
from model.learning.r_drop import RDropObjective

SMOOTHING, ALPHA = 0.1, 5.0


def with_gradients(total, model):
    return total, torch.autograd.grad(total, list(model.parameters()))


def as_in_the_paper(model, batch):
    """Half of the paper's loss, for autograd to differentiate."""
    source, target = (Side(*(torch.cat([plane, plane]) for plane in side)) for side in (batch.source, batch.target))
    p, q = (model.logits(each.flatten(0, 1)[batch.real]).log_softmax(1) for each in model(source, target).chunk(2))
    assert not torch.allclose(p, q, atol=0.01)
    likelihoods = sum(cross_entropy(each, batch.labels, reduction="sum", label_smoothing=SMOOTHING) for each in (p, q))
    divergences = sum(kl_div(*pair, reduction="sum", log_target=True) for pair in ((p, q), (q, p)))
    return (likelihoods + ALPHA / 2 * divergences) / 2


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("fast", [False, True])
def test_it_is_the_papers_loss_in_chunks_of_any_size(monkeypatch, architecture, fast):
    monkeypatch.setitem(loss.CHUNK_LOGITS, "cpu", 1)
    monkeypatch.setattr(loss, "SHORTEST_CHUNK", 7)
    model = random_model(**architecture, dropout=0.3)
    batch, objective = make_batch(one_a_row(random_pairs(5)), model.config), RDropObjective(model, SMOOTHING, ALPHA)
    if fast:
        cpu.apply(model)
        cpu_loss.apply(objective, torch.float32)
    torch.manual_seed(1)
    actual = with_gradients(objective(batch)[0], model)
    torch.manual_seed(1)
    assert_close(actual, with_gradients(as_in_the_paper(model, batch), model), atol=1e-4, rtol=1e-3)


def test_without_dropout_it_changes_nothing():
    model = random_model()
    batch = make_batch([random_pairs(3), random_pairs(2, seed=1)], model.config)
    twice, once = RDropObjective(model, SMOOTHING, ALPHA)(batch), Objective(model, SMOOTHING)(batch)
    assert_close(twice, once)
    assert_close(with_gradients(twice[0], model), with_gradients(once[0], model), atol=1e-4, rtol=1e-3)


def test_compiled_it_computes_the_same():
    torch.compiler.reset()
    plain = RDropObjective(random_model(dropout=0.3), SMOOTHING, ALPHA)
    compiled, results = copy.deepcopy(plain), []
    compiled.compile_blocks("eager")
    batch = make_batch(one_a_row(random_pairs(5)), plain.model.config)
    for objective in (plain, compiled):
        torch.manual_seed(1)
        results.append(with_gradients(objective(batch)[0], objective.model))
    assert_close(*results, atol=1e-4, rtol=1e-3)
