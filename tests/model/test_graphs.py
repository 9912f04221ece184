"""Who owns which stream, and what is warmed up when, over stand-ins for CUDA's streams and graphs."""

import gc

import pytest
import torch
from stand_in_cuda import StandInCuda
from toy_models import SMALL, SPECIAL, lengths_of, random_model, random_pairs, talkative_model

from model.cuda import graphs
from model.cuda.candidates import MASKED, UpdateSample, batcher_for, build_updater
from model.cuda.graphs import POOLED_STREAMS, CudaGraphs
from model.search.captured import CapturedSearcher
from model.search.engine import SearchConfig
from model.training.schedule import OptimizerConfig
from model.training.update import UpdateConfig

CPU = torch.device("cpu")


@pytest.fixture
def cuda(monkeypatch):
    gc.collect()
    return StandInCuda(monkeypatch)


def train_search_and_train():
    pairs = random_pairs(20)
    config = UpdateConfig(OptimizerConfig("adam", 1e-2, 1, "linear", 10), 256)
    updater = build_updater(MASKED, random_model(), config, UpdateSample([[pairs]], [lengths_of(pairs)], 13), 9999)
    batches = batcher_for(updater)([pairs], 9999)
    before = updater.accumulate(batches, 1).loss
    for _ in range(POOLED_STREAMS - 1):  # Until PyTorch's next stream is the one that training has.
        torch.cuda.Stream(CPU)
    CapturedSearcher([talkative_model()], torch.float32, SPECIAL).search([[SMALL.end_id + 1]], [()], SearchConfig(1))
    gc.collect()
    return before, updater.accumulate(batches, 1).loss


def test_training_goes_on_after_a_searchs_graphs_are_dropped(cuda):
    before, after = train_search_and_train()
    *of_training, of_search = cuda.captured
    assert before == after and of_search not in of_training


def test_on_a_shared_stream_it_would_not(cuda, monkeypatch):
    monkeypatch.setattr(graphs, "_unowned_stream", torch.cuda.Stream)
    with pytest.raises(torch.AcceleratorError):
        train_search_and_train()


def test_a_stream_is_free_again_once_its_owner_has_gone(cuda):
    owners = [CudaGraphs(CPU) for _ in range(POOLED_STREAMS)]
    with pytest.raises(RuntimeError, match="every CUDA stream"):
        CudaGraphs(CPU)
    freed = owners.pop(7).stream
    assert CudaGraphs(CPU).stream == freed


def test_whoever_keeps_one_program_keeps_its_fellows_workspace(cuda):
    total = torch.zeros(())

    def add_one():
        total.add_(1)
        yield from ()

    kept, dropped = CudaGraphs(CPU).capture([add_one, add_one])
    del dropped
    total.zero_()
    graphs.run(kept)
    assert total == 1


def test_no_program_warms_up_once_the_pool_holds_memory(cuda):
    graphs_before = []

    def program():
        graphs_before.append(len(cuda.captured))
        yield from ()

    CudaGraphs(CPU).capture([program] * 3)
    assert graphs_before == [0, 0, 0, 1, 2, 3]
