import pytest
import torch
from torch.testing import assert_close
from toy_models import ARCHITECTURES, SMALL, VARIATIONS, loss_and_gradients, one_a_row, random_model, random_pairs

from model.batch import make_batch
from model.cpu import layers as cpu_layers
from model.cpu.kernels import library
from model.training.schedule import OptimizerConfig
from model.training.update import UpdateConfig, Updater


@pytest.fixture(scope="module", autouse=True, params=["cc", "false"], ids=["with kernels", "without"])
def compiler(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", request.param)
        library.cache_clear()
        yield
    library.cache_clear()


@pytest.mark.parametrize("architecture", ARCHITECTURES + VARIATIONS)
@pytest.mark.parametrize("longest", [1, 9, 30])
@pytest.mark.parametrize("packed", [False, True])
def test_flat_tokens_give_the_same_loss_and_gradients(architecture, longest, packed):
    model, pairs = random_model(**architecture), random_pairs(5, longest=longest)
    batch = make_batch([pairs[:3], pairs[3:]] if packed else one_a_row(pairs), model.config)
    assert_close(*(loss_and_gradients(model, batch, flat) for flat in (True, False)), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("architecture", ARCHITECTURES + VARIATIONS)
@pytest.mark.parametrize("recompute", [False, True])
def test_the_rows_that_fill_up_a_bf16_batch_teach_nothing(architecture, recompute):
    model = random_model(**architecture)
    batch = make_batch(one_a_row(random_pairs(3)), model.config)
    model.encoder.recompute = model.decoder.recompute = recompute
    exact_loss, exact = loss_and_gradients(model, batch, flat=False)
    loss, gradients = loss_and_gradients(model, batch, flat=True, dtype=torch.bfloat16)
    assert_close(loss, exact_loss, rtol=0.01, atol=0)
    for gradient, expected in zip(gradients, exact, strict=True):
        assert (gradient - expected).norm() < 0.2 * expected.norm()


def test_bf16_training_on_a_cpu_meets_few_shapes_of_products():
    config = UpdateConfig(OptimizerConfig("adam", 1e-2, 1, "linear", 10), 64, dtype=torch.bfloat16)
    updater = Updater(random_model(), config)
    batches = [make_batch(one_a_row(random_pairs(2 + seed % 7, seed)), SMALL) for seed in range(20)]
    assert len({batch.target.ids.numel() for batch in batches}) > 10
    with torch.profiler.profile(record_shapes=True) as profile:
        updater.accumulate(batches, 1)
    products = [event for event in profile.events() if event.name in ("aten::mm", "aten::addmm")]
    sizes = {size for event in products for shape in event.input_shapes for size in shape}
    assert sizes == {32, 48, 50, 64, 96, 128}  # The model's widths, and multiples of 64.


def test_the_fast_path_keeps_the_parameters_the_mode_and_the_random_numbers():
    model = random_model(dropout=0.1, output_bias=True).eval()
    before, random_state = list(model.named_parameters()), torch.get_rng_state()
    cpu_layers.apply(model)
    after = list(model.named_parameters())
    assert [(name, id(parameter)) for name, parameter in after] == [(name, id(parameter)) for name, parameter in before]
    assert not any(module.training for module in model.modules())
    assert torch.equal(torch.get_rng_state(), random_state)
