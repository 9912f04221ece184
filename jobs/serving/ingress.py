"""The HTTP application: it checks and admits requests, passes them to the replicas, and counts for Prometheus."""

import asyncio
import hmac
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from model.errors import UserError, last_line
from pipeline.formats.detection import DOCUMENT_SUFFIXES

from . import libretranslate
from .admission import AdmissionLimit, RequestError
from .alias_watcher import AliasWatcher, Served
from .bodies import BodyReader
from .detection import detect
from .downloads import Downloads
from .grouping import RequestGrouper
from .messages import FileRequest, NamedFile, TranslationRequest
from .metrics import Metrics
from .settings import SMALL_REQUEST, Limits

log = logging.getLogger("raymt")

Result = TypeVar("Result")
Handler = Callable[[Request], Awaitable[Response]]

CLIENT_GONE = 499  # As nginx logs it.
LARGEST_REQUESTS = 2  # For each replica, the queue has room for the characters of this many.


class Ingress:
    def __init__(self, watcher: AliasWatcher, limits: Limits, api_key: str | None) -> None:
        self._watcher, self._limits, self._api_key = watcher, limits, api_key
        self._bodies = BodyReader(limits)
        self._downloads = Downloads(limits.file_bytes)
        replicas = watcher.replicas.size.replicas
        self._grouper = RequestGrouper(watcher.replicas.translate, replicas)
        self._requests = AdmissionLimit(limits.requests * replicas)
        self._large_requests = AdmissionLimit(max(1, self._requests.size // 2))
        self._large_characters = AdmissionLimit(LARGEST_REQUESTS * limits.characters * replicas)
        self._metrics = Metrics()
        watcher.replicas.on_batch = self._metrics.batch_sentences.observe

    def application(self) -> Starlette:
        routes = [
            self._route("/translate", self._translate, "POST"),
            self._route("/translate_file", self._translate_file, "POST"),
            self._route("/download_file/{address}", self._download_file, "GET"),
            self._route("/detect", self._detect, "POST"),
            self._route("/languages", self._languages, "GET", "POST"),
            self._route("/frontend/settings", self._settings, "GET"),
            self._route("/health", self._health, "GET"),
            self._route("/metrics", self._show_metrics, "GET"),
        ]

        def unknown(_: Request, error: Any) -> Response:
            known = "POST /translate, /translate_file and /detect, and GET /languages, /health and /metrics"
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

    async def _parameters(self, request: Request, takes_file: bool = False) -> dict[str, Any]:
        parameters = await self._bodies.parameters(request, self._has_key(request, request.query_params), takes_file)
        self._check_key(request, parameters)
        libretranslate.check_names(
            parameters, libretranslate.FILE_PARAMETERS if takes_file else libretranslate.PARAMETERS
        )
        return parameters

    @contextmanager
    def _admitted(self, translation: TranslationRequest | FileRequest) -> Iterator[None]:
        with ExitStack() as admitted:
            admitted.enter_context(self._requests.admit(1))
            if translation.characters > SMALL_REQUEST:
                admitted.enter_context(self._large_requests.admit(1))
                admitted.enter_context(self._large_characters.admit(translation.characters))
            yield

    async def _translate(self, request: Request) -> Response:
        began = time.monotonic()
        parameters = await self._parameters(request)
        served = self._watcher.served
        translation = libretranslate.read_request(parameters, served.directions, self._limits.characters)
        as_list = isinstance(parameters["q"], list)
        del parameters  # Whatever else it holds is not counted in the queue.
        with self._admitted(translation):
            texts = await _while_connected(request, self._grouper.translate(served.stored, translation))
        self._metrics.count(began, translation.target, translation.characters, sum(len(text.notices) for text in texts))
        return _answer(libretranslate.write_translations(translation, texts, as_list), served)

    async def _translate_file(self, request: Request) -> Response:
        began = time.monotonic()
        parameters = await self._parameters(request, takes_file=True)
        served = self._watcher.served
        upload = libretranslate.read_file_request(parameters, served.directions, self._limits.characters)
        del parameters
        with self._admitted(upload):
            self._downloads.make_room(upload.file)  # Refuses before the work, where it can.
            translated = await _while_connected(request, self._watcher.replicas.translate_file(served.stored, upload))
        address = self._downloads.keep(NamedFile(libretranslate.translated_name(upload), translated.content))
        self._metrics.count(began, upload.target, translated.characters, len(translated.notices))
        url = f"{_origin(request)}/download_file/{address}"
        return _answer(libretranslate.write_file(upload, translated, url), served)

    async def _download_file(self, request: Request) -> Response:
        """The address is the key, since LibreTranslate's clients send no other here."""
        return self._downloads.response(request.path_params["address"], fetches=request.method == "GET")

    async def _detect(self, request: Request) -> Response:
        parameters = await self._parameters(request)
        text = " ".join(libretranslate.read_texts(parameters, self._limits.characters))
        languages = libretranslate.languages_of(self._watcher.served.directions)
        with self._requests.admit(1):
            detections = await asyncio.to_thread(detect, text, languages)
        return JSONResponse(libretranslate.write_detections(detections))

    async def _settings(self, _: Request) -> Response:
        directions, suffixes = self._watcher.served.directions, [".txt", *DOCUMENT_SUFFIXES]
        return JSONResponse(libretranslate.write_settings(directions, self._limits, bool(self._api_key), suffixes))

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


def _answer(content: object, served: Served) -> Response:
    return JSONResponse(content, headers={"X-Raymt-Model": quote(served.name, safe=":/@")})


def _origin(request: Request) -> str:
    """The server's address as this client knows it, also through a proxy that speaks TLS."""
    scheme = "https" if request.headers.get("x-forwarded-proto") == "https" else "http"
    return f"{scheme}://{request.url.netloc}"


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
