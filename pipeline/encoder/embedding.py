"""Sentences as unit vectors, by sentence-transformers. A process loads the model when it first needs it, and once."""

import gc
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from model.errors import UserError, last_line
from pipeline.corpus import Encoder

Vectors = NDArray[np.float32]  # [texts, dimensions]

# A batch is padded to its longest sentence, which costs a CPU more than small batches do.
BATCH_SIZES = {"cpu": 16, "cuda": 128}


def require_extra() -> None:
    if not find_spec("sentence_transformers"):
        raise UserError(
            "data.encoder needs sentence-transformers, on every machine."
            " In raymt's folder, run: pip install '.[encoder]'"
        )


def folder_digest(folder: Path) -> str:
    """Of all its files but the hidden ones, where git and the hub's client keep their records."""
    digest = xxhash.xxh3_128()
    names = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    try:
        for name in names:
            if not any(part.startswith(".") for part in name.parts):
                digest.update(name.as_posix().encode())
                with (folder / name).open("rb") as file:
                    while block := file.read(2**20):
                        digest.update(block)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename} of data.encoder: {error.strerror}. Check it.") from error
    return digest.hexdigest()


def embed(encoder: Encoder, texts: Sequence[str]) -> Vectors:
    """Of at least one text. The model reads only the start of a long one."""
    model = _model(encoder)
    rows = {text: row for row, text in enumerate(dict.fromkeys(texts))}
    batch_size = BATCH_SIZES[model.device.type]
    vectors = model.encode(list(rows), batch_size=batch_size, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(vectors, np.float32)[[rows[text] for text in texts]]


def similarities(encoder: Encoder, sources: Sequence[str], targets: Sequence[str]) -> NDArray[np.float64]:
    """The cosine of each pair."""
    vectors = embed(encoder, [*sources, *targets]).astype(np.float64)
    return np.clip((vectors[: len(sources)] * vectors[len(sources) :]).sum(axis=1), -1, 1)


def unload() -> None:
    """For a process that goes on to other work."""
    if _model.cache_info().currsize:
        import torch

        _model.cache_clear()
        gc.collect()
        torch.cuda.empty_cache()


@lru_cache(maxsize=1)
def _model(encoder: Encoder) -> Any:
    require_extra()
    if encoder.is_folder and folder_digest(Path(encoder.name)) != encoder.version:
        raise UserError(
            f"A worker lacks data.encoder, {encoder.name}, or has other files there."
            " Put it in a folder that all nodes share, or name a model on the hub."
        )
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    from model.hardware import best_device

    disable_progress_bar()
    try:
        return SentenceTransformer(
            encoder.name,
            revision=None if encoder.is_folder else encoder.version,
            device=str(best_device()),
            trust_remote_code=False,
            model_kwargs={"dtype": torch.float32},
        )
    except Exception as error:  # The errors of the hub, of the weights' formats and of the libraries share no base.
        raise UserError(
            f"Cannot load data.encoder, {encoder.name} ({last_line(error)})."
            " Name a model for sentence-transformers that every node can reach."
        ) from error
