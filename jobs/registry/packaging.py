"""What a registered model carries so that it loads anywhere: a renamed copy of `model/`, and its requirements."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import model

REQUIREMENTS = (
    *("babel", "langcodes", "language-data", "markdown-it-py", "mlflow", "numpy", "pandas", "regex"),
    *("safetensors", "sentencepiece", "sentencex", "torch", "unicode-rbnf"),
)


def _sources(root: Path) -> dict[str, bytes]:
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in sorted(root.rglob("*.py"))}


def package_name(root: Path) -> str:
    """After its content, so it collides neither with a user's `model` nor with another version's code."""
    digest = hashlib.sha256(b"".join(name.encode() + content for name, content in _sources(root).items()))
    return f"raymt_model_{digest.hexdigest()[:12]}"


def copy_package(into: Path) -> Path:
    root = Path(model.__file__).parent
    package = into / package_name(root)
    for name, content in _sources(root).items():
        (package / name).parent.mkdir(parents=True, exist_ok=True)
        (package / name).write_bytes(content)
    return package


def requirements() -> list[str]:
    """Without a local tag such as torch's +cpu, which pip could not find."""
    return [f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS]
