"""One split for a whole sweep. Variations with other corpora would each split off other sentences to be scored on."""

from collections.abc import Collection
from typing import Any

from model.errors import UserError
from model.text.directions import Direction
from pipeline.corpus import FLAWS
from pipeline.prepare.held_out import SPLIT_TEST
from pipeline.prepare.language_pairs import own_spelling, reverse
from pipeline.shards import PreparedData, test_set_name, valid_set_name

from ..recipes.schema import CorpusEntry, Recipe


def asks_for_same_split(one: Recipe, other: Recipe) -> bool:
    def request(recipe: Recipe) -> object:
        data = recipe.data
        return recipe.all_directions, recipe.init_from, data.valid, data.valid_pairs, data.test_pairs

    return request(one) == request(other)


def require_same_alignment(recipes: Collection[Recipe]) -> None:
    """Another encoder would find other validation pairs in the same documents."""
    valid = [recipe.data.valid or [] for recipe in recipes]
    is_aligned = any(entry.align for each in valid for entry in (each if isinstance(each, list) else [each]))
    if is_aligned and len({recipe.data.encoder for recipe in recipes}) > 1:
        raise UserError(
            "The variations differ in data.encoder, so each would align data.valid into other sentences."
            " Give data.valid as pairs, such as the kept/ of `raymt clean`."
        )


def prepares_same_data(one: Recipe, other: Recipe) -> bool:
    def settings(recipe: Recipe) -> dict[str, Any]:
        data = recipe.data.model_dump()
        for entry in (*data["train"], *data["back_translation"], *data["distillation"]):
            entry["weight"] = entry["weight"] > 0
        return data

    return settings(one) == settings(other)


def with_split_of(recipe: Recipe, data: PreparedData) -> Recipe:
    """What was split off for `data` becomes the recipe's own sets, so preparing keeps it out of the training pairs."""
    manifest = data.manifest

    def entry(file: str, direction: Direction) -> CorpusEntry:
        table = {"path": (data.folder / file).uri, "format": "parquet", "columns": ("source", "target")}
        languages = direction if manifest.directions else None
        return CorpusEntry.model_validate({**table, "languages": languages, "accept": FLAWS})  # Taken as they are.

    changes: dict[str, Any] = {}
    given = recipe.data.valid or []
    given = given if isinstance(given, list) else [given]
    directions = enumerate(manifest.all_directions)
    if split := [entry(valid_set_name(n), each) for n, each in directions if not _covers(given, each, recipe)]:
        changes["valid"] = [*given, *split]
    files = enumerate(manifest.test_files)
    split = [entry(test_set_name(n), direction) for n, (name, direction) in files if name == SPLIT_TEST]
    if split and recipe.data.test_pairs and SPLIT_TEST not in recipe.data.test:
        changes |= {"test": recipe.data.test | {SPLIT_TEST: split}, "test_pairs": 0}
    return recipe.model_copy(update={"data": recipe.data.model_copy(update=changes)})


def _covers(entries: list[CorpusEntry], direction: Direction, recipe: Recipe) -> bool:
    """One that states no languages is taken to hold them all."""
    stated = [own_spelling(each.languages, recipe.all_directions, "data.valid") for each in entries if each.languages]
    return len(stated) < len(entries) or direction in stated or reverse(direction) in stated
