"""A process that translates. Each request names its model, so a replica that was restarted needs no telling."""

import asyncio
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ray

from model.errors import UserError
from model.translate.translator import Translator

from ..interop.models import load_engine
from ..ray.internals.serving import listen_on_the_nodes_address
from .batching import Batcher, QueuedEngine, RequestState
from .files import translate_file
from .messages import FileRequest, TranslationRequest
from .settings import SMALL_REQUEST, Decoder
from .translating import translate_group

CPU_BATCH_TOKENS = (
    1024  # A whole group of short requests. Larger batches gain little on a CPU, and keep a small request waiting.
)
KEPT_MODELS = 2  # The one before serves its last requests, and makes a rollback immediate.
LARGE_REQUESTS = 4  # At once. The text's stages hold Python's lock, which the model's thread needs too.
SWITCH_SECONDS = 0.0001  # That thread may wait this long for the lock after each tensor operation. Python's is 0.005.


class StoredModel(NamedTuple):
    """A model folder in Ray's object store, so that the nodes need share no disk."""

    files: Any  # A reference to each file's name and bytes.


class Reply(NamedTuple):
    outcome: Any  # What was asked for, or a UserError. That is returned, so that Ray does not wrap it.
    batch_sizes: list[int]  # The sentences in each batch that the replica has run since its last reply.


def _check_device() -> None:
    from model.hardware import best_device, check_device  # CTranslate2's replicas do without PyTorch until now.

    check_device(best_device())


class Replica:
    def __init__(self, decoder: Decoder, max_requests: int, threads: int) -> None:
        listen_on_the_nodes_address()
        sys.setswitchinterval(SWITCH_SECONDS)
        self._decoder, self._threads = decoder, threads
        self._batcher = Batcher(decoder.batch_tokens or CPU_BATCH_TOKENS)
        self._models: dict[StoredModel, Future[Translator]] = {}
        self._request_threads = ThreadPoolExecutor(max_requests, "request")
        self._large_requests = asyncio.Semaphore(LARGE_REQUESTS)
        self._device_check: Future[None] | None = None  # Since the last unforeseen error.

    def check_health(self) -> None:
        """Serve asks, and replaces a replica that raises. After a sticky CUDA error, every request would fail."""
        if self._device_check and self._device_check.done():
            self._device_check.result()

    async def load(self, model: StoredModel) -> UserError | None:
        try:
            await self._translator(model)
        except UserError as error:
            return error
        except Exception:
            self._suspect_device()
            raise
        return None

    async def translate(self, model: StoredModel, group: list[TranslationRequest]) -> Reply:
        return await self._reply(model, translate_group, group, max(each.characters for each in group))

    async def translate_file(self, model: StoredModel, request: FileRequest) -> Reply:
        return await self._reply(model, translate_file, request, request.characters)

    async def _reply(self, model: StoredModel, translate: Callable[..., Any], asked: object, characters: int) -> Reply:
        state = RequestState()
        try:
            loaded = await self._translator(model)
            translator = replace(loaded, engine=QueuedEngine(loaded.engine, self._batcher, state))
            async with self._large_requests if characters > SMALL_REQUEST else nullcontext():
                work = asyncio.wrap_future(self._request_threads.submit(translate, translator, asked, self._decoder))
                try:
                    outcome = await asyncio.shield(work)
                except asyncio.CancelledError:  # The client has gone. Its place is free once its thread has stopped.
                    state.cancelled = True
                    await asyncio.gather(work, return_exceptions=True)
                    raise
        except UserError as error:
            outcome = error
        except Exception:
            self._suspect_device()
            raise
        sizes = self._batcher.batch_sizes
        return Reply(outcome, [sizes.popleft() for _ in range(len(sizes))])

    def _suspect_device(self) -> None:
        """A check that has failed stands, and one that waits will see this error's effect too."""
        check = self._device_check
        if not check or (check.done() and not check.exception()):
            self._device_check = self._batcher.between_batches(_check_device)

    async def _translator(self, model: StoredModel) -> Translator:
        loading = self._models.pop(model, None) or self._batcher.between_batches(partial(self._load, model))
        self._models[model] = loading  # Now the last.
        try:
            translator = await asyncio.shield(asyncio.wrap_future(loading))
        except Exception:
            self._models.pop(model, None)
            raise
        for stale in list(self._models)[:-KEPT_MODELS]:
            del self._models[stale]
        return translator

    def _load(self, model: StoredModel) -> Translator:
        """It also translates once, which finds a model that cannot, and spares the first client a wait."""
        decoder = self._decoder
        with tempfile.TemporaryDirectory() as folder:
            for name, content in ray.get(model.files).items():
                (Path(folder) / name).write_bytes(content)
            try:
                translator = load_engine([folder], decoder.engine, decoder.precision, self._threads)
            except UserError as error:
                raise UserError(str(error).replace(folder, "its folder")) from None
        source, target = translator.directions.trained[0]
        translate_group(translator, [TranslationRequest(("One, two.",), source, target)], decoder)
        if ray.get_gpu_ids() and not decoder.batch_tokens:
            self._batcher.batch_tokens = translator.engine.batch_tokens
        return translator
