"""The ways to name a model: a folder, a storage URI, an MLflow URI, a name on the Hugging Face hub, or an endpoint."""

import os
import re
from pathlib import Path

from pipeline.storage.addresses import public, without_secrets

REGISTRY, HUB = ("models:/", "runs:/"), "hf:"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def is_endpoint(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def anchored_model(location: str, folder: Path) -> str:
    """A folder's absolute path. OWNER/NAME is on the hub, unless OWNER is here."""
    if not location or "://" in location or location.startswith((*REGISTRY, HUB)):
        return location
    if _HUB_NAME.fullmatch(location) and not (folder / location.partition("/")[0]).exists():
        return HUB + location
    return os.path.abspath(folder / os.path.expanduser(location))


def recorded_name(location: str) -> str:
    """As a run's lineage has it."""
    return without_secrets(public(location))
