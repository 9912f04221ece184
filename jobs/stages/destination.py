"""Where a run's results go: its folder, and MLflow's store."""

import os

from pipeline.storage.folder import Folder

from ..ray.job import require_lasting
from ..recipes.schema import Recipe
from ..tracking.store import local_files, require_lasting_artifacts


def runs_folder() -> Folder:
    return Folder.at(os.environ.get("RAYMT_RUNS") or "runs")


def default_out(recipe: Recipe) -> Folder:
    return runs_folder() / recipe.name


def check_destination(out: str | None) -> None:
    require_lasting(out, None if out else runs_folder().uri, local_files())


def checked_out(recipe: Recipe, out: str | None) -> Folder:
    """The run's folder, once it is known that the results will outlast a Ray job."""
    check_destination(out)
    require_lasting_artifacts(recipe.name)
    return Folder.at(out) if out else default_out(recipe)
