"""Which GPUs count, and what runs on them. Ray is told of GPUs that are not there, so their work falls to the CPU."""

import os
import platform
import subprocess
import sys
from types import SimpleNamespace

import ctranslate2
import pytest
import torch
from commands import ROOT, TOY_MODEL, environment

from benchmarks.services import RayCluster
from jobs.interop import ctranslate2_engine
from jobs.ray import gpus
from jobs.ray.capacity import NodeResources, request_for
from jobs.ray.gpus import Gpus, runs_on, usable_gpus
from jobs.ray.session import _head_environment, _private_home


def test_an_apple_gpu_is_left_out(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    assert usable_gpus() == Gpus([], ["Apple's GPU is left out: raymt needs CUDA, so it uses the CPU."])


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a usable GPU")
def test_cards_that_torch_cannot_reach_are_left_out(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus.shutil, "which", lambda name: f"/usr/bin/{name}")
    usable, [reason] = usable_gpus()
    assert not usable and reason.startswith("The NVIDIA cards are left out")


def test_a_card_that_torch_has_no_code_for_is_left_out(monkeypatch):
    cards = [SimpleNamespace(name="P100", major=6, minor=0), SimpleNamespace(name="A10G", major=8, minor=6)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", cards.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90"])
    found = usable_gpus()
    assert found.environment == {"CUDA_VISIBLE_DEVICES": "5"} and found.left_out[0].startswith("GPU 2 (P100)")


@pytest.mark.parametrize(
    ("capability", "built_for", "runs"),
    [
        ((12, 0), ["sm_90"], False),
        ((12, 0), ["compute_90"], True),
        ((10, 3), ["sm_100"], True),
        ((9, 0), ["gfx90a"], True),
    ],
)
def test_which_builds_run_on_which_cards(capability, built_for, runs):
    assert runs_on(capability, built_for) == runs


def test_threads_set_the_size_and_so_the_number_of_cpu_workers():
    request = request_for("auto", "cpu", 8, [NodeResources(8, 0)], elastic=False, threads=4)
    assert (request.most, request.cpus_each) == (2, 4)


def test_ctranslate2_keeps_to_the_cpu_without_its_cublas(monkeypatch, caplog):
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(ctranslate2_engine, "CUBLAS", "libabsent.so.12")
    assert ctranslate2_engine._device() == "cpu" and "libabsent.so.12" in caplog.text


def test_a_clusters_machines_keep_torchs_cuda_and_pin_nccl(tmp_path):
    (tmp_path / ".raymt").mkdir()
    (tmp_path / ".raymt/settings.sh").write_text("RAYMT_STORAGE=s3://bucket\n")
    before = {
        "HOME": str(tmp_path),
        "PATH": os.environ["PATH"],
        "SSH_CONNECTION": "10.0.0.1 1 10.0.0.2 22",
        "GLOO_SOCKET_IFNAME": "ens5",
        "LD_LIBRARY_PATH": "/usr/local/cuda-12.8/lib64:/opt/amazon/efa/lib:/usr/local/cuda/lib",
    }
    script = f". {ROOT}/jobs/cluster/environment.sh; printenv LD_LIBRARY_PATH NCCL_SOCKET_IFNAME RAY_worker_niceness"
    assert subprocess.check_output(["bash", "-c", script], env=before).split() == [
        b"/opt/amazon/efa/lib",
        b"=ens5",
        b"0",
    ]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with RayCluster(tmp_path_factory.mktemp("gpus") / "cluster", gpus=1) as cluster:
        yield cluster


def on(cluster, folder, program, *arguments, **variables):
    command = [sys.executable, "-P", "-c", program, *arguments]
    variables = environment(**cluster.environment | variables)
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done


