"""Sentences in another language than the rest of their side.

The identifier is too slow for every sentence, and takes a language for its relatives. So it first labels a sample. That
shows the side's common words, and it then judges only the sentences that have few of them.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from model.text.language import Language
from pipeline.formats.identification import can_identify, codes_for, identified_code

from .pairs import Mask, Pairs, Places, sample_of, sizes

SAMPLE = 1000
FEWEST_NATIVE = 20  # Sentences of the sample.
COMMON = 3  # A common word is in so many native sentences of the sample.
FEW_COMMON, MANY_COMMON = 0.6, 0.75  # Relative to the share of common words in a native sentence.
FEWEST_LABELLED = 5  # Sentences of the sample, from which a label is judged as a whole.
FEWEST_WORDS, FEWEST_BYTES = 4, 20  # Shorter text is too easily mistaken.


def foreign_sentences(pairs: Pairs, side: int, language: str, is_judged: Mask) -> Mask:
    found, expected = np.zeros(len(pairs), bool), Language.of(language)
    own_words = pairs.words[side] != pairs.shared  # Names and numbers show no language.
    is_judged = is_judged & (sizes(own_words) >= FEWEST_WORDS)
    if not expected.is_recognised or is_judged.sum() < FEWEST_NATIVE:
        return found
    sample = sample_of(np.flatnonzero(is_judged), SAMPLE)
    labels = _labels(pairs, side, sample)
    labelled = {label: sample[labels == label] for label in map(str, np.unique(labels))}
    own = expected.code if can_identify(language) else _label_of_the_majority(own_words[sample], labels)
    if len(labelled.get(own, ())) < FEWEST_NATIVE:
        return found

    shares = _common_shares(own_words, labelled[own])
    usual = np.median(shares[labelled[own]])
    frequent = {label for label, places in labelled.items() if label and len(places) >= FEWEST_LABELLED}
    alike = MANY_COMMON if can_identify(language) else FEW_COMMON
    mistaken = {label for label in frequent if np.median(shares[labelled[label]]) >= alike * usual}
    mistaken |= codes_for(language)
    intruders = sorted(frequent - mistaken)
    if not intruders and not can_identify(language):
        return found
    limit = max([FEW_COMMON * usual, *(np.quantile(shares[labelled[label]], 0.98) for label in intruders)])

    suspects = np.flatnonzero(is_judged & (shares <= limit))
    labels = _labels(pairs, side, suspects)
    if can_identify(language):
        found[suspects] = ~np.isin(labels, ["", own, *mistaken])
    else:  # Its odd sentences get all kinds of labels.
        found[suspects] = np.isin(labels, intruders)
    return found


def _common_shares(words: csr_array, native: Places) -> NDArray[np.float64]:
    """The share of each sentence's words that are common in the native ones, itself left out."""
    counts = words[native].sum(axis=0)
    common = words @ (counts >= COMMON).astype(float)
    common[native] = words[native] @ (counts > COMMON).astype(float)
    return common / np.maximum(sizes(words), 1)


def _label_of_the_majority(words: csr_array, labels: NDArray[np.str_]) -> str:
    """For a language that the identifier lacks: the label whose common words suit the median sentence best."""
    fits = {label: np.median(_common_shares(words, np.flatnonzero(labels == label))) for label in np.unique(labels)}
    return str(max(fits, key=fits.__getitem__))


def _labels(pairs: Pairs, side: int, places: Places) -> NDArray[np.str_]:
    """Empty where the identifier is not sure."""
    texts = (_without_shared_words(both[side], both[1 - side]) for both in pairs.texts_at(places))
    return np.array([(len(text.encode()) >= FEWEST_BYTES and identified_code(text)) or "" for text in texts], np.str_)


def _without_shared_words(text: str, translation: str) -> str:
    """Only capitalized ones, as related languages also share short words."""
    names = {word.strip(".,;:()") for word in translation.split() if not word.islower()}
    return " ".join(word for word in text.split() if word.strip(".,;:()") not in names)
