"""Training a toy model with the real loop and no Ray, alone or in a gloo process group."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import torch
import torch.distributed as dist

from jobs.training.checkpoints import WEIGHTS, Checkpoints
from jobs.training.config import CheckpointConfig, TrainConfig
from jobs.training.loop import train
from jobs.training.progress import Notice, Record, Supervisor
from model.config import TINY
from model.text.directions import Directions
from model.training.schedule import OptimizerConfig
from pipeline.loader.lanes import LaneConfig
from pipeline.storage.folder import Folder


def toy_train_config(out, data, steps=20, dropout=0.0, optimizer="muon", every=10, lanes=2, tokens=256, **changes):
    shape = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 32, "d_ff": 48, "dropout": dropout}
    directions = Directions.one(data.manifest.languages)
    return TrainConfig(
        Folder.at(out),
        replace(TINY, vocab_size=data.manifest.vocab_size, **shape),
        OptimizerConfig(optimizer, 1e-2, 5, "linear", steps, weight_decay=0.1),
        LaneConfig(lanes, tokens, seed=1, window=100),
        data=data.folder,
        **{"checkpoints": CheckpointConfig(every), "directions": directions, "precision": "fp32", **changes},
    )


class Watcher(Supervisor):
    def __init__(self, stop_at=None):
        self.stop_at, self.events = stop_at, []

    def post(self, event):
        self.events.append(event)

    def wants_stop(self):
        return self.stop_at is not None and self.stop_at - 1 in self.curve()

    def curve(self, name="train_loss"):
        return {e.step: e.metrics[name] for e in self.events if isinstance(e, Record) and name in e.metrics}

    @property
    def notices(self):
        return [event.text for event in self.events if isinstance(event, Notice)]


def train_alone(config, data, stop_at=None):
    watcher = Watcher(stop_at)
    watcher.progress = train(config, data, watcher)
    return watcher


def final_weights(config):
    checkpoints = Checkpoints(config.out)
    return checkpoints.tensors(checkpoints.steps()[-1], WEIGHTS)


class Workers:
    """Three processes that stay alive between trainings, since importing torch takes longer than these do."""

    def __init__(self, folder):
        context = multiprocessing.get_context("spawn")
        self.pools = [ProcessPoolExecutor(1, context) for _ in range(3)]
        self.folder, self.groups = folder, 0

    def train(self, workers, config, data, stop_at=None, fault=None):
        """Rank 0's watcher. `fault(rank)` gives a context manager that each worker trains within."""
        self.groups += 1
        store = f"file://{self.folder}/group-{self.groups}"
        running = [
            self.pools[rank].submit(_work, store, rank, workers, config, data, stop_at, fault)
            for rank in range(workers)
        ]
        for future in running:
            future.exception(timeout=300)
        watchers = [future.result() for future in running]
        return watchers[0]

    def close(self):
        for pool in self.pools:
            pool.shutdown()


def _work(store, rank, workers, config, data, stop_at, fault):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", store, rank=rank, world_size=workers)
    try:
        if fault is None:
            return train_alone(config, data, stop_at)
        with fault(rank):
            return train_alone(config, data, stop_at)
    finally:
        dist.destroy_process_group()
