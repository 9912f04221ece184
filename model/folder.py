"""The model folder: config.json, model.safetensors and tokenizer.model."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from .config import ModelConfig
from .errors import UserError, check_format
from .text.tokenizer import SOURCE_TOKENIZER, TOKENIZER, Tokenizer
from .transformer import Transformer

FORMAT_VERSION = 1
WEIGHTS, CONFIG = "model.safetensors", "config.json"


def folder_files(
    config: ModelConfig, weights: Mapping[str, Tensor], tokenizer: Tokenizer, notes: Mapping[str, object]
) -> dict[str, bytes]:
    """The folder's files in the order to write them: config.json, which marks it complete, comes last."""
    description = {"format_version": FORMAT_VERSION, "model": asdict(config), **notes}
    description["tokenizers"] = list(tokenizer.files)
    return {
        WEIGHTS: safetensors.torch.save(dict(weights)),
        **tokenizer.files,
        CONFIG: (json.dumps(description, indent=1) + "\n").encode(),
    }


def build_model(config: ModelConfig, weights: Mapping[str, Tensor]) -> Transformer:
    with torch.random.fork_rng(devices=[]):  # Loading a model must not use up the caller's random numbers.
        model = Transformer(config)
    model.load_state_dict(weights)
    return model.eval()


def load_folder(folder: Path) -> tuple[Transformer, Tokenizer, tuple[str, str]]:
    """The model on the CPU, its tokenizer, and its source and target languages."""
    for name in (CONFIG, WEIGHTS, TOKENIZER):
        if not (folder / name).is_file():
            raise UserError(f"{folder} is not a model folder: it has no {name}. A run leaves one in runs/NAME/model.")
    try:
        description = json.loads((folder / CONFIG).read_bytes())
        check_format(description, FORMAT_VERSION, folder / CONFIG)
        model = build_model(ModelConfig(**description["model"]), safetensors.torch.load_file(folder / WEIGHTS))
        source, target = description["languages"]
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError, safetensors.SafetensorError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(f"The model in {folder} is damaged ({reason}). Copy the folder again.") from error
    if SOURCE_TOKENIZER in description.get("tokenizers", []) and not (folder / SOURCE_TOKENIZER).is_file():
        raise UserError(f"The model in {folder} has lost its {SOURCE_TOKENIZER}. Copy the folder again.")
    return model, Tokenizer.load(folder), (source, target)
