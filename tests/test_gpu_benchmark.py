import json
import subprocess
import sys

import pytest

from benchmarks.gpu import __main__ as benchmark
from benchmarks.gpu.parts import ON_A_GPU, REHEARSAL


def report_of(parts):
    command = [sys.executable, "-m", "benchmarks.gpu", "--json", "--small", "--minutes", "60", "--only", *parts]
    report = json.loads(subprocess.run(command, cwd=benchmark.ROOT, capture_output=True).stdout)
    assert report["failures"] == {}
    return report


def test_a_small_rehearsal():
    report = report_of(REHEARSAL)
    assert report["shapes"] <= 8 and report["real_share_by_layout"]["varlen"] >= 0.9
    assert report["host_reads"] == 0 and report["operations"] > 100
    assert 0 < report["replay_gap"] <= 1e-4


@pytest.mark.slow
def test_the_parts_for_a_gpu_run_at_toy_sizes():
    report = report_of(ON_A_GPU)
    for name in ("eager", "static masked", "transformers"):
        assert report[f"base, 2400 tokens, {name}"]["tokens_a_second"] > 0
    assert report["profile, eager"]["longest"] and report["beam 4, transformers"]["sentences_a_second"] > 0


def test_a_part_that_runs_out_of_time_does_not_stop_the_next():
    assert list(benchmark.run_parts(["shapes", "replay"], small=True, minutes=1e-4)["failures"]) == ["shapes", "replay"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Triton, which is built for Linux alone")
@pytest.mark.parametrize("capability", ["86", "90"])
def test_every_kernel_builds_and_fits_the_shared_memory_of_the_smallest_card(capability, monkeypatch, tmp_path):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-m", "benchmarks.gpu.building", capability]
    shared = json.loads(subprocess.run(command, cwd=benchmark.ROOT, stdout=subprocess.PIPE, check=True).stdout)
    assert len(shared) == 10 and max(shared.values()) <= 99 * 1024
