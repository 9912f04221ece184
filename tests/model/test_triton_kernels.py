"""The GPU's kernels against the plain model. Without a card they run in Triton's interpreter."""

import copy
from dataclasses import replace

import pytest
import torch
from operation_counter import OperationCounter
from torch.testing import assert_close
from toy_models import ARCHITECTURES, SMALL, VARIATIONS, lengths_of, random_model, random_pairs, searcher_of

from model.attention import attend, attention_mask, join_heads, split_heads
from model.batch import source_side
from model.cuda.candidates import KERNELS, UpdateSample
from model.cuda.decoding import FixedDecoding
from model.cuda.shapes import fit_layout
from model.cuda.step import StaticUpdater
from model.cuda.trial import Trial
from model.hardware import best_device
from model.search.engine import SearchConfig
from model.search.fixed import FixedSearch
from model.training.loss import PADDING, chunk_loss
from model.training.micro_batches import padded_batches
from model.training.schedule import OptimizerConfig
from model.training.update import UpdateConfig, Updater

pytest.importorskip("triton", reason="needs Triton, which is built for Linux alone")

from model.cuda.kernels import attention, loss, residual
from model.cuda.kernels.decoding import KernelDecoding

DEVICE = best_device()
TOLERANCE = 1e-5 if DEVICE.type == "cpu" else 1e-2  # A GPU's products are TF32.


def assert_near(found, expected, tolerance=TOLERANCE):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() <= tolerance * theirs.norm()


def random(*shape):
    return torch.randn(shape, device=DEVICE, requires_grad=True)


def with_gradients(result, inputs):
    torch.manual_seed(1)
    return [result, *torch.autograd.grad(result, inputs, torch.randn(result.shape, device=DEVICE))]


def row(lengths, padding):
    numbers = [number for number, length in enumerate(lengths, 1) for _ in range(length)]
    return torch.tensor(numbers + [0] * padding, device=DEVICE)


