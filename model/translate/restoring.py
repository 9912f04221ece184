"""From what the model wrote to what the user gets: protected text and terms in their places, and capitals again.

What the model carried over is found by its spelling. What it changed or dropped is found by the word alignment.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
import regex

from ..search.engine import Fault, Weights
from ..text.casing import Casing, in_capitals, with_initial_capital
from ..text.noise import FINAL_PUNCTUATION
from ..text.passage import Slot
from ..text.protected import NUMBER, digits_of, find_protected
from ..text.words import WORD, WORD_CHARACTER, Span, Words, is_spaced_letter, is_unspaced, word_spans
from .alignment import best_cut
from .sentence import CLOSING, Expected, Sentence, Shown

LABEL_WORDS = 5  # A text this short, such as a button's, gets no full stop that its source lacks.
LONGEST_ENDING, SHORTEST_IN_COMPOUND = 2, 4  # Letters, of a term that the model inflected or built into a word.
SAME_WORD, ANY_WORD = 0.55, 0.3  # The weights from which a neighbour belongs to a slot too, and a word at all.

_TARGET_WORD = regex.compile(rf"{NUMBER.pattern}|[{WORD_CHARACTER}--\d]+|{WORD.pattern}", regex.V1)
_SYNTAX = regex.compile(r"[<>{}`\\%]")


@dataclass
class TargetWord:
    gap: str  # The spaces before it.
    text: str
    weights: Weights  # [source words]
    copied: Span | None = None  # Protected text of the passage, which is written in place of `text`.
    slot: Slot | None = None  # That it fills.


@dataclass
class DraftTranslation:
    """One hypothesis for one sentence."""

    shown: Shown
    text: str
    score: float
    capped: bool
    fault: Fault | None = None
    log_probability: float = 0.0
    weights: Weights | None = None  # [target words, source words], once it is aligned.
    left_out: list[Slot] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.shown.sentence.protect:
            self.text = _ending_like(_without_invented_syntax(self.text, self.shown), self.shown.sentence)

    @cached_property
    def words(self) -> Words:
        return Words(self.text, word_spans(self.text, _TARGET_WORD))

    @cached_property
    def found(self) -> list[list[range]]:
        """For each expected slot, the runs of words that could fill it."""
        return [list(_occurrences(expected, self.words)) for expected in self.shown.expected]

    @cached_property
    def missing(self) -> list[Expected]:
        seen, missing = Counter[tuple[str, ...]](), []
        for expected, runs in zip(self.shown.expected, self.found, strict=True):
            seen[expected.forms] += 1
            if len(runs) < seen[expected.forms]:
                missing.append(expected)
        return missing

    @cached_property
    def repeats_a_number(self) -> bool:
        """More often than the source has it. A stand-in's repeats do not count, as they can safely be dropped."""
        given = Counter(each.forms for each in self.shown.expected)
        pairs = zip(self.shown.expected, self.found, strict=True)
        numbers = ((each, runs) for each, runs in pairs if each.slot.role == "number" and not each.is_stand_in)
        return any(len(runs) > given[each.forms] for each, runs in numbers)

    @property
    def faults(self) -> int:
        """What is missing can be put back, so a repeat is worse."""
        return len(self.missing) + (2 if self.repeats_a_number else 0)

    @property
    def needs_alignment(self) -> bool:
        """Not where each slot has one place of its own, and no other number has appeared."""
        if not self.shown.expected:
            return bool(self.shown.sentence.all_caps_words)
        filled = [index for runs in self.found for run in runs for index in run]
        others = (span.of(self.text) for index, span in enumerate(self.words.spans) if index not in filled)
        is_plain = all(len(runs) == 1 for runs in self.found) and len(set(filled)) == len(filled)
        return not is_plain or any(word[0].isdecimal() for word in others) or bool(self.shown.sentence.all_caps_words)


def _without_invented_syntax(text: str, shown: Shown) -> str:
    """The model is shown no tag and no placeholder, so any that it writes would break the user's file."""
    invented = ("tag", "choice", "placeholder", "escape")
    while spans := [span for span, kind in find_protected(text) if kind in invented]:
        for start, end in reversed(spans):
            text = f"{text[:start].rstrip()} {text[end:].lstrip()}".strip()
    if _SYNTAX.search(text):
        allowed = shown.text if "%" in shown.sentence.passage.text else shown.text + "%"
        text = " ".join(_SYNTAX.sub(lambda match: match[0] if match[0] in allowed else " ", text).split())
    return text


