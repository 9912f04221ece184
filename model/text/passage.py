"""Content, taken apart for translation: its sentences, what in them is held fixed, and where its marks stand.

Everything is a span of one string. What lies between the sentences (indents, list markers, newlines) is copied.
"""

import html
from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import regex

from .content import Atom, Close, Content, Mark, Open
from .enclosures import fold_enclosures
from .glossary import Glossary, Occurrence, Term
from .inline_tags import partners, stands_for_a_word
from .layout import SEGMENT, find_sentences
from .light_markup import fold_light_markup
from .marked import CLOSE, OPEN, Count, MarkedText
from .mnemonics import Mnemonic, take_mnemonic
from .protected import MASK, Protected, find_protected
from .segmenting import LANGUAGE_CODE, base_language
from .superscripts import fold_divided, fold_scripts
from .words import LETTER, Span, overwritten

_CONTROL = regex.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u2581]")
_WRAPPED = regex.compile(r"(?<=[\p{L},]) *+\r?\n[ \t]*+(?=\p{Ll}[^).])")  # A line break inside a sentence.
_BETWEEN_JOINED = regex.compile(r"[ /:_.|=+×@-]?")
_COUNT = regex.compile(r"#|%(?:\d+\$|\(\w+\))?[-+#\d.]*l*[diufn]|\W*(?:n|num\w*|\w*count|total)\b.*", regex.IGNORECASE)

# A word or a count is shown to the model as a stand-in. The others are shown as they are, and checked afterwards.
SlotRole = Literal["word", "count", "number", "name", "character", "term"]


class Slot(NamedTuple):
    """A part of a sentence whose translation is given."""

    span: Span
    role: SlotRole
    terms: tuple[Term, ...] = ()

    @property
    def needs_stand_in(self) -> bool:
        return self.role in ("word", "count")


class Boundary(NamedTuple):
    """An element's start or end, before the character at `offset`."""

    offset: int
    mark: Open | Close


@dataclass
class Passage:
    text: str
    masked: str = ""  # As long as the text, with MASK for protected words, and spaces for points.
    atoms: dict[int, Atom] = field(default_factory=dict)  # By offset.
    boundaries: list[Boundary] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    points: list[Span] = field(default_factory=list)  # No words, but kept between them: a <br>, an emoji.
    choices: list[Span] = field(default_factory=list)  # The syntax of ICU's plurals, which ends a sentence.
    sentences: list[Span] = field(default_factory=list)
    spellings: dict[Mark, Content] = field(default_factory=dict)  # Of the marks that the content did not have.
    mnemonic: Mnemonic | None = None
    language_code: str = ""  # A leading >>deu<<, which each sentence repeats.
    unusable: list[Term] = field(default_factory=list)  # Terms that would have changed protected text.
    inflected: dict[str, tuple[Term, ...]] = field(default_factory=dict)  # By the form that they have in the text.

    def slots_in(self, span: Span) -> list[Slot]:
        first, last = (bisect_left(self.slots, offset, key=lambda slot: slot.span.start) for offset in span)
        return self.slots[first:last]

    def points_in(self, span: Span) -> list[Span]:
        first, last = (bisect_left(self.points, offset, key=lambda point: point.start) for offset in span)
        return self.points[first:last]

    def has_words(self, span: Span) -> bool:
        """Whether there is anything for a model to translate."""
        edges = [span.start, *(edge for slot in self.slots_in(span) for edge in slot.span), span.end]
        return any(LETTER.search(self.masked, start, end) for start, end in zip(edges[::2], edges[1::2], strict=True))


def character_of(escape: str) -> str:
    """What `&amp;`, `%%` or `\\n` stands for."""
    if escape in ("%%", "&&"):
        return escape[0]
    if escape.startswith("\\"):
        return " " if escape[1].isalpha() else escape[1]
    return html.unescape(escape)


def take_apart(
    content: Content,
    language: str,
    glossaries: Sequence[Glossary] = (),
    protect: bool = True,
    split: bool = True,
    language_tags: Container[str] = (),
) -> Passage:
    """Of two glossaries that have a term at one place, the earlier wins."""
    passage = _flatten(content, language, protect, split, language_tags)
    protected = find_protected(passage.text) if protect else []
    if passage.language_code:
        protected = [each for each in protected if each.span.start >= len(passage.language_code)]
    if glossaries:
        protected = _hold_terms(passage, glossaries, protected)
    _hold_protected(passage, protected)
    passage.masked = _masked(passage)
    for glossary in glossaries:
        for span, terms in glossary.find_inflected(passage.masked, base_language(language)):
            if not _is_inside_slot(passage, span.end - 1):
                passage.inflected.setdefault(span.of(passage.masked), terms)
    sentences = find_sentences(passage.masked, language, partial(_is_inside_slot, passage), protect, split)
    passage.sentences = list(filter(passage.has_words, sentences))
    return passage


