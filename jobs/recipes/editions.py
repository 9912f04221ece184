"""Defaults and built-in recipes get better between releases. A run goes on with those that it began under."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .documents import Key
from .schema import Augment, Recipe

FIRST_EDITION, EDITION = 1, 2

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


def superseded_values(places: Mapping[Key, str], built_in: Path) -> dict[tuple[str, str], Any]:
    """Of the keys that a recipe takes from a built-in one. What a user has set has no earlier value."""
    return {
        key: value
        for name, values in SUPERSEDED.items()
        for key, value in values.items()
        if places.get(key, "").startswith(f"{built_in / name}.yaml line ")
    }


def in_edition(recipe: Recipe, edition: int) -> Recipe:
    """What the same file and overrides meant then."""
    if edition != FIRST_EDITION:
        return recipe
    values = {("train", "augment"): recipe.train.augment or Augment()} | recipe._superseded
    for (section, key), value in values.items():
        recipe = recipe.model_copy(update={section: getattr(recipe, section).model_copy(update={key: value})})
    return recipe
