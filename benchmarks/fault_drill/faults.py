"""What the drill does to a command, and when."""

import errno
import json
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import psutil

from jobs.runs.lock import LOCK
from jobs.runs.ownership import ACTIVITY
from jobs.runs.stage import Stage
from pipeline.shards import MANIFEST
from pipeline.storage.folder import Folder

from ..services import training_workers
from ..slow_s3 import Proxy
from .gate import Moment
from .trial import EVERY, Trial, newest_checkpoint

OUTAGE_SECONDS = (3, 6)
SIGNAL_SECONDS = 0.5  # For which a write is held after the signal.


class Kind(StrEnum):
    KILL = "Driver killed"
    WORKER = "Worker killed"
    NODE = "Node killed"
    CTRL_C = "Ctrl-C"
    SIGINT_WRITING = "Ctrl-C during a write to S3"
    SIGTERM_WRITING = "SIGTERM during a write to S3"
    DAMAGE = "File damaged or deleted"
    S3 = "S3 outage"
    MLFLOW = "MLflow outage"
    DISK = "Disk full"


class Fault(NamedTuple):
    stage: int
    share: float  # Of the stage's requests, or of the training's steps.
    kind: Kind


def seeded_faults(kinds: Mapping[int, list[Kind]], rng: random.Random) -> list[Fault]:
    """Each stage's kinds, in a random order and at random places."""
    return sorted(Fault(stage, rng.uniform(0, 0.85), kind) for stage in kinds for kind in kinds[stage])


