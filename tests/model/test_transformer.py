import math
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from toy_models import ARCHITECTURES, SMALL, one_a_row, random_model, random_pairs, real_logits

from model.attention import attend, attention_mask, attention_weights, split_heads
from model.batch import make_batch
from model.config import BASE, BIG
from model.cpu.dropout import WindowDropout
from model.errors import UserError
from model.layers import Dropout
from model.positions import rotate, sinusoids
from model.training.loss import Objective
from model.transformer import Transformer


def torch_weights(layer):
    """Our layer's live parameters, under the names that torch.nn gives them."""
    modules = {"self_attn.out_proj": layer.self_attention.output, "norm1": layer.around_self.norm}
    modules |= {"linear1": layer.feed_forward.expand, "linear2": layer.feed_forward.contract}
    joined = {"self_attn": [layer.self_attention.query_key_value]}
    if cross := getattr(layer, "cross_attention", None):
        modules |= {"multihead_attn.out_proj": cross.output, "norm2": layer.around_cross.norm}
        joined["multihead_attn"] = [cross.query, cross.key_value]
    modules["norm3" if cross else "norm2"] = layer.around_feed_forward.norm
    weights = {}
    for kind in ("weight", "bias"):
        weights |= {f"{name}.{kind}": getattr(module, kind) for name, module in modules.items()}
        weights |= {f"{n}.in_proj_{kind}": torch.cat([getattr(m, kind) for m in parts]) for n, parts in joined.items()}
    return weights


def torch_logits(model, batch):
    config = model.config
    options = {"dropout": 0.0, "batch_first": True, "norm_first": config.norm == "pre"}

    def run(kind, layer, *args, **kwargs):
        theirs = kind(config.d_model, config.heads, config.d_ff, **options)
        return torch.func.functional_call(theirs, torch_weights(layer), args, kwargs, strict=True)

    def embed(ids):
        half = config.d_model // 2
        angles = torch.tensor([[p / 10000 ** (i / half) for i in range(half)] for p in range(ids.size(1))])
        return model.embedding.weight[ids] * math.sqrt(config.d_model) + torch.cat([angles.sin(), angles.cos()], 1)

    padding, length = batch.source.sentences == 0, batch.target.ids.size(1)
    future = torch.ones(length, length, dtype=torch.bool).triu(1)
    memory, x = embed(batch.source.ids), embed(batch.target.ids)
    for layer in model.encoder:
        memory = run(nn.TransformerEncoderLayer, layer, memory, src_key_padding_mask=padding)
    if config.norm == "pre":
        memory = model.encoder_norm(memory)
    for layer in model.decoder:
        x = run(nn.TransformerDecoderLayer, layer, x, memory, tgt_mask=future, memory_key_padding_mask=padding)
    if config.norm == "pre":
        x = model.decoder_norm(x)
    return (x @ model.embedding.weight.T).flatten(0, 1)[batch.real]


@pytest.mark.parametrize("norm", ["post", "pre"])
def test_logits_and_gradients_equal_torch_nn(norm):
    model = random_model(norm=norm)
    batch = make_batch(one_a_row(random_pairs(6)), model.config)
    expected = torch_logits(model, batch)
    assert_close(real_logits(model, batch), expected, atol=2e-5, rtol=1e-4)

    their_loss = nn.functional.cross_entropy(expected, batch.labels, label_smoothing=0.1, reduction="sum")
    our_loss, _ = Objective(model, 0.1)(batch)
    assert_close(our_loss, their_loss)
    ours, theirs = (torch.autograd.grad(loss, list(model.parameters())) for loss in (our_loss, their_loss))
    assert_close(ours, theirs, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("config", "millions"), [(BASE, 63.1), (BIG, 214.2)])
def test_presets_have_the_parameters_that_their_dimensions_imply(config, millions):
    d, f = config.d_model, config.d_ff
    attention, feed_forward, norm = 4 * (d * d + d), 2 * d * f + f + d, 2 * d
    expected = 37_000 * d + 6 * (attention + feed_forward + 2 * norm) + 6 * (2 * attention + feed_forward + 3 * norm)
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in Transformer(config).parameters())
    assert count == expected
    assert round(count / 1e6, 1) == millions


def test_heads_are_slices_of_each_position():
    x = torch.randn(2, 5, 12)
    assert torch.equal(split_heads(x, 3)[1, 2, 4], x[1, 4, 8:])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_future_does_not_leak(architecture):
    model = random_model(**architecture)
    first, second = (
        real_logits(model, make_batch([[([5, 6, 7], [8, 9, token, 11])]], model.config)) for token in (10, 20)
    )
    assert torch.equal(first[:3], second[:3])
    assert not torch.allclose(first[3], second[3])


