"""Similarity and alignment by a sentence encoder."""

import random
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from small_corpora import write_corpus
from tiny_encoder import WORDS, encoder_in, sentence, write_encoder

from jobs.recipes.loading import load_recipe
from jobs.runs.ownership import is_a_runs_name
from jobs.stages import encoder as encoder_stage
from jobs.stages.prepare import check_inputs, inputs_of
from model.errors import UserError
from pipeline.bitext import encoded
from pipeline.corpus import Corpus, Filters
from pipeline.encoder import embedding
from pipeline.prepare import similarity
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.intake import Intake
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import TaskRunner, TaskScheduler, map_in_process
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.work_folder import WorkFolder
from pipeline.rows import read_rows
from pipeline.shards import PreparedData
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


def documents(folder, encoder, sources, targets):
    """From the numbers of each sentence's words."""
    for side, language, lines in ((0, "en", sources), (1, "de", targets)):
        (folder / f"book.{language}").write_text("".join(f"{sentence(line, side)}\n" for line in lines))
    return Corpus("book", source=f"{folder}/book.en", target=f"{folder}/book.de", align="lines", encoder=encoder)


def pairs_of(corpus):
    return [row[:2] for row in read_rows(corpus, ("en", "de"), Fetcher({})) if not row.problem]


def test_the_encoder_finds_merges_omissions_and_replacements_that_lengths_cannot(tmp_path, encoder):
    lines, (added, replacing) = meanings(24), meanings(2, seed=1)
    targets = [
        *lines[:4],
        lines[4] + lines[5],
        *lines[6:9],
        *lines[10:14],
        added,
        *lines[14:20],
        replacing,
        *lines[21:],
    ]
    expected = [(sentence(line, 0), sentence(line, 1)) for n, line in enumerate(lines) if n not in (4, 5, 9, 20)]
    expected.insert(4, (f"{sentence(lines[4], 0)} {sentence(lines[5], 0)}", sentence(lines[4] + lines[5], 1)))
    assert pairs_of(documents(tmp_path, encoder, lines, targets)) == expected
    assert pairs_of(documents(tmp_path, None, lines, targets)) != expected


@pytest.mark.parametrize("count", [0, 1, 2, 3, 40])
def test_documents_of_any_length_pair_up(tmp_path, encoder, count):
    lines = meanings(count)
    assert pairs_of(documents(tmp_path, encoder, lines, lines)) == translations(count)


@pytest.mark.parametrize("count", [1, 40])
def test_unrelated_documents_give_no_pair(tmp_path, encoder, count):
    assert not pairs_of(documents(tmp_path, encoder, meanings(count), meanings(count, seed=1)))


def test_little_more_than_the_text_is_encoded_and_only_once(tmp_path, encoder, monkeypatch):
    texts = []
    monkeypatch.setattr(encoded, "embed", lambda encoder, new: texts.extend(new) or embedding.embed(encoder, new))
    lines = meanings(200)
    corpus = documents(tmp_path, encoder, lines, [line for n, line in enumerate(lines) if n % 10])
    first = pairs_of(corpus)
    assert len(first) == 180 and 380 <= len(texts) < 500
    texts.clear()
    assert pairs_of(corpus) == first and not texts


def test_an_encoder_that_does_not_know_the_languages_is_left_out(tmp_path, encoder, monkeypatch, caplog):
    noise = np.random.default_rng(0)
    monkeypatch.setattr(encoded, "embed", lambda _, texts: noise.normal(size=(len(texts), 64)).astype(np.float32))
    lines = [line[: 1 + line[0] % 8] * 3 for line in meanings(150)]
    by_words = pairs_of(documents(tmp_path, None, lines, lines))
    assert pairs_of(documents(tmp_path, encoder, lines, lines)) == by_words and len(by_words) > 140
    assert "does not recognize the translations" in caplog.text


@pytest.mark.slow
def test_rays_actors_give_what_one_process_does(tmp_path, model_folder, monkeypatch):
    monkeypatch.setenv("RAYMT_SCORES", str(tmp_path / "of ray"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    good, lines = translations(600), meanings(30, seed=1)
    write_corpus(tmp_path, "a", [*good, (good[0][0], good[1][1])])
    documents(tmp_path, None, lines, lines[1:])
    corpora = (
        "[{source: a.en, target: a.de, clean: {similarity: 0.7}}, {source: book.en, target: book.de, align: lines}]"
    )
    data = f"encoder: {model_folder}, clean: false, accept: [misaligned, swapped], train: {corpora}"
    (tmp_path / "r.yaml").write_text(f"languages: [en, de]\ndata: {{{data}}}")
    subprocess.run([sys.executable, "-P", "-m", "jobs", "prepare", "r.yaml", "--out", "run"], cwd=tmp_path, check=True)
    on_ray = PreparedData.open(Folder.at(tmp_path / "run/data"))
    assert (on_ray.manifest.dropped["low_similarity"], on_ray.manifest.dropped["unaligned"]) == (1, 1)

    monkeypatch.setenv("RAYMT_SCORES", str(tmp_path / "plain"))
    inputs = replace(inputs_of(load_recipe(str(tmp_path / "r.yaml")), tmp_path), tokenizer=on_ray.tokenizer())
    assert list(prepare(inputs, Folder.at(tmp_path / "data"), map_in_process).shards()) == list(on_ray.shards())
    kept = [sorted(map(Path.read_bytes, (tmp_path / name).glob("*/similarity/*/*"))) for name in ("of ray", "plain")]
    assert kept[0] == kept[1] != []
