import re

import pytest
from quick_runs import stored

from jobs.recipes.corpora import named_entries
from jobs.recipes.loading import load_recipe
from jobs.recipes.variations import load_sweep
from model.errors import UserError

RECIPE = """
languages: [en, de]
data:
  train:
    - {path: crawl.tsv.gz, clean: &strict {similarity: 0.5}}
    - {name: manuals.v2, path: m.tmx, clean: *strict}
    - {source: news.source, target: news.target}
    - 2020/memory.tmx
    - 2021/memory.tmx
  back_translation: {model: reverse, text: blogs.de}
"""


@pytest.fixture
def recipe(tmp_path):
    (tmp_path / "mine.yaml").write_text(RECIPE)
    return tmp_path / "mine.yaml"


@pytest.mark.parametrize(
    ("name", "place"),
    [
        *((f"train.{name}", 0) for name in ("crawl", "crawl.tsv", "crawl.tsv.gz", "0")),
        ("train.manuals.v2", 1),
        ("train.news.source", 2),
        ("train.memory.tmx (2)", 4),
        ("back_translation.blogs", 5),
        ("back_translation.back-translated blogs.de", 5),
    ],
)
def test_an_override_finds_a_corpus_by_its_name(recipe, name, place):
    weights = [entry.weight for entry in load_recipe(recipe, [f"data.{name}.weight=3"]).data.listed]
    assert weights == [3 if each == place else 1 for each in range(6)]


def test_an_override_changes_one_key_of_one_corpus(recipe):
    train = load_recipe(recipe, {"data.train.crawl.clean.similarity": 0.7, "data.train.news.source": "/b"}).data.train
    assert [entry.clean.similarity for entry in train[:2]] == [0.7, 0.5]
    assert train[2].source == "/b" and train[2].target.endswith("news.target")


def test_a_corpus_without_a_list_has_a_name_too():
    recipe = {"languages": ["en", "de"], "data": {"train": {"source": "source.en", "target": "target.de"}}}
    [entry] = load_recipe(recipe, ["data.train.source.en.weight=2", "data.train.source=/other.en"]).data.train
    assert (entry.weight, entry.source) == (2, "/other.en") and entry.target


def test_a_variation_finds_a_corpus_by_its_name(recipe):
    recipe.write_text(RECIPE + "variations:\n  base:\n  less: {data.train.3.weight: 0, data.train.crawl.weight: 0}\n")
    variations = load_sweep(str(recipe)).variations
    assert len(named_entries(variations["base"])) == 6
    assert list(named_entries(variations["less"]))[:3] == ["manuals.v2", "news.source", "memory.tmx (2)"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data.train.crwal.weight=0"], "data.train has no corpus `crwal`. Did you mean `crawl.tsv.gz`?"),
        (["data.train.9.weight=0"], "has no corpus `9`. It has crawl.tsv.gz, manuals.v2, news.source,"),
        (["data.train.memory.tmx.weight=0"], "could be memory.tmx (`data.train.3`) or memory.tmx (2) (`data.train.4`)"),
        (["data.train.crawl.wieght=0"], "Did you mean `data.train.0.weight`?"),
        (["data.train.crawl.weight=0.0001"], "at least 0.001, or 0 to switch the corpus off"),
        (["data={train: [{path: a.tsv, weight: 0}]}"], "every corpus of `data.train` is switched off"),
        ([f"data.train.{n}.weight=0" for n in range(5)], "4.weight=0: every corpus of `data.train` is switched off"),
        (["data.valid={path: v.tsv, weight: 0}"], "switches off only a training corpus"),
    ],
)
def test_mistakes_are_named(recipe, overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_recipe(recipe, overrides)


def test_a_corpus_that_is_switched_off_is_as_good_as_absent(project):
    off = [
        "data.train=[{source: train.en, target: train.de}, {path: missing.tsv, weight: 0}]",
        "data.distillation={model: /no/model, replace: true, weight: 0}",
    ]
    project.run(*off, stages=["prepare"], out="off")
    project.run(stages=["prepare"], out="absent")
    assert stored("off/data/manifest.json") == stored("absent/data/manifest.json")
    with pytest.raises(UserError, match=r"was prepared with switched_off=\['missing.tsv'"):
        project.run(*off, "data.train.missing.weight=1", stages=["train"], out="off")
