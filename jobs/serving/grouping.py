"""Short requests go to a replica in groups: one call of Ray, one pass through the stages, and one full batch.

A call costs more than a small model takes for a sentence. Clients that were answered together come back together, so
under load each replica works on its share of them.
"""

import asyncio
import math
import re
import time
from collections.abc import Awaitable, Callable
from itertools import takewhile
from typing import Any, NamedTuple

from .messages import Translated, TranslationRequest

# While it expects more, a free replica waits for each further request: this share of a group's time, within bounds.
GATHER_SHARE, LEAST_GATHER_SECONDS, MOST_GATHER_SECONDS = 0.1, 0.01, 0.1
LARGEST_GROUP = 32
# A group is as slow as its slowest request, so only those of about a sentence join one.
SHORT_BYTES, SHORT_SENTENCES = 400, 4
_SENTENCE_END = re.compile(r"[.!?]\W|[\n\r。！？।؟]")

Send = Callable[[Any, list[TranslationRequest]], Awaitable[list[list[Translated]]]]


class _Waiting(NamedTuple):
    model: object
    request: TranslationRequest
    answer: asyncio.Future[list[Translated]]


def is_short(request: TranslationRequest) -> bool:
    text = "\n".join(request.texts)
    return len(text.encode()) <= SHORT_BYTES and len(_SENTENCE_END.findall(text)) <= SHORT_SENTENCES


class RequestGrouper:
    """A lone client is not kept waiting. For use from one event loop."""

    def __init__(self, send: Send, replicas: int) -> None:
        self._send, self._replicas = send, replicas
        self._waiting: list[_Waiting] = []
        self._sent: dict[asyncio.Task[None], int] = {}  # The groups under way, and their sizes.
        self._clients = 0  # The most requests that were unanswered at once, since fewer came than expected.
        self._gather_seconds = LEAST_GATHER_SECONDS
        self._timer: asyncio.TimerHandle | None = None

    async def translate(self, model: object, request: TranslationRequest) -> list[Translated]:
        if not is_short(request):
            [texts] = await self._send(model, [request])
            return texts
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append(_Waiting(model, request, answer))
        self._dispatch()
        try:
            return await answer
        except asyncio.CancelledError:
            self._waiting = [each for each in self._waiting if each.answer is not answer]
            raise

    def _unanswered(self) -> int:
        return len(self._waiting) + sum(self._sent.values())

    def _dispatch(self) -> None:
        """A replica's share goes at once. Fewer go once a replica is free and no more arrive."""
        if self._timer:
            self._timer.cancel()
        self._clients = max(self._clients, self._unanswered())
        share = min(LARGEST_GROUP, math.ceil(self._clients / self._replicas))
        if len(self._waiting) >= share:
            self._send_group()
        if self._waiting and len(self._sent) < self._replicas:
            self._timer = asyncio.get_running_loop().call_later(self._gather_seconds, self._stop_waiting)

    def _stop_waiting(self) -> None:
        self._clients = self._unanswered()
        self._send_group()

    def _send_group(self) -> None:
        """Of one model: when the alias moves, the rest stay for the next group."""
        group = list(takewhile(lambda each: each.model == self._waiting[0].model, self._waiting[:LARGEST_GROUP]))
        if group:
            del self._waiting[: len(group)]
            task = asyncio.create_task(self._answer(group))
            self._sent[task] = len(group)
            task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        del self._sent[task]
        self._dispatch()

    async def _answer(self, group: list[_Waiting]) -> None:
        """If a group fails, each request is tried alone, so that none fails for another's text."""
        began = time.monotonic()
        try:
            answers = await self._send(group[0].model, [each.request for each in group])
        except Exception as error:
            if len(group) > 1:
                await asyncio.gather(*(self._answer([each]) for each in group))
            elif not group[0].answer.cancelled():
                group[0].answer.set_exception(error)
            return
        wanted = GATHER_SHARE * (time.monotonic() - began)
        self._gather_seconds = min(max(LEAST_GATHER_SECONDS, wanted), MOST_GATHER_SECONDS)
        for each, texts in zip(group, answers, strict=True):
            if not each.answer.cancelled():
                each.answer.set_result(texts)
