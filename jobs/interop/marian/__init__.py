"""Marian models, such as OPUS-MT's, in the format of Hugging Face `transformers`."""

import json
from pathlib import Path


def is_foreign(folder: Path) -> bool:
    """Whether `transformers` wrote the folder's config.json."""
    try:
        return "model_type" in json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError, TypeError):
        return False
