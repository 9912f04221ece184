import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from commands import TOY_MODEL
from quick_runs import stored
from small_corpora import grammar_pairs, write_corpus

from jobs.ray.capacity import NodeResources
from jobs.ray.shares import Need, share_out, total
from jobs.runs.folder import data_folder_of
from jobs.stages.leave_one_out import _cell
from jobs.stages.sweep import run_sweep
from model.errors import UserError
from pipeline.shards import PreparedData, Texts
from pipeline.storage.folder import Folder

RECIPE = """
languages: [en, de]
data:
  train: [{source: large.en, target: large.de}, {name: small, source: b.en, target: b.de}]
average: {last: 1}
search: {beam: 1, length_penalty: 0.6}
scores: {noisy_sentences: 1}
"""
SMALL = [*TOY_MODEL, "data.valid_pairs=5", "data.test_pairs=5", "data.max_length=40", "train.precision=fp32"]


def write_recipe(folder, more=""):
    pairs = grammar_pairs(200)
    write_corpus(folder, "large", pairs[:150])
    write_corpus(folder, "b", pairs[120:])  # Both corpora hold 30 of the pairs.
    (folder / "mine.yaml").write_text(RECIPE + more)


def data_of(run):
    return PreparedData.open(data_folder_of(Folder.at(run), stored(run / "run.json")))


def held_out(data):
    return [data.valid_sets(), *map(data.test_sets, data.manifest.tests)]


def trained_sources(data):
    tokenizer = data.tokenizer()
    return {tokenizer.decode(ids) for shard in data.shards() for ids in shard["source_ids"].to_pylist()}


def test_rows_differ_in_their_corpora_and_in_nothing_else(project):
    write_recipe(project.folder)
    budget = ["train.minutes=0.0003", "train.patience=1", "train.checkpoint_every=100", "train.threads=1"]
    run_sweep("mine.yaml", [*SMALL, *budget], None, False, leaves_one_out=True, parallel=1)
    out = Path("runs/mine-leave-one-out")
    runs = [out / "variations" / title for title in ("all", "without-large.en", "without-small")]
    whole, *others = data = list(map(data_of, runs))
    assert [list(each.manifest.corpora) for each in others] == [["small"], ["large.en"]]

    hidden = {source for sets in held_out(whole) for texts in sets.values() for source in texts.sources}
    assert len(held_out(whole)) == 2 and all(held_out(each) == held_out(whole) for each in others)
    assert not any(hidden & trained_sources(each) for each in data)
    assert trained_sources(others[0]) | trained_sources(others[1]) == trained_sources(whole)
    assert trained_sources(others[0]) & trained_sources(others[1])

    recipes = [yaml.safe_load((run / "recipe.yaml").read_bytes()) for run in runs]
    assert all((each["model"], each["train"]) == (recipes[0]["model"], recipes[0]["train"]) for each in recipes)
    assert recipes[0]["train"]["minutes"] is None and recipes[1]["data"]["vocab_size"] == whole.manifest.vocab_size
    assert {stored(run / "report.json")["steps"] for run in runs} == {recipes[0]["train"]["steps"]}

    table = (out / "table.md").read_text()
    rows = [re.split(r" *\| *", line)[1:-1] for line in table.splitlines() if line.startswith("| ")]
    assert [row[0] for row in rows] == ["Corpora", "all", "without large.en", "without small"]
    assert rows[0][2:] == ["held-out"] and "another seed moves BLEU" in table


def test_any_sweep_scores_its_variations_on_one_split_even_one_added_at_the_top(project):
    settings, out = [*SMALL, "train.steps=1", "directions=[[en, de], [de, en]]"], Path("runs/mine/variations")
    write_recipe(project.folder, "variations:\n  base:\n")
    run_sweep("mine.yaml", settings, None, False, parallel=1)
    write_recipe(project.folder, "variations:\n  less: {data.train.large.weight: 0}\n  base:\n")
    run_sweep("mine.yaml", settings, None, False, parallel=1)
    assert held_out(data_of(out / "less")) == held_out(data_of(out / "base"))


