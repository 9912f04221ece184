"""A run keeps the defaults and the built-in recipes that it began under."""

import json
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from circumstances import given
from quick_runs import contents, stored
from stored.releases import FIRST, unpack

from jobs.recipes import scaling
from jobs.recipes.defaults import model_config, resolve
from jobs.recipes.earlier_defaults import resolve_as_before
from jobs.recipes.editions import EDITION, FIRST_EDITION, in_edition
from jobs.recipes.loading import built_in_names, load_recipe
from jobs.recipes.schema import Augment, Recipe, SearchSection, Train
from jobs.recipes.variations import SWEEPS, load_sweep
from jobs.runs.status import read_status
from jobs.stages.prepare import inputs_of
from jobs.stages.sweep import run_sweep
from model.config import TINY
from model.errors import UserError
from pipeline.rows import read_rows
from pipeline.storage.folder import Folder

SIZE = given(29_000, 400_000)


def settings(recipe):
    then = resolve_as_before(in_edition(recipe, FIRST_EDITION), SIZE)
    return then.model_dump(exclude={"scores": {"noisy_sentences"}})


def test_the_first_edition_of_each_built_in_recipe_is_the_releases(tmp_path):
    released = unpack(FIRST, tmp_path) / "built-in"
    for path in released.rglob("*.yaml"):  # Or `extends` would find today's.
        document = yaml.safe_load(path.read_bytes())
        parent = {"extends": str(released / f"{document['extends']}.yaml")} if "extends" in document else {}
        path.write_text(yaml.safe_dump(document | parent, sort_keys=False))

    assert len(built_in_names(released)) == 9
    for name in built_in_names(released):
        assert settings(load_recipe(name)) == settings(load_recipe(released / f"{name}.yaml")), name
    for name in built_in_names(SWEEPS):
        today, then = load_sweep(name), load_sweep(str(released / "sweeps" / f"{name}.yaml"))
        assert list(map(settings, today.variations.values())) == list(map(settings, then.variations.values()))


@pytest.mark.parametrize(
    ("pairs", "overrides", "expected"),
    [
        (3000, [], ("tiny", 2048, 2, 400, "muon", 200, 0.01, 0.1)),
        (200_000, ["train.minutes=5"], ("tiny", 4096, 4, 11_700, "muon", 200, 0.01, 0.1)),
        (200_000, ["model.d_model=256", "train.optimizer=adam"], ("tiny", 4096, 4, 11_700, "adam", 200, 0.0035, 0)),
        (4_000_000, [], ("base", 25_000, 8, 38_400, "adam", 4000, (512 * 4000) ** -0.5, 0)),
    ],
)
def test_a_released_run_has_the_defaults_that_its_manual_listed(pairs, overrides, expected):
    recipe = in_edition(load_recipe({"languages": ["en", "de"], "data": {"train": "a.tsv"}}, overrides), 2)
    resolved = resolve_as_before(recipe, given(pairs, 20 * pairs))
    keys = ("tokens_per_update", "lanes", "steps", "optimizer", "warmup", "learning_rate", "weight_decay")
    assert (resolved.model.preset, *(getattr(resolved.train, key) for key in keys)) == expected
    assert (resolved.model.dropout, resolved.train.augment.typos, resolved.search.length_penalty) == (0.1, 0.75, 0.6)
    assert not resolved.train.piece_sharing


@pytest.mark.parametrize("name", ["multi30k", "multi30k-best", "multi30k-multilingual", "tatoeba-zh-en"])
def test_the_rule_leaves_the_training_of_a_tuned_recipe_as_it_was(name):
    recipe, multi30k = load_recipe(name), given(29_000, 476_000)
    now, then = resolve(recipe, multi30k), resolve_as_before(recipe, multi30k)
    assert (now.model, now.train.model_copy(update={"piece_sharing": False})) == (then.model, then.train)


def test_what_a_user_sets_is_the_same_in_every_edition(tmp_path):
    own = {"extends": "multi30k", "name": "mine", "model": {"dropout": 0.1}, "train": {"augment": {"typos": 0.3}}}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(own))
    for source in (own, tmp_path / "mine.yaml"):
        recipe = in_edition(load_recipe(source, ["train.steps=1280"]), FIRST_EDITION)
        assert (recipe.model.dropout, recipe.train.steps, recipe.train.augment) == (0.1, 1280, Augment(typos=0.3))
        assert in_edition(load_recipe(source), FIRST_EDITION).train.steps == 1200


@pytest.mark.parametrize(
    ("override", "first", "today"),
    [
        ("train.seed=2", (128, 256, 4), (192, 384, 6)),
        ("model.preset=base", (512, 2048, 8), (512, 2048, 8)),
        ("model.d_model=256", (256, 256, 4), (256, 384, 4)),
        ("model.d_ff=1024", (128, 1024, 4), (192, 1024, 6)),
        ("model.heads=8", (128, 256, 8), (192, 384, 8)),
    ],
)
def test_a_recipes_newer_shape_goes_with_the_overrides_that_its_first_did(override, first, today):
    recipe = load_recipe("multi30k-best", [override])
    for edition, shape in ((FIRST_EDITION, first), (EDITION, today)):
        model = model_config(resolve(in_edition(recipe, edition), SIZE).model)
        assert (model.d_model, model.d_ff, model.heads) == shape


@pytest.mark.parametrize("edition", [FIRST_EDITION, EDITION])
@pytest.mark.parametrize("name", ["multi30k", "multi30k-best"])
def test_a_built_in_recipe_starts_from_a_model_of_either_edition(name, edition):
    recipe = in_edition(load_recipe(name, ["init_from=old"]), edition)
    for initial in (TINY, replace(TINY, d_model=192, d_ff=384, heads=6)):
        assert resolve(recipe, replace(SIZE, initial=initial)).model.d_model == initial.d_model


