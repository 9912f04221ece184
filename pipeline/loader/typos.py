"""Typos in tokenized sentences. Only the word that is hit is encoded again, with no Python for each sentence.

Most pairs of an epoch get one, so a loop in Python would hold the lock that a GPU's launches need.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from model.text.tokenizer import Tokenizer
from model.training.ragged import Integers, Ragged, Tokens
from pipeline.prepare.encoding import encode
from pipeline.shards import IDS

SPACE = "\u2581"
EAST_ASIAN = 0x2E80  # From here on, a character is a syllable or a word, and losing one is no small slip.
SWAP, OMIT, DOUBLE, REPLACE = range(4)
KINDS = [SWAP, SWAP, OMIT, DOUBLE, REPLACE]  # Each entry is equally likely.


class _Pieces(NamedTuple):
    """[V] each."""

    spellings: Ragged  # Code points.
    is_text: NDArray[np.bool_]  # Part of one word: not a byte, and not a special token.
    starts_word: NDArray[np.bool_]
    places: Integers  # How many of `_places` it has.


def _code_points(text: str) -> Tokens:
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


def _places(characters: Tokens) -> NDArray[np.bool_]:
    """Where two unlike letters begin. Digits and marks are never changed."""
    is_letter = np.strings.isalpha(characters.view("U1")) & (characters < EAST_ASIAN)
    return np.append(is_letter[:-1] & is_letter[1:] & (characters[:-1] != characters[1:]), False)


@lru_cache(maxsize=4)
def _pieces(serialized: bytes) -> _Pieces:
    pieces = ModelProto.FromString(serialized).pieces
    lengths = np.array([len(each.piece) for each in pieces])
    characters = _code_points("".join(f"{each.piece} " for each in pieces))
    starts = (lengths + 1).cumsum() - lengths - 1
    return _Pieces(
        Ragged(characters, starts, lengths),
        is_text=np.array([each.type == each.NORMAL and SPACE not in each.piece[1:] for each in pieces]),
        starts_word=characters[starts] == ord(SPACE),
        places=np.add.reduceat(_places(characters), starts, dtype=np.int64),
    )


def _draw(weights: Integers, offsets: Integers, random: np.random.Generator) -> tuple[Integers, Integers]:
    """The stretches between `offsets` that have any weight, and a position in each, drawn by weight."""
    sums = np.append(0, weights.cumsum())
    stretches = np.flatnonzero(np.diff(sums[offsets]))
    drawn = random.integers(sums[offsets[stretches]], sums[offsets[stretches + 1]])
    return stretches, sums.searchsorted(drawn, side="right") - 1


def _mistyped(words: Ragged, pieces: _Pieces, random: np.random.Generator) -> list[str]:
    spellings = pieces.spellings.take(words.flat().astype(np.int64))
    characters = spellings.flat().copy()
    places = _places(characters)
    _, first = _draw(places.astype(np.int64), np.flatnonzero(np.append(characters == ord(SPACE), True)), random)
    second, kinds = first + 1, random.choice(KINDS, len(first))

    strays = characters[random.choice(np.flatnonzero(places), len(first))]
    left, right = characters[first], characters[second]
    characters[first] = np.where(kinds == SWAP, right, left)
    characters[second] = np.select([kinds == SWAP, kinds == REPLACE], [left, strays], right)
    repeats = np.ones(len(characters), np.int64)
    repeats[second] = np.select([kinds == OMIT, kinds == DOUBLE], [0, 2], 1)
    return characters.repeat(repeats).tobytes().decode("utf-32-le").split(SPACE)[1:]


def with_typos(sentences: pa.Array, tokenizer: Tokenizer, random: np.random.Generator) -> pa.Array:
    """In each, one letter is swapped with its neighbour, left out, doubled or replaced, if any can be."""
    pieces, ids = _pieces(tokenizer.serialized), sentences.flatten().to_numpy()
    offsets = (sentences.offsets.to_numpy() - sentences.offsets[0].as_py()).astype(np.int64)

    begins_word = np.append(pieces.starts_word[ids], True)
    begins_word[offsets] = True
    edges = np.flatnonzero(begins_word)  # Word i is the tokens from edges[i] to edges[i + 1].
    is_spelled = np.logical_and.reduceat(pieces.is_text[ids], edges[:-1]) & pieces.starts_word[ids[edges[:-1]]]
    weights = np.add.reduceat(pieces.places[ids], edges[:-1]) * is_spelled
    rows, hit = _draw(weights, edges.searchsorted(offsets), random)
    if not len(rows):
        return sentences
    words = Ragged(ids, edges[hit], edges[hit + 1] - edges[hit])
    typed = encode(pa.chunked_array([_mistyped(words, pieces, random)]), tokenizer).combine_chunks()

    # The result is made of stretches: what lies before a word that was hit, that word as typed, and so on.
    typed_lengths = typed.value_lengths().to_numpy().astype(np.int64)
    starts, lengths = np.zeros((2, 2 * len(rows) + 1), np.int64)
    starts[2::2] = words.starts + words.lengths
    lengths[::2] = np.append(words.starts, len(ids)) - starts[::2]
    starts[1::2], lengths[1::2] = len(ids) + typed_lengths.cumsum() - typed_lengths, typed_lengths
    joined = Ragged(np.concatenate([ids, typed.flatten().to_numpy()]), starts, lengths).flat()
    growth = np.zeros(len(offsets), np.int64)
    growth[rows + 1] = typed_lengths - words.lengths
    return pa.ListArray.from_arrays((offsets + growth.cumsum()).astype(np.int32), joined, IDS)
