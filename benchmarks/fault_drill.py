"""The fault drill: real runs on a two-node Ray cluster, disturbed at seeded moments and compared with a calm one.

    unshare --map-root-user --mount python -m benchmarks.fault_drill

The mount namespace lets it make a small disk and fill it. It prints a Markdown table, and fails if any run differs.
"""

import argparse
import errno
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from .services import MlflowServer, RayCluster, start, training_workers, wait_until

STEPS, EVERY = 500, 20
TOY = [
    *("model.encoder_layers=1", "model.decoder_layers=1", "model.d_model=32", "model.d_ff=64", "train.precision=fp32"),
    *("train.tokens_per_update=256", f"train.checkpoint_every={EVERY}", "train.workers=2", "average.choose=false"),
]
WITH_DROPOUT = [*TOY, "model.dropout=0.1", f"train.steps={STEPS}"]
WITHOUT_DROPOUT = [*TOY, "train.steps=50", "train.checkpoint_every=5", "train.tokens_per_update=4096"]


class Trial:
    """One run of `raymt run`, and the things that can be done to it."""

    def __init__(self, name: str, settings: list[str], folder: Path, cluster: RayCluster, server: MlflowServer) -> None:
        self.name, self.cluster, self.server = name, cluster, server
        self.out, self.log = folder / "disk" / name, folder / f"{name}.log"
        self.command = [sys.executable, "-m", "jobs", "run", "demo", f"name={name}", "--out", str(self.out), *settings]
        self.command.append(f"data.valid={folder / 'valid.tsv'}")
        self.faults: list[str] = []
        self.start_driver()

    def start_driver(self) -> None:
        environment = os.environ | self.cluster.environment | {"MLFLOW_TRACKING_URI": self.server.uri}
        self.driver = start(self.command, self.log, environment)

    def newest(self) -> int:
        return max((int(path.parent.name[5:]) for path in self.out.glob("checkpoints/*/checkpoint.json")), default=0)

    def await_that(self, condition: Callable[[], object], pause: float = 0.05) -> None:
        wait_until(lambda: condition() or self.driver.poll() is not None, pause=pause)
        if self.driver.poll() is not None:
            raise SystemExit(f"{self.name} ended too soon:\n{self.log.read_text()}")

    def await_checkpoint(self) -> None:
        before = self.newest()
        self.await_that(lambda: self.newest() > before)

    def freeze_during_write(self) -> None:
        """Returns with the workers stopped while a checkpoint's folder has no manifest yet."""
        workers = training_workers(self.cluster.nodes)
        while True:
            folder = self.out / "checkpoints" / f"step-{self.newest() + EVERY:08d}"
            self.await_that(folder.exists, pause=0.0002)
            for worker in workers:
                worker.suspend()
            if not (folder / "checkpoint.json").exists():
                return
            for worker in workers:
                worker.resume()

    def kill(self, victim: str, rng: random.Random) -> None:
        self.await_checkpoint()
        time.sleep(rng.uniform(0, 0.6))
        if writing := rng.random() < 0.4:
            self.freeze_during_write()
        workers, starts = training_workers(self.cluster.nodes), self.log.read_text().count("Training on")
        self.faults.append(f"{victim} {self.newest()}{' (writing)' * writing}")
        if victim == "driver":
            self.driver.kill()
            self.driver.wait()
        elif victim == "node":
            self.cluster.kill_node()
        for worker in rng.sample(workers, len(workers) if writing else 1) if victim == "worker" else []:
            worker.kill()
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.resume()
        if victim == "driver":
            self.start_driver()
        elif victim == "node":
            self.cluster.add_node()
        self.await_that(lambda: self.log.read_text().count("Training on") > starts)

    def fill_disk(self) -> None:
        self.await_checkpoint()
        ballast = self.out.parent / "ballast"
        try:
            with ballast.open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(2**16))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        self.faults.append(f"disk full {self.newest()}")
        if self.driver.wait(300) != 1 or "No space left on device" not in self.log.read_text():
            raise SystemExit(f"A full disk was not reported:\n{self.log.read_text()}")
        ballast.unlink()
        self.start_driver()

    def stop_mlflow(self) -> None:
        """Training must reach five more checkpoints while the server is down."""
        self.await_checkpoint()
        self.server.__exit__()
        down = self.newest()
        self.await_that(lambda: self.newest() >= down + 5 * EVERY)
        self.faults.append(f"MLflow down {down} to {self.newest()}")
        self.server.__enter__()

    def finish(self) -> "Trial":
        from mlflow import MlflowClient

        if self.driver.wait(900) or "Traceback" in self.log.read_text():
            raise SystemExit(f"{self.name} failed:\n{self.log.read_text()}")
        self.weights = (self.out / "model" / "model.safetensors").read_bytes()
        client = MlflowClient(self.server.uri)
        experiment = client.get_experiment_by_name(self.name)
        self.runs = client.search_runs([experiment.experiment_id] if experiment else [])
        history = client.get_metric_history(self.runs[0].info.run_id, "train_loss")
        self.curve = sorted((point.step, point.value) for point in history)
        return self


