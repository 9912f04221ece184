"""The HTTP application: it checks and admits requests, passes them to the replicas, and counts for Prometheus."""

import asyncio
import hmac
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import ExitStack
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, Info, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from model.errors import UserError, last_line

from . import libretranslate
from .admission import AdmissionLimit, RequestError
from .alias_watcher import AliasWatcher
from .bodies import BodyReader
from .detection import detect
from .settings import SMALL_REQUEST, Limits

log = logging.getLogger("raymt")

Result = TypeVar("Result")
Handler = Callable[[Request], Awaitable[Response]]

CLIENT_GONE = 499  # As nginx logs it.
LARGEST_REQUESTS = 2  # For each replica, the queue has room for the characters of this many.

SECONDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter("raymt_requests", "Requests that ended.", ["path", "status"], registry=registry)
        self.seconds = Histogram(
            "raymt_request_seconds", "To answer a translation.", buckets=SECONDS, registry=registry
        )
        self.characters = Counter("raymt_characters", "Characters translated.", ["target"], registry=registry)
        self.notices = Counter("raymt_notices", "Notices given with translations.", registry=registry)
        self.batch_sentences = Histogram(
            "raymt_batch_sentences", "In one batch.", buckets=[2**power for power in range(11)], registry=registry
        )
        self.queued = Gauge("raymt_queued_requests", "Admitted, and not yet answered.", registry=registry)
        self.replicas = Gauge("raymt_replicas", "Replicas that are running.", registry=registry)
        self.following = Gauge("raymt_following", "0 while the alias cannot be read or loaded.", registry=registry)
        self.model = Info("raymt_model", "The model being served.", registry=registry)


class Ingress:
    def __init__(self, watcher: AliasWatcher, limits: Limits, api_key: str | None) -> None:
        self._watcher, self._limits, self._api_key = watcher, limits, api_key
        self._bodies = BodyReader(limits.characters)
        replicas = watcher.replicas.size.replicas
        self._requests = AdmissionLimit(limits.requests * replicas)
        self._large_requests = AdmissionLimit(max(1, self._requests.size // 2))
        self._large_characters = AdmissionLimit(LARGEST_REQUESTS * limits.characters * replicas)
        self._metrics = Metrics()

    def application(self) -> Starlette:
        routes = [
            self._route("/translate", self._translate, "POST"),
            self._route("/detect", self._detect, "POST"),
            self._route("/languages", self._languages, "GET", "POST"),
            self._route("/health", self._health, "GET"),
            self._route("/metrics", self._show_metrics, "GET"),
        ]

        def unknown(_: Request, error: Any) -> Response:
            known = "POST /translate and /detect, and GET /languages, /health and /metrics"
            return _error(f"{error.detail}. This server has {known}.", error.status_code)

        return Starlette(routes=routes, exception_handlers={HTTPException: unknown})

    def _route(self, path: str, handler: Handler, *methods: str) -> Route:
        async def answer(request: Request) -> Response:
            try:
                response = await handler(request)
            except RequestError as rejection:
                response = _error(str(rejection), rejection.status)
            except UserError as error:
                response = _error(str(error), HTTPStatus.BAD_REQUEST)
            except ClientDisconnect:
                response = Response(status_code=CLIENT_GONE)
            except Exception as error:
                log.warning(f"A request to {path} failed: {last_line(error)}")
                response = _error("The server failed. Its log says why.", HTTPStatus.INTERNAL_SERVER_ERROR)
            self._metrics.requests.labels(path, int(response.status_code)).inc()
            return response

        return Route(path, answer, methods=methods)

    async def _parameters(self, request: Request) -> dict[str, Any]:
        parameters = await self._bodies.parameters(request, self._has_key(request, request.query_params))
        self._check_key(request, parameters)
        libretranslate.check_names(parameters)
        return parameters

    async def _translate(self, request: Request) -> Response:
        began = time.monotonic()
        parameters = await self._parameters(request)
        served = self._watcher.served
        translation = libretranslate.read_request(parameters, served.directions, self._limits.characters)
        as_list = isinstance(parameters["q"], list)
        del parameters  # Whatever else it holds is not counted in the queue.
        with ExitStack() as admitted:
            admitted.enter_context(self._requests.admit(1))
            if translation.characters > SMALL_REQUEST:
                admitted.enter_context(self._large_requests.admit(1))
                admitted.enter_context(self._large_characters.admit(translation.characters))
            response = await _while_connected(request, self._watcher.replicas.translate(served.stored, translation))
        self._metrics.seconds.observe(time.monotonic() - began)
        self._metrics.characters.labels(translation.target).inc(translation.characters)
        self._metrics.notices.inc(sum(len(text.notices) for text in response.texts))
        for size in response.batch_sizes:
            self._metrics.batch_sentences.observe(size)
        answer = libretranslate.write_translations(translation, response.texts, as_list)
        return JSONResponse(answer, headers={"X-Raymt-Model": quote(served.name, safe=":/@")})

    async def _detect(self, request: Request) -> Response:
        parameters = await self._parameters(request)
        text = " ".join(libretranslate.read_texts(parameters, self._limits.characters))
        languages = libretranslate.languages_of(self._watcher.served.directions)
        with self._requests.admit(1):
            best, *others = await asyncio.to_thread(detect, text, languages)
        likely = [best, *(each for each in others if each.confidence >= 1)]
        return JSONResponse(list(map(libretranslate.write_detection, likely)))

    async def _languages(self, _: Request) -> Response:
        return JSONResponse(libretranslate.write_languages(self._watcher.served.directions))

    async def _health(self, request: Request) -> Response:
        watcher = self._watcher
        running = watcher.running
        health: dict[str, Any] = {"status": "ok" if running else "unavailable"}
        if self._has_key(request, request.query_params):
            health |= {"model": watcher.served.name, "replicas": running, "problem": watcher.problem}
        return JSONResponse(health, HTTPStatus.OK if running else HTTPStatus.SERVICE_UNAVAILABLE)

    async def _show_metrics(self, request: Request) -> Response:
        self._check_key(request, request.query_params)
        metrics, watcher = self._metrics, self._watcher
        metrics.queued.set(self._requests.held)
        metrics.replicas.set(watcher.running)
        metrics.following.set(watcher.problem is None)
        metrics.model.info({"model": watcher.served.name})
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    def _has_key(self, request: Request, parameters: Mapping[str, Any]) -> bool:
        if not self._api_key:
            return True
        offered = parameters.get("api_key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        return hmac.compare_digest(str(offered).encode(errors="replace"), self._api_key.encode(errors="replace"))

    def _check_key(self, request: Request, parameters: Mapping[str, Any]) -> None:
        if not self._has_key(request, parameters):
            raise RequestError("The API key is missing or wrong. Send it as api_key.", HTTPStatus.FORBIDDEN)


def _error(message: str, status: int) -> Response:
    headers = {"Retry-After": "1"} if status == HTTPStatus.TOO_MANY_REQUESTS else None
    return JSONResponse({"error": message}, status, headers)


async def _while_connected(request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """Once the body has been read, the next thing that a connection can report is its end."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
