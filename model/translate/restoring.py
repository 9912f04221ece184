"""From what the model wrote to what the user gets: stand-ins become protected text, and capitals come back.

A stand-in or a term that no search could get is put where the word alignment says. That never touches a number.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import regex

from ..search.engine import Weights
from ..text.casing import Casing, in_capitals, with_initial_capital
from ..text.noise import FINAL_PUNCTUATION
from ..text.numerals import NUMERAL, in_format, localized
from ..text.passage import Slot
from ..text.protected import find_protected
from ..text.words import Span, is_spaced_letter, is_unspaced
from .alignment import ANY_WORD, SAME_WORD, best_cut
from .draft import DraftTranslation
from .requests import Added
from .sentence import CLOSING, Expected, Sentence

_BEFORE_LABEL = regex.compile(r"(?<=\S \p{Lu}\w* |\b[Vv]ersion )")  # As "Python 3.11" and "Section 2.1" are.


@dataclass
class TargetWord:
    gap: str  # The spaces before it.
    text: str
    weights: Weights  # [source words]
    copied: Span | None = None  # Protected text of the passage, which is written in place of `text`.
    slot: Slot | None = None  # That it fills.


def restore(draft: DraftTranslation) -> list[TargetWord]:
    """Every expected slot is filled once, but those of unlikely terms."""
    sentence, (text, spans) = draft.shown.sentence, draft.words
    weights = np.zeros((len(spans), len(sentence.words))) if draft.weights is None else draft.weights.copy()
    ends = [0, *(span.end for span in spans)]
    words = [
        TargetWord(text[end : span.start], span.of(text), row)
        for end, span, row in zip(ends, spans, weights, strict=False)
    ]

    slots = zip(draft.shown.expected, draft.found, strict=True)
    missing = [expected for expected, runs in slots if not _claim(words, expected, runs, sentence)]
    invented = {flaw.text for flaw in draft.verdict.flaws if isinstance(flaw, Added)}
    left_out = [
        expected
        for expected in missing
        if expected not in draft.shown.unlikely and not _replace_aligned(words, expected, sentence, invented)
    ]
    _drop_repeats(words, draft)
    words = [word for word in words if word.text]
    for expected in left_out:
        _insert(words, expected, sentence)
    draft.left_out = [expected.slot for expected in left_out]
    _settle_weights(words, draft.shown.expected)
    _settle_gaps(words)
    _restore_capitals(words, sentence)
    draft.restored = "".join(word.gap + word.text for word in words)
    return words


def _claim(words: list[TargetWord], expected: Expected, runs: list[range], sentence: Sentence) -> bool:
    free = [run for run in runs if not any(words[index].slot for index in run)]
    if not free:
        return False
    run = max(free, key=lambda run: max(words[index].weights[expected.word] for index in run))
    if expected.slot.role == "term":
        for index in run:  # As the model wrote it, perhaps inflected.
            words[index].slot = expected.slot
    else:
        _fill(words, run, expected, sentence)
    return True


def _fill(words: list[TargetWord], run: range, expected: Expected, sentence: Sentence) -> None:
    """The run's first word becomes the slot's text, and the others are emptied."""
    for index in run:
        words[index].text, words[index].slot = "", expected.slot
    word = words[run[0]]
    if expected.slot.role == "term":
        starts_sentence = not run[0] and sentence.masked[0].isupper() and expected.forms[0].islower()
        word.text = (
            with_initial_capital(expected.forms[0], sentence.languages[1]) if starts_sentence else expected.forms[0]
        )
    else:
        word.text, word.copied = expected.slot.span.of(sentence.passage.text), expected.slot.span
    if expected.slot.role == "number":
        if _BEFORE_LABEL.match(sentence.passage.text, expected.slot.span.start):
            written = localized(word.text, word.text, sentence.languages)
        else:
            written = NUMERAL.sub(lambda number: in_format(number[0], sentence.languages), word.text)
        word.text, word.copied = written, word.copied if written == word.text else None


def _replace_aligned(words: list[TargetWord], expected: Expected, sentence: Sentence, invented: set[str]) -> bool:
    """The only number that may give way is one that the model wrote for a count's stand-in."""

    def is_free(word: TargetWord) -> bool:
        is_number = word.text[:1].isdecimal()
        return not word.slot and (not is_number or (expected.slot.role == "count" and word.text in invented))

    def weight(index: int) -> float:
        word = words[index]
        is_usable = is_free(word) and (word.text[0].isalnum() or expected.slot.role == "character")
        return word.weights[expected.word] if is_usable else 0.0

    def belongs(index: int) -> bool:
        if not 0 <= index < len(words) or not is_free(words[index]):
            return False
        is_other_punctuation = words[index].text in CLOSING and words[index].text not in sentence.forms[expected.word]
        return words[index].weights[expected.word] > SAME_WORD and not is_other_punctuation

    first = last = max(range(len(words)), key=weight, default=-1)
    if first < 0 or weight(first) < ANY_WORD:
        return False
    while belongs(last + 1):
        last += 1
    while belongs(first - 1):
        first -= 1
    if not words[first].text[0].isalnum():  # A comma had no space before it.
        words[first].gap = sentence.words[expected.word].gap
    _fill(words, range(first, last + 1), expected, sentence)
    return True


