"""The parts, in their order. Run as a module, this does one."""

import json
import os
import pkgutil
import sys
import time
import traceback
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import torch

from model.errors import describe_error

from .findings import Findings, check
from .tape import capture_on_tape
from .workload import SIZES

ROOT = Path(__file__).resolve().parents[2]


class Part(NamedTuple):
    function: str  # Only its own process imports it, so a missing library fails no other part.
    weight: int  # Its share of the time: about the seconds that it may take on a card.


PARTS = {
    "build": Part("building:build", 40),
    "kernels": Part("kernels:run_tests", 90),
    "steps": Part("steps:hold_to_eager", 90),
    "speed": Part("speed:time_and_profile", 70),
    "run": Part("whole_run:stop_and_resume", 190),
    "translate": Part("translating:translate", 45),
    "peer-search": Part("peers:time_searches", 100),
    "peer-base": Part("peers:time_base", 120),
    "peer-big": Part("peers:time_big", 120),
}
ACCEPTANCE = ["build", "kernels", "steps", "speed", "run", "translate"]
PEERS = ["build", "speed", "peer-search", "peer-base", "peer-big"]


def stand_in_for_a_gpu() -> None:
    """For the rest of the process: Triton's interpreter, and tapes in place of graphs."""
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when it is imported.
    for module in ("model.cuda.step", "model.search.captured"):
        patch(f"{module}.capture_for", lambda _: capture_on_tape).start()


def findings_of(name: str, size: str, work: Path) -> Findings:
    os.environ.pop("TRITON_INTERPRET", None)
    try:
        if name != "build" and not torch.cuda.is_available():
            stand_in_for_a_gpu()
        yield from pkgutil.resolve_name(f"{__package__}.{PARTS[name].function}")(SIZES[size], work)
    except Exception as error:
        traceback.print_exc()
        yield check("raises no error", False, describe_error(error))


def main(name: str, size: str, work: str, findings: str) -> None:
    began = time.monotonic()
    with open(findings, "a") as file:
        for finding in findings_of(name, size, Path(work)):
            print(json.dumps(finding), file=file, flush=True)
            print(f"After {time.monotonic() - began:.0f} s: {finding.name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
