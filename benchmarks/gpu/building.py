"""Part 1: the versions, and Triton's kernels built side by side into its cache. None is launched.

As a module, it builds the most demanding ones for a card that need not be here, and prints their shared memory:

    python -m benchmarks.gpu.building 90
"""

import gc
import json
import platform
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from model.batch import source_side
from model.config import BIG, TINY
from model.cuda.candidates import KERNELS, batcher_for, build_updater
from model.cuda.kernels import WIDEST_HEAD
from model.cuda.kernels.decoding import KernelDecoding
from model.cuda.working_copy import working_copy
from model.hardware import autocast
from model.search.cache import WIDEST_SHARED_CACHE
from model.search.engine import SearchConfig
from model.transformer import Transformer

from .findings import Findings, check, figure
from .workload import SMALL, Case, Sizes, static_step

LIBRARIES = ("torch", "triton", "ray", "mlflow", "pytest")
HOPPER, HOPPERS_SHARED_MEMORY = 90, 227 * 1024
SENTENCES = (2, 16)  # Triton builds a kernel apart for counts that are multiples of 16.


def pretend_card(capability: int) -> None:
    target = GPUTarget("cuda", capability, 32)
    card = {"get_current_device": lambda: 0, "get_current_stream": lambda _: 0, "get_current_target": lambda: target}
    triton.runtime.driver.set_active(SimpleNamespace(**card))


def build_kernels(cases: Sequence[Case], beam: int) -> dict[str, int]:
    """All that training and decoding would launch. Gives each kernel's largest need of shared memory, in bytes."""
    run, building = triton.JITFunction.run, list[tuple[str, Any]]()

    def build_in_place_of_launching(kernel: Any, *arguments: Any, **options: Any) -> None:
        name = f"{kernel.fn.__module__.rpartition('.')[2]}.{kernel.fn.__name__}"
        building.append((name, run(kernel, *arguments, **options | {"warmup": True})))

    gc.disable()  # Python 3.11's parser fails if a collection lets another thread parse meanwhile.
    with (
        patch.object(triton.JITFunction, "run", build_in_place_of_launching),
        patch("model.cuda.step.capture_for", lambda _: list),  # No graphs.
        ThreadPoolExecutor() as threads,
        triton.AsyncCompileMode(threads),
    ):
        for case in cases:
            _train_and_decode(case, beam)
    return dict(sorted((name, future.result().metadata.shared) for name, future in building))


def _train_and_decode(case: Case, beam: int) -> None:
    """One layer launches the same kernels as six. A trial trains without dropout too."""
    with case.device:
        model = Transformer(replace(case.model, encoder_layers=1, decoder_layers=1))
    for dropout in (True, False):
        updater = build_updater(KERNELS, model.train(dropout), case.update, case.workload, case.budget)
        updater.accumulate(batcher_for(updater)(case.timed[0], case.budget), 1)
    with torch.inference_mode(), autocast(case.device, case.update.dtype):
        working = working_copy(model, case.update.dtype)
        for sentences in SENTENCES:
            source = source_side([[3]] * sentences, model.config).to(case.device)
            decoding = KernelDecoding(working, sentences, source.ids.size(1), beam, 1)
            decoding.start(source)
            decoding.step(source.ids.new_ones(sentences, beam), source.ids.new_zeros(1))


def build(sizes: Sizes, _: Path) -> Findings:
    versions = {name: next((each.version for each in distributions(name=name)), None) for name in LIBRARIES}
    yield figure("versions", {"python": platform.python_version(), "cuda": torch.version.cuda, **versions})
    missing = [name for name, version in versions.items() if not version]
    yield check("the libraries are installed", not missing, f"{', '.join(missing)} not found")

    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties()
        yield figure("card", {"capability": f"{card.major}.{card.minor}", "gib": round(card.total_memory / 2**30)})
        if static_step(sizes.models["base"]) != KERNELS:
            yield figure("kernels", "not used: they need Ampere or later")
            return
        limit = triton.runtime.driver.active.utils.get_device_properties(0)["max_shared_mem"]
    else:
        pretend_card(HOPPER)
        limit = HOPPERS_SHARED_MEMORY
    shared = build_kernels([Case(sizes, preset, dtype=torch.bfloat16) for preset in sizes.models], SearchConfig().beam)
    yield figure("shared memory", shared)
    most = max(shared.values())
    yield check("the kernels build, and fit the shared memory", most <= limit, f"one takes {most} of {limit} bytes")


def main(capability: str) -> None:
    pretend_card(int(capability))
    models = {"widest": replace(BIG, heads=BIG.d_model // WIDEST_HEAD), "rotary": TINY}
    sizes = SMALL._replace(
        models={name: replace(each, d_ff=128, vocab_size=500, max_length=8) for name, each in models.items()}
    )
    cases = [Case(sizes, "widest", 1, torch.bfloat16), Case(sizes, "rotary", 1, torch.float16)]
    print(json.dumps(build_kernels(cases, WIDEST_SHARED_CACHE), indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
