"""The defaults that a run took. It stores them, so that those of a later release cannot reach it.

A constant default is the schema's own value for a key. A derived one is worked out from the corpus and other settings.
"""

from collections.abc import Mapping
from typing import Any, TypedDict

from model.config import ModelConfig

from .defaults import CorpusSize, resolve
from .schema import ADDRESSES, Model, Recipe, ResolvedRecipe, Section, Train

Values = dict[str, dict[str, Any]]  # By section, and then by key.

WITH_CONSTANTS = ("data", "train", "average", "search", "scores", "registering")
WITH_DERIVED: dict[str, type[Section]] = {"model": Model, "train": Train}


class DerivedDefaults(TypedDict):
    given: Values  # The settings that they were derived from.
    taken: Values


def constant_defaults(recipe: Recipe, stored: Mapping[str, Mapping[str, Any]]) -> Values:
    """Those that are stored, and today's for each other key that the recipe leaves out."""
    defaults = {}
    for name in WITH_CONSTANTS:
        section: Section = getattr(recipe, name)
        todays = section.model_dump(mode="json", exclude=section.model_fields_set | ADDRESSES, exclude_none=True)
        defaults[name] = todays | dict(stored.get(name, {}))
    return defaults


def with_constant_defaults(recipe: Recipe, defaults: Values) -> Recipe:
    sections = {}
    for name in WITH_CONSTANTS:
        section: Section = getattr(recipe, name)
        left_out = type(section).model_fields.keys() - section.model_fields_set
        taken = {key: value for key, value in defaults[name].items() if key in left_out}
        sections[name] = section.model_copy(update=taken)
    return recipe.model_copy(update=sections)


def derived_defaults(recipe: Recipe, resolved: ResolvedRecipe) -> DerivedDefaults:
    defaults = DerivedDefaults(given={}, taken={})
    for name in WITH_DERIVED:
        given = getattr(recipe, name).model_dump(mode="json", exclude_none=True)
        defaults["given"][name] = given
        defaults["taken"][name] = getattr(resolved, name).model_dump(mode="json", exclude=set(given), exclude_none=True)
    return defaults


def resolve_again(
    recipe: Recipe, size: CorpusSize, initial: ModelConfig | None, stored: DerivedDefaults
) -> ResolvedRecipe:
    """A stored default holds, unless the user has changed what it follows, as `checkpoint_every` follows `steps`.

    To tell which those are, today's rules are applied to the settings of then and of now.
    """
    given_then = {name: kind(**stored["given"][name]) for name, kind in WITH_DERIVED.items()}
    then = resolve(recipe.model_copy(update=given_then), size, initial)
    now = resolve(recipe, size, initial)
    sections = {}
    for name, kind in WITH_DERIVED.items():
        values = dict(getattr(recipe, name))
        values_then, values_now = dict(getattr(then, name)), dict(getattr(now, name))
        for key, value in stored["taken"][name].items():
            if values[key] is None and values_then[key] == values_now[key]:
                values[key] = value
        sections[name] = kind(**values)
    return resolve(recipe.model_copy(update=sections), size, initial)
