"""How much likelier than by chance some source and target sentences translate each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .lattice import LONGEST, SHAPES, Scores
from .lexicon import Lexicon, Words

# The log ratio of two lengths has this deviation in a translation, and more in a short one (after Gale and Church).
DEVIATION, SHORT_VARIANCE = 0.1, 2.5
CHANCE_DEVIATION = 0.9
FREE_TRANSLATIONS = 0.03  # The share of links whose lengths are as if by chance.
WORD_WEIGHT = 0.8  # Below 1, as the words of a sentence are not independent.
SHARED_EDGE, LONE_EDGE, INNER_EDGE = 1.0, -1.5, -4.0  # For a paragraph's edge on both sides, on one, or within a link.
_STEP = 1 / 64  # Sums of its multiples are exact, so no order of adding can change them.


class Sentence(NamedTuple):
    text: str
    words: Words
    line: int
    starts_paragraph: bool
    is_untranslated: bool = False


class _Spans(NamedTuple):
    """Runs of 1 to `LONGEST` sentences, from each start. Those past the end are never on a path."""

    lengths: NDArray[np.float64]  # [LONGEST, starts]
    edges: NDArray[np.bool_]  # [LONGEST + 1, starts]: whether a paragraph starts so many sentences on.
    pairs: NDArray[np.float64]  # [LONGEST, starts, pairs of words]: 1 where the run has its side's word.
    missed: NDArray[np.float64]  # [LONGEST, starts]: the log odds if no word had its partner.


class Scorer:
    """A `LinkScorer` for one document and its translation. `ratio` is that of the target's length to the source's."""

    def __init__(self, sides: tuple[Sequence[Sentence], Sequence[Sentence]], lexicon: Lexicon, ratio: float) -> None:
        self._sides, self._lexicon, self._ratio = sides, lexicon, ratio
        self._pairs = [
            [[pair for word in sentence.words for pair in pairs_of.get(word, ())] for sentence in side]
            for side, pairs_of in zip(sides, lexicon.pairs_of, strict=True)
        ]
        self._usual = [np.mean([len(sentence.text) for sentence in side] or [1]) for side in sides]
        paragraphs = sorted(sum(sentence.starts_paragraph for sentence in side) for side in sides)
        self._shares_structure = paragraphs[0] > max(1, paragraphs[1] / 2)

    def __call__(self, rows: range, columns: range) -> Scores:
        near = [self._pairs[side][at.start : at.stop + LONGEST] for side, at in enumerate((rows, columns))]
        shared = sorted(set().union(*near[0]) & set().union(*near[1]))
        sources, targets = self._spans(0, rows, shared), self._spans(1, columns, shared)
        gains = _exact((self._lexicon.found[:, shared] - self._lexicon.missed[:, shared]).mean(axis=0))
        return np.stack([self._score(sources, targets, shape, gains) for shape in SHAPES])

    def _score(self, sources: _Spans, targets: _Spans, shape: tuple[int, int], gains: Scores) -> Scores:
        """Of the links of one shape: [rows, columns]."""
        a, b = shape[0] - 1, shape[1] - 1
        lengths = sources.lengths[a][:, None], targets.lengths[b][None, :]
        # A word finds its partner by chance more easily in a longer text.
        size = np.log(np.maximum(lengths[0] / self._usual[0] * lengths[1] / self._usual[1], 0.25)) / 2
        found = (sources.pairs[a] * gains) @ targets.pairs[b].T
        found -= size * ((sources.pairs[a] * _exact(np.minimum(gains / 2, 1))) @ targets.pairs[b].T)
        words = found + (sources.missed[a][:, None] + targets.missed[b][None, :]) / 2
        score = WORD_WEIGHT * words + length_score(lengths[0] * self._ratio**0.5, lengths[1] / self._ratio**0.5)
        return score + _structure_score(sources, targets, shape) if self._shares_structure else score

    def _spans(self, side: int, starts: range, shared: Sequence[int]) -> _Spans:
        near = slice(starts.start, starts.stop + LONGEST)
        count, places = len(starts) + LONGEST, {pair: place for place, pair in enumerate(shared)}
        lengths, edges, missed = np.ones(count), np.ones(count, bool), np.zeros(count)
        has_word = np.zeros((count, len(shared)))
        for row, (sentence, pairs) in enumerate(zip(self._sides[side][near], self._pairs[side][near], strict=True)):
            lengths[row], edges[row] = len(sentence.text) + 1, sentence.starts_paragraph
            has_word[row, [places[pair] for pair in pairs if pair in places]] = 1
            missed[row] = _exact(self._lexicon.missed[side, pairs]).sum()

        def runs(values: NDArray[np.generic], longest: int = LONGEST) -> NDArray[np.float64]:
            return np.stack([values[ahead : ahead + len(starts)] for ahead in range(longest)], dtype=np.float64)

        pairs_in_runs = np.maximum.accumulate(runs(has_word))
        return _Spans(runs(lengths).cumsum(0), runs(edges, LONGEST + 1) > 0, pairs_in_runs, runs(missed).cumsum(0))


def _exact(values: Scores) -> Scores:
    return np.round(values / _STEP) * _STEP


def length_score(sources: Scores, targets: Scores) -> Scores:
    squared = np.log(targets / sources) ** 2
    variance = DEVIATION**2 + SHORT_VARIANCE / ((sources + targets) / 2 + 5)
    odds = np.exp(squared / (2 * CHANCE_DEVIATION**2) - squared / (2 * variance)) * CHANCE_DEVIATION / np.sqrt(variance)
    return np.log(FREE_TRANSLATIONS + (1 - FREE_TRANSLATIONS) * odds)


def _structure_score(sources: _Spans, targets: _Spans, shape: tuple[int, int]) -> Scores:
    """A paragraph's translation starts and ends where a paragraph does."""
    by_edges = np.array([0.0, LONE_EDGE, SHARED_EDGE]) / 2
    starts = sources.edges[0][:, None].astype(int) + targets.edges[0]
    ends = sources.edges[shape[0]][:, None].astype(int) + targets.edges[shape[1]]
    inner = sources.edges[1 : shape[0]].sum(axis=0)[:, None] + targets.edges[1 : shape[1]].sum(axis=0)
    return by_edges[starts] + by_edges[ends] + INNER_EDGE * inner
