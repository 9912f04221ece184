import copy

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close
from toy_models import SMALL, one_a_row, random_model, random_pairs, real_logits

from model.batch import make_batch
from model.hardware import autocast
from model.training import loss
from model.training.cpu_loss import cpu_chunk_loss
from model.training.micro_batches import packed_batches, padded_batches
from model.training.optimizer import orthogonalize
from model.training.schedule import OptimizerConfig, paper_peak_rate
from model.training.update import UpdateConfig, Updater


def updater_for(model, name="adam", dtype=torch.float32, **options):
    return Updater(model, UpdateConfig(OptimizerConfig(name, 1e-2, 1, "linear", 10, **options), 64, dtype=dtype))


def update(updater, batches, step=1):
    done = updater.accumulate(batches, step)
    return done.loss / done.tokens, updater.apply(1e-2, done.tokens)


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
@pytest.mark.parametrize("rows", [3, 700])
@pytest.mark.parametrize("of_chunk", [loss.chunk_loss, cpu_chunk_loss])
def test_fused_loss_equals_cross_entropy(smoothing, rows, of_chunk, monkeypatch):
    monkeypatch.setitem(loss.CHUNK_LOGITS, "cpu", 1)
    torch.manual_seed(0)
    states, weight = (torch.randn(n, 16, dtype=torch.float64, requires_grad=True) for n in (rows, 40))
    labels = torch.randint(40, (rows,))
    smoothed, plain = loss.projected_loss(states, weight, labels, smoothing, of_chunk)
    expected = cross_entropy(states @ weight.T, labels, label_smoothing=smoothing, reduction="sum")
    assert_close(smoothed, expected)
    assert_close(plain, cross_entropy(states @ weight.T, labels, reduction="sum"))
    assert_close(*(torch.autograd.grad(0.3 * value, (states, weight)) for value in (smoothed, expected)))


def test_in_fp16_a_lower_scale_cures_an_overflow_of_the_embeddings_gradient():
    states, labels = torch.full((2000, 16), 50.0), torch.zeros(2000, dtype=torch.int64)
    weight = torch.zeros(40, 16, requires_grad=True)

    def gradient(dtype, scale):
        with autocast(states.device, dtype):
            smoothed, _ = loss.projected_loss(states, weight, labels, 0.1, scale=torch.tensor(scale))
        return torch.autograd.grad(smoothed, weight, torch.tensor(scale))[0] / scale

    assert not gradient(torch.float16, 1.0).isfinite().all()
    assert_close(gradient(torch.float16, 0.25), gradient(torch.float32, 1.0), atol=0, rtol=0.01)


def test_the_schedule_is_the_papers_equation():
    config = OptimizerConfig("adam", paper_peak_rate(512, 4000), 4000, "inverse_sqrt", 100_000)
    for step in (1, 100, 4000, 4001, 100_000):
        assert config.rate(step) == pytest.approx(512**-0.5 * min(step**-0.5, step * 4000**-1.5))


def test_the_linear_schedule_ends_with_the_steps_or_the_time():
    config = OptimizerConfig("muon", 1.0, 10, "linear", 109)
    assert [config.rate(step) for step in (1, 10, 60, 109)] == pytest.approx([0.1, 1, 0.5, 0.01])
    assert config.rate(20, time_used=0.75) == pytest.approx(0.25)


def test_updates_equal_torchs_adam_on_the_mean_loss():
    ours = random_model().double()
    theirs, updater = copy.deepcopy(ours), updater_for(ours)
    adam = torch.optim.Adam(theirs.parameters(), 1e-2, betas=(0.9, 0.98), eps=1e-9)
    for step in range(1, 4):
        batch = make_batch(one_a_row(random_pairs(4, seed=step)), SMALL)
        update(updater, [batch], step)
        adam.zero_grad()
        cross_entropy(real_logits(theirs, batch), batch.labels, label_smoothing=0.1).backward()
        adam.step()
    assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=0)


