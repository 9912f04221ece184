"""Finding the training sentences that are held-out ones but for case, punctuation and digits.

Keys are too slow to work out for a whole corpus, so a sum over each sentence's letters picks the few that may match.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from model.text.tokenizer import normalize

from .chunks import joined_bytes
from .sentence_keys import letters_of, sentence_keys

SUMMED_AT_ONCE = 512  # Sentences, whose characters stay in the processor's cache.
SURROGATES, BASIC_PLANE = range(0xD800, 0xE000), range(0x10000)


class SentenceSet(NamedTuple):
    keys: pa.Array
    sums: NDArray[np.uint32]

    @classmethod
    def of(cls, sentences: Iterable[str]) -> "SentenceSet":
        texts = pa.chunked_array([list(filter(None, map(normalize, sentences)))], pa.string())
        return cls(pc.unique(sentence_keys(texts)), letter_sums(texts))

    def holds(self, normalized: pa.ChunkedArray) -> NDArray[np.bool_]:
        if len(self.keys) == 0:
            return np.zeros(len(normalized), dtype=bool)
        found = pc.is_in(letter_sums(normalized), pa.array(self.sums)).to_numpy(zero_copy_only=False)
        found[found] = pc.is_in(sentence_keys(normalized.filter(found)), self.keys).to_numpy()
        return found


def letter_sums(texts: pa.ChunkedArray) -> NDArray[np.uint32]:
    """Equal for texts that have the same key. None may be empty."""
    sums = [np.empty(0, np.uint32)]
    for start in range(0, len(texts), SUMMED_AT_ONCE):
        block = texts.slice(start, SUMMED_AT_ONCE).combine_chunks()
        weights, lengths = _weights().take(_code_points(block), mode="clip"), pc.utf8_length(block).to_numpy()
        sums.append(np.add.reduceat(weights, lengths.cumsum() - lengths, dtype=np.uint32))
    return np.concatenate(sums)


@cache
def _weights() -> NDArray[np.uint32]:
    """A random number for each letter of a key, and for each character the sum over the letters that it gives.

    The last character is no letter, and stands for all beyond it.
    """
    letters = letters_of(pa.array(["" if point in SURROGATES else chr(point) for point in BASIC_PLANE]))
    points, ends = _code_points(letters), pc.utf8_length(letters).to_numpy().cumsum()
    totals = np.random.default_rng(0).integers(2**32, size=len(BASIC_PLANE))[points].cumsum()
    return np.diff(np.append(0, totals)[ends], prepend=0).astype(np.uint32)


def _code_points(texts: pa.Array) -> NDArray[np.uint32]:
    return np.frombuffer(str(joined_bytes(texts), "utf-8").encode("utf-32-le"), np.uint32)
