"""Where a text's sentences are, without what only lays them out: list markers, separators, brackets and ornaments."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import regex

from .protected import MASK
from .segmenting import sentence_spans
from .words import Span

SEGMENT = regex.compile(r"[^\s][^\n\t]*")
_LIST_MARKER = regex.compile(
    r"(?:(?:[-*+•‣◦▪▸►·–—→✓]|[>#]++|\[[ xX\d]\]|\d{1,3}(?:\.\d{1,3})*+\.|\d{1,3}(?:\.\d{1,3}){2,}+"
    r"|\(?(?:\d{1,3}|[A-Za-z]|[ivx]{2,4})\)|(?:[a-h]|[ivx]{1,4})\.(?= +\p{Lu}))(?:\s++|$)"
    r"|[•‣◦▪]|\(\d{1,3}\)(?=\p{Lu}))*+"
)
_KEYWORDS = regex.compile(r"(?:[^;]++;(?=\w|$))++|(?:[^;]++;(?=\w)){2,}+[^;]++")  # dog;cat;ball;
_QUOTATION_MARK = regex.compile(r'(?<!\d)"')
_BAR, _BAR_OR_SEMICOLON = regex.compile(r"\|"), regex.compile(r"[|;]")
# A part of its own at a sentence's start: "JOHN:", "[door slams]", or brackets around it all.
_OPENER = regex.compile(
    r"(?P<inner>\p{Lu}[\p{Lu} .'’-]{1,30}+\d?):\s++"
    r"|(?:\[(?P<inner>[^\[\]]++)\]|>>(?P<inner>[^<>]++)<<"
    r"|\((?=[^()]*?\p{L}{2})(?P<inner>[^()]++)\)|（(?P<inner>[^（）]++)）)"
    r"(?::?\s++(?!\p{Ll})|[.:]?$|(?=[\[（]))"
)
_ORNAMENT = r"[*=#~<>+^_/\\•·\p{Pd}]"
_LEADING = regex.compile(rf"(?:\s++|{_ORNAMENT}++(?=\s)|{_ORNAMENT}{{3,}}+|\.{{3,}}+|…)*+")
_TRAILING = regex.compile(rf"(?r)(?:\s++|(?<=\s){_ORNAMENT}++|[=~<>\p{{Pd}}]{{3,}}+|\.{{3,}}+|…|::)*+")
_LABELLED = regex.compile(rf"(?:{MASK}++:\s++)?(?P<label>.*?)(?:(?<=:)\s++{MASK}++)?", regex.DOTALL)

IsHeld = Callable[[int], bool]  # Whether an offset is inside a slot, which nothing may cut.


def find_sentences(masked: str, language: str, is_held: IsHeld, protect: bool, split: bool) -> Iterator[Span]:
    """Some may be without words."""
    for segment in SEGMENT.finditer(masked):
        whole = Span(segment.start(), segment.start() + len(segment[0].rstrip()))
        for field in _fields(masked, whole, is_held) if protect else [whole]:
            for sentence in _split(masked, field, language, is_held) if split else [field]:
                parts = _parts(masked, sentence, is_held, split) if protect else [sentence]
                yield from (_without_values(masked, part) for part in parts)


def _fields(masked: str, segment: Span, is_held: IsHeld) -> Iterator[Span]:
    """What stands after the list marker, and between separators."""
    start, end = segment
    after_marker = _LIST_MARKER.match(masked, start, end).end()
    if not is_held(after_marker):
        start = after_marker
    separator = _BAR_OR_SEMICOLON if _KEYWORDS.fullmatch(masked, start, end) else _BAR
    cuts = [match.start() for match in separator.finditer(masked, start, end) if not is_held(match.start())]
    for before, after in pairwise([start - 1, *cuts, end]):
        yield Span(before + 1, after)


def _split(masked: str, field: Span, language: str, is_held: IsHeld) -> Iterator[Span]:
    line, first = field.of(masked), None
    if '"' in line and not _QUOTATION_MARK.search(line):  # The splitter would take 5" and 6" for a quotation's ends.
        line = line.replace('"', "″")
    for span in sentence_spans(line, language) if line else ():
        if first is None:
            first = field.start + span.start
        if not is_held(field.start + span.end):  # As a term with a full stop in it would be.
            yield Span(first, field.start + span.end)
            first = None


def _parts(masked: str, sentence: Span, is_held: IsHeld, split: bool) -> Iterator[Span]:
    start, end = _trimmed(masked, sentence, is_held)
    while (opener := _OPENER.match(masked, start, end)) and (split or opener.end() == end):
        inner = Span(*opener.span("inner"))
        if any(map(is_held, (*inner, opener.end()))):
            break
        yield _trimmed(masked, inner, is_held)
        start = _LEADING.match(masked, opener.end(), end).end()
        start = opener.end() if is_held(start) else start
    yield Span(start, end)


def _trimmed(masked: str, span: Span, is_held: IsHeld) -> Span:
    start = _LEADING.match(masked, *span).end()
    start = span.start if is_held(start) else start
    end = _TRAILING.match(masked, start, span.end).start()
    return Span(start, span.end if is_held(end) else end)


def _without_values(masked: str, sentence: Span) -> Span:
    """In "%s: not found" and "Name: %s", the placeholder is no part of the sentence."""
    if MASK not in (masked[sentence.start : sentence.start + 1], masked[sentence.end - 1 : sentence.end]):
        return sentence
    return Span(*_LABELLED.fullmatch(masked, *sentence).span("label"))