BELIEVING_RAYMT = (
    "import jobs.cli.main, jobs.ray.nodes; jobs.ray.nodes._can_use_gpus = lambda *_: True; jobs.cli.main.main()"
)


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a usable GPU")
def test_a_driver_without_a_gpu_scores_and_translates_on_the_clusters(cluster, tmp_path):
    toy = ["demo", *TOY_MODEL, "train.steps=20", "train.checkpoint_every=10", "train.workers=1"]
    trained = on(cluster, tmp_path, "import jobs.cli.main; jobs.cli.main.main()", "run", *toy)
    assert "Its GPUs are left out" in trained.stderr and "Starting 1 CPU worker" in trained.stderr
    assert not cluster.nodes_that_ran("GpuWorker.call")

    translations = next((tmp_path / "runs/demo/translations").iterdir())
    expected = translations.read_text()
    translations.unlink()
    (tmp_path / "runs/demo/model/config.json").unlink()
    scored = on(cluster, tmp_path, BELIEVING_RAYMT, "run", *toy)
    assert "Scoring on a GPU" in scored.stderr and "this machine's CPU" not in scored.stderr
    assert translations.read_text() == expected and cluster.nodes_that_ran("GpuWorker.call")

    (tmp_path / "in.txt").write_text("The dog sees a cat.\n\nA man runs.\n")
    translate = [BELIEVING_RAYMT, "translate", "runs/demo/model", "-i", "in.txt"]
    assert on(cluster, tmp_path, *translate, "--ray").stdout == on(cluster, tmp_path, *translate).stdout


def result_of(done):
    """Ray prints its autoscaler's remarks to stdout too."""
    return done.stdout.partition("Result: ")[2].splitlines()[0]


POOL = """
import os, pathlib, ray
from jobs.ray.gpu_pool import GpuPool
ray.init(log_to_driver=False)
died = pathlib.Path("died").absolute()

def work(item):
    if item == 4 and not died.exists():
        died.touch()
        os._exit(1)
    return item, os.getpid()

results = dict(GpuPool(3).map(work, range(8)))
print("Result:", [results[index][0] for index in range(8)], len({pid for _, pid in results.values()}))
"""


@pytest.mark.slow
def test_a_pool_keeps_its_process_survives_losing_it_and_waits_for_no_absent_gpu(cluster, tmp_path):
    assert result_of(on(cluster, tmp_path, POOL)) == f"{list(range(8))} 2"


MOST_CPUS_ASKED_FOR = """
import sys, time, ray
from ray.data._internal.cluster_autoscaler.default_autoscaling_coordinator import DefaultAutoscalingCoordinator
from jobs.ray.nodes import keep_ray_data_off_gpu_machines
from pipeline.prepare.ray_tasks import map_on_ray
asked, request = [0], DefaultAutoscalingCoordinator.request_resources

def watched(self, resources, **options):
    asked.append(sum(bundle.get("CPU", 0) for bundle in resources))
    request(self, resources, **options)

DefaultAutoscalingCoordinator.request_resources = watched
ray.init(log_to_driver=False)
if sys.argv[1] == "limited":
    keep_ray_data_off_gpu_machines()
for _ in map_on_ray(time.sleep, [1] * 70):
    if max(asked) > 2:
        break
print("Result:", max(asked))
"""


@pytest.mark.slow
def test_busy_ray_data_asks_for_no_more_cpus_than_machines_without_gpus_have(cluster, tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text(
        "{head_node_type: head, available_node_types: {head: {resources: {CPU: 2}},"
        " gpu: {resources: {CPU: 48, GPU: 4}, max_workers: 2}}}"
    )
    limited, free = (
        float(result_of(on(cluster, tmp_path, MOST_CPUS_ASKED_FOR, mode, HOME=str(tmp_path))))
        for mode in ("limited", "free")
    )
    assert limited <= 2 < free


def test_a_private_rays_home_keeps_tritons_cache_and_ours(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("TRITON_HOME", "TRITON_CACHE_DIR", "XDG_CACHE_HOME", "RAYMT_CACHE"):
        monkeypatch.delenv(name, raising=False)
    pytest.importorskip("triton")
    script = "import triton, pipeline.sources.downloads as d; print(triton.knobs.cache.dir, d.cache_folder())"
    found = subprocess.check_output(
        [sys.executable, "-c", script], env=environment(**_private_home(tmp_path)), text=True
    )
    assert found.split() == [f"{tmp_path}/user/.triton/cache", f"{tmp_path}/user/.cache/raymt"]


def test_a_private_ray_inherits_no_endpoint_key(tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "RAYMT_ENDPOINT_KEYS", "RAYMT_CACHE"):
        monkeypatch.setenv(name, "made-up")
    inherited = _head_environment(tmp_path, Gpus([], []))
    assert [name for name, value in inherited.items() if value == "made-up"] == ["RAYMT_CACHE"]
