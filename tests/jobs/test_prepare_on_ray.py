"""Preparation through Ray Data on a real cluster of two nodes, against the same in one process."""

import json

import pytest
from commands import raymt
from small_corpora import grammar_pairs, write_corpus

from benchmarks.services import RayCluster
from jobs.recipes.loading import load_recipe
from jobs.stages.prepare import inputs_of
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.storage.folder import Folder


@pytest.mark.slow
def test_one_large_file_is_spread_over_the_nodes_and_gives_the_same_shards(tmp_path):
    base = grammar_pairs(2000)
    pairs = [(f"{source} {copy}", f"{target} {copy}") for copy in range(101) for source, target in base]
    corpus = write_corpus(tmp_path, "large", pairs + pairs[:500])
    recipe = tmp_path / "large.yaml"
    data = {"train": [{"source": corpus.source, "target": corpus.target}], "vocab_size": 600, "vocab_sample": 5000}
    recipe.write_text(json.dumps({"languages": ["en", "de"], "data": data}))

    with RayCluster(tmp_path / "cluster") as cluster:
        raymt("prepare", recipe, "--out", "spread", cwd=tmp_path, **cluster.environment)
        assert len(cluster.nodes_that_ran("Map(task)")) == 2

    alone = prepare(inputs_of(load_recipe(str(recipe)), tmp_path), Folder.at(tmp_path / "alone"), map_in_process)
    assert len(alone.manifest.shard_rows) == 3 and alone.manifest.dropped["duplicate"] == 500
    for path in (tmp_path / "alone").rglob("*.*"):
        assert path.read_bytes() == (tmp_path / "spread" / "data" / path.relative_to(tmp_path / "alone")).read_bytes()
