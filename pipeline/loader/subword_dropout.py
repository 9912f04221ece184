"""Subword dropout (after Provilkov et al. 2020), on token ids: a piece falls back into the two it was merged from."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from model.text.tokenizer import Tokenizer
from pipeline.shards import IDS

WHOLE = -1


@lru_cache(maxsize=4)
def _halves(serialized: bytes) -> NDArray[np.int32]:
    """[V, 2], or WHOLE. Of a piece's possible cuts, the one whose halves were merged earliest."""
    pieces = ModelProto.FromString(serialized).pieces
    ordinary = {each.piece: token for token, each in enumerate(pieces) if each.type == each.NORMAL}

    def merged_at(piece: str) -> int:
        return ordinary[piece] if len(piece) > 1 else 0

    halves = np.full((len(pieces), 2), WHOLE, np.int32)
    for piece, token in ordinary.items():
        cuts = [(piece[:at], piece[at:]) for at in range(1, len(piece))]
        if known := [cut for cut in cuts if cut[0] in ordinary and cut[1] in ordinary]:
            halves[token] = [ordinary[half] for half in min(known, key=lambda cut: max(map(merged_at, cut)))]
    return halves


def split_pieces(sentences: pa.Array, tokenizer: Tokenizer, rate: float, random: np.random.Generator) -> pa.Array:
    """Each piece is halved with probability `rate`, and then so is each half. The text stays the same."""
    halves = _halves(tokenizer.serialized)
    offsets = sentences.offsets.to_numpy() - sentences.offsets[0].as_py()
    ids = sentences.flatten().to_numpy()
    places = np.arange(len(ids))
    while True:
        places = places[random.random(len(places), np.float32) < rate]
        if len(places) == 0:
            break
        places = places[halves[ids[places], 0] != WHOLE]
        left, right = halves[ids[places]].T
        offsets = offsets + places.searchsorted(offsets)
        ids = np.insert(ids, places + 1, right)
        places += np.arange(len(places))
        ids[places] = left
        places = np.stack([places, places + 1], axis=1).ravel()
    return pa.ListArray.from_arrays(offsets.astype(np.int32), ids, IDS)
