"""One sentence of a passage, and what the model is shown of it: plain casing, and stand-ins for protected text."""

import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

import regex

from ..text.casing import Casing, casing_of, usual_form, with_initial_capital
from ..text.directions import Direction
from ..text.passage import Passage, Slot, character_of
from ..text.scripts import BEYOND_LATIN, is_unseen
from ..text.tokenizer import Tokenizer, normalize
from ..text.words import LETTER, WORD, Span, Words, is_spaced_letter
from .context import StandInKind

CLOSING = frozenset(".,;:!?)")


class SourceWord(NamedTuple):
    span: Span  # In the passage. A slot is one word, however many it holds.
    gap: str  # Before it: a space or nothing.
    slot: Slot | None


class Expected(NamedTuple):
    """What the translation should hold for a slot."""

    word: int
    slot: Slot
    forms: tuple[str, ...]  # Any one of them.
    is_stand_in: bool = False


def _start(slot: Slot) -> int:
    return slot.span.start


def _without_overlaps(slots: list[Slot]) -> list[Slot]:
    """In order. Of two that start together, the longer stays, or else the first."""
    kept: list[Slot] = []
    for slot in sorted(slots, key=lambda slot: (slot.span.start, -slot.span.end)):
        if not kept or kept[-1].span.end <= slot.span.start:
            kept.append(slot)
    return kept


@dataclass
class Sentence:
    passage: Passage
    span: Span
    languages: Direction
    tokenizer: Tokenizer  # The source's.
    protect: bool = True
    recase: bool = True
    may_split: bool = True
    whole: Span | None = None  # The sentence that it is a part of.
    held: tuple[Slot, ...] = ()  # They get stand-ins, and replace the passage's slots within them.
    hidden: tuple[Span, ...] = ()  # Signs that are treated as points.

    def __post_init__(self) -> None:
        self.masked = self.span.of(self.passage.masked)
        self.slots = self.passage.slots_in(self.span)
        self.points = self.passage.points_in(self.span)
        if self.held or self.hidden:
            self.held = self.held[slice(*(bisect_left(self.held, at, key=_start) for at in self.span))]
            self.hidden = tuple(span for span in self.hidden if span.overlaps(self.span))
            self.slots = _without_overlaps([*self.held, *self.slots])
            self.points = sorted([*self.points, *self.hidden])
        self.casing = casing_of(self.masked, self.languages[0]) if self.protect and self.recase else Casing.PLAIN

    @cached_property
    def words(self) -> list[SourceWord]:
        found: list[tuple[Span, Slot | None]] = []
        done = self.span.start
        for slot in [*self.slots, None]:
            end = slot.span.start if slot else self.span.end
            found += [(Span(*match.span()), None) for match in WORD.finditer(self.passage.masked, done, end)]
            if slot:
                found.append((slot.span, slot))
                done = slot.span.end
        if self.hidden:
            found = [(span, slot) for span, slot in found if slot or span not in self.hidden]
        ends = [self.span.start, *(span.end for span, _ in found)]
        return [SourceWord(span, self._gap(end, span), slot) for end, (span, slot) in zip(ends, found, strict=False)]

    @property
    def has_words(self) -> bool:
        """Whether there is anything for a model to translate."""
        return any(not slot and LETTER.search(self.passage.masked, *span) for span, _, slot in self.words)

    @property
    def written(self) -> str:
        """As the user wrote it, without its points."""
        return "".join(gap + span.of(self.passage.text) for span, gap, _ in self.words)

    def holding(self, slots: Iterable[Slot], hidden: Iterable[Span] = ()) -> "Sentence":
        held = _without_overlaps([*slots, *self.held])
        free = (span for span in hidden if not any(span.overlaps(slot.span) for slot in held))
        return replace(self, held=tuple(held), hidden=(*self.hidden, *free))

    def unseen_words(self) -> list[Span]:
        """The runs of words in a script that the model never saw."""
        runs, is_in_run = list[Span](), False
        for span, _, slot in self.words if not self.masked.isascii() and BEYOND_LATIN.search(self.masked) else ():
            word = span.of(self.passage.masked)
            if not slot and (is_unseen(word, self.tokenizer) or (is_in_run and word == "ー")):
                joins = is_in_run and not self.passage.text[runs[-1].end : span.start].strip(" ")
                runs.append(Span(runs.pop().start if joins else span.start, span.end))
            is_in_run = bool(runs) and runs[-1].end == span.end
        return runs

    def _gap(self, end: int, following: Span) -> str:
        """In "runs 🙂." the point is all that parts the two."""
        text = self.passage.text
        is_closed = text[following.start] in CLOSING and not text[following.start - 1].isspace()
        return "" if end == following.start or is_closed else " "

    @cached_property
    def forms(self) -> list[str]:
        """Each word in plain casing."""
        forms, has_begun = list[str](), False
        for span, gap, slot in self.words:
            form = unicodedata.normalize("NFC", span.of(self.passage.masked))
            if slot and slot.role != "term":
                form = span.of(self.passage.text)
                if slot.role == "character":
                    form = character_of(form)
            elif self.casing is not Casing.PLAIN and LETTER.match(form):
                is_suffix = has_begun and not gap and forms[-1] in "'’" and len(form) < 3  # As in "IT'S".
                form = form.lower() if is_suffix else WORD.sub(self._usual_form, form)
                if not has_begun and self.passage.masked[span.start].isupper():
                    form = with_initial_capital(form, self.languages[0])
            has_begun = has_begun or bool(slot or LETTER.match(form))
            forms.append(form)
        return forms

    def _usual_form(self, word: list[str]) -> str:
        return usual_form(word[0], self.casing, self.tokenizer, self.languages[0])

    @cached_property
    def all_caps_words(self) -> list[int]:
        """The words in capitals, among others that are not, that the model is shown in lower case."""
        if self.casing in (Casing.PLAIN, Casing.CAPITALS):
            return []
        written = (word.span.of(self.passage.masked) for word in self.words)
        pairs = enumerate(zip(written, self.forms, strict=True))
        return [index for index, (word, form) in pairs if len(word) > 1 and word.isupper() and not form.isupper()]

    def show(self, stand_ins: Callable[[StandInKind], tuple[str, ...]], unlike: str | None = None) -> "Shown":
        """A second time, it has other stand-ins, and none that the first translation, `unlike`, has."""
        expected, supplies, held = [], dict[StandInKind, Iterator[str]](), set(self.held)
        is_plain = not held and all(slot.role in ("number", "name") for slot in self.slots)
        for index, (_, _, slot) in enumerate(() if is_plain else self.words):
            if slot and (slot.needs_stand_in or slot in held):
                kind: StandInKind = "numbers" if slot.role in ("count", "number") else "words"
                if kind not in supplies:
                    supplies[kind] = self._supply(stand_ins(kind), unlike)
                expected.append(Expected(index, slot, (next(supplies[kind]),), is_stand_in=True))
            elif slot and slot.role in ("term", "character"):
                expected.append(
                    Expected(index, slot, tuple(term.wording for term in slot.terms) or (self.forms[index],))
                )
        return Shown(self, expected)

    def _supply(self, stand_ins: tuple[str, ...], unlike: str | None) -> Iterator[str]:
        own = {form.lower() for form in self.forms} | set(regex.findall(r"\d+|\p{L}+", (unlike or "").lower()))
        unused = [each for each in stand_ins if each.lower() not in own] or list(stand_ins)
        first = len(self.slots) % len(unused) if unlike else 0
        return cycle(unused[first:] + unused[:first])


