"""The time that the demo spends outside training, and the wait for `raymt translate`'s first line, against a commit.

python -m benchmarks.start_up [--against 07ca2e7] [--rounds 3] [--model FOLDER] [KEY=VALUE ...]

The commit and the working tree take turns. Both are copied and compiled first, and each demo starts in an empty folder.
Both translate with the model of the commit's demo, or with --model, which the commit must be able to read.
"""

import argparse
import compileall
import io
import json
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jobs.ray.session import PROJECT

from .processes import RAYMT

PACKAGES = ("jobs", "model", "pipeline")
OURS = "working tree"
TRANSLATIONS_A_ROUND = 3


def copy_code(commit: str | None, into: Path) -> Path:
    """Of the working tree, without a commit."""
    if commit:
        archive = subprocess.check_output(["git", "archive", commit, *PACKAGES], cwd=PROJECT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(into, filter="data")
    else:
        for package in PACKAGES:
            shutil.copytree(PROJECT / package, into / package)
    compileall.compile_dir(into, quiet=1)
    return into


def environment(code: Path) -> dict[str, str]:
    unwanted = ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "RAYMT_RUNS")
    return {name: value for name, value in os.environ.items() if name not in unwanted} | {"PYTHONPATH": str(code)}


def time_demo(code: Path, folder: Path, overrides: Sequence[str]) -> dict[str, float]:
    folder.mkdir()
    start = time.monotonic()
    command = [*RAYMT, "run", "demo", *overrides]
    result = subprocess.run(command, cwd=folder, env=environment(code), capture_output=True, text=True)
    seconds = time.monotonic() - start
    if result.returncode:
        sys.exit(result.stderr)
    training = json.loads((folder / "runs/demo/report.json").read_bytes())["training_seconds"]
    return {"The demo": seconds, "The demo outside training": seconds - training}


def time_first_line(code: Path, model: Path) -> float:
    start = time.monotonic()
    command = [*RAYMT, "translate", str(model)]
    with subprocess.Popen(command, env=environment(code), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        process.stdin.write(b"The cow sees five geese.\n")
        process.stdin.flush()
        if not process.stdout.readline():
            sys.exit(f"The code in {code} translated nothing.")
        return time.monotonic() - start


def table(seconds: Mapping[str, Mapping[str, list[float]]], commit: str) -> Iterator[str]:
    yield f"| Seconds: median (range) | {commit} | {OURS} | Share |"
    yield "| --- | --- | --- | --- |"
    for title, by_code in seconds.items():
        theirs, ours = by_code[commit], by_code[OURS]
        cells = (f"{statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})" for each in (theirs, ours))
        yield f"| {title} | {' | '.join(cells)} | {statistics.median(ours) / statistics.median(theirs):.0%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", default="07ca2e7")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--model", type=Path)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_args()
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        codes = {options.against: copy_code(options.against, root / "theirs"), OURS: copy_code(None, root / "ours")}
        for number in range(options.rounds):
            for name, code in codes.items():
                for title, taken in time_demo(code, root / f"{code.name}-{number}", options.overrides).items():
                    seconds[title][name].append(taken)
                    print(f"{title}, {name}: {taken:.1f} s", file=sys.stderr)
        model = options.model or root / "theirs-0/runs/demo/model"
        for _ in range(TRANSLATIONS_A_ROUND * options.rounds):
            for name, code in codes.items():
                seconds["The first line of `translate`"][name].append(time_first_line(code, model))
    print(*table(seconds, options.against), sep="\n")


if __name__ == "__main__":
    main()
