"""Builds every Triton kernel for a card that need not be here, and prints what each takes of it. None is launched.

python -m benchmarks.gpu.building 90
"""

import json
import sys
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

from model.batch import Pair, source_side
from model.config import BIG, TINY, ModelConfig
from model.cuda.candidates import KERNELS, batcher_for, build_updater
from model.cuda.kernels import WIDEST_HEAD
from model.cuda.kernels.decoding import KernelDecoding
from model.cuda.working_copy import working_copy
from model.hardware import autocast
from model.inference.cache import WIDEST_SHARED_CACHE
from model.transformer import Transformer

from .workload import update_config, workload_of

MODELS = [(replace(BIG, heads=BIG.d_model // WIDEST_HEAD), torch.bfloat16), (TINY, torch.float16)]


def build_in_place_of_launching(capability: int) -> dict[str, int]:
    """The result fills with each kernel's largest need of shared memory, in bytes."""
    target, run, shared = GPUTarget("cuda", capability, 32), triton.JITFunction.run, dict[str, int]()
    card = {"get_current_device": lambda: 0, "get_current_stream": lambda _: 0, "get_current_target": lambda: target}
    triton.runtime.driver.set_active(SimpleNamespace(**card))

    def build(kernel: Any, *arguments: Any, **options: Any) -> None:
        name = f"{kernel.fn.__module__.rpartition('.')[2]}.{kernel.fn.__name__}"
        needed = run(kernel, *arguments, **options | {"warmup": True}).metadata.shared
        shared[name] = max(needed, shared.get(name, 0))

    triton.JITFunction.run = build
    return shared


def train_and_decode(config: ModelConfig, dtype: torch.dtype) -> None:
    model = Transformer(replace(config, encoder_layers=1, decoder_layers=1, d_ff=128, vocab_size=500))
    pairs: list[Pair] = [([3], [4])]
    updater = build_updater(
        KERNELS, model, update_config(64, dtype), workload_of([[pairs]], replace(TINY, max_length=8)), 64
    )
    updater.accumulate(batcher_for(updater)([pairs], 64), 1)
    with torch.inference_mode(), autocast(model.device, dtype):
        source = source_side([[3]], config)
        decoding = KernelDecoding(working_copy(model.eval(), dtype), source, WIDEST_SHARED_CACHE, 1)
        decoding.step(source.ids.new_ones(1, WIDEST_SHARED_CACHE), source.ids.new_zeros(1))


def main(capability: str) -> None:
    shared = build_in_place_of_launching(int(capability))
    for config, dtype in MODELS:
        train_and_decode(config, dtype)
    print(json.dumps(shared, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
