"""The defaults that a run took. It stores them, so that those of a later release cannot reach it.

A constant default is the schema's own value for a key. A derived one is worked out from the corpus and other settings.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from .schema import ADDRESSES, Clean, Model, Recipe, ResolvedRecipe, Section, Train

Values = dict[str, dict[str, Any]]  # By section, and then by key.
Rule = Callable[[Recipe], ResolvedRecipe]

WITH_CONSTANTS = ("data", "train", "average", "search", "scores", "registering")
WITH_DERIVED: dict[str, type[Section]] = {"model": Model, "train": Train}
LENGTH, FOLLOWING_LENGTH = ("steps", "minutes"), ("steps", "checkpoint_every")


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
        if "clean" in taken:
            taken["clean"] = Clean.model_construct(set(), **taken["clean"])  # As defaults, which an edition may undo.
        sections[name] = section.model_copy(update=taken)
    return recipe.model_copy(update=sections)


def derived_defaults(recipe: Recipe, resolved: ResolvedRecipe) -> DerivedDefaults:
    defaults = DerivedDefaults(given={}, taken={})
    for name in WITH_DERIVED:
        given = getattr(recipe, name).model_dump(mode="json", exclude_none=True)
        defaults["given"][name] = given
        defaults["taken"][name] = getattr(resolved, name).model_dump(mode="json", exclude=set(given), exclude_none=True)
    return defaults


def resolve_again(recipe: Recipe, resolve: Rule, stored: DerivedDefaults) -> ResolvedRecipe:
    """A stored default holds, unless the user has changed what it follows, as `checkpoint_every` follows `steps`.

    To tell which those are, today's rule is applied to the settings of then and of now. A run that is made longer
    keeps its model and its optimizer's settings, although a new run of that length would get others.
    """
    given_then = {name: kind(**stored["given"][name]) for name, kind in WITH_DERIVED.items()}
    length_then = {key: getattr(given_then["train"], key) for key in LENGTH}
    then = resolve(recipe.model_copy(update=given_then))
    as_long_as_then = resolve(recipe.model_copy(update={"train": recipe.train.model_copy(update=length_then)}))
    has_other_length = any(getattr(recipe.train, key) != value for key, value in length_then.items())
    sections = {}
    for name, kind in WITH_DERIVED.items():
        values = dict(getattr(recipe, name))
        values_then, values_now = dict(getattr(then, name)), dict(getattr(as_long_as_then, name))
        for key, value in stored["taken"][name].items():
            is_outdated = values_then[key] != values_now[key] or (has_other_length and key in FOLLOWING_LENGTH)
            if values[key] is None and not is_outdated:
                values[key] = value
        sections[name] = kind(**values)
    resolved = resolve(recipe.model_copy(update=sections))
    if recipe.train.steps is None and (steps := stored["taken"]["train"].get("steps", 0)) > resolved.train.steps:
        sections["train"] = sections["train"].model_copy(update={"steps": steps})  # It may have come further already.
        return resolve(recipe.model_copy(update=sections))
    return resolved
