"""Pairs with one side that is the other, hardly changed. They teach a model to copy (Khayrallah and Koehn, 2018)."""

import numpy as np
import regex

from .pairs import Mask, Pairs, sizes

SUSPECT = 0.5  # The share of stems in common from which a pair's words are compared.
SAME_WORDS = 0.7  # The share of the longer side's words.
FEWESTWORDS = 2  # In common, and not capitalized. A list of names is rightly the same in both languages.
RELATED = 0.3  # If three quarters of all pairs share so many stems, the languages are alike, and so may a pair be.
# A Chinese character, or two letters and more. So "%s" is no word, and "Login-Seite" is one.
WORD = regex.compile(r"[\p{Han}\p{Hiragana}]|(?:-?[[\p{L}\p{M}]--\p{Han}--\p{Hiragana}]){2,}", regex.VERSION1)


def near_copies(pairs: Pairs, is_judged: Mask) -> Mask:
    longer = np.maximum(*map(sizes, pairs.words))
    overlap = sizes(pairs.shared) / np.maximum(longer, 1)
    found = np.zeros(len(pairs), bool)
    if is_judged.any() and np.quantile(overlap[is_judged], 0.25) < RELATED:
        suspects = np.flatnonzero(is_judged & (overlap >= SUSPECT))
        found[suspects] = [_is_near_copy(source, target) for source, target in pairs.texts_at(suspects)]
    return found


def _is_near_copy(source: str, target: str) -> bool:
    sides = [WORD.findall(text) for text in (source, target)]
    source_words, target_words = ({word.casefold() for word in side} for side in sides)
    shared = source_words & target_words
    if shared and source_words == target_words and not any(map(str.isdigit, source)):  # 2.5 mg becomes 2,5 mg.
        return True
    plain = shared.intersection(sides[0] + sides[1])
    return len(plain) >= FEWESTWORDS and len(shared) >= SAME_WORDS * max(len(source_words), len(target_words))