def test_a_recipe_with_nothing_to_leave_out_is_refused(project):
    with pytest.raises(UserError, match=r"needs several corpora, and has only train\.en"):
        run_sweep("toy.yaml", [], None, False, leaves_one_out=True)
    write_recipe(project.folder, "variations: {base: {}}")
    with pytest.raises(UserError, match="line 8: --leave-one-out makes its own `variations`"):
        run_sweep("mine.yaml", [], None, False, leaves_one_out=True)


def test_a_difference_is_marked_only_if_it_beats_both_kinds_of_noise():
    references = [target for _, target in grammar_pairs(40)]
    data = SimpleNamespace(test_sets=lambda _: {("en", "de"): Texts(references, references)})

    def scored(wrong):
        lines = ["Das ist falsch."] * wrong + references[wrong:]
        variation = SimpleNamespace(config=SimpleNamespace(data=data))
        return SimpleNamespace(variation=variation, bleu=lambda _: 100 - 2.5 * wrong, translations=lambda _: [lines])

    assert _cell(scored(0), scored(20), "news", noise=1) == "50.0 (-50.0) *"
    assert _cell(scored(0), scored(20), "news", noise=30) == "50.0 (-50.0)"
    assert _cell(scored(0), scored(1), "news", noise=1) == "97.5 (-2.5)"


AUTO = Need("auto", "auto", threads=None, lanes=8, worker_bytes=1, is_timed=False)
GPUS, CORES = [NodeResources(32, 4)] * 2, [NodeResources(16, 0)]


@pytest.mark.parametrize(
    ("need", "runs", "nodes", "at_once", "expected"),
    [
        (AUTO, 5, GPUS, 9, [(2, 1)] * 4),  # The fifth has all 8 GPUs afterwards.
        (AUTO, 10, GPUS, 10, [(1, 1)] * 8 + [(4, 1)] * 2),
        (AUTO, 4, GPUS, 2, [(4, 1)] * 4),
        (AUTO, 4, GPUS, 1, []),
        (AUTO, 3, [NodeResources(8, 1)], 3, []),
        (AUTO._replace(workers=8), 2, GPUS, 2, []),
        (AUTO._replace(workers=3), 3, GPUS, 3, [(3, 1)] * 3),
        (AUTO._replace(workers=9), 2, GPUS, 2, []),
        (AUTO._replace(is_timed=True), 2, GPUS, 2, []),
        (AUTO._replace(is_timed=True, lanes=2), 2, GPUS, 2, [(2, 1)] * 2),
        (AUTO._replace(lanes=2), 2, CORES, 2, [(2, 4)] * 2),
        (AUTO._replace(workers=1), 2, [NodeResources(2, 0)], 2, [(1, 1)] * 2),
        (AUTO._replace(workers=2), 2, [NodeResources(2, 0)], 2, []),
        (AUTO._replace(lanes=1), 2, [NodeResources(4, 0)] * 3, 2, [(1, 2)] * 2),
        (AUTO._replace(worker_bytes=6), 2, [NodeResources(16, 0, memory=10)], 2, []),
    ],
)
def test_runs_share_a_cluster_only_where_it_has_room(need, runs, nodes, at_once, expected):
    shares = share_out({str(n): need for n in range(runs)}, nodes, total(nodes), at_once, elastic=False)
    assert [(share.request.most, share.request.cpus_each) for share in shares.values()] == expected


def test_what_other_jobs_hold_is_not_shared_out():
    shares = share_out({"a": AUTO, "b": AUTO}, GPUS, NodeResources(60, 2), 2, elastic=True)
    assert [share.request for share in shares.values()] == [replace(shares["a"].request, fewest=1, most=1)] * 2
