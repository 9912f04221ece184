"""Every GPU check and figure, within 8 minutes on one card. Without a GPU, the rehearsal.

    python -m benchmarks.gpu [--json]

It needs PyTorch, NumPy and pytest; `transformers` or Eole for the peer; and pyarrow for the part `batching`.
Each part runs in a process of its own. One that fails or runs out of time keeps what it had found, and the rest go on.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from .parts import ON_A_GPU, PARTS, REHEARSAL
from .workload import Figures

ROOT = Path(__file__).resolve().parents[2]


def run_part(name: str, small: bool, seconds: float) -> tuple[list[Figures], str | None]:
    """What it found, and why it did not finish, if it did not."""
    command = [sys.executable, "-m", f"{__package__}.parts", name, "small" if small else "full"]
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, timeout=seconds)
        output = done.stdout
        said = done.stderr.decode(errors="replace").strip().splitlines() or [f"exit status {done.returncode}"]
        failure = said[-1] if done.returncode else None
    except subprocess.TimeoutExpired as late:
        output, failure = late.stdout or b"", f"stopped after {seconds:.0f} s"
    return [json.loads(line) for line in output.splitlines() if line.startswith(b'{"')], failure


def run_parts(names: Sequence[str], small: bool, minutes: float) -> dict[str, Any]:
    """Time that a part leaves goes to those after it."""
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    report: dict[str, Any] = {"device": device, "torch": torch.__version__, "failures": {}}
    deadline = time.monotonic() + 60 * minutes
    for index, name in enumerate(names):
        share = PARTS[name].weight / sum(PARTS[later].weight for later in names[index:])
        print(f"Running {name}", file=sys.stderr, flush=True)
        found, failure = run_part(name, small, share * (deadline - time.monotonic()))
        for figures in found:
            report |= figures
        if failure:
            report["failures"][name] = failure
    return report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only", nargs="+", choices=PARTS)
    parser.add_argument("--small", action="store_true", help="toy sizes, at which every part runs on a CPU too")
    parser.add_argument("--minutes", type=float, default=7.8)
    args = parser.parse_args()
    names = args.only or list(ON_A_GPU if torch.cuda.is_available() else REHEARSAL)
    report = run_parts(names, args.small, args.minutes)
    if args.json:
        print(json.dumps(report, indent=1))
    else:
        print("\n".join(f"{key}: {value}" for key, value in report.items()))
    sys.exit(bool(report["failures"]))


if __name__ == "__main__":
    main()
