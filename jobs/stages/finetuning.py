"""Starting from a trained model: the recipe of `raymt finetune`, and a run's own copy of its `init_from`."""

import logging
import os
from pathlib import Path

from model.errors import UserError
from model.text.directions import Direction, Directions
from model.text.language import Language
from model.text.tokenizer import SOURCE_TOKENIZER, Tokenizer
from pipeline.formats.languages import other_variants, surely_differ
from pipeline.storage.folder import Folder

from ..interop.models import lineage, load_translator, open_model, weights_digest
from ..recipes.defaults import inherited_model
from ..recipes.documents import Origin
from ..recipes.loading import Overrides, RecipeDraft, name_from
from ..recipes.model_names import anchored_model, recorded_name
from ..recipes.schema import Recipe
from ..runs.folder import INITIAL, RunFolder
from ..runs.migrations import migrated
from ..runs.ownership import STATE, stored_key
from ..tracking.store import without_secrets
from .destination import check_destination, runs_folder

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
) -> Recipe:
    """`towards` picks the languages among a model's own, where they are not given."""
    check_destination(out)  # Before the model is fetched.
    stem = os.path.basename(without_secrets(corpus).partition("?")[0].rstrip("/")).partition(".")[0]
    if languages is None:
        location = anchored_model(model, Path.cwd())
        languages = (_directions_of_run_from(location, out) or load_translator(location).directions).choose(*towards)
        if not all(map(_is_one_language, languages)):
            raise UserError(f"{model} does not name one language for each side. Add, for example, --languages en de.")
    name = name_from(f"{stem[:60]}-{'-'.join(languages)}")
    draft = RecipeDraft({"name": name, "languages": languages}, {(): Origin("finetune")})
    draft.set("data.test_pairs", TEST_PAIRS, Origin("finetune"), Path.cwd())
    draft.set("init_from", model, Origin("MODEL"), Path.cwd())
    draft.set("data.train", [{"source": corpus, "target": target} if target else corpus], Origin("CORPUS"), Path.cwd())
    return draft.override(overrides).checked()


def _is_one_language(language: str) -> bool:
    """A Marian model may name none, or several, as in `fr+es`."""
    from ..interop.marian.importing import UNKNOWN_LANGUAGE

    found = Language.of(language)
    return language != UNKNOWN_LANGUAGE and (
        language == name_from(language) or (found.is_recognised and not found.suffix)
    )


def _directions_of_run_from(location: str, out: str | None) -> Directions | None:
    """A model folder that is gone lives on in the runs that started from it."""
    if not os.path.isabs(location) or os.path.isdir(location):
        return None
    for folder in [Folder.at(out)] if out else [runs_folder() / name for name in runs_folder().names()]:
        known = migrated(folder.read_json(STATE))["lineage"] if stored_key(folder) else {}
        if known.get("lineage.init_from.model") == recorded_name(location):
            return Directions.stored((folder / INITIAL).read_json("config.json"))
    return None


def initial_tokenizer(run: RunFolder, recipe: Recipe) -> Tokenizer | None:
    """Copies the model into the run first, so that an alias that moves on cannot change a run that resumes."""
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
    return Tokenizer.stored(kept.read, kept.exists, kept) if location else None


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


def _copy(run: RunFolder, recipe: Recipe, location: str) -> None:
    with open_model(location) as path:
        translator = load_translator(str(path), "fp32")
        inherited_model(recipe.model, translator.model.config)
        for wanted in recipe.all_directions:
            _notice_other_languages(location, translator.directions, wanted)
        for name in ("config.json", SOURCE_TOKENIZER):
            (run.out / INITIAL).delete(name)
        for name in ("model.safetensors", *translator.tokenizer.files, "config.json"):
            (run.out / INITIAL).write(name, (path / name).read_bytes())
        run.remember(lineage=lineage("init_from", location, path))
