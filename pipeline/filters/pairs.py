"""Pairs with their words as sparse matrices, so that a filter needs no Python for each sentence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from pipeline.bitext.lexicon import STEM, incidence, words_of

Places = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Pairs:
    texts: tuple[pa.ChunkedArray, pa.ChunkedArray]  # Normalized sources and targets.
    words: tuple[csr_array, csr_array]  # [pairs, vocabulary]: whether a sentence has a word.
    vocabulary: dict[str, int]  # Of both sides.

    @classmethod
    def of(cls, sources: pa.ChunkedArray, targets: pa.ChunkedArray) -> "Pairs":
        vocabulary: dict[str, int] = {}
        words = _word_matrix(sources, vocabulary), _word_matrix(targets, vocabulary)
        words[0].resize(len(sources), len(vocabulary))
        return cls((sources, targets), words, vocabulary)

    def __len__(self) -> int:
        return len(self.texts[0])

    @cached_property
    def shared(self) -> csr_array:
        """[pairs, vocabulary]: whether both sides have a word."""
        return self.words[0].multiply(self.words[1])

    def texts_at(self, places: Places) -> list[tuple[str, str]]:
        sources, targets = (side.take(places).to_pylist() for side in self.texts)
        return list(zip(sources, targets, strict=True))


def sizes(words: csr_array) -> NDArray[np.int32]:
    """How many words each row has."""
    return np.diff(words.indptr)


def sample_of(places: Places, most: int) -> Places:
    """A random one, since a corpus may alternate between kinds of pairs."""
    if len(places) <= most:
        return places
    return np.sort(np.random.default_rng(0).choice(places, most, replace=False))


def _word_matrix(texts: pa.ChunkedArray, vocabulary: dict[str, int]) -> csr_array:
    """Adds to `vocabulary`. Python sees each distinct stretch between two spaces at most once."""
    split = pc.ascii_split_whitespace(texts.combine_chunks())
    tokens = split.values.dictionary_encode()
    shortened = _shortened(tokens.dictionary).dictionary_encode()
    numbers = [
        [vocabulary.setdefault(word, len(vocabulary)) for word in sorted(words_of(token))]
        for token in shortened.dictionary.to_pylist()
    ]
    indices = shortened.indices.to_numpy()[tokens.indices.to_numpy()]
    has_token = csr_array((np.ones(len(indices), bool), indices, split.offsets.to_numpy()), (len(texts), len(numbers)))
    return has_token @ incidence(numbers, len(vocabulary))


def _shortened(tokens: pa.Array) -> pa.Array:
    """With the same `words_of`, but fewer of them distinct: "Houses," becomes "house"."""
    trimmed = pc.ascii_lower(pc.utf8_trim(tokens, ".,;)\"'"))
    return pc.if_else(pc.ascii_is_alpha(trimmed), pc.utf8_slice_codeunits(trimmed, 0, STEM), trimmed)
