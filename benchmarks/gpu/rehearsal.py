"""What a CPU can show of the static step. It cannot show capturing itself, streams, NCCL or speed.

A card that runs the kernels takes its sentences in one row (`varlen`), and any other in masked rows. Where a figure
depends on that, the worse one stands, and both follow under `NAME_by_layout`.
"""

import copy
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from model.config import ModelConfig
from model.cuda.candidates import Update, batcher_for
from model.cuda.shapes import Layout, fit_layout
from model.cuda.step import StaticUpdater
from model.learning.ragged import RaggedPairs
from model.learning.update import BaseUpdater, Updater
from model.transformer import Transformer

from .tape import capture_on_tape, reads_on_the_host
from .workload import LANES, SAMPLED_UPDATES, TOY, Figures, Sizes, news_updates, update_config, workload_of

UPDATES, REPLAYED_UPDATES = 1000, 50
WHOLE_UPDATE = 2**20  # A budget that divides none.


def _layouts(config: ModelConfig, updates: list[Update]) -> dict[str, Layout]:
    _, lengths, longest = workload_of(updates, config)
    return {name: fit_layout(config, lengths, WHOLE_UPDATE, longest, name == "varlen") for name in ("varlen", "masked")}


def _worst(name: str, worst: Callable[..., float], by_layout: dict[str, Any]) -> Figures:
    return {name: worst(by_layout.values()), f"{name}_by_layout": by_layout}


def shapes(sizes: Sizes) -> Iterator[Figures]:
    """On updates that the shapes were not fitted to."""
    config = sizes.models["base"]
    updates = news_updates(SAMPLED_UPDATES + UPDATES, config, sizes.lane_tokens)
    real = sum(int(RaggedPairs.joined(update).lengths.sum()) for update in updates[-UPDATES:])
    distinct, shares = {}, {}
    for name, layout in _layouts(config, updates).items():
        met = [batch.shape for update in updates[-UPDATES:] for batch in layout.batches(update)]
        distinct[name] = len(set(met))
        shares[name] = round(real / sum(shape.rows * (shape.source + shape.target) for shape in met), 4)
    yield _worst("shapes", max, distinct) | _worst("real_share", min, shares)


class _Counter(TorchDispatchMode):
    operations = host_reads = 0

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.operations += operation.namespace != "prim" and not operation.is_view
        self.host_reads += reads_on_the_host(operation)
        return operation(*args, **(kwargs or {}))


def operations(sizes: Sizes) -> Iterator[Figures]:
    """Of one masked update in bf16, on tensors without values, which no kernel takes. A GPU replays them."""
    config = sizes.models["base"]
    updates = news_updates(16, config, sizes.lane_tokens)
    layout = _layouts(config, updates)["masked"]
    batches = layout.batches(updates[0])
    with FakeTensorMode(allow_non_fake_inputs=True):
        model, update = Transformer(config), update_config(sizes.tokens, torch.bfloat16)
        updater = StaticUpdater(model, update, layout, capture=lambda program: program)
        with _Counter() as counter:
            updater.apply(1e-4, updater.accumulate(batches, 1).tokens)
    yield {"host_reads": counter.host_reads, "operations": counter.operations}


def batching(sizes: Sizes) -> Iterator[Figures]:
    """CPU time, from Parquet shards through the real lanes. Arrow decodes the shards outside the interpreter."""
    from pipeline.lanes import LaneConfig, LaneReader

    from .shards import news_shards

    config, interpreter, everything = sizes.models["base"], {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        reader = LaneReader(news_shards(scratch, 20 * sizes.tokens, config), LaneConfig(LANES, sizes.tokens, seed=1))
        for name, layout in _layouts(config, [reader.next_pairs() for _ in range(SAMPLED_UPDATES)]).items():
            thread_began, process_began = time.thread_time(), time.process_time()
            for _ in range(UPDATES):
                layout.batches(reader.next_pairs())
            interpreter[name] = round(1000 * (time.thread_time() - thread_began) / UPDATES, 2)
            everything[name] = round(1000 * (time.process_time() - process_began) / UPDATES, 2)
    yield _worst("batching_ms", max, interpreter) | _worst("batching_and_decoding_ms", max, everything)


def replay(_: Sizes) -> Iterator[Figures]:
    """The largest difference in loss between replayed and eager updates, while the rate and the token count change."""
    # Not ReLU: at its kink, rounding can turn a unit's gradient on or off, and Adam then parts the runs by about 2e-4.
    config = replace(TOY, activation="swish", dropout=0.0, encoder_layers=2, decoder_layers=2)
    updates = news_updates(REPLAYED_UPDATES, config, 300, lanes=2)
    gap = 0.0
    for optimizer in ("adam", "muon"):
        update = update_config(600, torch.float32)
        update = replace(update, optimizer=replace(update.optimizer, name=optimizer))
        torch.manual_seed(0)
        model = Transformer(config)
        replayed = StaticUpdater(copy.deepcopy(model), update, _layouts(config, updates)["masked"], capture_on_tape)
        updaters: list[BaseUpdater] = [Updater(model, update), replayed]
        for step, pairs in enumerate(updates, 1):
            losses = []
            for updater in updaters:
                done = updater.accumulate(batcher_for(updater)(pairs, WHOLE_UPDATE), step)
                updater.apply(1e-3 * min(step / 10, (10 / step) ** 0.5), done.tokens)
                losses.append(float(done.loss) / done.tokens)
            gap = max(abs(losses[0] - losses[1]), gap)
    yield {"replay_gap": gap}
