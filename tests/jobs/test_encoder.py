"""Similarity and alignment by a sentence encoder."""

import random
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest
from small_corpora import write_corpus
from tiny_encoder import WORDS, encoder_in, sentence, write_encoder

from jobs.recipes.loading import load_recipe
from jobs.runs.ownership import is_a_runs_name
from jobs.stages import encoder as encoder_stage
from jobs.stages.prepare import check_inputs, inputs_of
from model.errors import UserError
from pipeline.corpus import Filters
from pipeline.encoder import embedding
from pipeline.prepare import similarity
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.intake import Intake
from pipeline.prepare.runner import TaskRunner, TaskScheduler, map_in_process
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.work_folder import WorkFolder
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import Folder

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def encoder(model_folder, tmp_path):
    return encoder_in(model_folder, tmp_path / "scores")


@pytest.fixture
def scored(monkeypatch):
    """The sizes of the blocks that the encoder is given."""
    sizes = []

    def counting(encoder, sources, targets):
        sizes.append(len(sources))
        return embedding.similarities(encoder, sources, targets)

    monkeypatch.setattr(similarity, "similarities", counting)
    return sizes


def meanings(count, seed=0):
    rng = random.Random(seed)
    return [rng.sample(range(WORDS), 8) for _ in range(count)]


def translations(count, seed=0):
    return [(sentence(each, 0), sentence(each, 1)) for each in meanings(count, seed)]


def scoring(folder, pairs, encoder, **filters):
    return replace(write_corpus(folder, "a", pairs), encoder=encoder, filters=Filters(**{"similarity": 0.5} | filters))


def read(out, *corpora, mapper=map_in_process):
    """Each chunk's table."""
    work = WorkFolder(Folder.at(out))
    schedule = TaskScheduler(work, TaskRunner(mapper), lambda *_: None, resumed=True)
    chunks = Intake(Inputs(PrepareConfig(("en", "de")), Fetcher({}), corpora), schedule).read_corpora()
    return [chunk.read(work) for chunk in chunks]


def test_a_corpus_with_a_threshold_gains_the_cosine_of_each_readable_pair(tmp_path, encoder):
    (a, b), (c, d) = translations(2)
    corpus = scoring(tmp_path, [(a, b), (a, d), (" ", d), ("\udcff" + c, d), *translations(50, 1)], encoder)
    corpus = replace(corpus, encoding="utf-8")
    table, plain = read(tmp_path / "work", corpus, replace(corpus, filters=Filters(), encoder=None))
    assert table.drop_columns("similarity") == plain and table["similarity"].type == pa.float64()
    right, wrong, empty, unreadable = table["similarity"].to_pylist()[:4]
    assert right == pytest.approx(1, abs=1e-5) and wrong < 0.5 and empty is unreadable is None


def test_the_text_is_scored_as_it_will_be_trained_on(tmp_path, encoder):
    [(a, b)] = translations(1)
    pairs = [(f"{a}\x01 für", f"{b} fÃ¼r")]
    [mended] = read(tmp_path / "1", scoring(tmp_path, pairs, encoder, mojibake=True))
    [as_it_is] = read(tmp_path / "2", scoring(tmp_path, pairs, encoder))
    assert as_it_is["similarity"][0].as_py() < 0.99 < mended["similarity"][0].as_py()


def test_another_threshold_loads_no_model_and_a_new_line_costs_one_block(tmp_path, encoder, scored):
    pairs = translations(1200)
    first = read(tmp_path / "1", scoring(tmp_path, pairs, encoder))
    assert sum(scored) == 1200 and len(scored) > 3
    scored.clear()
    assert read(tmp_path / "2", scoring(tmp_path, pairs, encoder, similarity=0.9)) == first and not scored
    read(tmp_path / "3", scoring(tmp_path, translations(1, seed=1) + pairs, encoder))
    assert len(scored) == 1


def test_stopped_scoring_goes_on_and_a_damaged_block_is_scored_again(tmp_path, encoder, scored):
    pairs = translations(1200)

    def stopping(function, items):
        for index, item in enumerate(items):
            if len(scored) == 2:
                raise KeyboardInterrupt
            yield index, function(item)

    with pytest.raises(KeyboardInterrupt):
        read(tmp_path / "1", scoring(tmp_path, pairs, encoder), mapper=stopping)
    resumed = read(tmp_path / "1", scoring(tmp_path, pairs, encoder))
    assert sum(scored) == 1200
    assert all(is_a_runs_name(f"data/work{name}") for name in Folder.at(tmp_path / "1").files(""))
    scored.clear()
    kept = next(path for path in (tmp_path / "scores").rglob("*") if path.is_file())
    kept.write_bytes(kept.read_bytes()[:-8])
    assert read(tmp_path / "2", scoring(tmp_path, pairs, encoder)) == resumed and len(scored) == 1


