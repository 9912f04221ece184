"""What only a GPU runs, held equal to the CPU. Needs torch, sentencepiece, safetensors and pytest alone."""

import copy
from dataclasses import replace

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from toy_models import (
    ARCHITECTURES,
    SMALL,
    assert_same_hypotheses,
    lengths_of,
    random_features,
    random_model,
    random_pairs,
    searcher_of,
    searches,
    talkative_model,
)

from model.batch import source_side
from model.cuda.candidates import EAGER, KERNELS, MASKED, UpdateSample, batcher_for, build_updater
from model.cuda.kernels import has_kernels
from model.cuda.trial import Trial
from model.hardware import autocast
from model.search.beam import beam_search
from model.search.cache import CachedDecoding
from model.search.engine import Sampling, SearchConfig
from model.training.micro_batches import packed_batches, padded_batches
from model.training.schedule import OptimizerConfig
from model.training.update import UpdateConfig, Updater

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
CUDA = torch.device("cuda")
PAIRS = random_pairs(60)


def updater_for(model, name="adam", **options):
    return Updater(model, UpdateConfig(OptimizerConfig(name, 1e-2, 1, "linear", 10), 400, **options))


def gradient(updater, batches):
    updater.accumulate(batches, 1)
    return torch.cat([parameter.grad.flatten().cpu() for parameter in updater.model.parameters()])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("dtype", "compiled", "tolerance"),
    [
        (torch.float32, False, 1e-4),
        (torch.float16, False, 2e-2),
        (torch.bfloat16, False, 8e-2),
        (torch.bfloat16, True, 8e-2),
    ],
)
def test_gradients_equal_the_cpus(architecture, dtype, compiled, tolerance):
    torch.compiler.reset()
    model = random_model(**architecture)
    on_gpu = updater_for(copy.deepcopy(model).cuda(), dtype=dtype, compile=compiled)
    expected = gradient(updater_for(model), padded_batches([PAIRS], SMALL, 9999))
    found = gradient(on_gpu, packed_batches([PAIRS], SMALL, 9999)) / on_gpu.scale.item()
    assert (found - expected).norm() / expected.norm() < tolerance


