"""One thread runs the model, on batches of sentences from all the requests that wait.

The request that has been served least goes first, so a small one waits for one batch, however large the others are.
"""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from model.search.engine import (
    MIN_COUNTED_TOKENS,
    Constraint,
    Engine,
    Hypothesis,
    IdPair,
    SearchConfig,
    Weights,
    search_constrained,
)

Result = TypeVar("Result")

USUAL_SENTENCE = 64  # Tokens. A batch is as slow as its longest sentence, so longer ones join no other request's.


class Workload(NamedTuple):
    """Sentences for the model. `run` takes any of them, together with those of other work of the same `kind`."""

    kind: object
    sentences: list[Any]
    tokens: list[int]  # What each sentence costs.
    run: Callable[[list[Any]], list[Any]]


@dataclass
class RequestState:
    """What the batcher keeps of one request, or of a group of short ones, over all its passes through the model."""

    served: int = 0  # Tokens.
    cancelled: bool = False


@dataclass(eq=False)
class _Job:
    work: Workload
    request: RequestState
    waiting: list[int]  # Indices of sentences, the shortest last.
    results: dict[int, Any] = field(default_factory=dict)
    done: Future[None] = field(default_factory=Future)


class Batcher:
    def __init__(self, batch_tokens: int) -> None:
        self.batch_tokens = batch_tokens
        self.batch_sizes: deque[int] = deque(maxlen=10_000)  # For whoever wants to take them out.
        self._jobs: list[_Job] = []
        self._lock = threading.Lock()
        self._running = False
        self._thread = ThreadPoolExecutor(1, "model")

    def between_batches(self, function: Callable[[], Result]) -> Future[Result]:
        """For any other use of the device: a GPU must be left alone while a graph is captured."""
        return self._thread.submit(function)

    def run(self, request: RequestState, work: Workload) -> list[Any]:
        """Blocks until each sentence has its result. Raises CancelledError once the request is cancelled."""
        if not work.sentences:
            return []
        indices = range(len(work.sentences))
        job = _Job(work, request, sorted(indices, key=lambda index: -work.tokens[index]))
        with self._lock:
            self._jobs.append(job)
            if not self._running:
                self._running = True
                self._thread.submit(self._step)
        job.done.result()
        return [job.results[index] for index in indices]

    def _step(self) -> None:
        with self._lock:
            for job in self._jobs:
                if job.request.cancelled and not job.done.done():
                    job.done.set_exception(CancelledError())
            self._jobs = [job for job in self._jobs if not job.done.done()]
            self._running = bool(self._jobs)
            if not self._running:
                return
            batch = self._next_batch()
        self._run_batch(batch)
        self._thread.submit(self._step)

    def _next_batch(self) -> list[tuple[_Job, int]]:
        """Service counts in whole batches, so a small request's second pass still goes before a new large one."""
        jobs = sorted(self._jobs, key=lambda job: (job.request.served // self.batch_tokens, len(job.waiting)))
        first = jobs[0]
        longest = max(USUAL_SENTENCE, 2 * first.work.tokens[first.waiting[-1]])
        batch: list[tuple[_Job, int]] = []
        budget = self.batch_tokens
        for job in jobs:
            while job.waiting and job.work.kind == first.work.kind:
                tokens = job.work.tokens[job.waiting[-1]]
                if batch and (tokens > budget or (tokens > longest and job is not first)):
                    break
                batch.append((job, job.waiting.pop()))
                job.request.served += tokens
                budget -= tokens
        return batch

    def _run_batch(self, batch: list[tuple[_Job, int]]) -> None:
        jobs = list(dict.fromkeys(job for job, _ in batch))
        try:
            results = jobs[0].work.run([job.work.sentences[index] for job, index in batch])
        except Exception as error:
            for job in jobs:
                job.done.set_exception(error)
            return
        self.batch_sizes.append(len(batch))
        for (job, index), result in zip(batch, results, strict=True):
            job.results[index] = result
        for job in jobs:
            if not job.waiting:
                job.done.set_result(None)


class QueuedEngine:
    """One request's engine: its sentences wait in the batcher's queue, and share batches with other requests'."""

    def __init__(self, engine: Engine, batcher: Batcher, request: RequestState) -> None:
        self._engine, self._batcher, self._request = engine, batcher, request
        self.max_length, self.batch_tokens = engine.max_length, engine.batch_tokens

    def search(
        self, sources: Sequence[list[int]], keys: Sequence[tuple[int, ...]], config: SearchConfig, batch_tokens: int
    ) -> list[list[Hypothesis]]:
        return self._queued(self._engine.search, config, batch_tokens, sources, keys)

    def search_constrained(
        self,
        sources: Sequence[list[int]],
        keys: Sequence[tuple[int, ...]],
        constraints: Sequence[Sequence[Constraint]],
        config: SearchConfig,
        batch_tokens: int,
    ) -> list[list[Hypothesis]]:
        return self._queued(partial(search_constrained, self._engine), config, batch_tokens, sources, keys, constraints)

    def _queued(
        self,
        search: Callable[..., list[list[Hypothesis]]],
        config: SearchConfig,
        batch_tokens: int,
        *columns: Sequence[Any],
    ) -> list[list[Hypothesis]]:
        """`columns` are the search's arguments that have an entry for each sentence, the sources first."""

        def run(sentences: list[Any]) -> list[list[Hypothesis]]:
            return search(*zip(*sentences, strict=True), config, batch_tokens)

        kind = self._engine, config, len(columns)
        tokens = [max(MIN_COUNTED_TOKENS, len(ids)) for ids in columns[0]]
        return self._batcher.run(self._request, Workload(kind, list(zip(*columns, strict=True)), tokens, run))

    def evidence(self, pairs: Sequence[IdPair], batch_tokens: int) -> list[Weights]:
        def run(some_pairs: list[IdPair]) -> list[Weights]:
            return self._engine.evidence(some_pairs, batch_tokens)

        tokens = [max(MIN_COUNTED_TOKENS, len(source), len(target)) for source, target in pairs]
        return self._batcher.run(self._request, Workload(self._engine, list(pairs), tokens, run))