@dataclass
class Shown:
    sentence: Sentence
    expected: list[Expected]
    unlikely: list[Expected] = field(default_factory=list)  # Terms that are not to be put in.
    costly: list[Expected] = field(default_factory=list)  # Terms that the model wrote only because it had to.
    forced: list[Expected] = field(default_factory=list)  # Stand-ins that the model wrote only because it had to.

    @property
    def without_tag(self) -> str:
        return self.text[len(self.sentence.passage.language_code) :]

    def free_span(self, span: Span, with_stand_ins: bool = False) -> Span | None:
        """The passage's words for this span of `without_tag`. None if one is expected, or markup parts them."""
        sentence = self.sentence
        start, end = (offset + len(sentence.passage.language_code) for offset in span)
        indices = [index for index, word in enumerate(self.words.spans) if word.overlaps(Span(start, end))]
        taken = (each.word for each in self.expected if not (with_stand_ins and each.is_stand_in))
        if not indices or any(word in indices for word in taken):
            return None
        found = Span(sentence.words[indices[0]].span.start, sentence.words[indices[-1]].span.end)
        boundaries = sentence.passage.boundaries
        first, last = (bisect_left(boundaries, at, key=lambda each: each.offset) for at in (found.start + 1, found.end))
        return None if first < last or any(point.overlaps(found) for point in sentence.points) else found

    @cached_property
    def text(self) -> str:
        sentence = self.sentence
        has_names = any(slot.role == "name" for slot in sentence.slots)  # They are masked.
        is_changed = self.expected or sentence.points or sentence.passage.language_code
        if has_names or is_changed or sentence.casing is not Casing.PLAIN:
            return self.words.text
        return normalize(" ".join(sentence.masked.split()))

    @cached_property
    def words(self) -> Words:
        """The text, with a span for each of the sentence's words."""
        stand_ins = {each.word: each.forms[0] for each in self.expected if each.is_stand_in}
        code = self.sentence.passage.language_code
        parts, spans, length = [code], [], len(code)
        for index, (word, form) in enumerate(zip(self.sentence.words, self.sentence.forms, strict=True)):
            form = stand_ins.get(index, form)
            would_fuse = is_spaced_letter(parts[-1][-1:]) and is_spaced_letter(form[0])
            is_apart = (code and not index) or (would_fuse and (index in stand_ins or index - 1 in stand_ins))
            parts.append((" " if is_apart else word.gap) + form)
            length += len(parts[-1])
            spans.append(Span(length - len(form), length))
        return Words("".join(parts), spans)

    @cached_property
    def aligned_words(self) -> tuple[Words, list[int]]:
        """With each term's words apart, as each has a translation of its own; and where each of `words` starts."""
        text, spans = self.words
        parts, starts = list[Span](), []
        for word, span in zip(self.sentence.words, spans, strict=True):
            starts.append(len(parts))
            is_term = word.slot and word.slot.terms
            parts += [Span(*part.span()) for part in WORD.finditer(text, *span)] if is_term else [span]
        return Words(text, parts), starts