def test_a_wrong_value_in_a_dict_is_not_blamed_on_the_recipe_that_it_extends():
    with pytest.raises(UserError, match=r"^The recipe: `model\.dropout`"):
        load_recipe({"extends": "multi30k", "model": {"dropout": 7}})


def test_a_new_run_is_augmented_and_an_old_one_only_once_it_is_overwritten(project):
    unpack(FIRST, project.folder)
    before = contents("runs/toy/checkpoints")
    project.run(stages=["train"], out="runs/toy")
    assert contents("runs/toy/checkpoints") == before
    assert yaml.safe_load(Path("runs/toy/recipe.yaml").read_bytes())["train"]["augment"] == Augment().model_dump()

    project.run("train.steps=2", stages=["train"], out="runs/toy", overwrite=True)
    state = stored("runs/toy/run.json")
    assert state["edition"] == EDITION and state["training"]["train.augment"]["typos"] > 0


def test_a_run_without_a_record_of_augmentation_goes_on_without(project):
    unpack(FIRST, project.folder)
    with pytest.raises(UserError, match=r"trained with train\.augment="):
        project.run("train.steps=602", "train.augment.subword_dropout=0.1", stages=["train"], out="runs/toy")
    project.run("train.steps=602", stages=["train"], out="runs/toy")
    assert stored("runs/toy/report.json")["resumed_from"] == 600


def test_a_variation_added_to_an_old_sweep_is_comparable_with_the_others(project):
    sweep = unpack(FIRST, project.folder) / "trial.yaml"
    sweep.write_text(sweep.read_text().replace("{base: {}}", "{base: {}, added: {train.seed: 2}}"))
    run_sweep("trial.yaml", [], None, False)
    added = yaml.safe_load(Path("runs/trial/variations/added/recipe.yaml").read_bytes())
    assert added["train"]["augment"] == Augment().model_dump()


def test_an_old_run_is_migrated_by_a_command_that_works_on_it_and_not_by_status(project):
    unpack(FIRST, project.folder)
    before = contents("runs/toy")
    assert read_status(Folder.at("runs/toy")).state == "finished" and contents("runs/toy") == before
    project.run(stages=["train"], out="runs/toy")
    state = stored("runs/toy/run.json")
    assert (state["edition"], state["spread_copies"]) == (FIRST_EDITION, False)
    assert state["training"]["train.augment"] == Augment().model_dump()


@contextmanager
def other_defaults():
    """As a later release might have them."""

    def rebuild():
        for section in (Train, SearchSection, Recipe):
            section.model_rebuild(force=True)

    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Train.model_fields["label_smoothing"], "default", 0.2)
            patch.setattr(SearchSection.model_fields["beam"], "default", 7)
            patch.setattr(scaling, "noise_share", lambda _: 0.4)
            patch.setattr(scaling, "word_dropout", lambda _: 0.25)
            rebuild()
            yield
    finally:
        rebuild()


def test_later_defaults_reach_a_new_run_and_not_one_that_resumes(project):
    def taken(out):
        recipe = yaml.safe_load(Path(out, "recipe.yaml").read_bytes())
        train, search, model = recipe["train"], recipe["search"], recipe["model"]
        return train["label_smoothing"], search["beam"], train["augment"]["typos"], model["word_dropout"]

    project.run("model.dropout=null", "search.length_penalty=1", stages=["train"])
    before = taken("out")
    with other_defaults():
        project.run("train.steps=8", "model.dropout=null", "search.length_penalty=1", stages=["train"])
        project.run("model.dropout=null", "search.length_penalty=1", stages=["train"], out="new")
    assert taken("out") == before and stored("out/report.json")["resumed_from"] == 6
    assert taken("new") == (0.2, 7, 0.3, 0.25) and not set(before) & {0.2, 7, 0.3, 0.25}


def test_a_stored_default_still_follows_the_setting_that_it_comes_from(project):
    for steps, every in ((6, 1), (12, 2)):
        project.run(f"train.steps={steps}", "train.checkpoint_every=null", stages=["train"])
        assert yaml.safe_load(Path("out/recipe.yaml").read_bytes())["train"]["checkpoint_every"] == every


def write_documents(folder):
    for language, line in {"en": "A dog barks.", "de": "Ein Hund bellt.", "fr": "Un chien aboie."}.items():
        (folder / "films" / language).mkdir(parents=True)
        (folder / "films" / language / "a.srt").write_bytes(f"1\n00:00:01,000 --> 00:00:02,000\n{line}\n".encode())
        (folder / f"{language}.json").write_bytes(json.dumps({"dog": line}, indent=0).encode())
    strings = {"source": f"{folder}/en.json", "target": f"{folder}/de.json", "languages": ["en", "de"]}
    return {"directions": [["en", "de"], ["en", "fr"]], "data": {"train": [f"{folder}/films", strings]}}


def test_a_released_run_goes_on_pairing_documents_line_by_line(tmp_path):
    recipe = load_recipe(write_documents(tmp_path))
    with pytest.raises(UserError, match="are documents"):
        inputs_of(recipe, tmp_path)
    inputs = inputs_of(in_edition(recipe, 2), tmp_path)
    assert inputs.fingerprint == "3f1121a3faa271cac12c3e5a3d8f684e88a172dca5def33d740526c4c76e7ab6"  # From 29f3362.
    targets = [[row.target for row in read_rows(each, each.languages, inputs.fetcher)] for each in inputs.train]
    cue = ["1", "00:00:01,000 --> 00:00:02,000"]
    assert targets == [[*cue, "Ein Hund bellt."], [*cue, "Un chien aboie."], ["{", '"dog": "Ein Hund bellt."', "}"]]
