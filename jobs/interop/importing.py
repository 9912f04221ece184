"""From a `transformers` model's folder to one of ours. M2M-100 and NLLB take gigabytes, so they are converted once."""

import hashlib
import json
import logging
import shutil
from pathlib import Path

import safetensors.torch

from model.description import CONFIG, WEIGHTS
from model.errors import UserError
from model.folder import files_beside_weights
from pipeline.sources.downloads import cache_folder
from pipeline.storage.atomic import atomic_write, clear_partials

from .foreign import read_config
from .m2m.importing import read_m2m
from .marian.importing import read_marian

log = logging.getLogger("raymt")

CONVERSION = 1  # Raise it when a conversion's result changes.


def import_model(folder: Path, out: Path, may_cache: bool = True) -> Path:
    """The converted model's folder: `out`, or one in the cache."""
    if read_config(folder)["model_type"] == "marian" or not may_cache:
        return _convert(folder, out)
    files = sorted(path for path in folder.iterdir() if path.is_file())
    stamps = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    of_folder = cache_folder() / "imported" / _digest(str(folder.resolve()))
    cached = of_folder / _digest([CONVERSION, stamps])
    if not (cached / CONFIG).exists():
        log.info(f"Converting {folder}, once, into {cached}.")
        for outdated in of_folder.glob("[!.]*"):
            if not (outdated == cached and (cached / CONFIG).exists()):  # Another process may just have written it.
                shutil.rmtree(outdated, ignore_errors=True)
        _convert(folder, cached)
    return cached


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _convert(folder: Path, out: Path) -> Path:
    theirs = read_config(folder)
    read = read_marian if theirs["model_type"] == "marian" else read_m2m
    config, weights, tokenizer, notes = read(folder, theirs)
    try:
        clear_partials(out)
        with atomic_write(out) as partial:
            partial.mkdir(parents=True)
            # Stored runs know a model by the digest of its converted weights, which a checksum would change.
            safetensors.torch.save_file(weights, partial / WEIGHTS)
            for name, content in files_beside_weights(config, tokenizer, notes).items():
                (partial / name).write_bytes(content)
    except (OSError, safetensors.SafetensorError) as error:
        if not (out / CONFIG).exists():  # Or else another process was faster.
            raise UserError(
                f"Cannot write the converted model to {out} ({error}). Check the free space and the permissions,"
                " or set RAYMT_CACHE and TMPDIR to other folders."
            ) from error
    return out
