"""A sweep: a recipe with `variations`, each of which changes some of its keys."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from model.errors import UserError

from .documents import Key, Origin
from .loading import BUILT_IN, SECTIONS, RecipeDraft, find, name_from
from .schema import Recipe

SWEEPS = BUILT_IN / "sweeps"
EXAMPLE = "Write, for example, variations: {base: {}, one-head: {model.heads: 1}}"


class Sweep(NamedTuple):
    base: Recipe
    variations: dict[str, Recipe]


def load_sweep(name: str, overrides: Sequence[str] = ()) -> Sweep:
    """The overrides apply to every variation, except to the keys that it sets itself."""
    path = find(name, Path.cwd(), SWEEPS, "sweep")
    draft = RecipeDraft.read(path)
    listed = draft.document.pop("variations", None)
    if not isinstance(listed, dict) or not listed:
        origin = draft.origins.get(("variations",), Origin(path))
        raise UserError(f"{origin}: a sweep needs named `variations`, or --leave-one-out. {EXAMPLE}")
    base, variations = draft.override(overrides).checked(), dict[str, Recipe]()
    for title, changes in listed.items():
        title = str(title)
        origin = draft.origins.get(("variations", title), Origin(path))
        if title != name_from(title) or title.casefold() in map(str.casefold, variations):
            raise UserError(f"{origin}: {title!r} cannot name a folder of its own. Try {name_from(title)}-2.")
        if not isinstance(changes, dict | None):
            raise UserError(f"{origin}: the variation {title} should be keys and their values. {EXAMPLE}")
        varied = deepcopy(draft)
        for key, value in _settings(changes or {}):
            where = draft.origins.get(("variations", title, *key), origin)
            if key == ("name",):
                raise UserError(f"{where}: variations share the sweep's `name`. Remove it here.")
            varied.set(".".join(map(str, key)), value, where, path.parent)
        variations[title] = varied.checked()
    return Sweep(base, variations)


def load_without_variations(name: str, overrides: Sequence[str] = ()) -> Recipe:
    """For --leave-one-out."""
    draft = RecipeDraft.read(find(name, Path.cwd()))
    if "variations" in draft.document:
        origin = draft.origins["variations",]
        raise UserError(f"{origin}: --leave-one-out makes its own `variations`. Give it a recipe that has none.")
    return draft.override(overrides).checked()


def _settings(changes: dict[str, Any]) -> Iterator[tuple[Key, Any]]:
    """`model: {heads: 1}` means the same as `model.heads: 1`."""
    for key, value in changes.items():
        if key in SECTIONS and isinstance(value, dict):
            yield from (((key, inner), each) for inner, each in value.items())
        else:
            yield (key,), value
