"""One hypothesis for one sentence: what the check says of it, and where it has its stand-ins and terms."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import regex

from ..search.engine import Fault, Weights, leaves_untranslated
from ..text.casing import Casing, usual_form
from ..text.locales import has_percent_first
from ..text.noise import FINAL_PUNCTUATION
from ..text.numerals import localized
from ..text.passage import Slot
from ..text.protected import NUMBER, find_protected
from ..text.tokenizer import Tokenizer
from ..text.words import WORD, WORD_CHARACTER, Span, Words, is_spaced_letter, word_spans
from .checking import Verdict, check
from .requests import Flaw, Missing
from .sentence import Expected, Sentence, Shown

LABEL_WORDS = 5  # A text this short, such as a button's, gets no full stop that its source lacks.
LONGEST_ENDING, SHORTEST_IN_COMPOUND = 2, 4  # Letters, of a term that the model inflected or built into a word.

_TARGET_WORD = regex.compile(rf"{NUMBER.pattern}|[{WORD_CHARACTER}--\d]+|{WORD.pattern}", regex.V1)
_SYNTAX = regex.compile(r"[<>{}`\\%]")
_BEFORE_CUT = ",;:，；：、،؛"


@dataclass
class DraftTranslation:
    shown: Shown
    text: str
    score: float
    capped: bool
    fault: Fault | None = None
    log_probability: float = 0.0
    weights: Weights | None = None  # [target words, source words], once it is aligned.
    left_out: list[Slot] = field(default_factory=list)
    restored: str | None = None  # With the slots filled, once they are.

    @cached_property
    def words(self) -> Words:
        return Words(self.text, word_spans(self.text, _TARGET_WORD))

    @cached_property
    def found(self) -> list[list[range]]:
        """For each expected slot, the runs of words that could fill it."""
        passage = self.shown.sentence.passage.text
        return [list(_occurrences(each, each.slot.span.of(passage), self.words)) for each in self.shown.expected]

    @cached_property
    def missing(self) -> list[Expected]:
        seen, missing = Counter[tuple[str, ...]](), []
        for expected, runs in zip(self.shown.expected, self.found, strict=True):
            seen[expected.forms] += 1
            if len(runs) < seen[expected.forms]:
                missing.append(expected)
        return missing

    @cached_property
    def verdict(self) -> Verdict:
        """Against the text that the model was shown."""
        return self._checked(self.shown.without_tag, self.text)

    @property
    def flaws(self) -> tuple[Flaw, ...]:
        """Of what the user gets, against what the user wrote."""
        if self.restored is None or not self.shown.expected:
            return self.verdict.flaws
        return self._checked(self.shown.sentence.written, self.restored).flaws

    def _checked(self, source: str, translation: str) -> Verdict:
        languages = self.shown.sentence.languages
        return Verdict() if leaves_untranslated(self.fault) else check(source, translation, languages)

    @cached_property
    def faults(self) -> int:
        """0 if it passes. What is lost weighs most, unless it can be put back. Each other kind of flaw counts once."""
        missing = sum(1 if each.slot.needs_stand_in else 2 for each in self.missing) if self.shown.expected else 0
        kinds = {type(flaw) for flaw in self.verdict.flaws} - {Missing}
        return 2 * (len(self.verdict.lost) + self.capped) + missing + len(kinds)

    @property
    def needs_alignment(self) -> bool:
        """Not where each slot has one place of its own."""
        if self.shown.sentence.all_caps_words or not self.shown.expected:
            return bool(self.shown.sentence.all_caps_words)
        filled = [index for runs in self.found for run in runs for index in run]
        return any(len(runs) != 1 for runs in self.found) or len(set(filled)) < len(filled)


def tidied(text: str, shown: Shown, tokenizer: Tokenizer) -> str:
    """What is done to every hypothesis, as no model needs to be asked. `tokenizer` is the target's."""
    sentence = shown.sentence
    if not sentence.protect:
        return text
    text = localized(shown.text, _without_invented_syntax(text, shown), sentence.languages)
    return _ending_like(_as_part(text, sentence, tokenizer) if sentence.whole else text, sentence)


def _without_invented_syntax(text: str, shown: Shown) -> str:
    """The model is shown no tag and no placeholder, so any that it writes would break the user's file."""
    invented, source = ("tag", "choice", "placeholder", "escape"), shown.sentence.span.of(shown.sentence.passage.text)

    def is_right(written: str) -> bool:
        is_percentage = written.removeprefix("%").isdecimal() and has_percent_first(shown.sentence.languages[1])
        return is_percentage or written in source

    while spans := [span for span, kind in find_protected(text) if kind in invented and not is_right(span.of(text))]:
        for start, end in reversed(spans):
            text = f"{text[:start].rstrip()} {text[end:].lstrip()}".strip()
    if _SYNTAX.search(text):
        allowed = shown.text if "%" in shown.sentence.passage.text else shown.text + "%"
        text = " ".join(_SYNTAX.sub(lambda match: match[0] if match[0] in allowed else " ", text).split())
    return text


def _as_part(text: str, sentence: Sentence, tokenizer: Tokenizer) -> str:
    """The model has taken it for a whole sentence."""
    source, whole = sentence.masked, sentence.whole or sentence.span
    if sentence.span.start > whole.start and source[0].islower() and (first := WORD.match(text)):
        text = usual_form(first[0], Casing.TITLE, tokenizer, sentence.languages[1]) + text[first.end() :]
    if sentence.span.end < whole.end and source[-1] in _BEFORE_CUT and text.endswith((".", "。")):
        mark = "，" if text.endswith("。") else source[-1] if source[-1].isascii() else ","
        text = text[:-1].rstrip(_BEFORE_CUT) + mark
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


def _occurrences(expected: Expected, own: str, target: Words) -> Iterator[range]:
    """Where the stand-in is lacking, the slot's `own` text will do."""
    found = [run for form in expected.forms for run in _runs_of(form, bool(expected.slot.terms), target)]
    yield from found if found or expected.slot.terms else _runs_of(own, False, target)


def _runs_of(form: str, is_term: bool, target: Words) -> Iterator[range]:
    text, spans = target
    searched, wanted, end = _lowered(text) if is_term else text, _lowered(form) if is_term else form, 0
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
            fits = not before and not after and not (is_fused and is_spaced_letter(form[0]) and not form.isdecimal())
        if fits:
            yield range(run[0], run[-1] + 1)


def _lowered(text: str) -> str:
    """As long as the text."""
    return text.replace("İ", "i").lower()
