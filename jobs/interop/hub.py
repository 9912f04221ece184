"""Fetching hf:NAME or hf:NAME@REVISION into the hub's own cache. No code is fetched."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from model.errors import UserError

from ..recipes.model_names import HUB

log = logging.getLogger("raymt")

SETTINGS_FILES = ["*.json", "*.model", "*.spm", "*.txt"]
SAFE_WEIGHTS, PICKLED_WEIGHTS = "model*.safetensors", "pytorch_model*.bin"


def fetch_config(location: str) -> Path:
    """The folder that holds it, which is named after the commit."""
    name, _, revision = location.removeprefix(HUB).partition("@")
    with _naming_failure(name):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(name, "config.json", revision=revision or None)).parent


def pinned_revision(location: str) -> str:
    """With the commit that its name means now."""
    return f"{location.partition('@')[0]}@{fetch_config(location).name}"


def fetch_outside(location: str, folder: Path) -> None:
    """From the config's commit. Pickled weights are taken only where there are no others."""
    name, _, _ = location.removeprefix(HUB).partition("@")
    log.info(f"Fetching {name} from the Hugging Face hub, unless it is cached.")
    with _naming_failure(name):
        from huggingface_hub import snapshot_download

        for patterns in ([*SETTINGS_FILES, SAFE_WEIGHTS], [PICKLED_WEIGHTS]):
            snapshot_download(name, revision=folder.name, allow_patterns=patterns, ignore_patterns=["*/*"])
            if any(folder.glob(SAFE_WEIGHTS)):
                return


def fetch_imported(location: str) -> Path:
    """The folder of a Marian, M2M-100 or NLLB model, with only the files that importing reads."""
    folder = fetch_config(location)  # First, since it sets what the hub's client reads when it is imported.
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError

    from .foreign import WEIGHT_FILES, read_config, tokenizer_settings, weight_files  # It imports PyTorch.
    from .m2m.vocabulary import TOKENIZER_FILES
    from .marian.vocabulary import target_table

    name, _, _ = location.removeprefix(HUB).partition("@")
    log.info(f"Fetching {name} from the Hugging Face hub, unless it is cached.")

    def fetch(file: str) -> None:
        # The cache also records that a commit lacks a file. Asking again would stall without a network.
        if try_to_load_from_cache(name, file, revision=folder.name) is None:
            hf_hub_download(name, file, revision=folder.name)

    with _naming_failure(name):
        config = read_config(folder)  # Refuses other models early.
        fetch("tokenizer_config.json")
        if config["model_type"] == "marian":
            for file in ("source.spm", "target.spm", "vocab.json", target_table(tokenizer_settings(folder))):
                fetch(file)
        else:
            for file in TOKENIZER_FILES:  # No model has them all.
                with suppress(RemoteEntryNotFoundError, LocalEntryNotFoundError):
                    fetch(file)
        for file in WEIGHT_FILES:
            if not any((folder / other).exists() for other in WEIGHT_FILES):
                with suppress(RemoteEntryNotFoundError):
                    fetch(file)
        if any((folder / file).exists() for file in WEIGHT_FILES):
            for shard in weight_files(folder):
                fetch(shard.name)
    return folder


@contextmanager
def _naming_failure(name: str) -> Iterator[None]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # The hub's errors and those of its HTTP client share no base.
        reason = " ".join(str(error).split())[:200]
        raise UserError(
            f"Cannot fetch {name} from the hub ({reason}). Check the name and the network, or give a folder."
        ) from error
