"""The digests by which one model folder is told from another."""

import hashlib
from pathlib import Path

from .description import WEIGHTS
from .text.glossary import GLOSSARY


def weights_digest(folder: Path) -> str:
    with (folder / WEIGHTS).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def glossary_digest(folder: Path) -> str | None:
    return hashlib.sha256((folder / GLOSSARY).read_bytes()).hexdigest() if (folder / GLOSSARY).is_file() else None
