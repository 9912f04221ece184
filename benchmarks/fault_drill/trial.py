"""One command of the drill: starting it, bringing it to a moment, and what it left."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import psutil
from mlflow import MlflowClient

from jobs.ray.session import PROJECT
from jobs.runs.ownership import VARIATIONS
from jobs.runs.stage import Stage
from jobs.stages.sweep import AFTER_PREPARING
from jobs.training.checkpoints import Checkpoints
from pipeline.storage.folder import Folder

from ..services import MlflowServer, RayCluster, kill_tree, start, wait_until
from ..slow_s3 import BUCKET, Proxy, forwarding, s3_server
from .gate import Gate, Moment

EVERY = 25
TOY = [
    *("model.encoder_layers=1", "model.decoder_layers=1", "model.d_model=32", "model.d_ff=64", "model.dropout=0.1"),
    *("train.tokens_per_update=256", f"train.checkpoint_every={EVERY}", "train.precision=fp32", "train.workers=2"),
    *("average.choose=false", "data.valid=valid.tsv", "data.test={test: valid.tsv}"),
]
SWEEP = {"four-heads": {}, "two-heads": {"model.heads": 2}}
LONGEST_WAIT = 900


class Site(NamedTuple):
    """What the commands run against."""

    folder: Path
    s3: Proxy
    mlflow: Proxy
    cluster: RayCluster | None  # Without one, each command starts its private Ray.


@contextmanager
def site_in(folder: Path, with_cluster: bool) -> Iterator[Site]:
    (folder / "valid.tsv").write_text("The dog sees a cat.\tDer Hund sieht eine Katze.\n")
    with ExitStack() as stack:
        s3 = stack.enter_context(s3_server(folder))
        os.environ.update(s3.environment)  # For the cluster's nodes too.
        mlflow = stack.enter_context(forwarding(stack.enter_context(MlflowServer(folder)).port))
        yield Site(folder, s3, mlflow, stack.enter_context(RayCluster(folder / "cluster")) if with_cluster else None)


class Outcome(NamedTuple):
    weights: list[bytes]  # Of each variation, as are the curves.
    curves: list[list[tuple[int, float]]]
    runs: int
    versions: list[list[str]]  # The aliases of each.


class Trial:
    def __init__(self, name: str, site: Site, settings: Sequence[str], sweep: bool = False, s3: bool = False) -> None:
        self.name, self.site, self.sweep = name, site, sweep
        self.log, self.gate = site.folder / f"{name}.output", Gate(site.folder / f"{name}.gate")
        self.gate.folder.mkdir()
        out = f"s3://{BUCKET}/{name}" if s3 else str(site.folder / "disk" / name)
        past_the_proxy = f"?endpoint_override=127.0.0.1:{site.s3.behind}&scheme=http&region=us-east-1" if s3 else ""
        self.out = Folder.at(out + past_the_proxy)
        self.runs = [self.out / VARIATIONS / title for title in SWEEP] if sweep else [self.out]
        later = AFTER_PREPARING if sweep else list(Stage)[1:]
        self.stages = [(Stage.PREPARE, run) for run in self.runs]
        self.stages += [(stage, run) for run in self.runs for stage in later]
        recipe = site.folder / f"{name}.yaml"
        recipe.write_text(json.dumps({"extends": "demo"} | ({"variations": SWEEP} if sweep else {})))
        self.command = [sys.executable, "-m", "benchmarks.fault_drill.gate", str(self.gate.folder)]
        self.command += ["sweep" if sweep else "run", str(recipe), "--out", out, *TOY, *settings]
        if sweep:  # The gate holds only this process.
            self.command += ["--parallel", "1"]
        self.driver: psutil.Popen | None = None
        self.starts = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.driver:
            kill_tree(self.driver)

    def go_on(self) -> psutil.Popen:
        """Starts the command, or lets it pass the gate."""
        self.gate.release()
        if self.driver is None:
            environment = {**os.environ, "PYTHONPATH": str(PROJECT), "MLFLOW_TRACKING_URI": self.site.mlflow.uri}
            environment |= self.site.cluster.environment if self.site.cluster else {}
            self.driver = start(self.command, self.log, environment)
            self.starts += 1
        return self.driver

    def ends(self, *statuses: int) -> int:
        assert self.driver
        status, self.driver = self.driver.wait(LONGEST_WAIT), None
        self.gate.release()
        if status not in statuses or "Traceback" in self.said():
            raise SystemExit(f"{self.name} ended with {status}:\n{self.said()[-6000:]}")
        return int(status)

    def run_until(self, condition: Callable[[], object]) -> bool:
        """Or until it is held at the gate. False if the command finished first."""
        driver = self.driver or self.go_on()
        wait_until(lambda: self.gate.held() or condition() or driver.poll() is not None, LONGEST_WAIT, pause=0.1)
        if finished := driver.poll() is not None:
            self.ends(0)
        return not finished

    def hold_at(self, moment: Moment) -> Moment:
        """Where it is held: there, or at the next request after."""
        if (held := self.gate.held()) and held >= moment:
            return held
        self.gate.close_at(moment)
        self.go_on()
        while not (self.run_until(lambda: False) and (held := self.gate.held())):
            self.gate.close_at(Moment(moment.stage, 0))  # A stage that is repeated makes fewer requests.
        return held

    def said(self) -> str:
        return self.log.read_text(errors="replace")

    def finish(self) -> Outcome:
        self.gate.open()
        self.go_on()
        self.ends(0)
        client = MlflowClient(self.site.mlflow.uri)
        experiment = client.get_experiment_by_name(self.name)
        runs = client.search_runs([experiment.experiment_id] if experiment else [], order_by=["start_time"])
        histories = [client.get_metric_history(run.info.run_id, "train_loss") for run in runs]
        versions = client.search_model_versions(f"name = '{self.name}'")
        return Outcome(
            [run.read("model/model.safetensors") for run in self.runs],
            [sorted((point.step, point.value) for point in history) for history in histories if history],
            len(runs),
            [list(client.get_model_version(self.name, version.version).aliases) for version in versions],
        )


def newest_checkpoint(run: Folder) -> int:
    return max(Checkpoints(run).steps(), default=0)
