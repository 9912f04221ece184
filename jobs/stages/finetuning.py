"""Starting from a trained model: the recipe of `raymt finetune`, and a run's own copy of its `init_from`."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from model.description import read_directions
from model.errors import UserError
from model.fingerprints import weights_digest
from model.text.directions import Direction, Directions, language_of, spelled_as
from model.text.glossary import GLOSSARY
from model.text.language import Language
from model.text.tokenizer import OPTIONAL_FILES, Tokenizer
from pipeline.formats.languages import other_variants, surely_differ
from pipeline.prepare.inputs import Inputs
from pipeline.prepare.training_sources import TRAINING_SOURCES, TrainingSources
from pipeline.storage.folder import Folder, StorageError

from ..interop.models import lineage, load_translator, open_model
from ..recipes.corpora import named_entries
from ..recipes.defaults import inherited_model
from ..recipes.documents import Origin
from ..recipes.editions import REPLAY_EDITION
from ..recipes.loading import Overrides, RecipeDraft, name_from
from ..recipes.model_names import anchored_model, recorded_name
from ..recipes.schema import Recipe
from ..runs.folder import INITIAL, RunFolder
from ..runs.migrations import migrated
from ..runs.ownership import STATE, stored_key
from ..tracking.store import without_secrets
from .destination import check_destination, default_out, runs_folder
from .origin import data_behind, run_key_of
from .replay import REPLAY, replayed_corpora, store_sample

log = logging.getLogger("raymt")

TEST_PAIRS = 1000


def finetuning_recipe(
    model: str,
    corpus: str,
    target: str | None,
    languages: tuple[str, str] | None,
    overrides: Overrides,
    out: str | None = None,
    towards: tuple[str | None, str | None] = (None, None),
) -> tuple[Recipe, str]:
    """And its folder. `towards` picks the languages among a model's own, where they are not given."""
    check_destination(out)  # Before the model is fetched.
    stem = os.path.basename(without_secrets(corpus).partition("?")[0].rstrip("/")).partition(".")[0]
    if languages is None:
        location = anchored_model(model, Path.cwd())
        directions = _directions_of_run_from(location, out) or _directions_of(location)
        source, to = towards
        # M2M-100 and NLLB can be given a language that they lack.
        languages = (source, to) if source and to and directions.source_tagged else directions.choose(source, to)
        lacks_tag = directions.tagged and not directions.tags(languages)
        if lacks_tag or not all(map(_is_one_language, languages)):
            raise UserError(f"{model} does not name one language for each side. Add, for example, --languages en de.")
    name = name_from(f"{stem[:60]}-{'-'.join(languages)}")
    draft = RecipeDraft({"name": name, "languages": languages}, {(): Origin("finetune")})
    draft.set("data.test_pairs", TEST_PAIRS, Origin("finetune"), Path.cwd())
    draft.set("init_from", model, Origin("MODEL"), Path.cwd())
    draft.set("data.train", [{"source": corpus, "target": target} if target else corpus], Origin("CORPUS"), Path.cwd())
    recipe = draft.override(overrides).checked()
    folder = Folder.at(out) if out else default_out(recipe)
    if recipe.name == name and (registered := _name_to_challenge(recipe, folder)):
        recipe = recipe.model_copy(update={"name": registered})
    return recipe, out or folder.uri


def _name_to_challenge(recipe: Recipe, out: Folder) -> str | None:
    """That of the registered model to start from, if the result could take its place."""
    registered = re.fullmatch(r"models:/(\w[\w.-]*)[@/][^/]+", recipe.init_from or "")
    if not registered:
        return None
    if stored_key(out) and (out / INITIAL).exists("config.json"):
        if migrated(out.read_json(STATE))["edition"] < REPLAY_EDITION:  # It has a name of its own.
            return None
        theirs = Directions.stored((out / INITIAL).read_json("config.json"))
    else:
        theirs = _directions_of(registered[0])
    return registered[1] if theirs.is_same_as(Directions(tuple(recipe.all_directions))) else None


def _is_one_language(language: str) -> bool:
    """A Marian model may name none, or several, as in `fr+es`."""
    from ..interop.marian.languages import UNKNOWN_LANGUAGE

    found = Language.of(language)
    return language != UNKNOWN_LANGUAGE and (
        language == name_from(language) or (found.is_recognised and not found.suffix)
    )


def _directions_of(location: str) -> Directions:
    with open_model(location) as path:
        return read_directions(path)


def _directions_of_run_from(location: str, out: str | None) -> Directions | None:
    """A model folder that is gone lives on in the runs that started from it."""
    if not os.path.isabs(location) or os.path.isdir(location):
        return None
    for folder in [Folder.at(out)] if out else [runs_folder() / name for name in runs_folder().names()]:
        with suppress(StorageError):  # Such as a colleague's private run.
            known = migrated(folder.read_json(STATE))["lineage"] if stored_key(folder) else {}
            if known.get("lineage.init_from.model") == recorded_name(location):
                return Directions.stored((folder / INITIAL).read_json("config.json"))
    return None


