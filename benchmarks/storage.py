"""Training from S3 with a delay on each request, beside training from a local folder.

    python -m benchmarks.storage

The real loop trains `tiny` on Multi30k with one thread, and the other core serves S3. Windows are small, so that a lane
changes its window about every 20 updates. The two trainings take turns, an update at a time, so that drift falls on
both alike; S3's delay is doubled, since the time of the other's turn would hide half of it.
"""

import argparse
import os
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import torch

from jobs.training.config import CheckpointConfig, TrainConfig
from jobs.training.loop import CPU, Loop
from jobs.training.progress import Supervisor
from model.config import TINY
from model.hardware import tune_process
from model.text.directions import Directions
from model.training.schedule import OptimizerConfig
from pipeline.loader.lanes import LaneConfig
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder

from .peers.corpus import prepared
from .slow_s3 import BUCKET, s3_server

UNTIMED = 5


def uploaded(data: PreparedData, folder: Folder) -> PreparedData:
    for path in Path(data.folder.uri).rglob("*.*"):
        folder.write(str(path.relative_to(data.folder.uri)), path.read_bytes())
    return PreparedData(folder, data.manifest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--delay", type=float, default=0.05, help="seconds")
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()
    torch.set_num_threads(1)
    tune_process()
    with tempfile.TemporaryDirectory() as scratch, s3_server(Path(scratch)) as s3, ExitStack() as stack:
        os.environ.update(s3.environment)
        local, remote = prepared(Path(scratch)), Folder(f"s3://{BUCKET}/run")
        places = [(Folder.at(scratch), local), (remote, uploaded(local, remote / "data"))]
        s3.delay = 2 * args.delay
        model = replace(TINY, vocab_size=local.manifest.vocab_size)
        optimizer, lanes = OptimizerConfig("adam", 1e-3, 1, "linear", 10**6), LaneConfig(2, 1024, 1, window=800)
        directions = Directions.one(local.manifest.languages)
        config = TrainConfig(remote, model, optimizer, lanes, CheckpointConfig(10**6), local.folder, directions)
        loops = [
            Loop(replace(config, out=out, data=data.folder), data, Supervisor(), CPU, "here") for out, data in places
        ]
        seconds, before = [0.0, 0.0], s3.requests
        for loop in loops:
            stack.enter_context(closing(loop))
        for step in range(-UNTIMED, args.steps):
            for index in (0, 1) if step % 2 else (1, 0):
                began = time.perf_counter()
                loops[index]._update()
                if step == args.steps // 2:
                    loops[index]._save()
                seconds[index] += (time.perf_counter() - began) * (step >= 0)
        print(
            f"{args.steps} updates and a checkpoint: {seconds[0]:.1f} s from a folder, and {seconds[1]:.1f} s from S3"
            f" with {s3.requests - before} requests. S3 has {seconds[0] / seconds[1]:.1%} of the speed."
        )


if __name__ == "__main__":
    main()
