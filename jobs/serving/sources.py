"""From a MODEL argument to the files to serve."""

import re
from typing import NamedTuple

from model.description import read_directions
from model.errors import UserError
from model.text.directions import Directions

from ..interop.ctranslate2_engine import DESCRIPTION, read_export_description
from ..interop.models import MODEL_FILES, open_model
from ..ray.files import Files, read_files

REGISTERED = re.compile(r"models:/(?P<name>[^/@]+)(@(?P<alias>.+)|/(?P<number>[0-9]+))")
NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # MLflow gives the second for an alias.


class Version(NamedTuple):
    """A number does not identify a version: a model that is deleted and registered again counts from 1."""

    location: str  # For an alias, models:/NAME/3.
    source: str | None = None
    created: int | None = None


class ModelFiles(NamedTuple):
    version: Version
    files: Files
    directions: Directions


def resolve(location: str) -> Version:
    """The version that an alias or a number names just now. Any other location is itself."""
    named = REGISTERED.fullmatch(location)
    if not named:
        return Version(location)
    from ..registry.registry import looking_up

    with looking_up(location) as client:
        try:
            if named["alias"]:
                found = client.get_model_version_by_alias(named["name"], named["alias"])
            else:
                found = client.get_model_version(named["name"], named["number"])
        except Exception as error:
            if getattr(error, "error_code", None) not in NOT_FOUND:
                raise
            raise UserError(
                f"{location} is not in the registry: it was deleted, or is misspelt. `raymt models` lists what is."
            ) from error
    return Version(f"models:/{found.name}/{found.version}", found.source, found.creation_timestamp)


def read_model(version: Version) -> ModelFiles:
    with open_model(version.location) as folder:
        if (folder / DESCRIPTION).exists():
            directions = Directions.stored(read_export_description(folder))
        else:
            directions = read_directions(folder)  # Refuses a wrong folder before Ray's slow start.
        paths = [path for path in folder.iterdir() if path.name.endswith(MODEL_FILES)]
        return ModelFiles(version, read_files(paths), directions)
