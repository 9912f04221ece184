"""Finding the prepared data that a model was trained on."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from model.description import CONFIG
from model.errors import UserError
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder, Outage, StorageError

from ..recipes.model_names import HUB, REGISTRY
from ..recipes.schema import Recipe
from ..runs.folder import data_folder_of
from ..runs.ownership import STATE, stored_key
from ..tracking.sqlite_store import KEY_TAG
from .destination import runs_folder


def run_key_of(model: Path) -> str | None:
    """Of the run that made the model. An imported one has none."""
    return json.loads((model / CONFIG).read_bytes()).get("origin", {}).get("run")


def _places(location: str) -> Iterator[Folder]:
    """Where the run was, and then where it may have moved."""
    if location.startswith(REGISTRY):
        from ..registry.registry import run_tags_of

        if recorded := run_tags_of(location).get("raymt.out"):
            yield Folder.at(recorded)
    elif not location.startswith(HUB):
        yield Folder.at(location).parent
    yield from (runs_folder() / name for name in runs_folder().names())


def data_behind(location: str, model: Path) -> PreparedData | None:
    """`model` is the folder that `location` names. None if its run has been deleted or overwritten, or is elsewhere."""
    if (key := run_key_of(model)) is None:
        return None
    for out in _places(location):
        try:
            if stored_key(out) == key:
                out = replace(out, patient=True)
                data = PreparedData.open(data_folder_of(out, out.read_json(STATE)))
                return data if data and not data.damage() else None
        except Outage:
            raise
        except StorageError:  # Such as another team's bucket.
            continue
    return None


def check_overwriting(recipe: Recipe, out: Folder) -> None:
    """A registered model does not show that `out` is its run, as a path into that folder would."""
    location = recipe.init_from or ""
    if location.startswith(REGISTRY) and (key := stored_key(out)):
        from ..registry.registry import run_tags_of

        if run_tags_of(location).get(KEY_TAG) == key:
            raise UserError(f"{out} is the run that made {location}, and its data is replayed. Choose another --out.")
