"""From a Marian model's folder to one of ours. Reading the files does not need `transformers`."""

import json
import logging
import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from google.protobuf.message import DecodeError
from torch import Tensor

from model.config import Activation, ModelConfig, Tying
from model.errors import UserError
from model.folder import build_model, folder_files
from model.text.segmenting import LANGUAGE_CODE
from model.transformer import Transformer
from pipeline.formats.languages import usual_code

from .names import layer_names
from .vocabulary import marian_tokenizer, tokenizer_settings

log = logging.getLogger("raymt")

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
ACTIVATIONS: dict[str, Activation] = {"relu": "relu", "swish": "swish", "silu": "swish", "gelu": "gelu"}
UNKNOWN_LANGUAGE = "und"


def read_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    if (kind := config.get("model_type")) != "marian":
        raise UserError(f"{folder} holds a {kind} model. Of `transformers` models, raymt reads Marian ones (OPUS-MT).")
    needs: dict[str, list[object]] = {
        "scale_embedding": [True],
        "activation_function": list(ACTIVATIONS),
        "decoder_ffn_dim": [config.get("encoder_ffn_dim")],
        "decoder_attention_heads": [config.get("encoder_attention_heads")],
    }
    for key, allowed in needs.items():
        if config.get(key) not in allowed:
            raise UserError(
                f"{folder / 'config.json'} has {key}={config.get(key)}, where raymt needs"
                f" {' or '.join(map(str, allowed))}. Choose another model."
            )
    return config


def import_marian(folder: Path, out: Path) -> Path:
    theirs = read_config(folder)
    try:
        settings = tokenizer_settings(folder)
        tokenizer, config = marian_tokenizer(folder, theirs, settings), _our_config(theirs)
        weights = _our_weights(config, _read_weights(folder))
        build_model(config, weights)
    except FileNotFoundError as error:
        raise UserError(f"The Marian model has no {error.filename}. Copy its whole folder.") from error
    except (
        ValueError, LookupError, TypeError, AttributeError, RuntimeError, EOFError,
        DecodeError, pickle.UnpicklingError, safetensors.SafetensorError,
    ) as error:  # fmt: skip
        first_line = str(error).partition("\n")[0]
        reason = f"{type(error).__name__}: {first_line[:100]}"
        raise UserError(f"The Marian model in {folder} is damaged ({reason}). Copy the folder again.") from error
    if codes := LANGUAGE_CODE.findall(" ".join(tokenizer.source.vocabulary())):
        log.warning(f"This model has several target languages. Start each source with a code, such as {codes[0]}.")
    languages = [usual_code(settings.get(key) or UNKNOWN_LANGUAGE) for key in ("source_lang", "target_lang")]
    out.mkdir(parents=True)
    # Stored runs know this model by the digest of its converted weights, which a checksum would change.
    for name, content in folder_files(config, weights, tokenizer, {"languages": languages}, checksum=False).items():
        (out / name).write_bytes(content)
    return out


def _our_config(theirs: dict[str, Any]) -> ModelConfig:
    shared, tied = theirs.get("share_encoder_decoder_embeddings", True), theirs.get("tie_word_embeddings", True)
    tying: Tying = "none"
    if tied:
        tying = "all" if shared else "target"
    return ModelConfig(
        vocab_size=theirs["vocab_size" if shared else "decoder_vocab_size"],
        source_vocab_size=None if shared else theirs["vocab_size"],
        encoder_layers=theirs["encoder_layers"],
        decoder_layers=theirs["decoder_layers"],
        d_model=theirs["d_model"],
        d_ff=theirs["encoder_ffn_dim"],
        heads=theirs["encoder_attention_heads"],
        dropout=theirs.get("dropout", 0.1),
        start_id=theirs["decoder_start_token_id"],
        end_id=theirs["eos_token_id"],
        activation=ACTIVATIONS[theirs["activation_function"]],
        tied_embeddings=tying,
        output_bias=True,
    )


def _read_weights(folder: Path) -> dict[str, Tensor]:
    safe, pickled = (folder / name for name in WEIGHT_FILES)
    if safe.exists() or not pickled.exists():
        return safetensors.torch.load(safe.read_bytes())
    # Most OPUS-MT models come only in this form. `weights_only` builds tensors and refuses everything else.
    return torch.load(pickled, map_location="cpu", weights_only=True)


def _our_weights(config: ModelConfig, theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    def first(*names: str) -> Tensor:
        """Of tied matrices, a file may hold any one."""
        return theirs[next((name for name in names if name in theirs), names[0])]

    with torch.device("meta"):
        names = list(Transformer(config).state_dict())
    shared, head = "model.shared.weight", "lm_head.weight"
    encoder, decoder = (f"model.{stack}.embed_tokens.weight" for stack in ("encoder", "decoder"))
    ours = {name: torch.cat([theirs[part] for part in parts]) for name, parts in layer_names(names).items()}
    ours["embedding.weight"] = first(decoder, shared, head, encoder)
    ours["output_bias"] = theirs.get("final_logits_bias", torch.zeros(config.vocab_size)).flatten()
    if config.tied_embeddings != "all":
        ours["source_embedding.weight"] = first(encoder, shared)
    if config.tied_embeddings == "none":
        ours["output_embedding.weight"] = theirs[head]
    return {name: tensor.to(torch.float32, copy=True).contiguous() for name, tensor in ours.items()}
