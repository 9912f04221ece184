"""Which model is being served. Where MODEL is an alias, that changes when the alias moves."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import ray

from model.errors import UserError, describe_error
from model.text.directions import Directions
from pipeline.storage.addresses import without_secrets

from .deployment import Replicas
from .replica import StoredModel
from .sources import ModelFiles, read_model, resolve

log = logging.getLogger("raymt")

POLL_SECONDS, RETRY_SECONDS = 1.0, 15.0


class Served(NamedTuple):
    name: str  # Of an alias, the version: models:/NAME/3.
    stored: StoredModel
    directions: Directions


class AliasWatcher:
    """A request keeps the `served` that it began with. That is replaced only by a model that every replica has."""

    def __init__(self, location: str, first: ModelFiles, replicas: Replicas) -> None:
        self.location, self.replicas = location, replicas
        self.running = replicas.size.replicas
        self.problem: str | None = None  # Why the alias is not being followed.
        self._resolved = first.location
        self.served = self._load(first)
        self._before: Served | None = None
        self._failed: tuple[str, float] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()

        def watch() -> None:
            while not stop.wait(POLL_SECONDS):
                self._poll()

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            stop.set()

    def _poll(self) -> None:
        try:
            self.running = self.replicas.running()
            self._follow(resolve(self.location))
        except Exception as error:
            problem = without_secrets(str(error) if isinstance(error, UserError) else describe_error(error))
            if problem != self.problem:
                log.warning(f"{problem} Still serving {self.served.name}.")
            self.problem = problem

    def _follow(self, wanted: str) -> None:
        if wanted != self._resolved:
            if self._failed and self._failed[0] == wanted and time.monotonic() < self._failed[1]:
                return
            self._failed = wanted, time.monotonic() + RETRY_SECONDS
            before = self._before
            served = before if before and before.name == wanted else self._load(read_model(wanted))
            self._before = self.served
            self.served = served
            self._resolved = wanted
            self._failed = None
            log.info(f"{self.location} has moved. Now serving {wanted}.")
        self.problem = None

    def _load(self, model: ModelFiles) -> Served:
        name, stored = without_secrets(model.location), StoredModel(ray.put(model.files))
        try:
            self.replicas.load(stored)
        except UserError as error:
            raise UserError(f"Cannot serve {name}: {error}") from error
        return Served(name, stored, model.directions)