def test_softmax_runs_over_keys_which_have_the_sources_length():
    queries, keys, values = torch.randn(1, 2, 3, 4), torch.randn(1, 2, 5, 4), torch.randn(1, 2, 5, 4)
    mask = attention_mask(torch.tensor([[1, 1, 1]]), torch.tensor([[1, 1, 1, 1, 0]]), torch.float32)
    weights = attention_weights(queries, keys, mask)
    assert weights.shape == (1, 2, 3, 5)
    assert_close(weights.sum(-1), torch.ones(1, 2, 3))
    assert not weights[..., 4].any()
    assert_close(attend(queries, keys, values, mask), (weights @ values).transpose(1, 2).flatten(2))


def test_feed_forward_has_its_relu():
    block, x = random_model().encoder[0].feed_forward, torch.randn(7, SMALL.d_model)
    assert_close(block(x), block.contract(block.expand(x).clamp(min=0)))
    assert not torch.allclose(block(x), block.contract(block.expand(x)))


def test_embeddings_are_scaled_before_positions_are_added():
    model = random_model()
    x, _ = model.embed(torch.tensor([[7]]), torch.tensor([[0]]))
    assert_close(x[0, 0], model.embedding.weight[7] * math.sqrt(32) + torch.tensor([0.0] * 16 + [1.0] * 16))


def test_sinusoids_are_all_sines_then_all_cosines():
    expected = [math.sin(3), math.sin(0.03), math.cos(3), math.cos(0.03)]
    assert_close(sinusoids(torch.tensor(3), 4), torch.tensor(expected))


def test_rotary_scores_depend_on_distance_alone():
    query, key = torch.randn(2, 8)

    def score(i, j):
        return rotate(query, sinusoids(torch.tensor(i), 8)) @ rotate(key, sinusoids(torch.tensor(j), 8))

    assert_close(score(5, 2), score(13, 10))
    assert not torch.isclose(score(5, 2), score(5, 3))


def test_decoder_input_is_shifted_and_labels_end():
    batch = make_batch([[([5, 6], [7, 8, 9])], [([4], [3])]], SMALL)
    assert batch.source.ids.tolist() == [[5, 6, 2], [4, 2, 0]]
    assert batch.target.ids.flatten()[batch.real].tolist() == [1, 7, 8, 9, 1, 3]
    assert batch.labels.tolist() == [7, 8, 9, 2, 3, 2]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_padding_and_packing_change_no_output_and_no_loss(architecture):
    model, pairs = random_model(**architecture), random_pairs(5)
    alone = [make_batch([[pair]], model.config) for pair in pairs]
    objective = Objective(model, 0.1)
    for rows in (one_a_row(pairs), [pairs[:3], pairs[3:]]):
        batch = make_batch(rows, model.config, multiple=16)
        expected = torch.cat([real_logits(model, one) for one in alone])
        assert_close(real_logits(model, batch), expected, atol=2e-5, rtol=1e-4)
        assert_close(objective(batch)[0], sum(objective(one)[0] for one in alone))
        assert len(batch.labels) == sum(len(target) + 1 for _, target in pairs)


def test_dropout_and_norms_are_only_where_the_paper_has_them():
    model = random_model(dropout=0.5)
    assert sum(isinstance(module, nn.LayerNorm) for module in model.modules()) == 2 * 2 + 2 * 3
    batch = make_batch(one_a_row(random_pairs(3)), model.config)
    assert not torch.equal(real_logits(model, batch), real_logits(model, batch))
    sites = [name for name, module in model.named_modules() if isinstance(module, Dropout)]
    assert all(name == "dropout" or ".around_" in name for name in sites)
    for name in sites:
        model.get_submodule(name).rate = 0
    assert torch.equal(real_logits(model.train(), batch), real_logits(model.eval(), batch))


@pytest.mark.parametrize("source", [True, False])
def test_word_dropout_hides_whole_tokens_but_not_their_places_and_only_in_training(source):
    model, ids = random_model(dropout=0.0, word_dropout=0.25), torch.randint(SMALL.vocab_size, (200, 50))
    positions = torch.arange(50).expand_as(ids)
    places = model.added_positions(positions)
    whole, dropped = (model.train(mode).embed(ids, positions, source)[0] - places for mode in (False, True))
    kept = dropped.any(dim=2)
    assert whole.any(dim=2).all() and kept.float().mean() == pytest.approx(0.75, abs=0.02)
    assert_close(dropped[kept], whole[kept] / 0.75)


@pytest.mark.parametrize("kind", [Dropout, WindowDropout])
def test_dropout_keeps_the_mean_and_follows_the_seed(kind):
    x, dropout = torch.ones(301, 333), kind(0.25)
    torch.manual_seed(1)
    dropped = dropout(x)
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.005)
    assert dropped.max() == pytest.approx(4 / 3)
    assert not torch.equal(dropout(x), dropped)
    torch.manual_seed(1)
    assert torch.equal(dropout(x), dropped)


def test_heads_must_divide_the_width():
    with pytest.raises(UserError, match=r"model\.heads \(5\)"):
        replace(SMALL, heads=5)
