"""The replicas, as an application of Ray Serve. Serve places them, routes to them, and restarts those that die."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray import serve
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from model.errors import UserError, last_line

from ..ray.session import is_private
from .messages import FileRequest, Translated, TranslatedFile, TranslationRequest
from .replica import Replica, StoredModel
from .settings import Decoder
from .sizing import Size, choose_size

log = logging.getLogger("raymt")

ATTEMPTS = 3  # Of a request whose replica dies.


def size_here(wanted: int | None) -> Size:
    free = ray.available_resources()
    return choose_size(wanted, int(free.get("GPU", 0)), int(free.get("CPU", 0)), is_private())


class Replicas:
    def __init__(self, name: str, size: Size, handle: Any) -> None:
        self.name, self.size = name, size
        self.on_batch: Callable[[int], None] = lambda _: None  # Is told the sentences in each that a replica has run.
        self._handle, self._translate, self._translate_file = handle, handle.translate, handle.translate_file

    def load(self, model: StoredModel) -> None:
        """On every replica."""
        for error in self._handle.broadcast("load", model).results():
            if error:
                raise error

    async def translate(self, model: StoredModel, group: list[TranslationRequest]) -> list[list[Translated]]:
        return await self._call(self._translate, model, group)

    async def translate_file(self, model: StoredModel, request: FileRequest) -> TranslatedFile:
        return await self._call(self._translate_file, model, request)

    @retry(retry=retry_if_exception_type(ray.exceptions.RayActorError), stop=stop_after_attempt(ATTEMPTS), reraise=True)
    async def _call(self, method: Any, *arguments: object) -> Any:
        """Cancelling this drops the replica's work too."""
        outcome, batch_sizes = await method.remote(*arguments)
        for size in batch_sizes:
            self.on_batch(size)
        if isinstance(outcome, UserError):
            raise outcome
        return outcome

    def running(self) -> int:
        application = serve.status().applications.get(self.name)
        deployments = application.deployments.values() if application else []
        return sum(count for each in deployments for state, count in each.replica_states.items() if state == "RUNNING")


@contextmanager
def deployed(name: str, wanted: int | None, decoder: Decoder, max_requests: int) -> Iterator[Replicas]:
    """Without Serve's own HTTP proxy, whose address is one for a whole cluster, and might not be ours to choose."""
    logging_config = {"enable_access_log": False}
    serve.start(proxy_location="Disabled", logging_config=logging_config)
    serve.delete(name)  # What a server at this address left when it was killed.
    try:
        size = size_here(wanted)
        log.info(f"Starting {size}.")
        max_requests *= size.replicas  # The ingress keeps count, so Serve need never hold one back.
        deployment = serve.deployment(
            Replica,
            num_replicas=size.replicas,
            max_ongoing_requests=max_requests,
            ray_actor_options={"num_gpus": int(size.gpu), "num_cpus": size.cpus_each},
            health_check_period_s=1,
            graceful_shutdown_wait_loop_s=0.1,
            logging_config=logging_config,
        )
        try:
            application = deployment.bind(decoder, max_requests, max(1, size.cpus_each))
            handle = serve.run(application, name=name, route_prefix=None)
        except RuntimeError as error:
            raise UserError(f"The replicas did not start ({last_line(error)}). See Ray's log.") from error
        yield Replicas(name, size, handle)
    finally:
        if not is_private():  # A private Ray ends with us.
            serve.delete(name)
            status = serve.status()
            if not status.applications and not status.proxies:  # Or the next user's proxy could not start.
                serve.shutdown()
