"""What a registered model carries so that it loads anywhere: a renamed copy of `model/`, and its requirements."""

import hashlib
import shutil
from importlib.metadata import version
from pathlib import Path

import model

REQUIREMENTS = ("mlflow", "numpy", "pandas", "safetensors", "sentencepiece", "sentencex", "torch")


def copy_package(into: Path) -> Path:
    """Named after its content, so it collides neither with a user's `model` nor with another version's code."""
    sources = sorted(Path(model.__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(path.name.encode() + path.read_bytes() for path in sources)).hexdigest()
    package = into / f"raymt_model_{digest[:12]}"
    package.mkdir()
    for path in sources:
        shutil.copyfile(path, package / path.name)
    return package


def requirements() -> list[str]:
    """Without a local tag such as torch's +cpu, which pip could not find."""
    return [f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS]
