"""The `raymt` command."""

import errno
import os
import signal
import sys
import traceback
from typing import Annotated

import typer

from model.errors import UserError, describe_error

from ..cleanup import private_tempdir
from ..console import log, show_messages
from ..process import collecting_rarely, on_signals
from ..version import VERSION
from . import inspecting, serving, training, using

app = typer.Typer(
    help="Train Transformer translation models with Ray and MLflow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (*training.COMMANDS, *inspecting.COMMANDS, *using.COMMANDS, *serving.COMMANDS):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"raymt {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    debug: Annotated[
        bool, typer.Option("--debug", help="After an error, show its traceback. It can stand anywhere.")
    ] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """`main` has taken --debug out already. It is declared for --help."""


def _explain(error: Exception) -> str:
    if isinstance(error, UserError):
        return " ".join(str(error).splitlines())
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error.strerror} ({error.filename or 'output'}). Free some space, then run again."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f' ({error.filename})' if error.filename else ''}. --debug shows where."
    return f"raymt did not foresee this: {describe_error(error).rstrip('.')}. --debug shows the traceback."


def main() -> None:
    show_messages()
    arguments = sys.argv[1:]
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments
    if debug := "--debug" in options:
        arguments.remove("--debug")
    try:
        with collecting_rarely(), on_signals(), private_tempdir():
            app(arguments, prog_name="raymt")
    except BrokenPipeError:  # As with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(128 + signal.SIGPIPE)
    except Exception as error:
        if debug:
            log.info(traceback.format_exc())
        log.info(f"Error: {_explain(error)}")
        sys.exit(1)
