"""Fetching a Marian model from the Hugging Face hub into the hub's own cache."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from model.errors import UserError

from .importing import WEIGHT_FILES, read_config
from .vocabulary import target_table, tokenizer_settings

log = logging.getLogger("raymt")


def download_marian(name: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    log.info(f"Fetching {name} from the Hugging Face hub, unless it is cached.")
    try:
        folder = Path(hf_hub_download(name, "config.json")).parent
        read_config(folder)  # Refuses other models early.

        def fetch(file: str) -> None:
            if not (folder / file).exists():
                hf_hub_download(name, file, revision=folder.name)  # The folder is named after the commit.

        for file in ("tokenizer_config.json", "source.spm", "target.spm", "vocab.json"):
            fetch(file)
        fetch(target_table(tokenizer_settings(folder)))
        for file in WEIGHT_FILES:
            if not any((folder / other).exists() for other in WEIGHT_FILES):
                with suppress(RemoteEntryNotFoundError):
                    fetch(file)
    except UserError:
        raise
    except Exception as error:  # The hub's errors and those of its HTTP client share no base.
        reason = " ".join(str(error).split())[:200]
        raise UserError(
            f"Cannot fetch {name} from the hub ({reason}). Check the name and the network, or give a folder."
        ) from error
    return folder
