"""Messages and progress, on stderr: a bar on a terminal, and a line now and then in a log."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, TextIO

from pipeline.storage.addresses import without_secrets

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

log = logging.getLogger("raymt")

LINE_SECONDS = 15


@cache
def _stderr() -> TextIO:
    """A copy, which stays put while Ray's output is sent to its log."""
    return os.fdopen(os.dup(2), "w", encoding="utf-8", errors="backslashreplace", buffering=1)


@cache
def console() -> "Console":
    """Users' text is never markup. Rich is imported only now, since `translate` often has nothing to say."""
    from rich.console import Console

    return Console(file=_stderr(), markup=False, highlight=False, emoji=False, soft_wrap=True)


def _print(level: int, text: str) -> None:
    warning = level >= logging.WARNING
    console().print(f"Warning: {text}" if warning else text, style="yellow" if warning else None)


class _Handler(logging.Handler):
    def __init__(self, show: Callable[[int, str], None]) -> None:
        super().__init__()
        self.show = show
        self.last_warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        text, warning = without_secrets(record.getMessage()), record.levelno >= logging.WARNING
        if warning and text in self.last_warnings:  # A file may be opened twice; say it once.
            return
        if warning:
            self.last_warnings = [*self.last_warnings[-50:], text]
        with suppress(OSError):  # A closed terminal or a full disk must not end a run.
            self.show(record.levelno, text)


def show_messages(show: Callable[[int, str], None] = _print) -> None:
    """Call it once in a process. `show` gets each message's level and text."""
    _stderr()
    log.addHandler(_Handler(show))
    log.propagate = False
    log.setLevel(logging.INFO)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Bar:
    def __init__(self, progress: "Progress") -> None:
        self._progress, self._task = progress, progress.add_task("", detail="", visible=False)
        self._label, self._printed = "", 0.0

    def update(self, label: str, done: int, total: int | None, detail: str = "") -> None:
        detail = f"{done:,}" + (f"/{total:,}" if total else "") + (f"  {detail}" if detail else "")
        if console().is_terminal:
            self._progress.update(
                self._task, description=label, completed=done, total=total or 0, detail=detail, visible=True
            )
        elif label != self._label or time.monotonic() - self._printed > LINE_SECONDS:
            log.info(f"{label} {detail}")
            self._label, self._printed = label, time.monotonic()


@contextmanager
def progress_bar() -> Iterator[Bar]:
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(20), TextColumn("{task.fields[detail]}")
    options = {"redirect_stdout": False, "redirect_stderr": False, "refresh_per_second": 2, "transient": True}
    progress = Progress(*columns, console=console(), **options)  # type: ignore[arg-type]
    if console().is_terminal:
        progress.start()
    try:
        yield Bar(progress)
    finally:
        if console().is_terminal:
            progress.stop()
