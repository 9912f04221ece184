"""One job's life under a real Slurm, in order: its time limit, a requeue on other nodes, `scancel`, and its end."""

import json
import os
import re

import pytest
from machines import program, wait_for
from safetensors.numpy import load_file
from slurm_cluster import TOOLS, SlurmCluster

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

# Only a signal makes a checkpoint before the last step. No setting is left to follow the number of steps, so the
# job can train without end while it is disturbed, and no signal can come too late.
RECIPE = """
name: toy
languages: [en, de]
data: {train: ["synthetic:valid"], valid: "synthetic:test", vocab_size: 400}
model: {preset: tiny, encoder_layers: 1, decoder_layers: 1, d_model: 32, d_ff: 64, dropout: 0.1}
train: {steps: %d, tokens_per_update: 512, lanes: 2, schedule: inverse_sqrt, learning_rate: 0.003, warmup: 30,
        weight_decay: 0.1, checkpoint_every: 1000000, checkpoint_minutes: 1000, augment: {}}
average: {last: 1}
search: {beam: 1}
scores: {noisy_sentences: 1}
"""
PROCESSES = """
import psutil
result = [process.info for process in psutil.process_iter(["name", "cmdline", "environ", "nice"])]
"""


@pytest.fixture(scope="module")
def cluster(network, tmp_path_factory):
    if missing := [name for name in TOOLS if not program(name)]:
        reason = f"needs {', '.join(missing)}: run .ci/install-cluster-tools"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return SlurmCluster(network, tmp_path_factory.mktemp("shared"))


@pytest.fixture(scope="module")
def job(cluster):
    (cluster.shared / "toy.yaml").write_text(RECIPE % 1_000_000)
    job = cluster.submit("toy.yaml")
    job.wait_for_training(times=1)
    return job


def saved_step(cluster):
    manifests = cluster.shared.glob("runs/toy/checkpoints/*/checkpoint.json")
    return max((int(path.parent.name.removeprefix("step-")) for path in manifests), default=0)


def test_ray_has_only_what_slurm_gave_and_keeps_its_token_off_command_lines(cluster, job):
    for name in ("n1", "n2"):
        processes = cluster.nodes[name].python(PROCESSES)
        (raylet,) = [process for process in processes if process["name"] == "raylet"]
        command_lines = " ".join(word for process in processes for word in process["cmdline"] or [])
        resources = re.search(r"--static_resource_list=(\S+)", command_lines)[1].split(",")
        resources = dict(zip(resources[::2], map(float, resources[1::2]), strict=True))
        assert (resources["CPU"], resources["memory"]) == (1, 3000 * 2**20)
        assert raylet["environ"]["RAY_AUTH_TOKEN"] not in command_lines + job.log()
        assert "OMP_NUM_THREADS" not in raylet["environ"]
        assert {process["nice"] for process in processes if process["name"].startswith("ray::")} == {raylet["nice"]}


def test_a_failing_job_on_the_same_node_ends_with_the_runs_status_and_disturbs_no_other(cluster, job):
    failing = cluster.submit("toy.yaml train.stpes=10", "--nodes=1 --nodelist=n1")
    assert failing.end() == ("FAILED", "1:0", 0)
    assert "Did you mean `train.steps`" in failing.log()
    assert job["JobState"] == "RUNNING"
    assert "failed" not in job.log()


def test_overwrite_is_refused_since_a_requeue_would_repeat_it(cluster):
    refused = cluster.submit("toy.yaml --overwrite", "--nodes=1")
    assert refused.end() == ("FAILED", "1:0", 0)
    assert "would discard its own work" in refused.log()


def test_near_its_time_limit_the_job_saves_requeues_itself_and_resumes_on_other_nodes(cluster, job):
    assert (job["NodeList"], saved_step(cluster)) == ("n[1-2]", 0)
    cluster.run("scontrol update partition=main state=down")  # It then waits until it has its time back.
    minutes = int(job["RunTime"].split(":")[1])
    cluster.run(f"scontrol update job={job.number} timelimit={minutes + 5}")
    job.wait_until(lambda: job["JobState"] == "PENDING", "the requeue")
    step = saved_step(cluster)
    assert step > 0, job.log()

    cluster.run(f"scontrol update job={job.number} timelimit=60")
    cluster.run("scontrol update node=n1 state=drain reason=test && scontrol update partition=main state=up")
    job.wait_for_training(times=2)
    assert job["NodeList"] == "n[2-3]"
    assert f"resuming from step {step:,}." in job.log()


def test_scancel_saves_and_does_not_requeue(cluster, job):
    before = saved_step(cluster)
    cluster.run(f"scancel {job.number}")
    state, _, restarts = job.end()
    assert (state, restarts) == ("CANCELLED", 1)
    assert saved_step(cluster) > before, job.log()


def test_the_requeued_job_ends_with_the_undisturbed_weights(cluster, job):
    step = saved_step(cluster)
    (cluster.shared / "toy.yaml").write_text(RECIPE % (step + 20))
    cluster.run(f"scontrol requeue {job.number}")
    undisturbed = cluster.submit("toy.yaml name=undisturbed")
    assert job.end() == ("COMPLETED", "0:0", 2), job.log()
    assert undisturbed.end() == ("COMPLETED", "0:0", 0), undisturbed.log()

    runs = [cluster.shared / "runs" / name for name in ("toy", "undisturbed")]
    reports = [json.loads((run / "report.json").read_text()) for run in runs]
    facts = [(report["nodes"], report["workers"], report["resumed_from"], report["steps"]) for report in reports]
    assert facts == [(2, 2, step, step + 20), (2, 2, 0, step + 20)]
    assert step > 0
    weights, expected = (load_file(run / "model/model.safetensors") for run in runs)
    assert weights.keys() == expected.keys()
    assert [name for name in weights if weights[name].tobytes() != expected[name].tobytes()] == []


def test_the_jobs_leave_no_process_and_no_folder_on_the_nodes(cluster):
    for node in cluster.nodes.values():

        def left(node=node):
            return [each["cmdline"] for each in node.python(PROCESSES) if "SLURM_JOB_ID" in (each["environ"] or {})]

        wait_for(lambda: not left(), f"the jobs' processes on {node.name} to end", left)
        assert list(node.path("/tmp").glob("ray*")) == []
