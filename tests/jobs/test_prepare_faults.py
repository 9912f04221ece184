"""Preparing on a real Ray that is killed, or that loses a node, against the same in one process."""

import json
import subprocess

import psutil
import pytest
from commands import RAYMT, environment, raymt
from quick_runs import contents
from small_corpora import grammar_pairs, write_corpus

from benchmarks.services import RayCluster, kill_tree, wait_until
from jobs.recipes.loading import load_recipe
from jobs.stages.prepare import inputs_of
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.storage.folder import Folder

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Of five tasks to a pass. `calm` holds its data."""
    folder, base = tmp_path_factory.mktemp("project"), grammar_pairs(2000)
    pairs = [(f"{source} {copy % 450}", f"{target} {copy % 450}") for copy in range(460) for source, target in base]
    corpus = write_corpus(folder, "large", pairs)
    data = {"train": [{"source": corpus.source, "target": corpus.target}], "vocab_size": 600, "vocab_sample": 5000}
    (folder / "large.yaml").write_text(json.dumps({"languages": ["en", "de"], "data": data}))
    prepare(inputs_of(load_recipe(str(folder / "large.yaml")), folder), Folder.at(folder / "calm"), map_in_process)
    return folder


def start(project, out, *before, **variables):
    command = [*before, *RAYMT, "prepare", "large.yaml", "--out", out]
    return psutil.Popen(command, cwd=project, env=environment(**variables), stderr=subprocess.PIPE, text=True)


def test_killed_on_one_cpu_it_keeps_its_finished_shards(project):
    driver, data = start(project, "killed", "taskset", "--cpu-list", "0"), project / "killed/data"
    wait_until(lambda: (data / "work/tokenize-done/0").exists() or driver.poll() is not None)
    kill_tree(driver)
    finished = (data / "train/00000.parquet").stat()
    assert not (data / "manifest.json").exists()

    said = raymt("prepare", "large.yaml", "--out", "killed", cwd=project).stderr
    assert "Going on with" in said and "Cleaning" not in said and "Learning" not in said
    assert (data / "train/00000.parquet").stat().st_mtime_ns == finished.st_mtime_ns
    assert contents(data) == contents(project / "calm")


def test_a_node_is_lost_while_it_reads_copies_of_the_drivers_files(project):
    with RayCluster(project / "cluster") as cluster:
        nodes = "{head_node_type: a, available_node_types: {a: {max_workers: 2, resources: {CPU: 1}}}}"
        (cluster.folder / "ray_bootstrap_config.yaml").write_text(nodes)  # A third may come, without the files.
        driver = start(project, "spread", **cluster.environment)
        try:
            wait_until(lambda: len(cluster.nodes_that_ran("ReadCorpora->MapBatches(clean)->Write")) == 2, pause=0.3)
            assert (project / "spread/data/work/copy/1").read_bytes() == (project / "large.de").read_bytes()
            wait_until(lambda: any(project.glob("spread/data/train/*.parquet")))
            cluster.kill_node()
            assert not (project / "spread/data/manifest.json").exists()
            said = driver.communicate(timeout=900)[1]
        finally:
            kill_tree(driver)
    assert driver.returncode == 0, said
    assert contents(project / "spread/data") == contents(project / "calm")
