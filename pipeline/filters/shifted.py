"""Blocks of pairs whose sides do not belong together, as after a lost line.

One pair's lexical score is weak evidence, since people translate freely. That of many neighbours is strong.
"""

from itertools import accumulate

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import expit

from pipeline.bitext.lexicon import incidence, learn_lexicon, words_of
from pipeline.bitext.scoring import WORD_WEIGHT, length_score

from .pairs import Mask, Pairs, sample_of

Scores = NDArray[np.float64]

FEWEST_PAIRS, SAMPLE = 100, 3000  # To learn from.
RARE_WORD = 3.0  # The log odds for a word on both sides that the sample lacks, such as a name.
FOR, AGAINST = 6.0, 3.0  # The most that one pair's log odds count.
EDGE = 7.0  # What it costs to begin or end a block.
RELEARN, MOST_ROUNDS = 0.05, 5  # If such a share proves shifted, the words are learnt again, without those pairs.
SCALE = 5.0  # Of log odds, so that the scores of real pairs spread over their range.


def find_shifted(pairs: Pairs, is_judged: Mask) -> tuple[Mask, Scores]:
    """Also each judged pair's lexical score, from 0 to 1. At 0.5, its sides are as likely unrelated as not."""
    is_shifted, scores = np.zeros(len(pairs), bool), np.full(len(pairs), np.nan)
    for _ in range(MOST_ROUNDS):
        learnt_from = is_judged & ~is_shifted
        if learnt_from.sum() < FEWEST_PAIRS:
            break
        log_odds = lexical_scores(pairs, learnt_from)[is_judged]
        is_shifted[is_judged], scores[is_judged] = shifted_blocks(log_odds), expit(log_odds / SCALE).round(4)
        if (is_shifted & learnt_from).sum() < RELEARN * learnt_from.sum():
            break
    return is_shifted, scores


def lexical_scores(pairs: Pairs, is_judged: Mask) -> Scores:
    """The log odds that each pair's sides translate each other. The words that do are learnt from the judged pairs."""
    sample = sample_of(np.flatnonzero(is_judged), SAMPLE)
    links = [(words_of(source), words_of(target)) for source, target in pairs.texts_at(sample)]
    lexicon = learn_lexicon([source for source, _ in links], [target for _, target in links], links)
    gains = (lexicon.found - lexicon.missed).mean(axis=0)
    sources, targets = (
        words @ incidence((pairs_of.get(word, ()) for word in pairs.vocabulary), len(gains))
        for words, pairs_of in zip(pairs.words, lexicon.pairs_of, strict=True)
    )
    found = sources.multiply(targets)
    lengths = np.stack([pc.utf8_length(side).to_numpy() + 1.0 for side in pairs.texts])
    # A word finds its partner by chance more easily in a longer text.
    size = np.log(np.maximum((lengths / lengths[:, sample].mean(axis=1, keepdims=True)).prod(axis=0), 0.25)) / 2
    words = found @ gains - size * (found @ np.minimum(gains / 2, 1))
    words += (sources @ lexicon.missed[0] + targets @ lexicon.missed[1]) / 2
    words += RARE_WORD * (
        pairs.shared @ np.array([word not in lexicon.pairs_of[0] for word in pairs.vocabulary], float)
    )
    ratio = np.median(lengths[1, sample] / lengths[0, sample])
    return WORD_WEIGHT * words + length_score(lengths[0] * ratio**0.5, lengths[1] / ratio**0.5)


def shifted_blocks(scores: Scores) -> Mask:
    """The likeliest division of consecutive pairs into aligned and shifted ones, by the Viterbi algorithm."""
    evidence = np.clip(scores, -AGAINST, FOR)
    before, after = _carried(evidence), _carried(evidence[::-1])[::-1]
    return before + evidence + after < 0


def _carried(evidence: Scores) -> Scores:
    """What the pairs before each say for its being aligned. It cannot exceed the cost of an edge between them."""
    sums = accumulate(evidence.tolist(), lambda sum_, own: max(-EDGE, min(EDGE, sum_ + own)), initial=EDGE)
    return np.fromiter(sums, np.float64)[:-1]
