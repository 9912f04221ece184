"""What Ray Train, loading, logging, checkpoints and DDP cost, with the `multi30k` recipe on two CPU workers.

python -m benchmarks.overhead

Three things do the same updates' work, in alternating rounds: `raymt train`; two bare DDP workers, whose batches were
made beforehand; and two bare processes that exchange nothing. Validation is cut to eight sentences.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch
import torch.distributed as dist

from jobs.recipes.loading import load_recipe
from jobs.run import Run
from jobs.stages.train import plan_of
from jobs.training.plan import Plan
from model.hardware import CPU_MICRO_BATCH_TOKENS, choose_dtype, tune_process
from model.micro_batches import padded_batches
from model.transformer import Transformer
from model.update import UpdateConfig, Updater
from pipeline.lanes import LaneReader
from pipeline.shards import PreparedData
from pipeline.storage import Folder

WORKERS = 2


def bare_loop(plan: Plan, data: PreparedData, rank: int, meeting: str | None) -> tuple[int, float]:
    """One process's tokens and seconds."""
    torch.set_num_threads(1)
    tune_process()
    reader, steps = LaneReader(data, plan.lanes, rank, WORKERS), plan.optimizer.steps
    updates = [padded_batches(reader.next_update(), plan.model, CPU_MICRO_BATCH_TOKENS) for _ in range(steps)]
    if meeting:
        dist.init_process_group("gloo", meeting, rank=rank, world_size=WORKERS)
    config = UpdateConfig(plan.optimizer, plan.lanes.tokens_per_update, dtype=choose_dtype("auto", torch.device("cpu")))
    updater, tokens, began = Updater(Transformer(plan.model), config), 0, time.monotonic()
    for step, batches in enumerate(updates, 1):
        tokens += updater.accumulate(batches, step).tokens
        updater.apply(plan.optimizer.rate(step), plan.lanes.tokens_per_update)
    seconds = time.monotonic() - began
    if meeting:
        dist.destroy_process_group()
    return tokens, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--steps", type=int, default=30, help="with a checkpoint half-way and one at the end")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    rates: dict[str, list[float]] = {"raymt train": [], "bare DDP": [], "independent": []}
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(WORKERS, spawn) as pool:
        (folder := Path(scratch)).joinpath("valid.tsv").write_text("A dog runs.\tEin Hund rennt.\n" * 8)
        settings = [
            f"train.steps={args.steps}",
            f"train.checkpoint_every={args.steps // 2}",
            f"train.workers={WORKERS}",
        ]
        settings += [f"data.valid={folder}/valid.tsv", "train.device=cpu"]
        environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db"}
        for number in range(args.rounds):
            out = Folder.at(folder / "out")
            for name in ("checkpoints", "metrics"):
                out.delete(name)
            command = [sys.executable, "-m", "jobs", "train", "multi30k", "--out", out.uri, *settings]
            subprocess.run(command, env=environment, check=True, stderr=subprocess.DEVNULL)
            report = json.loads(out.read("report.json"))
            rates["raymt train"].append(report["target_tokens"] / report["training_seconds"])
            with Run(load_recipe("multi30k", settings), out) as run:
                plan, data = replace(plan_of(run), out=Folder.at(folder / "unused")), run.data
            for name, meeting in (("bare DDP", f"file://{folder}/meeting-{number}"), ("independent", None)):
                running = [pool.submit(bare_loop, plan, data, rank, meeting) for rank in range(WORKERS)]
                rates[name].append(sum(tokens / seconds for tokens, seconds in (each.result() for each in running)))
            print(", ".join(f"{name}: {found[-1]:,.0f}" for name, found in rates.items()), flush=True)
    whole, together, apart = (statistics.median(found) for found in rates.values())
    print(f"raymt train makes {whole:,.0f} target tokens/s, {whole / together:.1%} of bare DDP's {together:,.0f},")
    print(f"which is {together / apart:.1%} of the {apart:,.0f} of two independent processes.")


if __name__ == "__main__":
    main()