def test_the_gradient_does_not_depend_on_how_pairs_are_batched():
    pairs = [([5] * 3, [6] * 3), (list(range(3, 33)), list(range(10, 40)))]
    results = []
    for batches in (
        padded_batches([pairs], SMALL, 1000),
        padded_batches([pairs], SMALL, 31),
        packed_batches([pairs[:1], pairs[1:]], SMALL, 1000),
    ):
        model = random_model()
        results.append((update(updater_for(model), batches), [parameter.grad for parameter in model.parameters()]))
    assert_close(results[1], results[0])
    assert_close(results[2], results[0])


@pytest.mark.parametrize("batcher", [padded_batches, packed_batches])
def test_micro_batches_hold_every_pair_within_a_budget_that_counts_padding(batcher):
    pairs = [([4] * 100, [5] * 100), *(([3, 3], [6, 7]) for _ in range(50))]
    batches = batcher([pairs], SMALL, 200)
    assert all(max(batch.source.ids.numel(), batch.target.ids.numel()) <= 200 for batch in batches)
    labels = sorted(label for batch in batches for label in batch.labels.tolist())
    assert labels == [2] * 51 + [5] * 100 + [6] * 50 + [7] * 50


def test_packed_rows_are_mostly_real_tokens():
    [batch] = packed_batches([random_pairs(800, longest=50)], SMALL, 10**6)
    assert len(batch.labels) / batch.target.ids.numel() > 0.85


def test_orthogonalize_brings_singular_values_near_one():
    torch.manual_seed(0)
    for shape in ((3, 16, 48), (3, 48, 16)):
        values = torch.linalg.svdvals(orthogonalize(torch.randn(shape) * 1e-4))
        assert values.min() > 0.6 and values.max() < 1.25


@pytest.mark.parametrize("name", ["adam", "muon"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_batch_is_learned(name, dtype):
    updater, batches = updater_for(random_model(norm="pre"), name, dtype), padded_batches([random_pairs(4)], SMALL, 999)
    losses = [update(updater, batches, step)[0] for step in range(1, 26)]
    assert losses[-1] < losses[0] / 3


@pytest.mark.parametrize("name", ["adam", "muon"])
def test_a_non_finite_gradient_changes_nothing(name):
    model = random_model()
    updater, batches = updater_for(model, name, weight_decay=0.1), padded_batches([random_pairs(4)], SMALL, 999)
    update(updater, batches)
    before = copy.deepcopy((model.state_dict(), updater.state))
    done = updater.accumulate(batches, 2)
    model.decoder[0].feed_forward.expand.weight.grad[0, 0] = torch.nan
    assert not updater.apply(1e-2, done.tokens).isfinite()
    assert_close((model.state_dict(), updater.state), before, atol=0, rtol=0)


def test_an_fp16_overflow_lowers_the_loss_scale():
    updater, batches = updater_for(random_model(), dtype=torch.float16), padded_batches([random_pairs(4)], SMALL, 999)
    updater.scale.fill_(2.0**30)
    assert not update(updater, batches)[1].isfinite()
    assert updater.scale == 2.0**28


def test_clipping_bounds_the_gradient():
    model = random_model()
    _, norm = update(updater_for(model, clip_norm=0.01), padded_batches([random_pairs(4)], SMALL, 999))
    assert norm > 0.1
    assert torch.nn.utils.get_total_norm([p.grad for p in model.parameters()]) == pytest.approx(0.01, rel=1e-3)


def test_varied_shapes_compile_to_a_bounded_number_of_graphs():
    graphs = []

    def count(graph, _inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    plain = loss.Objective(random_model(), 0.1)
    compiled = copy.deepcopy(plain)
    compiled.compile_blocks(count)
    shapes = set()
    for seed in range(30):
        batch = make_batch(one_a_row(random_pairs(2 + seed % 7, seed, longest=5 + seed)), SMALL)
        shapes.add((batch.source.ids.shape, batch.target.ids.shape))
        assert_close(compiled(batch), plain(batch))
    assert len(shapes) > 25
    assert 3 <= len(graphs) <= 8
