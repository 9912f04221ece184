"""Which model is being served, and by how many replicas. The model changes when its name in the registry does."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import ray

from model.errors import UserError, describe_error
from model.text.directions import Directions
from pipeline.storage.addresses import without_secrets

from .deployment import Replicas
from .replica import StoredModel
from .sources import ModelFiles, Version, read_model, resolve

log = logging.getLogger("raymt")

POLL_SECONDS, RETRY_SECONDS = 1.0, 15.0
MLFLOW_SECONDS, RAY_SECONDS = 10.0, 30.0  # After so long without an answer, the last one no longer counts.


class Served(NamedTuple):
    version: Version
    stored: StoredModel
    directions: Directions

    @property
    def name(self) -> str:
        return without_secrets(self.version.location)


class AliasWatcher:
    """A request keeps the `served` that it began with. That is replaced only by a model that every replica has."""

    def __init__(self, location: str, first: ModelFiles, replicas: Replicas) -> None:
        self.location, self.replicas = location, replicas
        self.served = self._load(first)
        self.problem: str | None = None  # Why the alias is not being followed.
        self._before: Served | None = None
        self._failed: tuple[Version, float] | None = None
        self._running, self._counted = replicas.size.replicas, time.monotonic()

    @property
    def running(self) -> int:
        return self._running if time.monotonic() - self._counted < RAY_SECONDS else 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Ray and MLflow are asked from a thread each, since either may hang."""
        stop = threading.Event()

        def repeat(poll: Callable[[], None]) -> None:
            while not stop.wait(POLL_SECONDS):
                poll()

        for poll in (self._poll_replicas, self._poll_registry):
            threading.Thread(target=repeat, args=[poll], daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _poll_replicas(self) -> None:
        with suppress(Exception):  # Serve restarts its controller. If that fails, the count runs out.
            self._running, self._counted = self.replicas.running(), time.monotonic()

    def _poll_registry(self) -> None:
        try:
            self._follow(self._resolve())
        except Exception as error:
            self._report(without_secrets(str(error) if isinstance(error, UserError) else describe_error(error)))

    def _resolve(self) -> Version:
        """MLflow's client waits for minutes before it gives up, and a database's may wait for ever."""
        overdue = threading.Timer(MLFLOW_SECONDS, self._report, ["MLflow does not answer."])
        overdue.start()  # A daemon, as this thread is.
        try:
            return resolve(self.location)
        finally:
            overdue.cancel()

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.warning(f"{problem} Still serving {self.served.name}.")
        self.problem = problem

    def _follow(self, wanted: Version) -> None:
        if wanted != self.served.version:
            if self._failed and self._failed[0] == wanted and time.monotonic() < self._failed[1]:
                return
            self._failed = wanted, time.monotonic() + RETRY_SECONDS
            before = self._before
            served = before if before and before.version == wanted else self._load(read_model(wanted))
            self._before = self.served
            self.served = served
            self._failed = None
            log.info(f"{self.location} has changed. Now serving {served.name}.")
        self.problem = None

    def _load(self, model: ModelFiles) -> Served:
        served = Served(model.version, StoredModel(ray.put(model.files)), model.directions)
        try:
            self.replicas.load(served.stored)
        except UserError as error:
            raise UserError(f"Cannot serve {served.name}: {error}") from error
        return served