class Disturber:
    def __init__(self, trial: Trial, calm: Trial, steps: int, rng: random.Random) -> None:
        self.trial, self.requests, self.steps, self.rng = trial, calm.gate.requests(), steps, rng
        self.done: Counter[tuple[Stage, Kind]] = Counter()  # By the stage that each really met.
        self.while_writing = 0
        self._at = Moment(0, 0)
        self._shares: dict[int, float] = {}  # Of each stage's latest fault.
        self._kept: dict[int, float] = {}  # The share of a preparation that the running command found done.

    def strike(self, fault: Fault) -> None:
        trial = self.trial
        stopped_there = trial.starts and not trial.driver and fault.stage == self._at.stage
        if not (fault.kind == Kind.DAMAGE and stopped_there):
            self._reach(fault)
        while fault.kind == Kind.DAMAGE and not any(name.endswith(MANIFEST) for name in trial.out.files("data")):
            self._at = trial.hold_at(Moment(self._at.stage, self._at.request + 1))  # Nothing is there to damage yet.
        stage, run = trial.stages[self._at.stage]
        training = stage == Stage.TRAIN and not trial.gate.held()
        kind = Kind.KILL if fault.kind in (Kind.WORKER, Kind.NODE) and not training else fault.kind
        print(f"{time.strftime('%X')} {trial.name}: {kind}, in {stage}", file=sys.stderr, flush=True)
        match kind:
            case Kind.KILL | Kind.WORKER | Kind.NODE:
                self._kill(kind, run if training and run.is_local else None)
            case Kind.CTRL_C:
                self._interrupt()
            case Kind.SIGINT_WRITING | Kind.SIGTERM_WRITING:
                self._signal_in_a_write(signal.SIGINT if kind == Kind.SIGINT_WRITING else signal.SIGTERM)
            case Kind.DAMAGE:
                self._damage(run)
            case Kind.S3 | Kind.MLFLOW:
                self._outage(trial.site.s3 if kind == Kind.S3 else trial.site.mlflow)
            case Kind.DISK:
                self._fill_disk()
        self.done[stage, kind] += 1
        self._shares[fault.stage] = fault.share

    def _reach(self, fault: Fault) -> None:
        trial = self.trial
        stage, run = trial.stages[fault.stage]
        if stage == Stage.PREPARE and not trial.driver:
            self._kept[fault.stage] = self._shares.get(fault.stage, 0)
        if stage != Stage.TRAIN:
            share = fault.share - self._kept.get(fault.stage, 0)
            self._at = trial.hold_at(Moment(fault.stage, int(share * self.requests[fault.stage])))
            return
        if not ((held := trial.gate.held()) and held.stage > fault.stage):
            step = max(newest_checkpoint(run) + 1, fault.share * self.steps)
            trial.gate.close_at(Moment(fault.stage + 1, 0))
            trial.go_on()
            trial.run_until(lambda: newest_checkpoint(run) >= step)
            time.sleep(self.rng.uniform(0, 0.3))
        self._at = trial.gate.held() or Moment(fault.stage, 0)

    def _interrupt(self) -> None:
        assert self.trial.driver
        self.trial.driver.send_signal(signal.SIGINT)
        self.trial.ends(128 + signal.SIGINT)

    def _signal_in_a_write(self, number: int) -> None:
        """The next write waits at the proxy while the signal arrives. Afterwards its file must be whole or absent."""
        trial, proxy, driver = self.trial, self.trial.site.s3, self.trial.driver
        assert driver
        met: list[str] = []

        def on_write(path: str) -> None:
            if path.endswith(("/", LOCK, ACTIVITY)):  # A folder's marker, and what other threads write all along.
                return
            met.append(path)
            if met[0] is path:  # Workers write side by side, and a second signal would mean "do not wait".
                driver.send_signal(number)
                time.sleep(SIGNAL_SECONDS)

        proxy.on_write = on_write
        trial.gate.open()
        trial.go_on()
        try:
            trial.ends(128 + number)
        finally:
            proxy.on_write = None
        name = met[0].partition(f"/{trial.name}/")[2]
        print(f"  {trial.out / name}", file=sys.stderr, flush=True)
        if (content := trial.out.read_if_present(name)) == b"":
            raise SystemExit(f"The signal left {name} empty.")
        if content and name.endswith(".json"):
            json.loads(content)

    def _kill(self, kind: Kind, writing_into: Folder | None) -> None:
        trial, cluster = self.trial, self.trial.site.cluster
        assert cluster and trial.driver
        workers, starts = training_workers(cluster.nodes), trial.said().count("Training on")
        frozen = bool(writing_into and self.rng.random() < 0.5 and self._freeze_in_a_write(workers, writing_into))
        self.while_writing += frozen
        if kind == Kind.KILL:
            trial.driver.kill()
            trial.ends(-signal.SIGKILL)
        elif kind == Kind.NODE:
            cluster.kill_node()
        else:
            for worker in workers if frozen else [self.rng.choice(workers)]:
                worker.kill()
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.resume()
        if kind == Kind.NODE:
            cluster.add_node()
        if kind != Kind.KILL:
            trial.run_until(lambda: trial.said().count("Training on") > starts)

    def _freeze_in_a_write(self, workers: list[psutil.Process], run: Folder) -> bool:
        """Tries to stop the workers while the next checkpoint's folder has no manifest yet."""
        folder = Path(run.uri, "checkpoints", f"step-{newest_checkpoint(run) + EVERY:08d}")
        deadline = time.monotonic() + 10
        while not folder.exists() and time.monotonic() < deadline:
            time.sleep(0.0002)
        for worker in workers:
            worker.suspend()
        return folder.exists() and not (folder / "checkpoint.json").exists()

    def _damage(self, run: Folder) -> None:
        """To a file that can be derived again, while the command is stopped."""
        if self.trial.driver:
            self._interrupt()
        data = [(self.trial.out, name) for name in self.trial.out.files("data")]
        derived = [(run, name) for folder in ("model", "report.json") for name in run.files(folder)]
        if (step := newest_checkpoint(run)) > EVERY:
            derived += [(run, name) for name in run.files(f"checkpoints/step-{step:08d}")]
        folder, name = self.rng.choice(data + derived)
        print(f"  {folder / name}", file=sys.stderr, flush=True)
        if self.rng.random() < 0.3:
            folder.delete(name)
            return
        content = folder.read(name)
        start, size = len(content) // 4, min(4096, len(content) // 2)
        folder.write(name, content[:start] + bytes(size) + content[start + size :])

    def _outage(self, proxy: Proxy) -> None:
        proxy.fail(self.rng.choice(["503", "refused"]))
        if held := self.trial.gate.held():  # One request goes on into the outage.
            self.trial.gate.close_at(Moment(held.stage, held.request + 1))
            self.trial.go_on()
        time.sleep(self.rng.uniform(*OUTAGE_SECONDS))
        proxy.recover()

    def _fill_disk(self) -> None:
        """The command must say so and stop, unless it has nothing more to write."""
        trial, ballast = self.trial, self.trial.site.folder / "disk" / "ballast"

        def fill() -> bool:
            try:
                with ballast.open("ab", buffering=0) as file:
                    while True:
                        file.write(bytes(2**16))
            except OSError as error:
                return error.errno == errno.ENOSPC

        said = len(trial.said())
        fill()
        trial.gate.open()
        driver = trial.go_on()
        while driver.poll() is None and fill():
            time.sleep(0.02)
        if trial.ends(0, 1) and "No space left on device" not in trial.said()[said:]:
            raise SystemExit(f"A full disk was not reported:\n{trial.said()[said:]}")
        ballast.unlink()
