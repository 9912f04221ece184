"""Fitting the vocabulary of M2M-100 or NLLB to a corpus: fewer pieces, and the characters and languages that it lacks.

The corpus is cut into the same pieces as before, and any text that could be spelled still can.
"""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from model.text.directions import language_of, spelled_as, tag_of
from model.text.tokenizer import Tokenizer

from .cleaning import is_kept, where
from .encoding import encode
from .settings import PrepareConfig
from .shuffle import Slice, deduplicate, gather
from .tokenizing import SIDES, HeldOutKeys, hold_out
from .work_folder import WorkFolder

log = logging.getLogger("raymt")

# The share of tokens whose piece occurs once estimates how much of further text has unseen pieces (Good 1953).
MOST_UNSEEN = 0.005


@dataclass(frozen=True)
class PieceCounts:
    ids: list[int]
    counts: list[int]
    unknown: str  # The characters that have no piece.


def count_pieces(
    _: int, slices: Sequence[Slice], work: WorkFolder, held_out: HeldOutKeys, tokenizer: Tokenizer
) -> PieceCounts:
    """Held-out text has no say, so that its scores show what trimming costs."""
    table = hold_out(deduplicate(gather(slices, work)), held_out)
    table = where(table, is_kept(table))
    counts, unknown = np.zeros(tokenizer.vocab_size, np.int64), set[str]()
    for side in SIDES:
        encoded = encode(table[side], tokenizer).combine_chunks()
        ids = encoded.flatten().to_numpy()
        counts += np.bincount(ids, minlength=len(counts))
        rows = np.unique(pc.list_parent_indices(encoded).to_numpy()[ids == tokenizer.unknown_id])
        for line in table[side].take(rows).to_pylist():
            unknown.update(tokenizer.unknown_text(line))
    used = np.flatnonzero(counts)
    return PieceCounts(used.tolist(), counts[used].tolist(), "".join(sorted(unknown)))


def fitted_vocabulary(tokenizer: Tokenizer, parts: Sequence[PieceCounts], config: PrepareConfig) -> Tokenizer:
    """The pieces that stay keep their order, and the new ones follow."""
    model, counts = ModelProto.FromString(tokenizer.serialized), Counter[str]()
    for part in parts:
        counts.update(dict(zip(tokenizer.pieces(part.ids), part.counts, strict=True)))
    del counts[tokenizer.pieces([tokenizer.unknown_id])[0]]
    characters = sorted({character for part in parts for character in part.unknown})
    known = list(map(language_of, tokenizer.tags))
    tags = [tag_of(language) for language in config.all_languages if not spelled_as(language, known)]

    fitted = ModelProto.FromString(tokenizer.serialized)
    if config.trim_vocab:
        needed = _needed(tokenizer.vocabulary(), counts)
        fitted.ClearField("pieces")
        fitted.pieces.extend(  # The special tokens, of which the unknown one is the last, keep their ids.
            entry
            for index, entry in enumerate(model.pieces)
            if index <= tokenizer.unknown_id or entry.type == entry.CONTROL or entry.piece in needed
        )
    kept = len(fitted.pieces)
    for character in characters:
        fitted.pieces.add(piece=character)
    for tag in dict.fromkeys(tags):
        if tag not in tokenizer.tags:
            fitted.pieces.add(piece=tag, type=ModelProto.SentencePiece.CONTROL)
    log.info(f"Kept {kept:,} of the model's {tokenizer.vocab_size:,} pieces, and added {len(characters):,} characters.")
    return Tokenizer(fitted.SerializeToString())


def _needed(vocabulary: Collection[str], counts: Counter[str]) -> set[str]:
    """Every character, the corpus's pieces, and the parts that they are merged from.

    A small corpus shows few of its languages' words, so it keeps every piece that its characters can spell.
    """
    characters = {piece for piece in vocabulary if len(piece) == 1}
    seen_once = sum(count == 1 for count in counts.values())
    if seen_once > MOST_UNSEEN * counts.total():
        alphabet = set("".join(counts))
        return characters | {piece for piece in vocabulary if alphabet.issuperset(piece)}
    parts = {piece[start:end] for piece in counts for end in range(len(piece) + 1) for start in range(end)}
    return characters | parts
