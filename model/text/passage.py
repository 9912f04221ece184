"""Content, taken apart for translation: its sentences, what in them is held fixed, and where its marks stand.

Everything is a span of one string. What lies between the sentences (indents, list markers, newlines) is copied.
"""

import html
from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import regex

from .content import Atom, Close, Content, Open
from .glossary import Glossary, Occurrence, Term
from .inline_tags import partners, stands_for_a_word
from .invisible import without_invisible
from .protected import Protected, find_protected
from .segmenting import LANGUAGE_CODE, base_language, sentence_spans
from .words import LETTER, Span

ATOM = "\ufffc"  # Holds an atom's place in the text.
MASK = "ǂ"  # A letter without case. It hides protected text from the splitter and from the test of casing.

_CONTROL = regex.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u2581]")
_SEGMENT = regex.compile(r"[^\s][^\n\t]*")
_WRAPPED = regex.compile(r"(?<=[\p{L},]) *+\r?\n[ \t]*+(?=\p{Ll}[^).])")  # A line break inside a sentence.
_LIST_MARKER = regex.compile(
    r"(?:(?:[-*+•‣◦▪▸►·–—→✓]|[>#]++|\[[ xX\d]\]|\d{1,3}(?:\.\d{1,3})*+\.|\d{1,3}(?:\.\d{1,3}){2,}+"
    r"|\(?(?:\d{1,3}|[A-Za-z]|[ivx]{2,4})\)|(?:[a-h]|[ivx]{1,4})\.(?= +\p{Lu}))(?:\s++|$)"
    r"|[•‣◦▪]|\(\d{1,3}\)(?=\p{Lu}))*+"
)
_LABELLED = regex.compile(rf"(?:{MASK}++:\s++)?(?P<label>.*?)(?:(?<=:)\s++{MASK}++)?", regex.DOTALL)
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
    if escape == "%%":
        return "%"
    if escape.startswith("\\"):
        return " "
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
    passage = _flatten(content, protect)
    protected = find_protected(passage.text) if protect else []
    if (code := LANGUAGE_CODE.match(passage.text)) and code[0] in language_tags:
        passage.language_code = code[0]
        protected = [each for each in protected if each.span.start >= code.end()]
    if glossaries:
        protected = _hold_terms(passage, glossaries, protected)
    _hold_protected(passage, protected)
    passage.masked = _masked(passage)
    for glossary in glossaries:
        for span, terms in glossary.find_inflected(passage.masked, base_language(language)):
            if not _is_inside_slot(passage, span.end - 1):
                passage.inflected.setdefault(span.of(passage.masked), terms)
    passage.sentences = [span for span in _sentences(passage, language, protect, split) if passage.has_words(span)]
    return passage


def _flatten(content: Content, protect: bool) -> Passage:
    passage, parts, length = Passage(""), [], 0
    for part in content:
        if isinstance(part, Open | Close):
            passage.boundaries.append(Boundary(length, part))
            continue
        if isinstance(part, Atom):
            passage.atoms[length] = part
            parts.append(ATOM)
        else:
            parts.append(without_invisible(part) if protect else part)
        length += len(parts[-1])
    passage.text = "".join(parts)
    return passage


def _hold_terms(passage: Passage, glossaries: Sequence[Glossary], protected: list[Protected]) -> list[Protected]:
    """Adds a slot for each term that has a translation, and returns what is to be copied."""
    text, ends = passage.text, [each.span.end for each in protected]
    taken, inside_terms = bytearray(len(text)), set[Protected]()
    untranslated: list[Protected] = []
    searched = _overwritten(text, [(Span(at, at + 1), " ") for at, atom in passage.atoms.items() if not atom.is_word])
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
    for segment in _SEGMENT.finditer(text):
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
            slots.append(Slot(span, "count" if kind == "placeholder" and _COUNT.fullmatch(written) else "word"))
    for offset, atom in passage.atoms.items():
        if atom.is_word and not held[offset]:
            slots.append(Slot(Span(offset, offset + 1), "word"))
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
    return _overwritten(text, hidden + blank)


def _overwritten(text: str, fillings: list[tuple[Span, str]]) -> str:
    parts, done = [], 0
    for (start, end), filling in sorted(fillings):
        parts += [text[done:start], filling * (end - start)]
        done = end
    return "".join([*parts, text[done:]])


def _sentences(passage: Passage, language: str, protect: bool, split: bool) -> Iterator[Span]:
    for segment in _SEGMENT.finditer(passage.masked):
        start, end = segment.start(), segment.start() + len(segment[0].rstrip())
        if protect:
            after_marker = _LIST_MARKER.match(passage.masked, start, end).end()
            if not _is_inside_slot(passage, after_marker):
                start = after_marker
        line = passage.masked[start:end]
        first = start
        for span in sentence_spans(line, language) if split and line else [Span(0, len(line))]:
            if first < 0:
                first = start + span.start
            if not _is_inside_slot(passage, start + span.end):  # As a term with a full stop in it would be.
                yield _without_values(passage.masked, Span(first, start + span.end))
                first = -1


def _is_inside_slot(passage: Passage, offset: int) -> bool:
    before = bisect_left(passage.slots, offset, key=lambda slot: slot.span.start)
    return before > 0 and offset < passage.slots[before - 1].span.end


def _without_values(masked: str, sentence: Span) -> Span:
    """In "%s: not found" and "Name: %s", the placeholder is no part of the sentence."""
    if MASK not in (masked[sentence.start : sentence.start + 1], masked[sentence.end - 1 : sentence.end]):
        return sentence
    return Span(*_LABELLED.fullmatch(masked, *sentence).span("label"))
