"""Speed of the bare eager step, on this machine's GPU or CPU. Needs only torch and NumPy.

    python -m benchmarks.step big --compile

Sentences are random ids with news-like lengths (log-normal, about 28 tokens). Making the batches is timed too,
on a second thread as in training.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import repeat

import numpy as np
import torch

from model.batch import Pair
from model.config import PRESETS
from model.cuda.candidates import Update, batcher_for
from model.hardware import best_device, choose_dtype, micro_batch_tokens, tune_process
from model.training.schedule import OptimizerConfig
from model.training.update import BaseUpdater, UpdateConfig, Updater
from model.transformer import Transformer


def random_groups(seed: int, tokens: int, vocab_size: int) -> list[list[Pair]]:
    """One update as 8 lanes would give it: groups of similar length."""
    random = np.random.default_rng(seed)
    groups: list[list[Pair]] = []
    for length in np.clip(random.lognormal(3.45, 0.5, 8), 4, 120):
        lengths = (length * random.uniform(0.95, 1.05, (max(1, int(tokens / 8 / (length + 0.5))), 2))).astype(int)
        ids = random.integers(3, vocab_size, (len(lengths), 2, 128), dtype=np.int32)
        groups.append(
            [(pair[0, :source], pair[1, :target]) for pair, (source, target) in zip(ids, lengths, strict=True)]
        )
    return groups


def train_on(updater: BaseUpdater, updates: Sequence[Update], budget: int) -> None:
    """The batches are made on a second thread, as in training."""
    with ThreadPoolExecutor(1) as thread:
        for step, batches in enumerate(thread.map(batcher_for(updater), updates, repeat(budget))):
            done = updater.accumulate(batches, step)
            if done.out_of_memory:
                raise SystemExit("Out of memory. Use fewer tokens.")
            updater.apply(1e-4, done.tokens)


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    wait = torch.cuda.synchronize if device.type == "cuda" else torch.cpu.synchronize
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def matrix_peak(device: torch.device, dtype: torch.dtype) -> float:
    size = 8192 if device.type == "cuda" else 2048
    x = torch.randn(size, size, device=device, dtype=dtype)
    return 2 * size**3 / min(seconds_of(lambda: x @ x, device) for _ in range(6))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("preset", choices=PRESETS)
    parser.add_argument("--tokens", type=int, default=25_000, help="per update")
    parser.add_argument("--vocab-size", type=int, default=37_000)
    parser.add_argument("--steps", type=int, default=30, help="in each of a warm-up and three timed rounds")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--recompute", action="store_true")
    args = parser.parse_args()

    tune_process()
    device, config = best_device(), replace(PRESETS[args.preset], vocab_size=args.vocab_size)
    dtype, on_gpu = choose_dtype(args.precision, device), device.type == "cuda"
    optimizer = OptimizerConfig("adam", 1e-4, 1, "inverse_sqrt", 1)
    update = UpdateConfig(optimizer, args.tokens, dtype=dtype, compile=args.compile, recompute=args.recompute)
    updater = Updater(Transformer(config).to(device), update)
    updates = [random_groups(seed, args.tokens, args.vocab_size) for seed in range(args.steps)]
    tokens = sum(len(target) + 1 for update in updates for group in update for _, target in group)

    one_round = partial(train_on, updater, updates, micro_batch_tokens(config, device, dtype))
    first = seconds_of(one_round, device)
    rate = tokens / statistics.median(seconds_of(one_round, device) for _ in range(3))
    memory = f", {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB" if on_gpu else ""
    peak = matrix_peak(device, dtype)
    print(
        f"{args.preset}, {torch.cuda.get_device_name() if on_gpu else 'CPU'}, {dtype}, compile={args.compile}:"
        f" {rate:,.0f} target tokens/s, {rate * config.flops_per_token / peak:.0%} of the matrix-multiply peak"
        f" of {peak / 1e9:,.0f} GFLOP/s{memory}; the warm-up round took {first:.0f} s"
    )


if __name__ == "__main__":
    main()
