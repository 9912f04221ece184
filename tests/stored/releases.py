"""The folders that the releases wrote, and what each release did with its own. `write_release.py` adds one."""

import json
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
FIRST, SECOND = "07ca2e7", "29f3362"
RECORDED = {path.stem: json.loads(path.read_bytes()) for path in sorted(HERE.glob("*.json"))}


def unpack(release, folder):
    with tarfile.open(HERE / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
