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


def target_table(settings: dict[str, Any]) -> str:
    return "target_vocab.json" if settings.get("separate_vocabs") else "vocab.json"


def marian_tokenizer(folder: Path, config: dict[str, Any], settings: dict[str, Any]) -> Tokenizer:
    def of(side: str, table: str, size: int) -> tuple[bytes, bytes]:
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

    source, source_lookup = of("source", "vocab.json", config["vocab_size"])
    target, lookup = of("target", target_table(settings), config.get("decoder_vocab_size") or config["vocab_size"])
    of_source = None if source == target else Tokenizer(source, lookup=source_lookup)
    return Tokenizer(target, source=of_source, lookup=lookup)


def _renumbered(serialized: bytes, pieces: list[str], special: dict[str, str]) -> tuple[bytes, bytes]:
    """The model in the table's order, and its lookup: the pieces that the table lacks."""
    model, kinds = _Proto.ModelProto.FromString(serialized), _Proto.ModelProto.SentencePiece
    own = {entry.piece: (entry.score, entry.type) for entry in model.pieces}
    lacking = own.keys() - set(pieces)
    lookup = _Proto.ModelProto(
        pieces=[each for each in model.pieces if each.piece in lacking and each.type == kinds.NORMAL]
    )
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
    return bytes(model.SerializeToString()), bytes(lookup.SerializeToString())
