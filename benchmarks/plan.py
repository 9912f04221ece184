"""`raymt plan` beside the real run's time and memory, and its own time on a large corpus.

    python -m benchmarks.plan [demo multi30k tatoeba-zh-en] [--pairs 4500000] [--set KEY=VALUE ...]

Memory is the peak of the summed PSS. The large corpus repeats the demo's sentences, four to a line, into distinct
pairs; --pairs 0 leaves it out. Needs an otherwise idle Linux machine, and 2 GB of temporary disk.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from jobs.ray.session import PROJECT
from pipeline.synthetic.grammar import generate

from .prepare_runs import write_corpus, write_recipe
from .processes import RAYMT, memory_of

SAMPLE_SECONDS = 2.0  # Reading the PSS takes processor time from the run.
SENTENCES_A_LINE = 4  # About as long as news.


def _environment(folder: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(PROJECT), "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db"}


def planned(arguments: Sequence[str], folder: Path) -> tuple[dict[str, Any], float]:
    began = time.perf_counter()
    printed = subprocess.check_output([*RAYMT, "plan", *arguments, "--json"], env=_environment(folder))
    return json.loads(printed), time.perf_counter() - began


def real_run(arguments: Sequence[str], folder: Path) -> tuple[float, int]:
    """Its seconds and its memory."""
    began, memory = time.perf_counter(), 0
    command = [*RAYMT, "run", *arguments, "--out", str(folder / "out")]
    with subprocess.Popen(command, env=_environment(folder), stdout=sys.stderr) as driver:
        while driver.poll() is None:
            memory = max(memory, memory_of(psutil.Process(driver.pid)))
            with suppress(subprocess.TimeoutExpired):
                driver.wait(SAMPLE_SECONDS)
    if driver.returncode:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return time.perf_counter() - began, memory


def compare(arguments: Sequence[str], folder: Path) -> None:
    plan, planning = planned(arguments, folder)
    seconds, memory = real_run(arguments, folder)
    report = json.loads((folder / "out" / "report.json").read_bytes())
    rows = {
        "Seconds": (plan["seconds"], seconds),
        "Memory, GB": (plan["memory_bytes"] / 1e9, memory / 1e9),
        **{f"  {stage}, seconds": (plan["stage_seconds"][stage], real) for stage, real in report["seconds"].items()},
        "  Target tokens a second": (plan["tokens_per_second"], report["target_tokens"] / report["training_seconds"]),
    }
    print(f"\n{arguments[0]}, planned in {planning:.0f} s\n{'':<26}{'Plan':>10}{'Run':>10}{'Ratio':>8}")
    for name, (expected, real) in rows.items():
        print(f"{name:<26}{expected:>10,.2f}{real:>10,.2f}{expected / max(real, 0.1):>8.2f}", flush=True)


def plan_large(pairs: int, settings: Sequence[str], folder: Path) -> None:
    sentences = generate()["train"]
    lines = [sentences[start : start + SENTENCES_A_LINE] for start in range(len(sentences))]
    base = [(" ".join(source for source, _ in line), " ".join(target for _, target in line)) for line in lines]
    for layout in ("plain", "gzip"):
        write_corpus(base, pairs, folder / layout, compressed=layout == "gzip")
        write_recipe(folder, layout)
        plan, seconds = planned([str(folder / "recipe.yaml"), *settings], folder)
        print(
            f"{pairs:,} pairs in {layout} files: planned in {seconds:.0f} s, as {plan['pairs_read']:,} pairs"
            f" and {plan['parameters']:,} parameters.",
            flush=True,
        )
        shutil.rmtree(folder / layout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipes", nargs="*", default=["demo", "multi30k", "tatoeba-zh-en"], help="or `none`")
    parser.add_argument("--pairs", type=int, default=4_500_000)
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE", help="for every recipe")
    args = parser.parse_args()
    for recipe in [] if args.recipes == ["none"] else args.recipes:
        with tempfile.TemporaryDirectory() as scratch:
            compare([recipe, *args.set], Path(scratch))
    if args.pairs:
        with tempfile.TemporaryDirectory() as scratch:
            plan_large(args.pairs, args.set, Path(scratch))


if __name__ == "__main__":
    main()
