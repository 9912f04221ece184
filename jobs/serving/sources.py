"""From a MODEL argument to the files to serve."""

from typing import NamedTuple

from model.description import read_directions
from model.text.directions import Directions

from ..interop.ctranslate2_engine import DESCRIPTION, read_export_description
from ..interop.models import MODEL_FILES, open_model


class ModelFiles(NamedTuple):
    location: str
    files: dict[str, bytes]
    directions: Directions


def resolve(location: str) -> str:
    """The version that an alias names just now. Any other location is itself."""
    if location.startswith("models:/") and "@" in location:
        from ..registry.registry import version_uri

        return version_uri(location)
    return location


def read_model(location: str) -> ModelFiles:
    with open_model(location) as folder:
        if (folder / DESCRIPTION).exists():
            directions = Directions.stored(read_export_description(folder))
        else:
            directions = read_directions(folder)  # Refuses a wrong folder before Ray's slow start.
        paths = [path for path in folder.iterdir() if path.name.endswith(MODEL_FILES)]
        return ModelFiles(location, {path.name: path.read_bytes() for path in paths}, directions)
