"""What Ray Train, loading, logging, checkpoints and DDP cost, with the `multi30k` recipe on two CPU workers.

python -m benchmarks.overhead

Three things do the same updates, taking turns of a few seconds: `raymt train`; two bare DDP workers, whose batches were
made beforehand; and two bare processes that exchange nothing. Validation is cut to eight sentences. Linux only.
"""

import argparse
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import psutil
import torch
import torch.distributed as dist

from jobs.recipes.loading import load_recipe
from jobs.runs.folder import RunFolder
from jobs.stages.config import configure
from jobs.training.checkpoints import Checkpoints
from jobs.training.config import TrainConfig
from model.hardware import CPU_MICRO_BATCH_TOKENS, choose_dtype, tune_process
from model.training.micro_batches import padded_batches
from model.training.update import UpdateConfig, Updater
from model.transformer import Transformer
from pipeline.loader.lanes import LaneReader
from pipeline.loader.piece_features import piece_features
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder

from .turns import Player, take_turns

WORKERS = 2
UNTIMED = 10  # Updates, in which memory is first touched and oneDNN generates its code.
RAYMT = [sys.executable, "-m", "jobs"]


class Stretch(NamedTuple):
    tokens: int
    start: float
    end: float


def bare_loop(train_config: TrainConfig, data: PreparedData, rank: int, meeting: str | None) -> Stretch:
    torch.set_num_threads(1)
    tune_process()
    reader, steps = LaneReader(data, train_config.lanes, rank, WORKERS), train_config.optimizer.steps
    updates = [padded_batches(reader.next_update(), train_config.model, CPU_MICRO_BATCH_TOKENS) for _ in range(steps)]
    if meeting:
        dist.init_process_group("gloo", meeting, rank=rank, world_size=WORKERS)
    config = UpdateConfig(
        train_config.optimizer,
        train_config.lanes.tokens_per_update,
        dtype=choose_dtype("auto", torch.device("cpu")),
        piece_features=piece_features(data, train_config.model.vocab_size) if train_config.piece_sharing else None,
    )
    updater, tokens, ends = Updater(Transformer(train_config.model), config), [], []
    for step, batches in enumerate(updates, 1):
        tokens.append(updater.accumulate(batches, step).tokens)
        updater.apply(train_config.optimizer.rate(step), train_config.lanes.tokens_per_update)
        ends.append(time.time())
    if meeting:
        dist.destroy_process_group()
    return Stretch(sum(tokens[UNTIMED:]), ends[UNTIMED - 1], ends[-1])


def start_bare(
    stack: ExitStack, train_config: TrainConfig, data: PreparedData, meeting: str | None
) -> tuple[Player, list[Future[Stretch]]]:
    pools = [stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))) for _ in range(WORKERS)]
    started = [pool.submit(os.getpid) for pool in pools]
    processes = [psutil.Process(pid.result()) for pid in started]
    running = [pool.submit(bare_loop, train_config, data, rank, meeting) for rank, pool in enumerate(pools)]
    player = Player(processes, lambda: all(each.done() for each in running))
    player.signal(psutil.Process.suspend)
    stack.callback(player.signal, psutil.Process.resume)
    return player, running


def one_round(out: Folder, settings: list[str], meeting: str, turn: float) -> list[float]:
    """Target tokens a second: of `raymt train`, of bare DDP, and of independent processes."""
    recipe = load_recipe("multi30k", settings)
    with RunFolder.open(out, recipe) as run:
        config = configure(run, recipe)
    train_config, data = config.train, config.data
    for name in ("checkpoints", "metrics"):
        out.delete(name)
    with ExitStack() as stack:
        bare = [start_bare(stack, train_config, data, place) for place in (meeting, None)]
        command = [*RAYMT, "train", "multi30k", "--out", out.uri, *settings]
        process = stack.enter_context(psutil.Popen(command, stderr=subprocess.PIPE, text=True))
        if not any("Training on" in line for line in process.stderr):
            raise SystemExit(f"This failed: {' '.join(command)}")
        last = train_config.optimizer.steps
        raymt = Player([process], lambda: last in Checkpoints(out).steps() or process.poll() is not None)
        take_turns([raymt, *(player for player, _ in bare)], turn)
        _, said = process.communicate()
        if process.returncode:
            raise SystemExit(said)
        rates = [sum(n / player.seconds(*times) for n, *times in map(Future.result, runs)) for player, runs in bare]
    ends = {record.step: record.time for record in Checkpoints(out).records() if "train_loss" in record.metrics}
    tokens = sum(each.result().tokens for each in bare[0][1])  # Lanes give every run the same batches.
    return [tokens / raymt.seconds(ends[UNTIMED], ends[last]), *rates]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=120, help="with a checkpoint half-way")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--turn", type=float, default=2, help="seconds")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Or whoever is waiting for a turn would stay stopped.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.update(GLOO_SOCKET_IFNAME="lo", MLFLOW_TRACKING_URI=f"sqlite:///{scratch}/mlflow.db")
        (folder := Path(scratch)).joinpath("valid.tsv").write_text("A dog runs.\tEin Hund rennt.\n" * 8)
        train = {"steps": args.steps, "checkpoint_every": args.steps // 2, "workers": WORKERS, "device": "cpu"}
        settings = [*(f"train.{key}={value}" for key, value in train.items()), f"data.valid={folder}/valid.tsv"]
        out, rounds = Folder.at(folder / "out"), []
        subprocess.run([*RAYMT, "prepare", "multi30k", "--out", out.uri, *settings], check=True)
        for number in range(args.rounds):
            whole, together, apart = one_round(out, settings, f"file://{folder}/meeting-{number}", args.turn)
            rounds.append((whole / together, together / apart))
            print(
                f"raymt train makes {whole:,.0f} target tokens/s, {whole / together:.1%} of bare DDP's {together:,.0f},"
                f" which is {together / apart:.1%} of the {apart:,.0f} of two independent processes.",
                flush=True,
            )
    print("The medians are {:.1%} and {:.1%}.".format(*map(statistics.median, zip(*rounds, strict=True))))


if __name__ == "__main__":
    main()
