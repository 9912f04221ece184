"""What a command is doing, or what ended it early, for `raymt status`. A failure to write this stops nothing."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Unpack

from model.errors import describe_error
from pipeline.storage.addresses import without_secrets
from pipeline.storage.folder import Folder

from .ownership import ACTIVITY
from .records import Activity, Pace

FORMAT_VERSION = 1
WRITE_SECONDS = 3.0


class ActivityFile:
    """Written on a thread, so that slow storage holds up no training. Needs the folder's lock."""

    def __init__(self, out: Folder) -> None:
        self._out = replace(out, patient=False)
        self._activity = Activity(format_version=FORMAT_VERSION, state="running")
        self._writer = ThreadPoolExecutor(1, "activity")
        self._writing: Future[None] | None = None
        self._written_at = 0.0

    @property
    def has_begun(self) -> bool:
        return "stage" in self._activity

    def begin(self, stage: str) -> None:
        self._activity["stage"] = stage
        self._write()

    def train(self, **pace: Unpack[Pace]) -> None:
        self._activity["pace"] = self._activity.get("pace", Pace()) | pace
        is_due = time.monotonic() - self._written_at > WRITE_SECONDS
        if self._writing and self._writing.done() and is_due:
            self._write()

    def end(self, error: BaseException | None) -> None:
        """After a command that went well, the run's results say all, and the file goes."""
        if error is None:
            self._writer.submit(self._out.delete, ACTIVITY)
            return
        self._activity["state"] = "failed" if isinstance(error, Exception) else "stopped"
        if isinstance(error, Exception):
            self._activity["error"] = without_secrets(describe_error(error).removeprefix("UserError: "))
        self._write()

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self) -> None:
        self._writing = self._writer.submit(self._out.write_json, ACTIVITY, self._activity.copy())
        self._written_at = time.monotonic()
