"""One cluster's life, in order: `ray up cluster-local.yaml`, jobs, a spot notice, `ray down`, the loss of the head.

The head and the worker share no folder and cannot see the repository. The storage is SeaweedFS on a third machine.
"""

import re

import pytest
import yaml
from machines import PROJECT, wait_for
from metadata_stand_in import notice_for
from own_cluster import STORAGE, OwnCluster

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

STEPS = 60
TWO_NODES = f"python -m jobs run demo train.steps={STEPS} train.workers=2"
HAS_CHAMPION = f"""
import pathlib, sqlite3, tempfile
from jobs.cluster.snapshots import Store
from pipeline.storage.folder import Folder
store = Store(pathlib.Path(tempfile.mkdtemp()), Folder("{STORAGE}/mlflow/store"))
assert sqlite3.connect(store.database).execute("SELECT * FROM registered_model_aliases").fetchall()
"""


@pytest.fixture(scope="module")
def cluster(network):
    return OwnCluster(network)


@pytest.fixture(scope="module")
def report(cluster):
    job = cluster.submit(TWO_NODES)
    assert job.returncode == 0, job.stdout
    return cluster.in_storage("storage.read_json('runs/demo/report.json')")


def curve(cluster, run_id, port=5000):
    points = cluster.mlflow(f"metrics/get-history?run_id={run_id}&metric_key=train_loss&max_results=25000", port)
    return sorted((point["step"], point["value"]) for point in points.get("metrics", []))


def champion(cluster, port=5000):
    return cluster.mlflow("registered-models/alias?name=demo&alias=champion", port)["model_version"]


def test_the_worker_joins_and_only_the_tunnel_with_the_token_leads_in(cluster):
    assert cluster.node_addresses() == {cluster.head.address, cluster.worker.address}
    assert cluster.get("http://127.0.0.1:8265/api/jobs/")[0] == 401
    assert cluster.get("http://127.0.0.1:8265/api/jobs/", signed=True)[0] == 200
    assert [port for port in (22, 5000, 8265) if cluster.laptop.reaches(cluster.head.address, port)] == [22]


def test_a_job_prepares_trains_on_both_nodes_and_registers(cluster, report):
    assert (report["workers"], report["nodes"]) == (2, 2)
    assert [step for step, _ in curve(cluster, report["run_id"])] == list(range(1, STEPS + 1))
    assert champion(cluster)["version"] == str(report["model_version"])


def test_a_failing_job_exits_non_zero_and_says_why(cluster):
    job = cluster.submit("python -m jobs run demo train.stpes=10")
    assert job.returncode != 0
    assert "Did you mean `train.steps`" in job.stdout
    assert "Traceback" not in job.stdout


def test_an_out_that_the_nodes_do_not_share_is_refused_before_anything_is_prepared(cluster):
    job = cluster.submit(f"{TWO_NODES} --out /tmp/only-here")
    assert job.returncode != 0
    assert f"{cluster.worker.address} does not see /tmp/only-here" in job.stdout
    assert "Traceback" not in job.stdout
    assert list(cluster.head.path("/tmp/only-here").rglob("*.parquet")) == []


def start_spot_watcher(cluster):
    """The last of cluster.yaml's commands for a worker, but with a stand-in on the worker's loopback."""
    cluster.worker.write("~/stand_in.py", (PROJECT / "tests/cluster/metadata_stand_in.py").read_text())
    cluster.worker.serve("python stand_in.py 8080 notice", 8080)
    command = yaml.safe_load((PROJECT / "cluster.yaml").read_text())["worker_start_ray_commands"][-1]
    command, replaced = re.subn(r"--metadata-url \S+", "--metadata-url http://127.0.0.1:8080", command)
    assert replaced == 1
    cluster.worker.run(f"export RAY_HEAD_IP={cluster.head.address} RAY_AUTH_MODE=token; {command}")


def test_a_spot_notice_saves_a_checkpoint_and_so_does_ray_job_stop(cluster):
    def log():
        return cluster.head.run("cat /tmp/ray/session_latest/logs/job-driver-spot.log", check=False).stdout

    def checkpoints():
        folder = "(storage / 'runs/spot/checkpoints')"
        return cluster.in_storage(f"[step for step in {folder}.names() if {folder}.exists(step + '/checkpoint.json')]")

    start_spot_watcher(cluster)
    never = "train.steps=1000000 train.checkpoint_every=1000000 train.checkpoint_minutes=1000"
    cluster.submit(f"python -m jobs run demo name=spot train.workers=2 {never}", "--no-wait --submission-id spot")
    try:
        wait_for(lambda: "Training on 2" in log(), "training to start", log)
        assert checkpoints() == []
        cluster.worker.write("~/notice", notice_for(600))
        (on_notice,) = wait_for(checkpoints, "a checkpoint", lambda: cluster.worker.read("~/.raymt/spot.log") + log())
    finally:
        cluster.job("stop spot")
    assert checkpoints()[-1] > on_notice, log()
    assert "resume" in log()


def test_curves_and_champion_outlive_the_head(cluster, report):
    def saved():
        return cluster.laptop.run("cd ~/raymt && python -", stdin=HAS_CHAMPION, check=False).returncode == 0

    before = curve(cluster, report["run_id"]), champion(cluster)
    wait_for(saved, "a snapshot with the alias", lambda: cluster.head.read("~/.raymt/tracking/log"))
    cluster.launcher("down", "--yes")
    assert not cluster.laptop.reaches(cluster.head.address, 6379)
    cluster.head.destroy()  # The tracking service is still running, and gets no chance to save.
    cluster.worker.destroy()

    cluster.laptop.serve(f"cd ~/raymt && python -m jobs.cluster.tracking serve {STORAGE} --port 5001", 5001)
    assert (curve(cluster, report["run_id"], 5001), champion(cluster, 5001)) == before
    translate = "cd ~/raymt && MLFLOW_TRACKING_URI=http://127.0.0.1:5001 python -m jobs translate models:/demo@champion"
    translations = cluster.laptop.run(
        translate, stdin="The dog sees a cat.\n\nA woman buys the book.\n"
    ).stdout.splitlines()
    assert [bool(line) for line in translations] == [True, False, True]
