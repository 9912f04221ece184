"""Defaults and built-in recipes get better between releases. A run goes on with those that it began under."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pipeline.corpus import FLAWS, Filters

from .documents import Key, Origin
from .schema import Augment, Clean, Recipe

FIRST_EDITION, EDITION = 1, 3
SCALING_EDITION = CHECKING_EDITION = REPLAY_EDITION = 3  # The first with each of these.
SHAPE = ("d_model", "d_ff", "heads")

# What the first edition's built-in recipes said, where today's say something else.
SUPERSEDED: dict[str, dict[tuple[str, str], Any]] = {
    "multi30k": {("model", "dropout"): 0.15, ("train", "steps"): 1200, ("train", "checkpoint_every"): 150},
    "multi30k-best": {
        ("model", "d_model"): 128,
        ("model", "d_ff"): 256,
        ("model", "heads"): 4,
        ("model", "dropout"): 0.2,
        ("model", "word_dropout"): 0.0,
        ("train", "steps"): 2800,
        ("train", "augment"): Augment(),
        ("search", "length_penalty"): 0.6,
    },
}


def _superseded_values(origins: Mapping[Key, Origin], built_in: Path) -> dict[tuple[str, str], Any]:
    """Of the keys that a recipe takes from a built-in one. What a user has set has no earlier value."""
    return {
        key: value
        for name, values in SUPERSEDED.items()
        for key, value in values.items()
        if key in origins and origins[key].source == built_in / f"{name}.yaml"
    }


def _displaced_keys(recipe: Recipe, origins: Mapping[Key, Origin], built_in: Path) -> set[str]:
    """A built-in recipe's newer shape gives way to a user's initial model, preset or width, as its first one did."""
    new_shape = {key for _, key in _superseded_values(origins, built_in) if key in SHAPE}
    from_built_in = {key for key, origin in origins.items() if origin.is_under(built_in)}
    inherited = {key for key in ("preset", *SHAPE) if ("model", key) in from_built_in}
    if recipe.init_from:
        return new_shape | (inherited & {"preset"})
    if "preset" not in inherited:
        return new_shape
    if "d_model" not in inherited:
        return new_shape & {"heads"}  # They may not divide another width.
    return set()


def across_editions(recipe: Recipe, origins: Mapping[Key, Origin], built_in: Path) -> Recipe:
    """Makes a recipe that was written for the first edition valid in today's, and lets `in_edition` go back."""
    displaced = _displaced_keys(recipe, origins, built_in)
    recipe = recipe.model_copy(update={"model": recipe.model.model_copy(update=dict.fromkeys(displaced))})
    recipe._superseded = _superseded_values(origins, built_in)
    for key in displaced:
        recipe._superseded.pop(("model", key), None)
    return recipe


def in_edition(recipe: Recipe, edition: int) -> Recipe:
    """What the same file and overrides meant then."""
    values: dict[tuple[str, str], Any] = {}
    if edition < SCALING_EDITION and recipe.search.length_penalty is None:
        values["search", "length_penalty"] = 0.6
    if edition < CHECKING_EDITION:
        values |= {("data", "drop_near_leaks"): False, ("data", "accept"): list(FLAWS)}
        values["data", "clean"] = Clean.model_validate(
            asdict(Filters()) | recipe.data.clean.model_dump(exclude_unset=True)
        )
    if edition == FIRST_EDITION:
        values |= {("train", "augment"): recipe.train.augment or Augment()} | recipe._superseded
    for (section, key), value in values.items():
        recipe = recipe.model_copy(update={section: getattr(recipe, section).model_copy(update={key: value})})
    return recipe
