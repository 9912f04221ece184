"""Export as an M2M-100 model for `transformers`. Its tokenizer is NLLB's kind, since only that takes new languages."""

import base64
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from model.text.directions import Directions, language_of
from model.text.tokenizer import Tokenizer
from model.transformer import Transformer

from ..names import their_dimensions, their_layers
from ..weights import POSITIONS, new_folder
from .vocabulary import DESCRIBED, their_token

TOKENS = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}


def export_m2m(
    model: Transformer, tokenizer: Tokenizer, directions: Directions, licence: str | None, out: Path
) -> None:
    config = model.config
    weights = {"model.shared.weight": model.embedding.weight.detach(), **their_layers(model.state_dict())}
    languages = {token: their_token(language_of(tag)) for tag, token in tokenizer.tags.items()}
    source, target = map(their_token, directions.trained[0])
    ids = {"bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 2}
    generation: dict[str, Any] = {"num_beams": 4, "max_length": 2 * config.max_length, **ids}
    generation["suppress_tokens"] = [token for token in tokenizer.never_written if token not in languages]
    if len(directions.targets) == 1:
        generation["forced_bos_token_id"] = next(token for token, name in languages.items() if name == target)
    documents = {
        "config.json": {
            "model_type": "m2m_100",
            "architectures": ["M2M100ForConditionalGeneration"],
            "vocab_size": config.vocab_size,
            **their_dimensions(config),
            "max_position_embeddings": max(POSITIONS, 2 * config.max_length),
            "licence": licence,
            **ids,
        },
        "generation_config.json": generation,
        "tokenizer_config.json": {
            "tokenizer_class": "NllbTokenizer",
            "src_lang": source,
            "tgt_lang": target,
            "extra_special_tokens": list(languages.values()),
            "mask_token": None,
            "clean_up_tokenization_spaces": False,
            **TOKENS,
        },
        DESCRIBED: _described(tokenizer, languages),
    }
    with new_folder(out) as partial:
        safetensors.torch.save_file(weights, partial / "model.safetensors", {"format": "pt"})
        for name, document in documents.items():
            (partial / name).write_text(json.dumps(document, indent=1))


def _described(tokenizer: Tokenizer, languages: dict[int, str]) -> dict[str, Any]:
    """In the format of the `tokenizers` library. Where SentencePiece ranks pieces, that ranks the pairs of halves."""
    model = ModelProto.FromString(tokenizer.serialized)
    table = {languages.get(index, entry.piece): index for index, entry in enumerate(model.pieces)}
    special = [*TOKENS.values(), *languages.values()]
    ranked = sorted((entry for entry in model.pieces if entry.type != entry.CONTROL), key=lambda entry: -entry.score)
    merges = [
        (entry.piece[:cut], entry.piece[cut:])
        for entry in ranked
        if entry.piece not in TOKENS.values()
        for cut in range(1, len(entry.piece))
        if entry.piece[:cut] in table and entry.piece[cut:] in table
    ]
    normalizers: list[dict[str, Any]] = [{"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}]
    if characters := model.normalizer_spec.precompiled_charsmap:
        normalizers.insert(0, {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(characters).decode()})
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    as_it_is = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {
        "version": "1.0",
        "added_tokens": [{"id": table[token], "content": token, "special": True, **as_it_is} for token in special],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": spaces,
        "post_processor": None,
        "decoder": spaces,
        "model": {"type": "BPE", "unk_token": "<unk>", "fuse_unk": True, "vocab": table, "merges": merges},
    }
