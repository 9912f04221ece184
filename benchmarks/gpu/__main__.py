"""Does raymt work on this card? Six parts say so within 9 minutes. Without a GPU they run on the CPU, at a small size.

    python -m benchmarks.gpu

Each part has a process of its own. One that fails or runs out of time keeps what it had found, and the rest go on.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from textwrap import shorten
from time import monotonic, sleep
from typing import IO, Any

import psutil
import torch

from pipeline.storage.atomic import atomic_write

from . import corpus
from .findings import Finding, check
from .parts import ACCEPTANCE, PARTS, PEERS, ROOT
from .workload import SIZES

POLL_SECONDS, GRACE_SECONDS = 0.2, 2


@dataclass
class Result:
    """Of one part. A check holds why it failed, or None."""

    seconds: float = 0.0
    checks: dict[str, str | None] = field(default_factory=dict)
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def failures(self) -> dict[str, str]:
        return {name: failure for name, failure in self.checks.items() if failure}


class Report:
    """Shows each finding, and has it in the file before the next."""

    def __init__(self, path: Path, size: str) -> None:
        self.path, self.size = path, size
        self.device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
        self.parts: dict[str, Result] = {}
        self.passed: bool | None = None  # Until the end.

    def add(self, finding: Finding) -> None:
        """To the latest part."""
        kind, name, value = finding
        result = [*self.parts.values()][-1]
        if kind == "check":
            result.checks[name] = value
            print(f"  FAILED  {name}: {value}" if value else f"  ok      {name}", flush=True)
        else:
            result.figures[name] = value
            print(f"          {name}: {shorten(json.dumps(value), 140)}", flush=True)
        self.save()

    def save(self) -> None:
        parts = {name: asdict(result) for name, result in self.parts.items()}
        content = {"passed": self.passed, "device": self.device, "size": self.size, "parts": parts}
        with atomic_write(self.path) as partial:
            partial.write_text(json.dumps(content, indent=1))

    def verdict(self) -> str:
        lines = [f"\n{'Part':<12}{'Seconds':>8}  {'Checks':<10}Verdict"]
        for name, result in self.parts.items():
            count = f"{len(result.checks) - len(result.failures)} of {len(result.checks)}"
            verdict = f"FAILED: {shorten('; '.join(result.failures), 80)}" if result.failures else "ok"
            lines.append(f"{name:<12}{result.seconds:>8.0f}  {count:<10}{verdict}")
        where = "the CPU, which says nothing of a card: PyTorch sees no GPU" if self.device == "CPU" else self.device
        lines.append(f"\n{'Passed' if self.passed else 'FAILED'} at the {self.size} size on {where}.")
        return "\n".join([*lines, f"The report and the log are in {self.path.parent}"])


def end_with_children(process: subprocess.Popen[bytes]) -> None:
    """Ray's processes leave the group. They get a moment to see that their run is gone, and to clean up."""
    children = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for survivor in psutil.wait_procs(children, GRACE_SECONDS)[1]:
        with suppress(psutil.NoSuchProcess):
            survivor.kill()


def run_part(command: Sequence[str], seconds: float, log: IO[bytes], found: Callable[[Finding], None]) -> None:
    """The command gets one more argument: the file for its findings, a line of JSON each."""
    deadline = monotonic() + seconds
    with tempfile.NamedTemporaryFile("r") as findings:
        process = subprocess.Popen(
            [*command, findings.name], cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        )
        try:
            unread, ended = "", False
            while not ended:
                sleep(POLL_SECONDS)
                status = process.poll()
                ended = status is not None or monotonic() > deadline
                *lines, unread = (unread + findings.read()).split("\n")
                for line in lines:
                    found(Finding(*json.loads(line)))
        finally:
            end_with_children(process)
    failure = f"stopped after {seconds:.0f} s" if status is None else f"exit status {status}; see the log"
    found(check("ends in time, without a crash", status == 0, failure))


def run_parts(names: Sequence[str], work: Path, deadline: float, report: Report) -> None:
    """Time that a part leaves goes to those after it."""
    with (report.path.parent / "log.txt").open("wb", buffering=0) as log:
        for index, name in enumerate(names):
            began, result = monotonic(), Result()
            report.parts[name] = result
            print(name, flush=True)
            log.write(f"\n=== {name}\n".encode())
            share = PARTS[name].weight / sum(PARTS[later].weight for later in names[index:])
            command = [sys.executable, "-u", "-m", f"{__package__}.parts", name, report.size, str(work)]
            run_part(command, share * max(0, deadline - began), log, report.add)
            result.seconds = round(monotonic() - began, 1)
    report.passed = not any(result.failures for result in report.parts.values())
    report.save()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"), help="the folder for report.json and log.txt")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", nargs="+", choices=PARTS)
    choice.add_argument("--peers", action="store_true", help="compare with Eole or transformers instead")
    parser.add_argument("--corpus", nargs=2, type=Path, metavar=("SOURCE", "TARGET"), help="plain line-aligned text")
    parser.add_argument("--small", action="store_true", help="toy sizes on a GPU too")
    parser.add_argument("--minutes", type=float, default=8.7, help="for all parts together")
    args = parser.parse_args()
    wanted = args.only or (PEERS if args.peers else ACCEPTANCE)
    if "translate" in wanted and "run" not in wanted:
        parser.error("translate needs the model that run trains. Name both.")
    size = "full" if torch.cuda.is_available() and not args.small else "small"

    deadline = monotonic() + 60 * args.minutes
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the running part is ended too.
    with tempfile.TemporaryDirectory(prefix="raymt-gpu-") as work:
        try:
            args.out.mkdir(parents=True, exist_ok=True)
            report = Report(args.out / "report.json", size)
            report.save()
            corpus.write(Path(work), SIZES[size], args.corpus)
        except OSError as error:
            parser.error(str(error))
        try:
            run_parts([name for name in PARTS if name in wanted], Path(work), deadline, report)
        except KeyboardInterrupt:
            sys.exit(f"Stopped. What was found is in {report.path}")
    print(report.verdict())
    sys.exit(0 if report.passed else 1)


if __name__ == "__main__":
    main()
