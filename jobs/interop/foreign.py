"""The files of a `transformers` model: its config and its weights. Reading them does not need `transformers`."""

import json
import pickle
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from google.protobuf.message import DecodeError
from torch import Tensor

from model.config import Activation, ModelConfig
from model.errors import UserError
from model.text.tokenizer import Tokenizer
from model.transformer import Transformer

from . import IMPORTED_TYPES
from .names import our_layers

INDEX = ".index.json"  # It names the shards of a large model.
WEIGHT_FILES = ("model.safetensors", f"model.safetensors{INDEX}", "pytorch_model.bin", f"pytorch_model.bin{INDEX}")
ACTIVATIONS: dict[str, Activation] = {"relu": "relu", "swish": "swish", "silu": "swish", "gelu": "gelu"}


def read_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    if (kind := config.get("model_type")) not in IMPORTED_TYPES:
        raise UserError(
            f"{folder} holds a {kind} model. Of `transformers` models, raymt reads Marian (OPUS-MT), M2M-100 and NLLB."
        )
    needs: dict[str, list[object]] = {
        "scale_embedding": [True],
        "activation_function": list(ACTIVATIONS),
        "decoder_ffn_dim": [config.get("encoder_ffn_dim")],
        "decoder_attention_heads": [config.get("encoder_attention_heads")],
    }
    if kind == "m2m_100":
        config.setdefault("tie_word_embeddings", True)
        needs |= {"tie_word_embeddings": [True], "pad_token_id": [1], "eos_token_id": [2]}
        needs |= {"decoder_start_token_id": [2]}
    for key, allowed in needs.items():
        if config.get(key) not in allowed:
            raise UserError(
                f"{folder / 'config.json'} has {key}={config.get(key)}, where raymt needs"
                f" {' or '.join(map(str, allowed))}. Choose another model."
            )
    return config


def tokenizer_settings(folder: Path) -> dict[str, Any]:
    described = folder / "tokenizer_config.json"
    return json.loads(described.read_bytes()) if described.exists() else {}


@contextmanager
def naming_faults(kind: str, folder: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise UserError(f"The {kind} model has no {error.filename}. Copy its whole folder.") from error
    except (
        ValueError, LookupError, TypeError, AttributeError, RuntimeError, EOFError,
        DecodeError, pickle.UnpicklingError, safetensors.SafetensorError,
    ) as error:  # fmt: skip
        first_line = str(error).partition("\n")[0]
        reason = f"{type(error).__name__}: {first_line[:100]}"
        raise UserError(f"The {kind} model in {folder} is damaged ({reason}). Copy the folder again.") from error


def dimensions(theirs: dict[str, Any]) -> ModelConfig:
    """What every kind of model states alike."""
    return ModelConfig(
        vocab_size=theirs["vocab_size"],
        encoder_layers=theirs["encoder_layers"],
        decoder_layers=theirs["decoder_layers"],
        d_model=theirs["d_model"],
        d_ff=theirs["encoder_ffn_dim"],
        heads=theirs["encoder_attention_heads"],
        dropout=theirs.get("dropout", 0.1),
        start_id=theirs["decoder_start_token_id"],
        end_id=theirs["eos_token_id"],
        activation=ACTIVATIONS[theirs["activation_function"]],
    )


def weight_files(folder: Path) -> list[Path]:
    first = next((name for name in WEIGHT_FILES if (folder / name).exists()), WEIGHT_FILES[0])
    if not first.endswith(INDEX):
        return [folder / first]
    shards = json.loads((folder / first).read_bytes())["weight_map"].values()
    return sorted({folder / Path(shard).name for shard in shards})


def read_weights(folder: Path) -> dict[str, Tensor]:
    """The files are mapped into memory, where their format allows it."""
    weights: dict[str, Tensor] = {}
    for path in weight_files(folder):
        path.stat()  # Its error names a missing file.
        if path.suffix == ".safetensors":
            weights |= safetensors.torch.load_file(path)
        else:  # Most of these models come only so. `weights_only` builds tensors and refuses everything else.
            weights |= torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    return weights


def our_weights(config: ModelConfig, theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    """In fp32, and checked against the config."""

    def first(*names: str) -> Tensor:
        """Of tied matrices, a file may hold any one."""
        return theirs[next((name for name in names if name in theirs), names[0])]

    with torch.device("meta"):
        expected = Transformer(config).state_dict()
    shared, head = "model.shared.weight", "lm_head.weight"
    encoder, decoder = (f"model.{stack}.embed_tokens.weight" for stack in ("encoder", "decoder"))
    ours = our_layers(expected, theirs)
    ours["embedding.weight"] = first(decoder, shared, head, encoder)
    if config.output_bias:
        ours["output_bias"] = theirs.get("final_logits_bias", torch.zeros(config.vocab_size)).flatten()
    if config.tied_embeddings != "all":  # In their file, these may be the embedding itself.
        ours["source_embedding.weight"] = first(encoder, shared).clone()
    if config.tied_embeddings == "none":
        ours["output_embedding.weight"] = theirs[head].clone()
    for name, tensor in expected.items():
        if ours[name].shape != tensor.shape:
            raise ValueError(f"{name} is {list(ours[name].shape)}, and config.json says {list(tensor.shape)}")
        ours[name] = ours[name].to(torch.float32).contiguous()
    return ours


class Imported(NamedTuple):
    config: ModelConfig
    weights: dict[str, Tensor]
    tokenizer: Tokenizer
    notes: dict[str, Any]  # For config.json.
