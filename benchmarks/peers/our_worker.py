"""One of raymt's workers in the contest, alone or under torchrun. Its argument is the folder of its settings."""

import json
import os
import sys
from pathlib import Path

import torch.distributed as dist

from jobs.training.config import CheckpointConfig, TrainConfig
from jobs.training.loop import CPU, Loop, Vote
from jobs.training.progress import Supervisor
from model.config import ModelConfig
from model.hardware import tune_process
from model.text.directions import Directions
from model.training.schedule import OptimizerConfig
from pipeline.loader.lanes import LaneConfig
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder


class CountingLoop(Loop):
    def _update(self) -> Vote:
        vote = super()._update()
        if self.group.is_main:
            print(f"update of {int(vote.tokens)} tokens", flush=True)
        return vote


def main(out: Path) -> None:
    settings = json.loads((out / "settings.json").read_text())
    tune_process()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    data = PreparedData.open(Folder.at(settings["data"]))
    assert data
    config = TrainConfig(
        Folder.at(out),
        ModelConfig(**settings["model"]),
        OptimizerConfig(**settings["optimizer"]),
        LaneConfig(**settings["lanes"]),
        CheckpointConfig(settings["save_every"], minutes=1e6, keep_last=1000),
        data.folder,
        Directions.one(data.manifest.languages),
        piece_sharing=settings["piece_sharing"],
    )
    loop = CountingLoop(config, data, Supervisor(), CPU, "here")
    # Every contestant is scored afterwards, off the clock.
    loop.valid = {direction: texts.first(8) for direction, texts in loop.valid.items()}
    loop.run()
    loop.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
