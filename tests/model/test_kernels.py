import platform
import shutil
import sys

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from toy_models import ARCHITECTURES, VARIATIONS, loss_and_gradients, one_a_row, random_model, random_pairs

from model.attention import attention_mask
from model.batch import make_batch
from model.cpu import fused, kernels
from model.cpu.flat_attention import attend_flat
from model.cpu.kernels import FLAGS, library
from model.hardware import autocast
from model.positions import sinusoids
from model.training.loss import chunk_loss

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs Linux and gcc")

CPU = torch.device("cpu")
NARROWER = {"8 lanes": "-mno-avx512f", "4 lanes": "-mno-avx"} if platform.machine() == "x86_64" else {}
TOLERANCES = {torch.float32: {"atol": 2e-5, "rtol": 1e-4}, torch.bfloat16: {"atol": 2e-3, "rtol": 2**-7}}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES, ids=str)


@pytest.fixture(scope="module", autouse=True, params=["this processor", *NARROWER])
def built(request):
    """Any warning of the compiler fails the build, and three threads share the rows unevenly."""
    threads = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", f"gcc -Wall -Wextra -Werror {NARROWER.get(request.param, '')}")
        library.cache_clear()
        assert all(map(library, TOLERANCES)), f"The kernels do not build with {' '.join(FLAGS)}."
        torch.set_num_threads(3)
        yield
    torch.set_num_threads(threads)
    library.cache_clear()


def with_gradients(result, inputs):
    upstream = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(result.dtype)
    return [each.float() for each in (result, *torch.autograd.grad(result, inputs, upstream))]


def randoms(dtype, *shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


@each_dtype
@pytest.mark.parametrize("length", [1, 5, 16, 37])
@pytest.mark.parametrize(("key_width", "value_width"), [(6, 10), (32, 32), (40, 17)])
@pytest.mark.parametrize("rotary", [False, True])
def test_self_attention(dtype, length, key_width, value_width, rotary):
    widths, places = [3 * key_width, 3 * key_width, 3 * value_width], torch.arange(length).expand(4, length)
    [x] = randoms(dtype, (4 * length + 3, sum(widths)))
    mask = attention_mask(places // 20, places // 20, dtype, causal=True)
    rotation = sinusoids(places % 20, key_width).unsqueeze(1) if rotary else None
    actual, expected = fused.attend([x], widths, mask, rotation, 3), attend_flat(*x.split(widths, 1), mask, rotation, 3)
    assert_close(with_gradients(actual, x), with_gradients(expected, x), **TOLERANCES[dtype])


@each_dtype
@pytest.mark.parametrize(("targets", "sources"), [(1, 19), (19, 2), (33, 50)])
def test_cross_attention(dtype, targets, sources):
    inputs = queries, memory = randoms(dtype, (4 * targets + 1, 24), (4 * sources + 5, 24 + 36))
    padding = (torch.arange(sources) > torch.tensor([[0], [1], [17], [50]])).long()
    mask = attention_mask(torch.zeros(4, targets, dtype=torch.long), padding, dtype)
    actual = fused.attend(inputs, [24, 24, 36], mask, None, 2)
    expected = attend_flat(queries, *memory.split([24, 36], 1), mask, None, 2)
    assert_close(with_gradients(actual, inputs), with_gradients(expected, inputs), **TOLERANCES[dtype])


@each_dtype
@pytest.mark.parametrize("width", [3, 32, 77])
def test_layer_normalization(dtype, width):
    norm = nn.LayerNorm(width)
    x, *parameters = randoms(torch.float32, (11, width), (width,), (width,))
    norm.weight, norm.bias = map(nn.Parameter, parameters)
    with autocast(CPU, dtype):
        actual = fused.normalize(x + 5, norm)
    inputs = x, norm.weight, norm.bias
    assert actual.dtype == dtype
    assert_close(with_gradients(actual, inputs), with_gradients(norm(x + 5), inputs), **TOLERANCES[dtype])


@each_dtype
def test_the_masked_sum(dtype):
    [x], [y], mask = randoms(torch.float32, (7, 13)), randoms(dtype, (7, 13)), torch.rand(7, 13).round() * 1.1
    actual, expected = fused.add_masked(x, y, mask), x + y * mask
    assert_close(with_gradients(actual, (x, y)), with_gradients(expected, (x, y)))


@each_dtype
@pytest.mark.parametrize("size", [3, 64, 1001])
@pytest.mark.parametrize("scale", [1, 100])
def test_cross_entropy(dtype, size, scale):
    logits, labels = randoms(dtype, (10, size))[0].detach() * scale, torch.linspace(0, size - 1, 10).long()
    assert_close(fused.cross_entropy(logits.clone(), labels, 0.1), chunk_loss(logits, labels, 0.1))


@pytest.mark.parametrize("label", [-1, 5])
def test_a_label_outside_the_vocabulary_is_refused(label):
    with pytest.raises(IndexError, match="from 0 to 4"):
        fused.cross_entropy(torch.zeros(1, 5), torch.tensor([label]), 0.1)


@each_dtype
@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_divergence_shows_in_the_results(dtype, bad):
    x, mask = torch.ones(2, 12, dtype=dtype), torch.zeros(1, 1, 2, 2, dtype=dtype)
    x[0, 0] = bad
    assert not fused.attend([x], [4, 4, 4], mask, None, 1).isfinite().all()
    losses, gradient = fused.cross_entropy(x, torch.tensor([1, 1]), 0.1)
    assert not losses.isfinite().any()
    assert not gradient[0].isfinite().any()


@pytest.mark.parametrize("architecture", ARCHITECTURES + VARIATIONS)
@pytest.mark.parametrize("recompute", [False, True])
def test_a_model_with_dropout_learns_the_same(architecture, recompute):
    model = random_model(**architecture, dropout=0.3)
    batch, results = make_batch(one_a_row(random_pairs(5)), model.config), []
    model.encoder.recompute = model.decoder.recompute = recompute
    for flat in (True, False):
        torch.manual_seed(0)
        with torch.profiler.profile() as profile:
            results.append(loss_and_gradients(model, batch, flat))
        assert any(event.name == "_AddMasked" for event in profile.events()) == flat
    assert_close(*results, atol=1e-4, rtol=1e-3)


def test_a_failed_build_keeps_the_compilers_words(monkeypatch):
    monkeypatch.setenv("CC", "sh -c 'echo cc: error: no OpenMP >&2; exit 1'")
    monkeypatch.setattr(kernels, "build_errors", {})
    assert kernels.library.__wrapped__(torch.float32) is None
    assert kernels.build_errors == {torch.float32: "cc: error: no OpenMP"}
