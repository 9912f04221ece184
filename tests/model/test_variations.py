"""The variations of the paper's Table 3, untied embeddings, and what a model costs."""

from dataclasses import replace

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode
from toy_models import SMALL, VARIATIONS, one_a_row, random_model, random_pairs, real_logits

from model.attention import attention_mask
from model.batch import make_batch
from model.config import BASE
from model.errors import UserError
from model.training.loss import Objective
from model.transformer import Transformer


def parameters(**changes):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in Transformer(replace(BASE, **changes)).parameters())


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return {name: parameter.grad for name, parameter in model.named_parameters() if parameter.requires_grad}


@pytest.mark.parametrize(
    ("changes", "more"),
    [
        ({"heads": 32}, 0),
        ({"d_k": 16}, -18 * 2 * 513 * 8 * 48),  # The paper's 65 million become 58.
        ({"d_v": 32}, -18 * (513 + 512) * 8 * 32),
        ({"positions": "learned"}, 257 * 512),
        ({"tied_embeddings": "target", "source_vocab_size": 1000}, 1000 * 512),
        ({"tied_embeddings": "none"}, 2 * 37_000 * 512),
    ],
)
def test_a_variation_changes_the_parameters_by_what_it_implies(changes, more):
    assert parameters(**changes) - parameters() == more


def test_attention_with_d_k_and_d_v_apart_is_the_papers_equation():
    attention, x = random_model(heads=3, d_k=6, d_v=10).encoder[0].self_attention, torch.randn(5, 32)
    queries, keys, values = attention.query_key_value(x).split([18, 18, 30], dim=1)
    heads = [
        (q @ k.T / 6**0.5).softmax(dim=1) @ v
        for q, k, v in zip(queries.split(6, 1), keys.split(6, 1), values.split(10, 1), strict=True)
    ]
    mask = attention_mask(torch.ones(1, 5), torch.ones(1, 5), torch.float32)
    assert_close(attention(x[None], mask, None)[0], attention.output(torch.cat(heads, dim=1)))


@pytest.mark.parametrize("variation", VARIATIONS)
def test_the_fused_loss_trains_every_parameter_as_cross_entropy_does(variation):
    model = random_model(**variation)
    batch = make_batch(one_a_row(random_pairs(6, longest=20)), model.config)  # Longer than the learned table.
    plain = cross_entropy(real_logits(model, batch), batch.labels, reduction="sum", label_smoothing=0.1)
    expected = gradients(model, plain)
    assert all(gradient.any() for name, gradient in expected.items() if "embedding" in name)
    assert_close(gradients(model, Objective(model, 0.1)(batch)[0]), expected, atol=1e-4, rtol=1e-4)


def test_recomputing_layers_keeps_less_and_gives_the_same_gradients_with_dropout():
    model, batch = random_model(dropout=0.3), make_batch(one_a_row(random_pairs(20)), SMALL)

    def run(recompute):
        model.encoder.recompute = model.decoder.recompute = recompute
        kept = []
        torch.manual_seed(1)
        with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
            loss = Objective(model, 0.1)(batch)[0]
        return sum(kept), gradients(model, loss)

    (much, expected), (little, found) = run(False), run(True)
    assert little < much / 3
    assert_close(found, expected)


@pytest.mark.parametrize("variation", [{}, *VARIATIONS])
def test_flops_are_those_that_torch_counts(variation):
    model = random_model(**variation)
    with FlopCounterMode(display=False) as counter:
        Objective(model, 0.1)(make_batch([[([5] * 6, [6] * 6)]], model.config))[0].backward()
    counts = counter.get_flop_counts()["Global"]
    assert counts[torch.ops.aten.mm] + counts[torch.ops.aten.addmm] == 7 * model.config.flops_per_token


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"d_k": 5, "positions": "rotary"}, r"model\.d_k \(5\)"), ({"source_vocab_size": 9}, "tied_embeddings")],
)
def test_impossible_settings_are_named(changes, message):
    with pytest.raises(UserError, match=message):
        replace(SMALL, **changes)
