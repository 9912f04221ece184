"""The process that `caller.py` starts. It calls what the command line calls, and replies in place of printing."""

import json
import os
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

from model.errors import UserError, describe_error
from pipeline.addresses import without_secrets

from ..console import show_messages
from ..recipes.loading import Overrides, RecipeSource, load_recipe
from ..runtime.collector import collecting_rarely
from ..runtime.interruption import Interrupted, on_signals
from ..stages import Stage


def run(recipe: RecipeSource, overrides: Overrides, out: str | None, overwrite: bool) -> object:
    checked = load_recipe(recipe, overrides)
    from ..runs.workflow import run_stages

    return run_stages(tuple(Stage), checked, out, overwrite)


def finetune(out: str | None, overwrite: bool, **arguments: Any) -> object:
    from ..runs.finetuning import finetuning_recipe
    from ..runs.workflow import run_stages

    return run_stages(tuple(Stage), finetuning_recipe(**arguments, out=out), out, overwrite)


def download(location: str, into: str) -> None:
    from ..loading.models import open_model

    with open_model(location) as folder:
        shutil.copytree(folder, into)


FUNCTIONS: dict[str, Callable[..., object]] = {"run": run, "finetune": finetune, "download": download}


def main() -> None:
    requests, replies = _take(0, "rb"), _take(1, "wb")
    replying = threading.RLock()

    def reply(**content: object) -> None:
        with replying, suppress(BrokenPipeError):
            replies.write(json.dumps(content).encode() + b"\n")
            replies.flush()

    request = json.loads(requests.readline())
    threading.Thread(target=_stop_with_the_caller, args=[requests.fileno()], daemon=True).start()
    show_messages(lambda level, message: reply(level=level, message=message))
    try:
        with collecting_rarely(), on_signals():
            reply(result=FUNCTIONS[request["function"]](**request["arguments"]))
    except Interrupted as interruption:
        reply(refusal="A signal stopped the run. To resume, make the same call again, without overwrite.")
        sys.exit(interruption.code)
    except UserError as error:
        reply(refusal=without_secrets(str(error)))
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            reply(os_error=[error.errno, error.strerror, error.filename and without_secrets(str(error.filename))])
        else:
            reply(failure=without_secrets(describe_error(error)), traceback=without_secrets(traceback.format_exc()))


def _take(descriptor: int, mode: str) -> BinaryIO:
    """Puts /dev/null in its place, so that no library and no other process uses the caller's pipe."""
    stream: Any = open(os.dup(descriptor), mode, closefd=False)  # noqa: SIM115  It lasts as long as the process.
    with open(os.devnull, mode) as nothing:
        os.dup2(nothing.fileno(), descriptor)
    return stream


def _stop_with_the_caller(descriptor: int) -> None:
    """The caller holds its end open while it lives. If it is killed, training ends with a checkpoint."""
    os.read(descriptor, 1)
    os.kill(os.getpid(), signal.SIGTERM)
