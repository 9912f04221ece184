"""The model folder: config.json, model.safetensors and tokenizer.model."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from .config import ModelConfig
from .description import CONFIG, FORMAT_VERSION, WEIGHTS, DamagedModel, naming_damage, read_description
from .replacing import without_initialization
from .text.directions import Directions
from .text.tokenizer import OPTIONAL_FILES, TOKENIZER, Tokenizer
from .transformer import Transformer


def _checksum(weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _tokenizer_checksums(tokenizer: Tokenizer) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in tokenizer.all_files.items()}


def folder_files(
    config: ModelConfig,
    weights: Mapping[str, Tensor],
    tokenizer: Tokenizer,
    notes: Mapping[str, object],
    checksum: bool = True,
) -> dict[str, bytes]:
    """The folder's files in the order to write them: config.json, which marks it complete, comes last.

    The weights' `checksum` is in their own file's header, so whoever saves other weights there is not contradicted.
    """
    saved = safetensors.torch.save(dict(weights), {"sha256": _checksum(weights)} if checksum else None)
    return {WEIGHTS: saved, **files_beside_weights(config, tokenizer, notes)}


def files_beside_weights(config: ModelConfig, tokenizer: Tokenizer, notes: Mapping[str, object]) -> dict[str, bytes]:
    description = {"format_version": FORMAT_VERSION, "model": asdict(config), **notes}
    description |= {"tokenizers": list(tokenizer.all_files), "sha256": _tokenizer_checksums(tokenizer)}
    return {**tokenizer.all_files, CONFIG: (json.dumps(description, indent=1) + "\n").encode()}


def build_model(config: ModelConfig, weights: Mapping[str, Tensor]) -> Transformer:
    with without_initialization():
        model = Transformer(config)
    model.load_state_dict(weights)
    return model.eval()


def load_folder(folder: Path) -> tuple[Transformer, Tokenizer]:
    """The model on the CPU, and its tokenizer. The whole folder is checked."""
    config, description = read_description(folder)
    with naming_damage(folder):
        model = build_model(config, _read_weights(folder / WEIGHTS, config))
        Directions.stored(description)
        for name in OPTIONAL_FILES:
            if name in description["tokenizers"] and not (folder / name).is_file():
                raise DamagedModel(f"The model in {folder} has lost its {name}")
        tokenizer = Tokenizer.load(folder)
        _check_tokenizer(tokenizer, config, description["sha256"])
    return model, tokenizer


def _read_weights(path: Path, config: ModelConfig) -> dict[str, Tensor]:
    with safetensors.safe_open(path, "pt") as file:
        expected = (file.metadata() or {}).get("sha256")
    weights = safetensors.torch.load_file(path)
    if expected and expected != _checksum(weights):
        raise ValueError(f"{WEIGHTS} does not match its checksum")
    if sum(tensor.numel() for tensor in weights.values()) < config.matrix_weights:  # Before that much is allocated.
        raise ValueError(f"{CONFIG} describes a larger model than {WEIGHTS} holds")
    return weights


def _check_tokenizer(tokenizer: Tokenizer, config: ModelConfig, expected: Mapping[str, str]) -> None:
    for name, checksum in _tokenizer_checksums(tokenizer).items():
        if name in expected and expected[name] != checksum:
            raise ValueError(f"{name} does not match its checksum")
    rows = config.source_vocab_size or config.vocab_size
    if tokenizer.vocab_size != config.vocab_size or tokenizer.source.vocab_size > rows:
        raise ValueError(f"{TOKENIZER} has {tokenizer.vocab_size:,} pieces, so it is another model's")
    if not 0 <= config.start_id < config.vocab_size or not 0 <= config.end_id < config.vocab_size:
        raise ValueError(f"{CONFIG} names a start or end token outside the vocabulary")