def _drop_repeats(words: list[TargetWord], draft: DraftTranslation) -> None:
    """A stand-in that was written twice."""
    for expected, runs in zip(draft.shown.expected, draft.found, strict=True):
        for index in (index for run in runs for index in run):
            if expected.is_stand_in and not words[index].slot:
                words[index].text = ""
    for word, following in pairwise(words):
        if not word.text and not word.slot and is_spaced_letter(following.text[:1]):
            following.gap = following.gap or word.gap


def _insert(words: list[TargetWord], expected: Expected, sentence: Sentence) -> None:
    weights = np.array([word.weights for word in words]).reshape(len(words), len(sentence.words))
    scores = best_cut(weights, expected.word)
    for cut, (word, following) in enumerate(pairwise(words), 1):
        if (word.slot and word.slot is following.slot) or not (
            following.gap or following.text in CLOSING or is_unspaced(following.text)
        ):
            scores[cut] = -np.inf
    if words and words[-1].text in FINAL_PUNCTUATION and expected.word < len(sentence.words) - 1:
        scores[-1] = -np.inf
    cut = int(scores.argmax())
    neighbours = "".join(word.text for word in words[max(0, cut - 1) : cut + 1])
    gap = "" if is_unspaced(neighbours) else " "
    if cut < len(words) and words[cut].text not in CLOSING:
        words[cut].gap = gap
    words.insert(cut, TargetWord(gap, "", np.zeros(len(sentence.words))))
    _fill(words, range(cut, cut + 1), expected, sentence)


def _settle_weights(words: list[TargetWord], slots: list[Expected]) -> None:
    """It is now known which words fill a slot. A term may also be part of a compound, or have an article."""
    columns = {each.slot: each.word for each in slots}
    copied = [each.word for each in slots if each.slot.role != "term"]
    for word in words:
        word.weights[copied] = 0
        if word.slot:
            word.weights[:] = 0
            word.weights[columns[word.slot]] = 1


def _settle_gaps(words: list[TargetWord]) -> None:
    """No word may run into protected text, and so change it: "%1" into "%10", or an address into a longer one."""
    for word, following in pairwise(words):
        if not following.gap and _must_part(word, following):
            following.gap = " "
    starts = [index for index, word in enumerate(words) if word.gap or not index]
    for start, end in pairwise([*starts, len(words)]):
        _part_if_fused(words[start:end])
    if words:
        words[0].gap = ""


def _must_part(word: TargetWord, following: TargetWord) -> bool:
    if word.slot and following.slot:
        return word.slot != following.slot and word.slot.span.end != following.slot.span.start
    if word.slot:  # A number may have an ending, as in "5th".
        return word.slot.role not in ("number", "character") and is_spaced_letter(following.text[0])
    return bool(following.slot and following.slot.role != "character" and is_spaced_letter(word.text[-1]))


def _part_if_fused(run: list[TargetWord]) -> None:
    """Punctuation can fuse them too, as in "7" "," "5". So words without spaces must still read as their parts."""
    held = [word for word in run if word.slot and word.slot.role != "term"]
    if not held or len(run) == 1:
        return
    apart = Counter(text for word in held for text in _protected_texts(word.text))
    if apart - Counter(_protected_texts("".join(word.text for word in run))):
        for word, following in pairwise(run):
            if following.slot or (word.slot and not (following is run[-1] and following.text in CLOSING)):
                following.gap = " "


def _protected_texts(text: str) -> list[str]:
    return [span.of(text) for span, _ in find_protected(text)]


def _restore_capitals(words: list[TargetWord], sentence: Sentence) -> None:
    for word in words:
        is_all_caps = sentence.casing is Casing.CAPITALS or word.weights[sentence.all_caps_words].sum() > 0.5
        if is_all_caps and not word.copied:
            word.text = in_capitals(word.text, sentence.languages[1])
