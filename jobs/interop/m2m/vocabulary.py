"""The tokenizer of M2M-100 or NLLB as one SentencePiece file, whose ids are the model's rows.

M2M-100 numbers its pieces in vocab.json, with the languages behind them. NLLB numbers both in tokenizer.json.
A language's token, `__de__` or `deu_Latn`, becomes a tag as ours are: `>>de<<` or `>>deu_Latn<<`.
"""

import base64
import json
import re
from pathlib import Path
from typing import Any

from sentencepiece import sentencepiece_model_pb2

from model.errors import UserError
from model.text.directions import tag_of
from model.text.tokenizer import Tokenizer

_Proto: Any = sentencepiece_model_pb2
_Kind = _Proto.ModelProto.SentencePiece

PIECES, TABLE, DESCRIBED = TOKENIZER_FILES = "sentencepiece.bpe.model", "vocab.json", "tokenizer.json"
NLLB_CODE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")
SPECIAL = {"<pad>": _Kind.CONTROL, "</s>": _Kind.CONTROL, "<unk>": _Kind.UNKNOWN}  # They never use <s>.
LAST_MERGE = -1e9
# In the order of their rows, which no file of the model has to state. M2M-100 itself writes `ns` for `nso`.
M2M_100_LANGUAGES = (
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht hu hy"
    " id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no nso oc or pa pl ps pt ro ru"
    " sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu"
)


def their_token(language: str) -> str:
    """A token that no text holds."""
    return language if NLLB_CODE.fullmatch(language) else f"__{language}__"


def m2m_tokenizer(folder: Path, rows: int, settings: dict[str, Any]) -> Tokenizer:
    """It may have more pieces than the model has `rows`: those that are only a step in merging others."""
    kind = settings.get("tokenizer_class") or ("M2M100Tokenizer" if (folder / TABLE).exists() else "NllbTokenizer")
    is_usual = not settings.get("legacy_behaviour") and settings.get("language_codes", "m2m100") == "m2m100"
    if kind.startswith("M2M100") and is_usual:
        table = json.loads((folder / TABLE).read_bytes())
        table |= {tag_of(language): len(table) + index for index, language in enumerate(M2M_100_LANGUAGES.split())}
        model = _Proto.ModelProto.FromString((folder / PIECES).read_bytes())
    elif kind.startswith("Nllb") and is_usual:
        table, model = _from_description(json.loads((folder / DESCRIBED).read_bytes()))
        if (folder / PIECES).exists():  # Newer versions of `transformers` do not save it.
            model = _Proto.ModelProto.FromString((folder / PIECES).read_bytes())
    else:
        raise UserError(
            f"{folder / 'tokenizer_config.json'} describes a {kind} that does not place its languages' tokens as"
            " M2M-100's and NLLB's do. Choose another model."
        )
    if max(table.values()) >= rows:
        raise ValueError(f"its tokenizer has more tokens than its {rows:,} embeddings")
    pieces = [f"<unused {index}>" for index in range(rows)]
    for piece, index in table.items():
        pieces[index] = piece
    return Tokenizer(_renumbered(model, pieces))


def _from_description(described: dict[str, Any]) -> tuple[dict[str, int], Any]:
    """The table, and a SentencePiece model that merges in the same order."""
    table: dict[str, int] = described["model"]["vocab"]
    for token in described["added_tokens"]:
        piece = token["content"]
        table.pop(piece, None)
        is_language = NLLB_CODE.fullmatch(piece) or (piece.startswith("__") and piece.endswith("__"))
        table[tag_of(piece.strip("_")) if is_language else piece] = token["id"]

    ranks: dict[str, int] = {}
    for merge in described["model"]["merges"]:
        ranks.setdefault("".join(merge.split(" ") if isinstance(merge, str) else merge), len(ranks))
    model = _Proto.ModelProto()
    model.trainer_spec.model_type = _Proto.TrainerSpec.BPE
    for piece, rank in ranks.items():
        model.pieces.add(piece=piece, score=-rank)
    normalizer = described["normalizer"] or {}
    for step in normalizer.get("normalizers", [normalizer]):
        if step.get("type") == "Precompiled":
            model.normalizer_spec.precompiled_charsmap = base64.b64decode(step["precompiled_charsmap"])
    return table, model


def _renumbered(model: Any, pieces: list[str]) -> bytes:
    """SentencePiece merges by way of an unused piece, and takes it apart again if it is left at the end."""
    scores = {entry.piece: entry.score for entry in model.pieces if entry.type == _Kind.NORMAL}
    model.ClearField("pieces")
    for piece in pieces:
        if piece in SPECIAL:
            kind = SPECIAL[piece]
        elif piece in scores or len(piece) == 1:
            kind = _Kind.NORMAL
        elif piece.startswith(">>") and piece.endswith("<<"):
            kind = _Kind.CONTROL
        else:
            kind = _Kind.UNUSED
        model.pieces.add(piece=piece, score=scores.pop(piece, LAST_MERGE), type=kind)
    for piece, score in scores.items():
        if len(piece) > 1:
            model.pieces.add(piece=piece, score=score, type=_Kind.UNUSED)
    spec = model.trainer_spec
    spec.unk_piece, spec.pad_piece, spec.eos_piece, spec.bos_piece = "<unk>", "<pad>", "</s>", "</s>"
    return bytes(model.SerializeToString())
