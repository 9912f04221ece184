import re
from pathlib import Path

import pytest
import yaml
from circumstances import given

from jobs.recipes.defaults import model_config, resolve
from jobs.recipes.loading import SECTIONS, built_in_names, load_recipe
from jobs.recipes.schema import CorpusEntry, Distillation
from model.errors import UserError

MINIMAL = "languages: [en, de]\ndata:\n  train: [corpus.tsv]\n"
WMT = given(4_500_000, 130_000_000)


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, name="my recipe.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_recipe(str(tmp_path / name), overrides)

    return load


def test_a_minimal_recipe_resolves_and_its_resolved_form_loads(load, tmp_path):
    recipe = load(MINIMAL)
    assert (recipe.name, recipe.data.train[0].path) == ("my-recipe", str(tmp_path / "corpus.tsv"))
    small = resolve(recipe, given(20_000, 300_000))
    assert (small.model.norm, small.model.positions, small.train.optimizer) == ("pre", "rotary", "muon")
    again = load(yaml.safe_dump(small.model_dump(mode="json")), name="sub/resolved.yaml")
    assert again.model_dump() == small.model_dump()


def test_extends_and_overrides_keep_their_own_folders(load, tmp_path, monkeypatch):
    load(MINIMAL + "name: parent\ntrain: {steps: 5, seed: 7}\n", name="base/parent.yaml")
    monkeypatch.chdir(tmp_path / "base")
    overrides = ["train.learning_rate=1e-3", "train.workers=[1,3]", "data.test.x=t.tsv", "data.train.0.weight=2"]
    recipe = load("extends: base/parent.yaml\ntrain: {steps: 9}\ndata: {valid: v.tsv}\n", *overrides, name="child.yaml")
    assert recipe.name == "child"
    assert (recipe.train.steps, recipe.train.seed, recipe.train.learning_rate) == (9, 7, 0.001)
    assert recipe.train.workers == (1, 3)
    assert recipe.data.train == [CorpusEntry(path=str(tmp_path / "base/corpus.tsv"), weight=2)]
    assert recipe.data.valid.path == str(tmp_path / "v.tsv")
    assert recipe.data.test["x"].path == str(tmp_path / "base/t.tsv")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_files_and_norwegian(load, encoding):
    assert load(MINIMAL.replace("de]", "no]").replace("\n", "\r\n").encode(encoding)).languages == ("en", "no")


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (MINIMAL + "train:\n  stepz: 5\n", [], "line 5: unknown key `train.stepz`. Did you mean `train.steps`?"),
        (MINIMAL, ["train.stepz=5"], "train.stepz=5: unknown key `train.stepz`. Did you mean `train.steps`?"),
        (MINIMAL, ["steps=5"], "Did you mean `train.steps`?"),
        (MINIMAL, ["trian.steps=5"], "trian.steps=5: unknown key `trian`. Did you mean `train`?"),
        (MINIMAL + "  valid: {sorce: a, target: b}\n", [], "Did you mean `data.valid.source`?"),
        (MINIMAL, ["train.steps=0"], "`train.steps` should be greater than or equal to 1, not 0."),
        (MINIMAL, ["train.workers=[3,1]"], "`train.workers` should be auto, a count from 1, or [fewest, most]"),
        (MINIMAL, ["model.preset=huge"], "'base-fast', 'base' or 'big'"),
        (MINIMAL, ["name=a'b"], "only letters, digits"),
        (MINIMAL, ["train.steps"], "is not KEY=VALUE"),
        (MINIMAL + "data: {}\n", [], "line 4: `data` is given twice"),
        (MINIMAL + "\ttrain: 1\n", [], "line 4 is not valid YAML"),
        (MINIMAL + "format_version: 2\n", [], "format_version 2"),
        (MINIMAL + "extends: multi30\n", [], "line 4: multi30 is neither a recipe file nor a built-in recipe. Did you"),
        (MINIMAL + "extends: my recipe.yaml\n", [], "extends itself"),
        ("languages: [en, de]\n", [], "`data.train` is missing"),
        ("just text", [], "is not a recipe"),
    ],
)
def test_mistakes_are_named(load, text, overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load(text, *overrides)


@pytest.mark.parametrize("name", built_in_names())
def test_built_in_downloads_are_pinned(name):
    recipe = load_recipe(name)
    assert recipe.name == name
    unpinned = [key for key, download in recipe.data.downloads.items() if not (download.sha256 or download.md5)]
    assert unpinned == (["tatoeba/cmn.txt.gz"] if name == "tatoeba-zh-en" else [])  # Its site replaces the file.
    for corpus in recipe.data.corpora:
        assert corpus.path or {corpus.source.partition("::")[0], corpus.target.partition("::")[0]} <= {
            *recipe.data.downloads
        }


@pytest.mark.parametrize(
    ("name", "d_model", "dropout", "steps", "averaged", "vocab_size"),
    [
        ("wmt14-en-de-base", 512, 0.1, 100_000, 5, 37_000),
        ("wmt14-en-de-big", 1024, 0.3, 300_000, 20, 37_000),
        ("wmt14-en-fr-base", 512, 0.1, 100_000, 5, 32_000),
        ("wmt14-en-fr-big", 1024, 0.1, 300_000, 20, 32_000),
    ],
)
def test_the_wmt_recipes_have_the_papers_settings(name, d_model, dropout, steps, averaged, vocab_size):
    recipe = resolve(load_recipe(name), WMT)
    config, train = model_config(recipe.model), recipe.train
    assert (config.d_model, config.dropout, config.norm, config.positions) == (d_model, dropout, "post", "sinusoidal")
    assert (train.steps, train.tokens_per_update, train.optimizer, train.weight_decay) == (steps, 25_000, "adam", 0)
    assert (train.schedule, train.learning_rate) == ("inverse_sqrt", pytest.approx(d_model**-0.5 * 4000**-0.5))
    assert not any(dict(train.augment).values())
    assert (recipe.average.last, recipe.average.choose, recipe.data.vocab_size) == (averaged, False, vocab_size)


def test_the_reference_names_every_key():
    reference = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")
    keys = [key for section in (*SECTIONS.values(), CorpusEntry, Distillation) for key in section.model_fields]
    assert [key for key in keys if f"`{key}`" not in reference] == []
