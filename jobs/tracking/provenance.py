"""What made a run: the commit of the user's folder, and the version of raymt."""

import os
import subprocess
from pathlib import Path

from pipeline.storage.uploads import is_uploaded

from ..version import VERSION
from .store import STARTED_IN

RAYMT = Path(__file__).resolve().parents[2]


def users_commit() -> str | None:
    """`ray job submit` uploads no .git, so RAYMT_COMMIT can say it. raymt's own checkout is not the user's work."""
    if given := os.environ.get("RAYMT_COMMIT"):
        return given
    if is_uploaded(str(STARTED_IN)) or _git(STARTED_IN, "--show-toplevel") == str(RAYMT):
        return None
    return _git(STARTED_IN, "HEAD")


def raymt_version() -> str:
    """Such as 0.1.0, or 0.1.0+COMMIT in a checkout."""
    commit = _git(RAYMT, "HEAD") if (RAYMT / ".git").exists() else None
    return f"{VERSION}+{commit}" if commit else VERSION


def provenance_tags(commit_tag: str) -> dict[str, str]:
    commit = users_commit()
    return {"raymt.version": raymt_version()} | ({commit_tag: commit} if commit else {})


def _git(folder: Path, question: str) -> str | None:
    """None without git, or outside a repository."""
    try:
        answer = subprocess.check_output(["git", "rev-parse", question], cwd=folder, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(answer).strip()