def _flatten(content: Content, language: str, protect: bool, split: bool, language_tags: Container[str]) -> Passage:
    """Whatever in the text is really markup becomes a mark too."""
    marked = MarkedText(content, keep_invisible=not protect)
    passage = Passage("", spellings=marked.spellings)
    if (code := LANGUAGE_CODE.match(marked.text)) and code[0] in language_tags:
        passage.language_code = code[0]
        marked.fold([(Span(*code.span()), None)])
    if protect:
        fold_light_markup(marked)
        passage.mnemonic = take_mnemonic(marked)
    if protect and split:
        fold_enclosures(marked, language)
    if OPEN in marked.text:
        fold_scripts(marked)
    if protect and OPEN in marked.text:
        fold_divided(marked)
    for place, mark in marked.marks.items():
        offset = len(passage.language_code) + place - len(passage.boundaries)
        if isinstance(mark, Atom):
            passage.atoms[offset] = mark
        else:
            passage.boundaries.append(Boundary(offset, mark))
    passage.text = passage.language_code + marked.text.replace(OPEN, "").replace(CLOSE, "")
    return passage


def _hold_terms(passage: Passage, glossaries: Sequence[Glossary], protected: list[Protected]) -> list[Protected]:
    """Adds a slot for each term that has a translation, and returns what is to be copied."""
    text, ends = passage.text, [each.span.end for each in protected]
    taken, inside_terms = bytearray(len(text)), set[Protected]()
    untranslated: list[Protected] = []
    searched = overwritten(text, [(Span(at, at + 1), " ") for at, atom in passage.atoms.items() if not atom.is_word])
    for span, terms in (found for glossary in glossaries for found in _terms_of(glossary, searched)):
        if any(taken[span.start : span.end]):
            continue
        first = last = bisect_left(ends, span.start + 1)
        while last < len(protected) and protected[last].span.start < span.end:
            last += 1
        touched = [each.span for each in protected[first:last]]
        if any(each.start < span.start or span.end < each.end for each in touched):
            if not any(each.start <= span.start and span.end <= each.end for each in touched):
                passage.unusable.append(terms[0])  # Wholly inside, as in {dog} or /dog/, it is no use of the term.
        elif usable := tuple(term for term in terms if all(each.of(text) in term.wording for each in touched)):
            if usable[0].target is None:
                untranslated.append(Protected(span, "code"))
            else:
                passage.slots.append(Slot(span, "term", usable))
            inside_terms.update(protected[first:last])
            taken[span.start : span.end] = b"\1" * (span.end - span.start)
        else:
            passage.unusable.append(terms[0])
    return sorted(untranslated + [each for each in protected if each not in inside_terms])


def _terms_of(glossary: Glossary, text: str) -> Iterator[Occurrence]:
    for segment in SEGMENT.finditer(text):
        for (start, end), terms in glossary.find(segment[0]):
            yield Occurrence(Span(segment.start() + start, segment.start() + end), terms)


def _hold_protected(passage: Passage, protected: list[Protected]) -> None:
    text, slots, points = passage.text, passage.slots, passage.points
    tags = [span for span, kind in protected if kind == "tag"]
    opening = {tags[index] for index in partners([tag.of(text) for tag in tags])}
    held = bytearray(len(text))
    for span, kind in protected:
        written = span.of(text)
        held[span.start : span.end] = b"\1" * len(written)
        is_wordless_tag = kind == "tag" and (span in opening or not stands_for_a_word(written))
        if kind == "choice":
            passage.choices.append(span)
        elif kind == "emoji" or is_wordless_tag or (kind == "escape" and not character_of(written).strip()):
            points.append(span)
        elif kind == "number" or kind == "name":
            slots.append(Slot(span, kind))
        elif kind == "escape" and len(character_of(written)) == 1:
            slots.append(Slot(span, "character"))
        else:
            is_count = kind in ("placeholder", "variable") and _COUNT.fullmatch(written)
            slots.append(Slot(span, "count" if is_count else "word"))
    for offset, atom in passage.atoms.items():
        if atom.is_word and not held[offset]:
            slots.append(Slot(Span(offset, offset + 1), "count" if isinstance(atom, Count) else "word"))
        elif not held[offset]:
            points.append(Span(offset, offset + 1))
    if "\n" in text:
        points += [Span(*match.span()) for match in _WRAPPED.finditer(text) if not held[match.start()]]
    points.sort()
    passage.slots = _joined(sorted(slots), passage)


def _joined(slots: list[Slot], passage: Passage) -> list[Slot]:
    """`{first} {last}` and `%d/%d` each need only one stand-in."""
    offsets = [boundary.offset for boundary in passage.boundaries]
    joined: list[Slot] = []
    for slot in slots:
        last = joined[-1] if joined else None
        if (
            last
            and last.needs_stand_in
            and slot.needs_stand_in
            and _BETWEEN_JOINED.fullmatch(passage.text, last.span.end, slot.span.start)
            and bisect_left(offsets, last.span.end) == bisect_left(offsets, slot.span.start + 1)
        ):
            joined[-1] = Slot(Span(last.span.start, slot.span.end), slot.role)
        else:
            joined.append(slot)
    return joined


def _masked(passage: Passage) -> str:
    text = passage.text
    hidden = [(slot.span, MASK) for slot in passage.slots if slot.role not in ("number", "term")]
    blank = [(point, " ") for point in passage.points] + [(choice, "\n") for choice in passage.choices]
    if passage.language_code:
        blank.append((Span(0, len(passage.language_code)), " "))
    if not text.isprintable() or "▁" in text:
        text = _CONTROL.sub(" ", text)
    return overwritten(text, hidden + blank)


def _is_inside_slot(passage: Passage, offset: int) -> bool:
    before = bisect_left(passage.slots, offset, key=lambda slot: slot.span.start)
    return before > 0 and offset < passage.slots[before - 1].span.end