def compare(trial: Trial, calm: Trial, exact: bool) -> bool:
    one_curve = len(trial.runs) == 1 and [step for step, _ in trial.curve] == [step for step, _ in calm.curve]
    gap = max(abs(a - b) for (_, a), (_, b) in zip(trial.curve, calm.curve, strict=False))
    identical = trial.weights == calm.weights
    weights = "bit-identical" if identical else "differ" if exact else "not compared"
    cells = [
        trial.name,
        ", ".join(trial.faults),
        weights,
        f"{gap:.1g}",
        "yes" if one_curve else "no",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return one_curve and (identical and gap == 0 if exact else gap < 1e-3)


def drill(folder: Path, seed: int, cluster: RayCluster, server: MlflowServer) -> bool:
    def trial(name: str, settings: list[str]) -> Trial:
        return Trial(name, settings, folder, cluster, server)

    print("| Run | Faults, with the newest checkpoint's step | Weights | Largest loss gap | One MLflow curve |")
    print("| --- | --- | --- | --- | --- |")
    rng, results = random.Random(seed), []
    calm = trial("calm", WITH_DROPOUT).finish()
    victims = rng.sample(["worker"] * 9 + ["driver"] * 7 + ["node"] * 4, 20)
    for number in range(3):
        disturbed = trial(f"kills-{number + 1}", WITH_DROPOUT)
        for victim in victims[number::3]:
            disturbed.kill(victim, rng)
        results.append(compare(disturbed.finish(), calm, exact=True))

    disturbed = trial("outages", WITH_DROPOUT)
    disturbed.fill_disk()
    disturbed.stop_mlflow()
    results.append(compare(disturbed.finish(), calm, exact=True))

    calm = trial("calm-without-dropout", WITHOUT_DROPOUT).finish()
    disturbed = trial("shrinking", [*WITHOUT_DROPOUT, "train.workers=[1,2]"])
    disturbed.await_that(lambda: disturbed.newest() >= 20)
    disturbed.faults.append(f"node {disturbed.newest()}, not replaced")
    cluster.kill_node()
    results.append(compare(disturbed.finish(), calm, exact=False))
    return all(results) and all(f"Training on {count} " in disturbed.log.read_text() for count in (2, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="drill-")))
        (folder / "valid.tsv").write_text("The dog sees a cat.\tDer Hund sieht eine Katze.\n")
        (folder / "disk").mkdir()
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "drill", folder / "disk"]).returncode:
            raise SystemExit("Cannot make a small disk. Start the drill under `unshare --map-root-user --mount`.")
        stack.callback(subprocess.run, ["umount", "--lazy", str(folder / "disk")])
        cluster, server = stack.enter_context(RayCluster(folder / "cluster")), stack.enter_context(MlflowServer(folder))
        if not drill(folder, seed, cluster, server):
            raise SystemExit("A disturbed run differs from the calm one.")


if __name__ == "__main__":
    main()
