"""The `raymt` command."""

import os
import signal
import sys

import typer

from model.errors import UserError

from .commands import training, using
from .console import log, show_messages
from .runtime.interruption import on_signals

app = typer.Typer(
    help="Train Transformer translation models with Ray and MLflow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    *(training.run, training.prepare, training.train, training.average, training.register),
    *(training.finetune, training.sweep, training.ui),
    *(using.translate, using.score, using.evaluate, using.compare, using.attention, using.export),
):
    app.command()(command)


def main() -> None:
    show_messages()
    try:
        with on_signals():
            app(prog_name="raymt")
    except UserError as error:
        log.info(f"Error: {' '.join(str(error).splitlines())}")
        sys.exit(1)
    except BrokenPipeError:  # As with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        log.info(f"Error: {error.strerror or error} ({error.filename or 'output'}). Check the disk, then run again.")
        sys.exit(1)