def _ending_like(text: str, sentence: Sentence) -> str:
    """A model that has seen only sentences ends a label such as "Name:" with a full stop."""
    source = sentence.masked
    if source[-1] in FINAL_PUNCTUATION and not source.endswith(("...", "…")):
        return text
    stem = source.rstrip(":.… ")
    if len(source.split()) > LABEL_WORDS or not stem[-1:].isalnum() or len(WORD.findall(stem)) > 2 * LABEL_WORDS:
        return text
    written = text.rstrip(":.…。 ")
    return written + source[len(stem) :].strip() if text.endswith((".", "。")) and written[-1:].isalnum() else text


def _occurrences(expected: Expected, target: Words) -> Iterator[range]:
    text, spans = target
    if expected.slot.role in ("number", "count"):
        digits = digits_of(expected.forms[0])
        numbers = (index for index, span in enumerate(spans) if text[span.start].isdecimal())
        yield from (range(index, index + 1) for index in numbers if digits_of(spans[index].of(text)) == digits)
        return
    is_term = expected.slot.role == "term"
    searched = _lowered(text) if is_term else text
    for form in expected.forms:
        wanted, end = _lowered(form) if is_term else form, 0
        while wanted and (start := searched.find(wanted, end)) >= 0:
            end = start + len(wanted)
            run = [index for index, span in enumerate(spans) if span.overlaps(Span(start, end))]
            if not run:
                continue
            before, after = start - spans[run[0]].start, spans[run[-1]].end - end
            if is_term and not any(character.isdecimal() for character in form):
                is_compound = len(form) >= SHORTEST_IN_COMPOUND and not (before and after > LONGEST_ENDING)
                is_same_case = text[start:end] == form or form[1:].islower()
                fits = is_same_case and (is_compound or (not before and after <= LONGEST_ENDING))
            else:
                is_fused = is_spaced_letter(text[start - 1 : start]) or is_spaced_letter(text[end : end + 1])
                fits = not before and not after and not (is_fused and is_spaced_letter(form[0]))
            if fits:
                yield range(run[0], run[-1] + 1)


def _lowered(text: str) -> str:
    """As long as the text."""
    return text.replace("İ", "i").lower()


def restore(draft: DraftTranslation) -> list[TargetWord]:
    """Every slot of the sentence is filled once."""
    sentence, (text, spans) = draft.shown.sentence, draft.words
    weights = np.zeros((len(spans), len(sentence.words))) if draft.weights is None else draft.weights.copy()
    ends = [0, *(span.end for span in spans)]
    words = [
        TargetWord(text[end : span.start], span.of(text), row)
        for end, span, row in zip(ends, spans, weights, strict=False)
    ]

    # A name such as A4 claims its digits before a number can.
    by_priority = sorted(
        zip(draft.shown.expected, draft.found, strict=True), key=lambda pair: pair[0].slot.role == "number"
    )
    missing = [expected for expected, runs in by_priority if not _claim(words, expected, runs, sentence)]
    left_out = []
    for expected in missing:
        if not _replace_aligned(words, expected, sentence):
            left_out.append(expected)
    _drop_repeats(words, draft)
    words = [word for word in words if word.text]
    for expected in left_out:
        _insert(words, expected, sentence)
    draft.left_out = [expected.slot for expected in left_out]
    _settle_weights(words, draft.shown.expected)
    _settle_gaps(words)
    _restore_capitals(words, sentence)
    return words


def _claim(words: list[TargetWord], expected: Expected, runs: list[range], sentence: Sentence) -> bool:
    free = [run for run in runs if not any(words[index].slot for index in run)]
    if not free:
        return False
    run = max(free, key=lambda run: max(words[index].weights[expected.word] for index in run))
    if expected.slot.role == "term" or (expected.slot.role == "number" and not expected.is_stand_in):
        for index in run:  # As the model wrote them: inflected, or with the target's decimal mark.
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


def _replace_aligned(words: list[TargetWord], expected: Expected, sentence: Sentence) -> bool:
    def weight(index: int) -> float:
        word = words[index]
        is_usable = not word.slot and (word.text[0].isalnum() or expected.slot.role == "character")
        return word.weights[expected.word] if is_usable else 0.0

    def belongs(index: int) -> bool:
        if not 0 <= index < len(words) or words[index].slot:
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
    """A stand-in that was written twice, and a second number for one of the source's."""
    numbers = [each.word for each in draft.shown.expected if each.slot.role in ("number", "count")]
    for expected, runs in zip(draft.shown.expected, draft.found, strict=True):
        for index in (index for run in runs for index in run):
            if expected.is_stand_in and not words[index].slot:
                words[index].text = ""
    for word in words:
        if word.text[:1].isdecimal() and not word.slot and word.weights[numbers].sum() > 0.5:
            word.text = ""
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
