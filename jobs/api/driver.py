"""The work that takes over a process. A command calls it in its own, and `import raymt` in a child, through `main`.

The stages, Ray and MLflow are slow to import, so a mistake in the recipe is reported first.
"""

import json
import os
import select
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import psutil

from model.errors import UserError, describe_error
from pipeline.storage.addresses import without_secrets

from ..cleanup import private_tempdir
from ..console import show_messages
from ..interop.models import open_model
from ..process import Interrupted, collecting_rarely, on_signals
from ..recipes.loading import Overrides, RecipeSource, load_recipe
from ..runs.stage import Stage

ALL_STAGES = tuple(Stage)
POLL_SECONDS = 0.5


def run(
    recipe: RecipeSource, overrides: Overrides, out: str | None, overwrite: bool, stages: Sequence[Stage] = ALL_STAGES
) -> object:
    checked = load_recipe(recipe, overrides)
    from ..stages.workflow import run_stages

    return run_stages(stages, checked, out, overwrite)


def finetune(
    model: str,
    corpus: str,
    target: str | None,
    languages: tuple[str, str] | None,
    overrides: Overrides,
    out: str | None,
    towards: tuple[str | None, str | None],
    overwrite: bool,
) -> object:
    from ..stages.finetuning import finetuning_recipe
    from ..stages.workflow import run_stages

    recipe, out = finetuning_recipe(model, corpus, target, languages, overrides, out, towards)
    return run_stages(ALL_STAGES, recipe, out, overwrite)


def download(location: str, into: str) -> None:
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
    threading.Thread(target=_stop_with_the_caller, args=[request["caller"], requests], daemon=True).start()
    show_messages(lambda level, message: reply(level=level, message=message))
    try:
        with collecting_rarely(), on_signals(), private_tempdir():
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


def _stop_with_the_caller(pid: int, requests: BinaryIO) -> None:
    """If the caller is killed, training ends with a checkpoint. A process that it forked may keep its pipe open."""
    with suppress(psutil.NoSuchProcess):
        caller = psutil.Process(pid)
        while caller.is_running() and caller.status() != psutil.STATUS_ZOMBIE:
            closed, _, _ = select.select([requests], [], [], POLL_SECONDS)
            if closed:
                break
    os.kill(os.getpid(), signal.SIGTERM)
