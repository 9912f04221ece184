"""Which pieces translate each other: IBM's model 1, with a preference for the diagonal as in Dyer et al. (2013)."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from model.training.ragged import Integers, RaggedPairs

CANDIDATES = 16  # The source tokens nearest to the diagonal, of which a target token translates one.
TENSION = 4  # How strongly the nearest are preferred.
ITERATIONS = 4
LEAST_PROBABILITY = 0.02
PARTS = 32  # Of the target vocabulary. They are worked on in turn, to save memory.

Counts = NDArray[np.number]


def expected_links(pairs: RaggedPairs, vocab_size: int) -> csr_array:
    """[source pieces, target pieces]: how often one is translated as the other. No source may be empty."""
    targets = pairs.targets.flat()
    parts = [_Part(pairs, np.flatnonzero(targets % PARTS == part), vocab_size) for part in range(PARTS)]
    totals: Counts = np.ones(vocab_size)
    for _ in range(ITERATIONS):
        totals = np.sum([part.count_again(totals) for part in parts], axis=0)
    return sum((part.likely_links(totals) for part in parts), csr_array((vocab_size, vocab_size)))


class _Part:
    """Some target tokens, and a count for each pair of pieces that they might link."""

    def __init__(self, pairs: RaggedPairs, tokens: Integers, vocab_size: int) -> None:
        candidates, self._prior = _candidates(pairs, tokens)
        keys = candidates.astype(np.int64) * vocab_size + pairs.targets.flat()[tokens, None]
        links, link_of = np.unique(keys, return_inverse=True)
        self._link_of = link_of.astype(np.int32).reshape(keys.shape)
        self._sources, self._targets = np.array(np.divmod(links, vocab_size), np.int32)
        self._counts: Counts = np.ones(len(links))

    def count_again(self, totals: Counts) -> Counts:
        """A step of expectation-maximization. Takes each source piece's links in all parts; returns those here."""
        shares = (self._counts / totals[self._sources])[self._link_of] * self._prior
        shares /= shares.sum(axis=1, keepdims=True)
        self._counts = np.bincount(self._link_of.ravel(), shares.ravel())
        return np.bincount(self._sources, self._counts, len(totals))

    def likely_links(self, totals: Counts) -> csr_array:
        likely = self._counts > LEAST_PROBABILITY * totals[self._sources]
        return csr_array((self._counts[likely], (self._sources[likely], self._targets[likely])), 2 * totals.shape)


def _candidates(pairs: RaggedPairs, tokens: Integers) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The source ids that each of these target tokens may translate, and their weights: both [tokens, CANDIDATES]."""
    sources, targets, ends = pairs.sources, pairs.targets, pairs.targets.lengths.cumsum()
    pair = np.searchsorted(ends, tokens, side="right")[:, None]
    length = sources.lengths[pair]
    diagonal = length * (1 - (ends[pair] - tokens[:, None] - 0.5) / targets.lengths[pair])
    first = np.maximum(0, np.minimum(diagonal - CANDIDATES / 2, length - CANDIDATES)).round().astype(np.int64)
    positions = first + np.arange(CANDIDATES)
    prior = np.exp(-TENSION * abs(positions + 0.5 - diagonal) / length) * (positions < length)
    return sources.ids[sources.starts[pair] + np.minimum(positions, length - 1)], prior.astype(np.float32)