def with_initial_model(inputs: Inputs, run: RunFolder, recipe: Recipe) -> Inputs:
    """Adds what the model in init_from brings: its tokenizer, what it was trained on, and a sample of that.

    Copies the model into the run first, so that an alias that moves on cannot change a run that resumes.
    """
    location, kept, known = recipe.init_from, run.out / INITIAL, run.state["lineage"]
    if "data_settings" not in run.state:
        if location:
            _copy(run, recipe, location)
    elif (before := known.get("lineage.init_from.model")) != (location and recorded_name(location)):
        moved = location and before and _digest(location) == known["lineage.init_from.weights"]
        if not moved:
            raise UserError(
                f"{run.out} was prepared with init_from={before}, not {location and recorded_name(location)}."
                " Restore that, choose another --out, or add --overwrite to start again."
            )
    if not location:
        return inputs
    replayed = replayed_corpora(kept, inputs.config.directions)
    if taken := {corpus.name for corpus in replayed} & named_entries(recipe).keys():
        raise UserError(f"A replayed corpus is named `{min(taken)}`. Give yours another `name`.")
    return replace(
        inputs,
        tokenizer=Tokenizer.stored(kept.read, kept.exists, kept),
        trained_on=initial_sources(run, recipe),
        generated=replayed,
    )


def initial_sources(run: RunFolder, recipe: Recipe) -> TrainingSources | None:
    kept = run.out / INITIAL
    if not (recipe.init_from and kept.exists(TRAINING_SOURCES)):
        return None
    return TrainingSources.parse(kept.read(TRAINING_SOURCES), kept / TRAINING_SOURCES)


def _digest(location: str) -> str:
    with open_model(location) as path:
        return weights_digest(path)


def _notice_other_languages(location: str, directions: Directions, wanted: Direction) -> None:
    if all(surely_differ(each, wanted) for each in directions.trained):
        log.warning(f"{location} translates other languages, from {directions}.")
    if directions.covers([wanted]):
        return
    for each in directions.trained:
        for theirs, ours in other_variants(each, wanted):
            log.warning(f"{location} was trained on {theirs}, which is another script or region than {ours}.")


def _notice_new_languages(location: str, tokenizer: Tokenizer, wanted: list[Direction]) -> None:
    known = list(map(language_of, tokenizer.tags))
    for language in dict.fromkeys(language for direction in wanted for language in direction):
        if not spelled_as(language, known):
            log.warning(f"{location} has no language {language}, so it gets a new tag, and learns it from the corpus.")


def _checked_tokenizer(path: Path, recipe: Recipe, location: str) -> Tokenizer:
    """Loads the whole model to check it, and lets go of it before its files are copied."""
    translator = load_translator(str(path), "fp32")
    inherited_model(recipe.model, translator.model.config)
    if translator.directions.source_tagged:
        _notice_new_languages(location, translator.tokenizer, recipe.all_directions)
    else:
        for wanted in recipe.all_directions:
            _notice_other_languages(location, translator.directions, wanted)
    return translator.tokenizer


def _copy(run: RunFolder, recipe: Recipe, location: str) -> None:
    with open_model(location) as path:
        tokenizer = _checked_tokenizer(path, recipe, location)
        kept = run.out / INITIAL
        for name in ("config.json", GLOSSARY, REPLAY, TRAINING_SOURCES, *OPTIONAL_FILES):
            kept.delete(name)
        if run.state["edition"] >= REPLAY_EDITION:  # A variation of an earlier sweep is made as its siblings were.
            _store_what_it_learned_from(recipe, location, path, kept)
            if (path / GLOSSARY).exists():
                kept.write(GLOSSARY, (path / GLOSSARY).read_bytes())
        for name in ("model.safetensors", *tokenizer.all_files, "config.json"):
            kept.write(name, (path / name).read_bytes())
        run.remember(lineage=lineage("init_from", location, path))


def _store_what_it_learned_from(recipe: Recipe, location: str, model: Path, kept: Folder) -> None:
    """A model of an earlier release carries no digest of its sources, but its prepared data gives one."""
    sources = TrainingSources.load(model)
    data = data_behind(location, model) if recipe.data.replay or not sources else None
    if sources := sources or (TrainingSources.of(data) if data else None):
        kept.write(TRAINING_SOURCES, sources.serialized())
    if recipe.data.replay and data:
        store_sample(data, recipe.all_directions, kept)
    elif recipe.data.replay and run_key_of(model):
        log.warning(
            "The data that the model was trained on cannot be found, so none of it is mixed in, and the model may"
            " forget it. Restore its run's folder, or add some of that text to data.train."
        )
