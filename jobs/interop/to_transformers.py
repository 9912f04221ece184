"""Export for Hugging Face `transformers`, as a Marian or an M2M-100 model. Writing the files does not need it."""

import json
from pathlib import Path

import safetensors.torch
import torch

from model.description import read_description, read_directions
from model.errors import UserError
from model.folder import load_folder
from model.text.directions import tag_of
from model.text.segmenting import LANGUAGE_CODE

from .m2m.exporting import export_m2m
from .names import their_dimensions, their_layers
from .weights import POSITIONS, new_folder, uneven_heads

MARIAN = {"norm": "post", "positions": "sinusoidal", "tied_embeddings": "all"}
PAD = "<pad>"


def export_transformers(folder: Path, out: Path) -> None:
    model, tokenizer = load_folder(folder)
    directions = read_directions(folder)
    config = model.config
    if config.forced_tag:
        export_m2m(model, tokenizer, directions, read_description(folder)[1].get("licence"), out)
        return
    ours = {key: getattr(config, key) for key in MARIAN}
    in_the_way = [f"model.{key}={value}" for key, value in ours.items() if value != MARIAN[key]] + uneven_heads(config)
    if in_the_way:
        raise UserError(
            f"The Marian export cannot express {' and '.join(in_the_way)}."
            " Export --to ctranslate2, or train the paper's architecture: model.norm=post model.positions=sinusoidal."
        )
    if directions.tagged and any(len(tokenizer.tag_ids(tag_of(each))) > 1 for each in directions.targets):
        raise UserError("The Marian export needs a token for each language's tag, which this vocabulary lacks.")
    pieces = [piece[1:] if LANGUAGE_CODE.fullmatch(piece, 1) else piece for piece in tokenizer.vocabulary()]
    if PAD not in pieces:  # We need no padding token, and Marian does.
        pieces.append(PAD)
    embedding = torch.zeros(len(pieces), config.d_model)
    embedding[: config.vocab_size] = model.embedding.weight.detach()
    bias = torch.zeros(1, len(pieces))
    bias[0, config.vocab_size :] = -1e4  # So that the added token takes no probability.
    if model.output_bias is not None:
        bias[0, : config.vocab_size] = model.output_bias
    weights = {"model.shared.weight": embedding, "final_logits_bias": bias, **their_layers(model.state_dict())}

    tokens = {
        "decoder_start_token_id": tokenizer.start_id,
        "eos_token_id": tokenizer.end_id,
        "pad_token_id": pieces.index(PAD),
    }
    positions = max(POSITIONS, 2 * config.max_length)
    documents = {
        "config.json": {
            "model_type": "marian",
            "architectures": ["MarianMTModel"],
            "vocab_size": len(pieces),
            **their_dimensions(config),
            "max_position_embeddings": positions,
            "forced_eos_token_id": None,
            **tokens,
        },
        "generation_config.json": {
            "num_beams": 4,
            "max_length": 2 * config.max_length,
            "suppress_tokens": tokenizer.never_written,
            "begin_suppress_tokens": [tokenizer.end_id],
            **tokens,
        },
        "tokenizer_config.json": {
            "tokenizer_class": "MarianTokenizer",
            "source_lang": "+".join(directions.sources),
            "target_lang": "+".join(directions.targets),
            "unk_token": pieces[tokenizer.unknown_id],
            "bos_token": pieces[tokenizer.start_id],
            "eos_token": pieces[tokenizer.end_id],
            "pad_token": PAD,
            "model_max_length": positions,
            "clean_up_tokenization_spaces": False,
        },
        "vocab.json": {piece: index for index, piece in enumerate(pieces)},
    }
    with new_folder(out) as partial:
        (partial / "model.safetensors").write_bytes(safetensors.torch.save(weights, {"format": "pt"}))
        (partial / "source.spm").write_bytes(tokenizer.source.serialized)
        (partial / "target.spm").write_bytes(tokenizer.serialized)
        for name, document in documents.items():
            (partial / name).write_text(json.dumps(document, indent=1))
