"""The first release's code, and runs as it left them."""

import json
import subprocess
from pathlib import Path

import pytest
from commands import ROOT
from quick_runs import stored

RELEASE = "07ca2e7"
LATER_SETTINGS = ("train.augment", "train.temperature")


def unpack_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {RELEASE}")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def make_first_edition(out):
    state = stored(f"{out}/run.json")
    del state["edition"]
    if "training" in state:
        state["training"] = {key: value for key, value in state["training"].items() if key not in LATER_SETTINGS}
    Path(out, "run.json").write_text(json.dumps(state))
