"""Sentences in another language than the rest of their side.

The identifier is too slow for every sentence, and takes a language for its relatives. So it first labels a sample. That
shows the side's common words, and it then judges only the sentences that have few of them.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from model.text.language import Language
from pipeline.formats.identification import can_identify, identified_code

from .pairs import Mask, Pairs, Places, sample_of, sizes

SAMPLE = 1000
FEWEST_NATIVE, NATIVE_SHARE = 20, 0.2  # Of the sample.
COMMON = 3  # A common word is in so many native sentences of the sample.
FEW_COMMON, MANY_COMMON = 0.6, 0.75  # Relative to the share of common words in a native sentence.
FEWEST_LABELLED = 5  # Sentences of the sample, from which a label is judged as a whole.
FEWEST_WORDS, FEWEST_BYTES = 4, 20  # Shorter text is too easily mistaken.


def foreign_sentences(pairs: Pairs, side: int, language: str, is_judged: Mask) -> Mask:
    found, expected = np.zeros(len(pairs), bool), Language.of(language)
    lengths = sizes(pairs.words[side]) - sizes(pairs.shared)  # Names and numbers show no language.
    is_judged = is_judged & (lengths >= FEWEST_WORDS)
    if not expected.is_recognised or is_judged.sum() < FEWEST_NATIVE:
        return found
    sample = sample_of(np.flatnonzero(is_judged), SAMPLE)
    labels = _labels(pairs, side, sample)
    counts = Counter(filter(None, labels))
    own = expected.code if can_identify(language) else max(counts, key=counts.__getitem__, default="")
    if counts[own] < max(FEWEST_NATIVE, NATIVE_SHARE * counts.total()):
        return found

    is_common = (pairs.words[side][sample[labels == own]].sum(axis=0) >= COMMON).astype(np.float32)
    shares = (pairs.words[side] @ is_common - pairs.shared @ is_common) / np.maximum(lengths, 1)
    usual = np.median(shares[sample[labels == own]])
    frequent = {label for label, count in counts.items() if count >= FEWEST_LABELLED}
    mistaken = {label for label in frequent if np.median(shares[sample[labels == label]]) >= MANY_COMMON * usual}
    intruders = frequent - mistaken
    intruding = shares[sample[np.isin(labels, list(intruders))]]
    limit = max(FEW_COMMON * usual, np.quantile(intruding, 0.98) if intruders else 0)

    suspects = np.flatnonzero(is_judged & (shares <= limit))
    labels = _labels(pairs, side, suspects)
    if can_identify(language):
        found[suspects] = ~np.isin(labels, ["", own, *mistaken])
    else:  # Its odd sentences get all kinds of labels.
        found[suspects] = np.isin(labels, list(intruders))
    return found


def _labels(pairs: Pairs, side: int, places: Places) -> NDArray[np.str_]:
    """Empty where the identifier is not sure."""
    texts = (_without_shared_words(both[side], both[1 - side]) for both in pairs.texts_at(places))
    return np.array([(len(text.encode()) >= FEWEST_BYTES and identified_code(text)) or "" for text in texts], np.str_)


def _without_shared_words(text: str, translation: str) -> str:
    """Only capitalized ones, as related languages also share short words."""
    names = {word.strip(".,;:()") for word in translation.split() if not word.islower()}
    return " ".join(word for word in text.split() if word.strip(".,;:()") not in names)
