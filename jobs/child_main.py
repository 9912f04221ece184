"""The other end of `child.py`: reading the request, doing it, and replying."""

import json
import os
import select
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, BinaryIO

import psutil

from model.errors import UserError, describe_error
from pipeline.storage.addresses import without_secrets

from .cleanup import private_tempdir
from .console import show_messages
from .process import Interrupted, collecting_rarely, on_signals

POLL_SECONDS = 0.5


def answer(functions: Mapping[str, Callable[..., object]]) -> None:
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
            reply(result=functions[request["function"]](**request["arguments"]))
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
