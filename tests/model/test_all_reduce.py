import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

from model.cpu.all_reduce import SLOT_BYTES, CpuAllReduce

WORKERS = 3
SHAPES = [((1,), torch.float64), ((5, 7), torch.float32), ((SLOT_BYTES // 2 + 3,), torch.float32)]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux workers share memory.")


def shares(rank):
    generator = torch.Generator().manual_seed(rank)
    return [torch.randn(shape, dtype=dtype, generator=generator) for shape, dtype in SHAPES]


def work(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", store, rank=rank, world_size=WORKERS)
    together = CpuAllReduce()
    with pytest.MonkeyPatch.context() as patch:
        if rank == 2:  # As on another machine, where nothing listens under that name.
            patch.setattr("socket.socket.connect_ex", lambda *_: 111)
        apart = CpuAllReduce()
    assert together.shares_memory and not apart.shares_memory
    sums = [[exchange.sum_(share).numpy() for share in shares(rank)] for exchange in (together, apart)]
    if rank != 1:  # Which leaves.
        with pytest.raises(ConnectionError):
            together.sum_(torch.ones(1))
    return sums


def test_workers_get_the_same_sums_with_or_without_shared_memory_and_do_not_wait_for_one_that_left(tmp_path):
    with ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        first, *others = pool.map(work, range(WORKERS), [f"file://{tmp_path}/store"] * WORKERS, timeout=300)
    expected = [sum(parts).numpy() for parts in zip(*map(shares, range(WORKERS)), strict=True)]
    assert_close(first, [expected, expected])
    assert_close(others, [first, first], atol=0, rtol=0)
