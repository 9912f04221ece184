"""Where a run's models are scored: on the driver, or, if that has no GPU and its cluster has one, there."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import torch

from model.errors import UserError
from model.hardware import best_device, decoding_dtype
from model.search.torch_engine import TorchEngine
from model.translate.translator import Translator

from .session import is_private

if TYPE_CHECKING:
    from .gpu_pool import GpuPool

T = TypeVar("T")

log = logging.getLogger("raymt")

WAIT_SECONDS = 120  # For a GPU that another job holds.


def _on_this_device(work: Callable[[Translator], T], translator: Translator) -> T:
    device = best_device()
    engine = TorchEngine([translator.model.to(device)], translator.tokenizer, decoding_dtype("auto", device))
    return work(replace(translator, engine=engine, direction=None))


class ScoringDevice:
    """It takes a GPU when first used, and holds it until it is closed. It makes no autoscaler start one."""

    def __init__(self, join_ray: Callable[[], None]) -> None:
        self._join_ray = join_ray
        self._pool: GpuPool | None = None
        self._looked = is_private() or torch.cuda.is_available()

    def run(self, work: Callable[[Translator], T], translator: Translator) -> T:
        """`work` may be sent to another process, so it must hold only plain values. It chooses its direction."""
        try:
            if not self._looked:
                self._looked = True
                self._take_a_gpu()
            if self._pool and not self._pool.wait(WAIT_SECONDS):
                raise UserError(f"None was free within {WAIT_SECONDS} s.")
            if self._pool:
                [(_, result)] = self._pool.map(partial(_on_this_device, work), [translator], attempts=1)
                return result
        except UserError as error:
            log.warning(f"Scoring on this machine's CPU, and not on a GPU of the cluster: {error}")
            self.close()
        return _on_this_device(work, translator)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None

    def _take_a_gpu(self) -> None:
        self._join_ray()
        from .gpu_pool import GpuPool
        from .nodes import live_nodes

        if any(node.gpus for node in live_nodes()):
            log.info("Scoring on a GPU of the cluster.")
            self._pool = GpuPool(1)
