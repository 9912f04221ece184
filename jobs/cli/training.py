"""Commands that take a recipe, and the UI that shows their runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from ..console import log
from ..runs.stage import Stage
from .options import From, Out, Overrides, RecipeName, To, lasting

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Discard the run in --out, and start again.")]


@contextmanager
def _resumable(overwrite: bool) -> Iterator[None]:
    try:
        yield
    except SystemExit:
        log.info(f"Stopped. To resume, run the same command again{' without --overwrite' if overwrite else ''}.")
        raise


def _stages(
    stages: Sequence[Stage], recipe: str, overrides: list[str] | None, out: str | None, overwrite: bool
) -> None:
    from ..api import driver

    with _resumable(overwrite):
        driver.run(recipe, overrides or [], out, overwrite, stages)


def run(recipe: RecipeName, overrides: Overrides = None, out: Out = None, overwrite: Overwrite = False) -> None:
    """Prepare, train, average, evaluate and register. Run it again to resume."""
    _stages(list(Stage), recipe, overrides, out, overwrite)


def prepare(recipe: RecipeName, overrides: Overrides = None, out: Out = None, overwrite: Overwrite = False) -> None:
    """Clean, tokenize and shard the corpora."""
    _stages([Stage.PREPARE], recipe, overrides, out, overwrite)


def clean(
    recipe: RecipeName,
    out: Annotated[str, typer.Option(metavar="DIR", callback=lasting, help="A folder or s3:// address.")],
    overrides: Overrides = None,
) -> None:
    """Clean the corpora without training. Write the kept and the dropped pairs, and a report."""
    from pipeline.storage.folder import Folder

    from ..recipes.loading import load_recipe

    checked = load_recipe(recipe, overrides or [])
    from ..stages import clean

    with _resumable(overwrite=False):
        clean.clean(checked, Folder.at(out))


def train(recipe: RecipeName, overrides: Overrides = None, out: Out = None, overwrite: Overwrite = False) -> None:
    """Train from the newest checkpoint, preparing the data if there is none."""
    _stages([Stage.TRAIN], recipe, overrides, out, overwrite)


def average(recipe: RecipeName, overrides: Overrides = None, out: Out = None) -> None:
    """Average the last checkpoints into the model folder."""
    _stages([Stage.AVERAGE], recipe, overrides, out, overwrite=False)


def register(recipe: RecipeName, overrides: Overrides = None, out: Out = None) -> None:
    """Score the model folder and register it in MLflow."""
    _stages([Stage.EVALUATE, Stage.REGISTER], recipe, overrides, out, overwrite=False)


def finetune(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="Ours, or OPUS-MT, M2M-100 or NLLB, by folder or name.")
    ],
    corpus: Annotated[
        str, typer.Argument(metavar="CORPUS", help="Such as memory.tmx; with --target, the source side.")
    ],
    overrides: Overrides = None,
    target: Annotated[str | None, typer.Option(metavar="FILE", help="The target side of line-aligned files.")] = None,
    languages: Annotated[tuple[str, str] | None, typer.Option(help="[default: the model's]")] = None,
    out: Out = None,
    overwrite: Overwrite = False,
    from_language: From = None,
    to: To = None,
) -> None:
    """Train a model further on your corpus, and score it before and after. Run it again to resume."""
    from ..api import driver

    with _resumable(overwrite):
        driver.finetune(model, corpus, target, languages, overrides or [], out, (from_language, to), overwrite)


def sweep(
    sweep: Annotated[str, typer.Argument(metavar="SWEEP", help="A YAML file, or a built-in sweep such as table3.")],
    overrides: Overrides = None,
    out: Out = None,
    overwrite: Overwrite = False,
    leave_one_out: Annotated[
        bool, typer.Option("--leave-one-out", help="SWEEP is a recipe: train it without each of its corpora in turn.")
    ] = False,
    parallel: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Train at most N at once. [default: as many as fit]")
    ] = None,
) -> None:
    """Train each variation of a recipe, and print their table. Run it again to resume."""
    from ..stages.sweep import run_sweep

    with _resumable(overwrite):
        run_sweep(sweep, overrides or [], out, overwrite, leave_one_out, parallel)


def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow UI for this folder's runs, on loopback."""
    from ..tracking.ui import serve

    serve(port)


COMMANDS = run, clean, prepare, train, average, register, finetune, sweep, ui
