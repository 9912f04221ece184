"""The fault drill: real runs on a two-node Ray cluster, disturbed at seeded moments and compared with calm ones.

    unshare --map-root-user --mount python -m benchmarks.fault_drill

The mount namespace lets it make a small disk and fill it. It prints Markdown tables, and fails if any run differs.
"""

import argparse
import random
import subprocess
import tempfile
import traceback
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from jobs.runs.stage import Stage

from .faults import Disturber, Kind, seeded_faults
from .gate import Moment
from .trial import Outcome, Site, Trial, newest_checkpoint, site_in

STEPS, SWEEP_STEPS = 800, 200
LOCAL = [Kind.KILL, Kind.CTRL_C, Kind.DAMAGE, Kind.DAMAGE, Kind.MLFLOW, Kind.DISK]
REMOTE = [Kind.S3, Kind.S3, Kind.SIGINT_WRITING, Kind.SIGTERM_WRITING, Kind.MLFLOW, Kind.CTRL_C, Kind.DAMAGE]
# The faults of each command, by the number of its stage.
FAULTS = {
    "folder": dict.fromkeys(range(5), LOCAL) | {1: [*LOCAL, *[Kind.WORKER] * 4, *[Kind.NODE] * 2, Kind.KILL]},
    "s3": dict.fromkeys(range(5), REMOTE) | {1: [*REMOTE, Kind.WORKER], 4: [*REMOTE, Kind.KILL, *[Kind.MLFLOW] * 4]},
    "sweep": {
        0: [Kind.KILL, Kind.DISK, Kind.MLFLOW],
        1: [Kind.CTRL_C, Kind.DAMAGE, Kind.WORKER],
        2: [Kind.KILL, Kind.DAMAGE, Kind.MLFLOW],
        3: [Kind.CTRL_C, Kind.MLFLOW],
        4: [Kind.CTRL_C, Kind.MLFLOW],
        5: [Kind.KILL, Kind.DAMAGE],
        6: [Kind.DISK, Kind.DAMAGE, Kind.MLFLOW],
        7: [Kind.KILL, Kind.DAMAGE, Kind.MLFLOW],
    },
}
SHRINKING = ["model.dropout=0", "train.steps=50", "train.checkpoint_every=5", "train.tokens_per_update=4096"]

Tally = Counter[tuple[str, Kind]]  # By the column of the first table.


def compare(name: str, faults: int, outcome: Outcome, calm: Outcome, exact: bool) -> tuple[bool, list[object]]:
    """Whether it ended as the calm one did, and its row."""
    points, calm_points = ([point for curve in each.curves for point in curve] for each in (outcome, calm))
    one_curve = outcome.runs == calm.runs and [step for step, _ in points] == [step for step, _ in calm_points]
    gap = max(abs(ours - theirs) for (_, ours), (_, theirs) in zip(points, calm_points, strict=False))
    identical = outcome.weights == calm.weights
    passed = one_curve and outcome.versions == calm.versions and (identical and gap == 0 if exact else gap < 1e-3)
    weights = "bit-identical" if identical else "differ"
    return passed, [name, faults, weights, f"{gap:.1g}", "yes" if one_curve else "no", len(outcome.versions)]


class Drill:
    def __init__(self, site: Site, seed: int) -> None:
        self.site, self.seed = site, seed
        self.tally, self.while_writing = Tally(), 0
        self.results: list[tuple[bool, list[object]]] = []
        self._calm: dict[bool, tuple[Trial, Outcome]] = {}

    def attempt(self, name: str) -> None:
        """A run that fails does not cost the others their turn."""
        try:
            self.shrink() if name == "shrinking" else self.disturb(name)
        except (SystemExit, Exception):
            traceback.print_exc()
            self.results.append((False, [name, "failed"]))
            (self.site.folder / "disk" / "ballast").unlink(missing_ok=True)

    def disturb(self, name: str) -> None:
        sweep, rng = name == "sweep", random.Random(f"{self.seed} {name}")
        steps = SWEEP_STEPS if sweep else STEPS
        settings = [f"train.steps={steps}"]
        if sweep not in self._calm:
            with Trial(f"calm-{name}", self.site, settings, sweep) as calm:
                self._calm[sweep] = calm, calm.finish()
        calm, expected = self._calm[sweep]
        with Trial(name, self.site, settings, sweep, s3=name == "s3") as trial:
            disturber = Disturber(trial, calm, steps, rng)
            for fault in seeded_faults(FAULTS[name], rng):
                disturber.strike(fault)
            self.results.append(compare(name, disturber.done.total(), trial.finish(), expected, exact=True))
        for (stage, kind), count in disturber.done.items():
            self.tally["sweep" if sweep else stage, kind] += count
        self.while_writing += disturber.while_writing

    def shrink(self) -> None:
        """A node goes for good, and an elastic run goes on with one worker."""
        assert self.site.cluster
        with Trial("calm-shrinking", self.site, SHRINKING) as calm:
            expected = calm.finish()
        with Trial("shrinking", self.site, [*SHRINKING, "train.workers=[1,2]"]) as trial:
            trial.gate.close_at(Moment(2, 0))
            trial.run_until(lambda: newest_checkpoint(trial.out) >= 15)
            self.site.cluster.kill_node()
            passed, row = compare("shrinking", 1, trial.finish(), expected, exact=False)
        self.results.append((passed and all(f"Training on {count} " in trial.said() for count in (2, 1)), row))
        self.tally[Stage.TRAIN, Kind.NODE] += 1

    def report(self) -> None:
        columns = [*Stage, "sweep"]
        counts = [[kind, *(self.tally[column, kind] or "" for column in columns)] for kind in Kind]
        print_table(["Fault", *columns], counts)
        print(f"{self.tally.total()} faults; {self.while_writing} kills met a checkpoint half written.\n")
        header = ["Run", "Faults", "Weights", "Largest loss gap", "One MLflow curve", "Versions"]
        print_table(header, [row for _, row in self.results])


def print_table(header: Sequence[object], rows: Sequence[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(map(str, row))} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=[*FAULTS, "shrinking"], default=[*FAULTS, "shrinking"])
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="drill-")))
        (folder / "disk").mkdir()
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "drill", folder / "disk"]).returncode:
            raise SystemExit("Cannot make a small disk. Start the drill under `unshare --map-root-user --mount`.")
        stack.callback(subprocess.run, ["umount", "--lazy", str(folder / "disk")])
        drill = Drill(stack.enter_context(site_in(folder, with_cluster=True)), options.seed)
        stack.callback(drill.report)
        for name in options.only:
            drill.attempt(name)
    if not all(passed for passed, _ in drill.results):
        raise SystemExit("A disturbed run differs from the calm one.")


if __name__ == "__main__":
    main()
