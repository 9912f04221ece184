"""One sentence of a passage, and what the model is shown of it: plain casing, and stand-ins for protected text."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import NamedTuple

from ..text.casing import Casing, casing_of, usual_form, with_initial_capital
from ..text.directions import Direction
from ..text.passage import Passage, Slot, character_of
from ..text.segmenting import cut_to_length
from ..text.tokenizer import Tokenizer, normalize
from ..text.words import LETTER, WORD, Span, Words, is_spaced_letter, piece_spans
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


@dataclass
class Sentence:
    passage: Passage
    span: Span
    languages: Direction
    tokenizer: Tokenizer  # The source's.
    protect: bool = True
    recase: bool = True

    def __post_init__(self) -> None:
        self.masked = self.span.of(self.passage.masked)
        self.slots = self.passage.slots_in(self.span)
        self.points = self.passage.points_in(self.span)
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
        ends = [self.span.start, *(span.end for span, _ in found)]
        return [SourceWord(span, self._gap(end, span), slot) for end, (span, slot) in zip(ends, found, strict=False)]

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

    def show(self, stand_ins: Callable[[StandInKind], tuple[str, ...]], again: bool = False) -> "Shown":
        """Shown `again`, it has other stand-ins, and numbers and names get some too."""
        expected, supplies = [], dict[StandInKind, Iterator[str]]()
        for index, (_, _, slot) in enumerate(self.words if self.slots else ()):
            if slot and (slot.needs_stand_in or (again and slot.role in ("number", "name"))):
                kind: StandInKind = "numbers" if slot.role in ("count", "number") else "words"
                if kind not in supplies:
                    supplies[kind] = self._supply(stand_ins(kind), again)
                expected.append(Expected(index, slot, (next(supplies[kind]),), is_stand_in=True))
            elif slot:
                expected.append(
                    Expected(index, slot, tuple(term.wording for term in slot.terms) or (self.forms[index],))
                )
        return Shown(self, expected)

    def _supply(self, stand_ins: tuple[str, ...], again: bool) -> Iterator[str]:
        own = {form.lower() for form in self.forms}
        unused = [each for each in stand_ins if each.lower() not in own] or list(stand_ins)
        first = len(self.slots) % len(unused) if again else 0
        return cycle(unused[first:] + unused[:first])

    def parts(self, shown: "Shown", max_length: int) -> list["Sentence"]:
        """Cut between words, so that each part has about `max_length` tokens at most."""
        code = self.passage.language_code
        text, spans = shown.words
        [code_ids, ids] = self.tokenizer.encode([code, text[len(code) :]])
        pieces = piece_spans(text[len(code) :], self.tokenizer.pieces(ids))
        parts, tokens, first, last = [], 0, 0, 0
        for part in cut_to_length(ids, max(1, max_length - len(code_ids)), self.tokenizer):
            tokens += len(part)
            end = len(code) + pieces[tokens].start if tokens < len(ids) else len(text)
            while last < len(spans) and spans[last].start < end:
                last += 1
            if last > first:
                parts.append(Span(self.words[first].span.start, self.words[last - 1].span.end))
            first = last
        kept = filter(self.passage.has_words, parts)
        return [replace(self, span=span) for span in kept]


@dataclass
class Shown:
    sentence: Sentence
    expected: list[Expected]

    @cached_property
    def text(self) -> str:
        sentence = self.sentence
        if sentence.slots or sentence.points or sentence.passage.language_code or sentence.casing is not Casing.PLAIN:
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