def test_no_score_depends_on_the_size_of_a_task(tmp_path, encoder, monkeypatch):
    pairs = [(source[: 4 + n % 30], target) for n, (source, target) in enumerate(translations(800))]
    small = read(tmp_path / "1", scoring(tmp_path, pairs, encoder))
    monkeypatch.setattr(similarity, "MOST_TASKS", 1)
    assert read(tmp_path / "2", scoring(tmp_path, pairs, replace(encoder, store=str(tmp_path / "other")))) == small


def recipe_in(folder, *overrides):
    write_corpus(folder, "a", translations(20))
    (folder / "r.yaml").write_text("languages: [en, de]\ndata: {train: [{source: a.en, target: a.de}]}")
    return load_recipe(str(folder / "r.yaml"), overrides)


def test_what_is_missing_is_named_before_any_work(tmp_path, model_folder, monkeypatch):
    with pytest.raises(UserError, match=r"a\.en has a `similarity`.*data\.encoder=sentence-transformers/LaBSE"):
        check_inputs(recipe_in(tmp_path, "data.clean.similarity=0.7"))
    with pytest.raises(UserError, match="not a local folder with a model"):
        check_inputs(recipe_in(tmp_path, "data.clean.similarity=0.7", f"data.encoder={tmp_path}"))
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    check_inputs(recipe_in(tmp_path, f"data.encoder={model_folder}"))
    with pytest.raises(UserError, match=r"pip install '\.\[encoder\]'"):
        check_inputs(recipe_in(tmp_path, "data.clean.similarity=0.7", f"data.encoder={model_folder}"))


def test_the_fingerprint_has_the_encoders_files_and_not_their_place(tmp_path, model_folder):
    def fingerprint(*overrides):
        return inputs_of(recipe_in(tmp_path, *overrides), tmp_path).fingerprint

    moved, threshold = shutil.copytree(model_folder, tmp_path / "moved"), "data.clean.similarity=0.7"
    assert fingerprint(f"data.encoder={moved}") == fingerprint()
    first = fingerprint(threshold, f"data.encoder={model_folder}")
    assert fingerprint(threshold, f"data.encoder={moved}") == first
    stale = encoder_in(moved, tmp_path)
    (moved / "model.safetensors").write_bytes(b"cut short")
    assert fingerprint(threshold, f"data.encoder={moved}") != first
    with pytest.raises(UserError, match="other files there"):
        embedding.embed(stale, ["abc"])
    with pytest.raises(UserError, match=r"Cannot load data\.encoder"):
        embedding.embed(encoder_in(moved, tmp_path), ["abc"])


def test_a_name_on_the_hub_is_pinned_and_a_plan_runs_no_encoder(tmp_path):
    recipe = recipe_in(tmp_path, "data.train.0.clean={similarity: 0.7}", "data.encoder=an-owner/a-model")
    pinned = encoder_stage.encoder_of(recipe, None, lambda location: f"{location}@123")
    assert (pinned.name, pinned.version, pinned.is_folder) == ("an-owner/a-model", "123", False)
    [corpus] = inputs_of(encoder_stage.without_encoder(recipe), tmp_path).train
    assert not corpus.encoder and not corpus.filters.similarity


def test_a_cluster_keeps_the_scores_beside_its_runs(monkeypatch, tmp_path):
    monkeypatch.setenv("RAYMT_CACHE", str(tmp_path))
    assert encoder_stage.store_for(Folder.at("s3://bucket/runs/a")) == Folder.at(tmp_path / "scores")
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    assert encoder_stage.store_for(Folder.at("s3://bucket/runs/a")).uri == "s3://bucket/runs/.scores"
    assert encoder_stage.store_for(Folder.at("s3://bucket")).uri == "s3://bucket/.scores"
    monkeypatch.setenv("RAYMT_SCORES", "s3://other")
    assert encoder_stage.store_for(Folder.at("s3://bucket/runs/a")).uri == "s3://other"
