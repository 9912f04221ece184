"""Calls from several threads take turns at one model, a batch at a time, and each stops at its deadline."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from ..errors import UserError
from .relay import AnyTranslator, Work, relayed
from .search import batches_by_length

LARGE_CALLS = 4  # Each holds one of its server's threads, and Python's default pool has at least 5.
MEASURED_SECONDS = 2.0  # Of work, before the time of the rest is projected from it.


class Busy(UserError):
    """The call may succeed later."""


class TooSlow(UserError):
    """The call cannot end by its deadline."""


class Turns:
    """One large call works at a time, so a small one waits for no more than a batch of it."""

    def __init__(self) -> None:
        self._model = ThreadPoolExecutor(1)  # Its queue is first come, first served, which a lock is not.
        self._large_admitted = threading.Semaphore(LARGE_CALLS)
        self._large_working = threading.Lock()

    @contextmanager
    def taking(
        self, translator: AnyTranslator, large: bool, batch_tokens: int, seconds: float
    ) -> Iterator[AnyTranslator]:
        deadline = time.monotonic() + seconds
        with ExitStack() as held:
            if large:
                for gate, patience in ((self._large_admitted, 0.0), (self._large_working, seconds / 2)):
                    if not gate.acquire(timeout=patience):
                        raise Busy("Other large requests are being translated. Try again shortly.")
                    held.callback(gate.release)
            yield relayed(translator, partial(self._run, batch_tokens, deadline))

    def _run(self, batch_tokens: int, deadline: float, work: Work) -> list[Any]:
        """The shortest sentences go first, so the projection errs towards going on."""
        results: dict[int, Any] = {}
        began, done, total = time.monotonic(), 0, sum(work.tokens)
        for batch in reversed(batches_by_length(work.tokens, batch_tokens)):
            now = time.monotonic()
            rest = (now - began) * (total - done) / done if done and now - began > MEASURED_SECONDS else 0.0
            if now + rest / 2 > deadline:
                raise TooSlow("This request is more than the server can translate in time.")
            found = self._model.submit(work.run, [work.sentences[index] for index in batch]).result()
            results.update(zip(batch, found, strict=True))
            done += sum(work.tokens[index] for index in batch)
        return [results[index] for index in range(len(work.sentences))]