@pytest.mark.parametrize("width", [6, 64])
@pytest.mark.parametrize("kind", ["self", "causal", "cross"])
@pytest.mark.parametrize("padding", [0, 70])
def test_attention_keeps_sentences_apart_within_and_across_tiles(kind, width, padding):
    torch.manual_seed(0)
    heads, queries = 2, row([1, 150, 3, 38, 64, 2], padding)
    keys = row([90, 1, 7, 33, 2, 140], padding // 2) if kind == "cross" else queries
    size = heads * width
    if kind == "cross":
        projected = [random(len(queries), size), random(len(keys), 2 * size)]
    else:
        projected = [random(len(queries), 3 * size)]
    parts = [split_heads(part[None], heads) for each in projected for part in each.split(size, dim=1)]
    mask = attention_mask(queries[None], keys[None], torch.float32, kind == "causal")
    expected = attend(*parts, mask)[0] * (queries > 0)[:, None]
    found = attention.attend(attention.spans_between(queries, keys, kind == "causal"), heads, *projected)
    assert_near(with_gradients(found, projected), with_gradients(expected, projected))


@pytest.mark.parametrize("size", [50, 2 * loss.BLOCK + 8])
def test_the_loss_equals_the_plain_one(size):
    torch.manual_seed(0)
    logits = 8 * random(5, size).detach() + 100
    labels = torch.tensor([0, PADDING, size - 1, 7, PADDING], device=DEVICE)
    assert_near(loss.chunk_loss(logits.clone(), labels, 0.1), chunk_loss(logits, labels, 0.1), 1e-4)


def test_dropout_keeps_its_share_without_a_pattern_and_draws_anew():
    torch.manual_seed(0)
    ones = torch.ones(256, 256, device=DEVICE)
    first, second = (residual.add(0 * ones, ones, 0.25) for _ in range(2))
    assert_close(first.unique().cpu(), torch.tensor([0, 4 / 3]))
    assert float(first.mean()) == pytest.approx(1, abs=0.01)
    for lines in (torch.cat([first, second]), torch.cat([first.T, second.T])):
        assert lines.corrcoef().triu(1).abs().max() < 0.35  # Chance gives about 0.29.


def test_the_backward_pass_draws_the_same_mask(monkeypatch):
    monkeypatch.setattr(residual, "BACKWARD_PROGRAMS", 2)
    x, added, norm = random(70, 48), random(70, 48), random_model(d_model=48).encoder[0].around_self.norm.to(DEVICE)

    def drawn(function, *arguments):
        torch.manual_seed(5)
        return function(*arguments)

    mask = drawn(residual.add, torch.zeros_like(x), torch.ones_like(x), 0.3)
    found = drawn(residual.add, x, added, 0.3)
    assert_near(with_gradients(found, [x, added]), with_gradients(x + mask * added, [x, added]))
    exact, rounded = drawn(residual.add_and_norm, x, added, 0.3, norm)
    inputs = [x, added, *norm.parameters()]
    assert_near(with_gradients(exact + 2 * rounded, inputs), with_gradients(3 * norm(x + mask * added), inputs))


@pytest.mark.parametrize(
    ("architecture", "budget"),
    [
        (ARCHITECTURES[0], 60),
        (ARCHITECTURES[1], 9999),
        (VARIATIONS[0] | {"d_v": 6, "d_model": 36}, 9999),
        (VARIATIONS[1], 9999),
    ],
)
def test_one_long_row_gives_the_eager_steps_gradients(architecture, budget):
    pairs, model = random_pairs(12), random_model(**architecture).to(DEVICE)
    config = UpdateConfig(OptimizerConfig("adam", 1e-2, 1, "linear", 10), 256)
    layout = fit_layout(model.config, [lengths_of(pairs)], budget, 13, varlen=True)
    eager, static = Updater(copy.deepcopy(model), config), StaticUpdater(model, config, layout)
    expected = eager.accumulate(padded_batches([pairs], model.config, 9999), 1)
    batches = layout.batches([pairs])
    with OperationCounter() as counter:
        found = static.accumulate(batches, 1)
    assert counter.operations > 0 and counter.host_reads == 0
    assert_close(found, expected, atol=0, rtol=TOLERANCE)
    gradients = (
        [each.grad for each in updater.model.parameters() if each.requires_grad] for updater in (static, eager)
    )
    assert_near(*gradients, 5 * TOLERANCE)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("beam", [1, 20])
@torch.inference_mode()
def test_decoding_gives_the_plain_logits_as_the_beams_cross(architecture, beam):
    model = random_model(vocab_size=5000, decoder_layers=1, heads=2, **architecture).to(DEVICE).eval()
    source = source_side([[5] * 40, [7, 3]], model.config).to(DEVICE)
    fast, plain = (kind(model, *source.ids.shape, beam, 5) for kind in (KernelDecoding, FixedDecoding))
    fast.start(source)
    plain.start(source)
    for position in torch.arange(4, device=DEVICE).split(1):
        tokens, parents = (torch.randint(size, (2, beam), device=DEVICE) for size in (50, beam))
        assert_near(fast.step(tokens, position), plain.step(tokens, position))
        fast.follow(parents)
        plain.follow(parents)


@pytest.mark.parametrize("wrong", [False, True])
def test_a_search_uses_the_kernels_only_if_they_pass_its_check(wrong, monkeypatch, caplog):
    monkeypatch.setattr("model.search.captured.has_kernels", lambda *_: True)
    if wrong:
        monkeypatch.setattr(KernelDecoding, "_attend", lambda self, queries, *_: join_heads(queries))
    monkeypatch.setattr(FixedSearch, "finish", lambda *_: [])  # A whole search would take the interpreter minutes.
    searcher = searcher_of(random_model(decoder_layers=1, heads=1).eval(), device=DEVICE)
    searcher.search([[5]], [()], SearchConfig(2))
    assert searcher.without_kernels == ("their logits are" in caplog.text) == wrong


def trial_of_kernels(architecture):
    pairs = random_pairs(8)
    model = replace(SMALL, encoder_layers=1, decoder_layers=1, heads=2, dropout=0.1, **architecture)
    config = UpdateConfig(OptimizerConfig("adam", 1e-2, 1, "linear", 10), 64, dtype=torch.float16)
    return Trial(model, config, UpdateSample([[pairs]], [lengths_of(pairs)], 13), 9999, DEVICE).run(KERNELS)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_in_half_precision_they_pass_the_trial(architecture):
    assert trial_of_kernels(architecture).failure is None


def test_a_backward_kernel_that_draws_another_mask_fails_the_trial(monkeypatch):
    backward = residual._Between.backward

    def with_the_next_seed(ctx, *upstream):
        if (seed := ctx.saved_tensors[2]) is not None:
            seed.data += 1
        return backward(ctx, *upstream)

    monkeypatch.setattr(Trial, "_check_learning", lambda *_: None)  # It is without dropout, and slow.
    monkeypatch.setattr(residual._Between, "backward", staticmethod(with_the_next_seed))
    assert trial_of_kernels(ARCHITECTURES[0]).failure == "its backward pass drops other units than its forward pass"
