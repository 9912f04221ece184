"""Commands that look at a recipe or a run, and change nothing."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from .options import Json, Out, Overrides, RecipeName


def plan(recipe: RecipeName, overrides: Overrides = None, out: Out = None, as_json: Json = False) -> None:
    """Check a recipe, and estimate its run's time, memory and disk. It writes nothing to --out."""
    from pipeline.storage.folder import Folder

    from ..recipes.loading import load_recipe
    from ..stages.prepare import check_inputs
    from ..translating.text_io import write_lines

    checked = load_recipe(recipe, overrides or [])
    check_inputs(checked)  # Before PyTorch's slow import.
    from ..planning.estimate import forecast
    from ..planning.forecast import describe

    found = forecast(checked, Folder.at(out) if out else None)
    write_lines([json.dumps(asdict(found), ensure_ascii=False)] if as_json else describe(found), None)


def status(
    out: Annotated[str, typer.Argument(metavar="OUT", help="A run's or a sweep's folder or s3:// address.")],
    as_json: Json = False,
) -> None:
    """Show whether a run is alive, how far it has come, and its latest scores."""
    from pipeline.storage.folder import Folder

    from ..runs.status import describe, read_status
    from ..translating.text_io import write_lines

    found = read_status(Folder.at(out))
    write_lines([json.dumps(asdict(found), ensure_ascii=False)] if as_json else describe(found), None)


COMMANDS = plan, status
