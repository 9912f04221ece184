"""A Marian model's tokenizer as plain SentencePiece files.

Marian cuts text with one SentencePiece model for each language, and numbers the pieces by a separate table.
Putting each model's pieces in the table's order makes SentencePiece give those numbers itself.
"""

import json
from pathlib import Path
from typing import Any

from sentencepiece import sentencepiece_model_pb2

from model.text.segmenting import LANGUAGE_CODE
from model.text.tokenizer import Tokenizer

_Proto: Any = sentencepiece_model_pb2


def tokenizer_settings(folder: Path) -> dict[str, Any]:
    described = folder / "tokenizer_config.json"
    return json.loads(described.read_bytes()) if described.exists() else {}


def target_table(settings: dict[str, Any]) -> str:
    return "target_vocab.json" if settings.get("separate_vocabs") else "vocab.json"


def marian_tokenizer(folder: Path, config: dict[str, Any], settings: dict[str, Any]) -> Tokenizer:
    def of(side: str, table: str, size: int) -> bytes:
        pieces = [f"<unused {index}>" for index in range(size)]
        for piece, index in json.loads((folder / table).read_bytes()).items():
            pieces[index] = piece
        unknown = settings.get("unk_token", "<unk>")
        special = {
            "unk_piece": unknown["content"] if isinstance(unknown, dict) else unknown,
            "eos_piece": pieces[config["eos_token_id"]],
            "pad_piece": pieces[config["pad_token_id"]],
            "bos_piece": pieces[config["decoder_start_token_id"]],
        }
        return _renumbered((folder / f"{side}.spm").read_bytes(), pieces, special)

    source = of("source", "vocab.json", config["vocab_size"])
    target = of("target", target_table(settings), config.get("decoder_vocab_size") or config["vocab_size"])
    return Tokenizer(target, source=None if source == target else Tokenizer(source))


def _renumbered(serialized: bytes, pieces: list[str], special: dict[str, str]) -> bytes:
    model, kinds = _Proto.ModelProto.FromString(serialized), _Proto.ModelProto.SentencePiece
    own = {entry.piece: (entry.score, entry.type) for entry in model.pieces}
    model.ClearField("pieces")
    for piece in pieces:
        score, kind = own.get(piece, (0.0, kinds.UNUSED))  # The other language's pieces are never chosen.
        if piece in special.values():
            kind = kinds.UNKNOWN if piece == special["unk_piece"] else kinds.CONTROL
        elif LANGUAGE_CODE.fullmatch(piece):  # It starts a sentence, where SentencePiece imagines a space.
            piece, kind = f"▁{piece}", kinds.USER_DEFINED
        model.pieces.add(piece=piece, score=score, type=kind)
    for role, piece in special.items():
        setattr(model.trainer_spec, role, piece)
    return bytes(model.SerializeToString())
