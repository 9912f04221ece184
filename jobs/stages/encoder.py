"""A recipe's sentence encoder: which corpora use it, its exact version, and where its results are kept."""

import os
from collections.abc import Callable
from pathlib import Path

from model.errors import UserError
from pipeline.corpus import Encoder
from pipeline.encoder.embedding import folder_digest, require_extra
from pipeline.sources.downloads import cache_folder
from pipeline.storage.folder import Folder

from ..interop.hub import pinned_revision
from ..ray.session import is_private
from ..recipes.corpora import corpus_of, filters_of
from ..recipes.model_names import HUB
from ..recipes.schema import CorpusEntry, Data, Recipe

SUGGESTED = "sentence-transformers/LaBSE"


def _scored_corpora(recipe: Recipe) -> list[str]:
    used = (entry for entry in recipe.data.train if entry.weight)
    return [corpus_of(entry).name for entry in used if filters_of(entry, recipe).similarity]


def _used_encoder(recipe: Recipe) -> str | None:
    is_used = _scored_corpora(recipe) or any(entry.align for entry in recipe.data.corpora)
    return recipe.data.encoder if is_used else None


def check_encoder(recipe: Recipe) -> None:
    """There is no default, since a threshold has its meaning only for one encoder."""
    if (scored := _scored_corpora(recipe)) and not recipe.data.encoder:
        raise UserError(
            f"The corpus {scored[0]} has a `similarity`, which needs a sentence encoder. Add data.encoder={SUGGESTED}."
        )
    if not (location := _used_encoder(recipe)):
        return
    require_extra()
    has_settings = any(os.path.isfile(f"{location}/{name}") for name in ("modules.json", "config.json"))
    if not location.startswith(HUB) and not has_settings:
        raise UserError(
            f"data.encoder, {Folder.at(location)}, is not a local folder with a model."
            f" Name one for sentence-transformers, or a model on the hub, such as {SUGGESTED}."
        )


def store_for(out: Folder | None) -> Folder:
    """It outlives the run. A cluster's nodes each have their own cache, but they share the storage of `out`."""
    if chosen := os.environ.get("RAYMT_SCORES"):
        return Folder.at(chosen)
    if out is None or is_private():
        return Folder.at(cache_folder() / "scores")
    is_bucket = not out.is_local and out.resolved().count("/") == 2
    return (out if is_bucket else out.parent) / ".scores"


def encoder_of(recipe: Recipe, out: Folder | None, pin: Callable[[str], str] = pinned_revision) -> Encoder | None:
    """None if no corpus uses one. `pin` adds the commit to a name on the hub."""
    check_encoder(recipe)
    location = _used_encoder(recipe)
    return encoder_at(location, store_for(out), pin) if location else None


def encoder_at(location: str, store: Folder, pin: Callable[[str], str] = pinned_revision) -> Encoder:
    if location.startswith(HUB):
        name, _, commit = pin(location).removeprefix(HUB).partition("@")
        return Encoder(name, commit, store.uri)
    return Encoder(location, folder_digest(Path(location)), store.uri)


def without_encoder(recipe: Recipe) -> Recipe:
    """No pair is scored, and documents are aligned by their words."""

    def unscored(owner: Data | CorpusEntry) -> dict[str, object]:
        return {"clean": owner.clean and owner.clean.model_copy(update={"similarity": 0.0})}

    train = [entry.model_copy(update=unscored(entry)) for entry in recipe.data.train]
    data = recipe.data.model_copy(update=unscored(recipe.data) | {"train": train, "encoder": None})
    return recipe.model_copy(update={"data": data})