@pytest.mark.parametrize("name", ["adam", "muon"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_it_learns_without_waiting_for_the_host(name, dtype):
    updater = updater_for(random_model(norm="pre", dropout=0.1).cuda(), name, dtype=dtype)
    batches, losses = packed_batches([PAIRS[:8]], SMALL, 9999), []
    torch.cuda.set_sync_debug_mode("error")
    try:
        for step in range(1, 61):
            done = updater.accumulate(batches, step)
            updater.apply(1e-2, done.tokens)
            losses.append(done.loss)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses[-1] < losses[0] / 2


def test_a_non_finite_gradient_changes_nothing():
    updater = updater_for(random_model().cuda(), "muon")
    before = copy.deepcopy((updater.model.state_dict(), updater.state))
    done = updater.accumulate(packed_batches([PAIRS], SMALL, 9999), 1)
    updater.model.embedding.weight.grad[0, 0] = torch.inf
    updater.apply(1e-2, done.tokens)
    assert_close((updater.model.state_dict(), updater.state), before, atol=0, rtol=0)


def test_running_out_of_memory_is_reported_and_smaller_batches_then_fit():
    updater, pairs = updater_for(random_model(d_model=512, d_ff=4096).cuda()), random_pairs(8000)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.get_device_properties(0).total_memory)
    try:
        assert updater.accumulate(packed_batches([pairs], SMALL, 10**6), 1).out_of_memory
        done = updater.accumulate(packed_batches([pairs], SMALL, 2048), 1)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert done.tokens == sum(len(target) + 1 for _, target in pairs)


def test_ddp_over_nccl_gives_the_same_gradient(tmp_path):
    batches = packed_batches([PAIRS], SMALL, 256)
    expected = gradient(updater_for(random_model().cuda()), batches)
    dist.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        updater = updater_for(random_model().cuda())
        updater.objective = DistributedDataParallel(updater.objective, gradient_as_bucket_view=True)
        assert_close(gradient(updater, batches), expected, atol=1e-5, rtol=1e-3)
    finally:
        dist.destroy_process_group()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@torch.no_grad()
def test_search_equals_the_cpus(architecture):
    model, sources = random_model(**architecture), [source for source, _ in PAIRS[:12]]
    model.embedding.weight.mul_(0.3)

    def best(device, dtype):
        caps = torch.tensor([len(source) + 3 for source in sources], device=device)
        with autocast(caps.device, dtype):
            decoding = CachedDecoding(model.to(device), source_side(sources, SMALL).to(caps.device), 3)
            return [found[0] for found in beam_search(decoding, caps, SearchConfig(3, no_repeat_ngram=3), 1, 2, [1])]

    expected = best("cpu", torch.float32)
    assert [found.ids for found in best("cuda", torch.float32)] == [found.ids for found in expected]
    assert [h.score for h in best("cuda", torch.bfloat16)] == pytest.approx([h.score for h in expected], rel=0.1)


UPDATES = [[random_pairs(60 + 9 * seed, seed)] for seed in range(4)]
WORKLOAD = UpdateSample(UPDATES, [lengths_of(pairs) for [pairs] in UPDATES], 13)


def config_for(name="adam", dtype=torch.float32):
    features = random_features() if name == "muon" else None
    return UpdateConfig(OptimizerConfig(name, 1e-2, 1, "linear", 10), 400, dtype=dtype, piece_features=features)


def needs_kernel(candidate, dtype):
    if candidate.varlen and not has_kernels(SMALL, CUDA, dtype):
        pytest.skip("needs Ampere or later, and half precision")


@pytest.mark.parametrize("name", ["adam", "muon"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("candidate", [MASKED, KERNELS, replace(MASKED, compiled=True)], ids=str)
def test_the_captured_step_passes_its_trial(name, dtype, candidate):
    needs_kernel(candidate, dtype)
    model = replace(SMALL, dropout=0.1, **ARCHITECTURES[name == "muon"])
    assert Trial(model, config_for(name, dtype), WORKLOAD, 500, CUDA).run(candidate).failure is None


@pytest.mark.parametrize("candidate", [MASKED, KERNELS], ids=str)
def test_the_captured_step_learns_without_waiting_for_the_host_and_draws_masks_by_the_step(candidate):
    needs_kernel(candidate, torch.float16)
    model = random_model(norm="pre", dropout=0.1).cuda()
    updater = build_updater(candidate, model, config_for("muon", torch.float16), WORKLOAD, 9999)
    batches = batcher_for(updater)([PAIRS[:8]], 9999)
    first, second, again = (float(updater.accumulate(batches, step).loss) for step in (1, 2, 1))
    assert again == pytest.approx(first, rel=1e-5) != second
    torch.cuda.set_sync_debug_mode("error")
    try:
        for step in range(1, 61):
            done = updater.accumulate(batches, step)
            updater.apply(1e-2, done.tokens)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert done.loss < first / 2


def weights_after_updates(candidate, rank=0, workers=1):
    updater = build_updater(candidate, random_model().cuda(), config_for("muon"), WORKLOAD, 200)
    for step, [pairs] in enumerate(UPDATES):
        updater.accumulate(batcher_for(updater)([pairs[rank::workers]], 200), step)
        updater.apply(1e-3, int(lengths_of(pairs)[1].sum()))
    return {name: weight.cpu() for name, weight in updater.model.state_dict().items() if weight.ndim == 2}


def one_of_two_ranks(rank, store, expected):
    """NCCL wants a card for each rank. On one card, gloo carries the same tensors."""
    cards = torch.cuda.device_count()
    torch.cuda.set_device(rank % cards)
    dist.init_process_group("nccl" if cards > 1 else "gloo", store, rank=rank, world_size=2)
    try:
        for candidate in (EAGER, MASKED):
            assert_close(weights_after_updates(candidate, rank, 2), expected, atol=1e-4, rtol=0)
    finally:
        dist.destroy_process_group()


def test_two_ranks_of_either_step_equal_one(tmp_path):
    torch.multiprocessing.spawn(one_of_two_ranks, (f"file://{tmp_path}/store", weights_after_updates(EAGER)), nprocs=2)


@pytest.mark.parametrize("members", [1, 2])
@pytest.mark.parametrize(
    "config", [SearchConfig(1), SearchConfig(4, n_best=2, no_repeat_ngram=3), SearchConfig(sampling=Sampling(top_k=5))]
)
def test_the_captured_search_equals_the_cpus(members, config):
    searcher = searcher_of(*map(talkative_model, range(members)), device=CUDA)
    assert_same_hypotheses(*searches(searcher, config))
    assert not searcher.without_graphs


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("config", [SearchConfig(1), SearchConfig(4), SearchConfig(sampling=Sampling(top_k=5))])
def test_the_captured_search_over_kernels_finds_nearly_the_same(architecture, config):
    needs_kernel(KERNELS, torch.float16)
    searcher = searcher_of(talkative_model(**architecture), dtype=torch.float16, device=CUDA)
    found, expected = searches(searcher, config)
    alike = [(ours, theirs) for [ours], [theirs] in zip(found, expected, strict=True) if ours.ids == theirs.ids]
    assert len(alike) >= 7 and all(ours.score == pytest.approx(theirs.score, rel=0.01) for ours, theirs in alike)
    assert not searcher.without_graphs and not searcher.without_kernels
