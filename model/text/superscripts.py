"""Elements that must not move: superscripts and subscripts, and those inside protected text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import regex

from .content import Atom, Close, Mark, Open
from .marked import ATOM, CLOSE, OPEN, Count, MarkedText
from .protected import find_protected
from .words import WORD_CHARACTER, Span, is_spaced_letter, overwritten

_SCRIPT = "\ufffa"  # Covers a script and its marks.
_LOOKED_AT = 100  # Characters, of a script and of its base.
_PROSE = regex.compile(r"\p{L}{3}")
# An element of any name is a script in "dog<g>1</g>", since a format such as XLIFF need not say what it is.
_RAISED = regex.compile(rf"(?<=\d|\p{{LC}}{CLOSE}?){OPEN}[{OPEN}\[(+−-]{{0,4}}+[\d*†‡®™][\d*†‡,\]) {CLOSE}]{{0,20}}")
_RUN = regex.compile(rf"(?<!{WORD_CHARACTER}){WORD_CHARACTER}*+{_SCRIPT}[{WORD_CHARACTER}{_SCRIPT}]*+", regex.V1)
_SCRIPTS = regex.compile(f"{_SCRIPT}+")
_WORDY = regex.compile(r"\p{Ll}{2}|\p{Lu}{4}|[\p{L}--\p{Latin}--\p{Greek}]", regex.V1)
_DECIMALS = regex.compile(r"(?<=\d[.,])")
_BASE = regex.compile(rf"(?r)\d+(?:[.,]\d+)+|{WORD_CHARACTER}+|[\w{ATOM}}}%]", regex.V1)


def fold_scripts(marked: MarkedText) -> None:
    """A formula such as H₂O or 10⁶ becomes one atom. Any other script closes a new element around its base."""
    elements = marked.elements()
    scripts = [(span, _SCRIPT) for span in _scripts(marked, elements)]
    if not scripts:
        return
    text = overwritten(marked.text.replace(_SCRIPT, " "), scripts)
    starts = {end: start for start, end in elements}
    folds: list[tuple[Span, Mark]] = []
    for run in _RUN.finditer(text):
        letters = run[0].replace(_SCRIPT, " ")
        if letters.strip() and not _WORDY.search(letters) and not _DECIMALS.match(text, run.start()):
            kind = Count if letters.strip().isdecimal() else Atom
            folds.append((Span(*run.span()), kind(marked.new_key())))
            continue
        for script in _SCRIPTS.finditer(text, *run.span()):
            span, key = Span(*script.span()), marked.new_key()
            done = folds[-1][0].end if folds else 0
            base = _BASE.match(text, max(done, span.start - _LOOKED_AT), span.start)
            start = base.start() if base else starts.get(span.start)
            if start is None or is_spaced_letter(text[span.end : span.end + 1]):
                folds.append((span, Atom(key, is_word=False)))
            else:
                folds += [(Span(start, start), Open(key)), (span, Close(key))]
    marked.fold(folds)


def _scripts(marked: MarkedText, elements: list[Span]) -> Iterator[Span]:
    """The outermost, each with the link around it. Small print, which has words and no base, is none."""
    text, done = marked.text, 0
    for start, end in elements:
        mark = marked.marks[start]
        if start < done or not isinstance(mark, Open):
            continue
        if mark.is_script:
            has_base = start > 0 and not text[start - 1].isspace() and text[start - 1] != OPEN
            if not has_base and _PROSE.search(text, start, min(end, start + _LOOKED_AT)):
                continue
        elif not ((raised := _RAISED.match(text, start)) and raised.end() >= end):
            continue
        while text[start - 1 : start] == OPEN and text[end : end + 1] == CLOSE:
            start, end = start - 1, end + 1
        yield Span(start, end)
        done = end


def fold_divided(marked: MarkedText) -> None:
    """Protected text with elements inside it, such as an address that is partly hidden, becomes one atom."""
    text = marked.text
    places = [offset for offset, mark in marked.marks.items() if not isinstance(mark, Atom)]
    offsets = [place - index for index, place in enumerate(places)]  # In the text without them.
    folds: list[tuple[Span, Mark]] = []
    for span, kind in find_protected(text.replace(OPEN, "").replace(CLOSE, "")):
        first, last = bisect_right(offsets, span.start), bisect_left(offsets, span.end)
        if first == last or kind == "choice":
            continue
        if whole := _with_partners(text, Span(span.start + first, span.end + last)):
            key = marked.new_key()
            folds.append((whole, Count(key) if kind == "number" else Atom(key, is_word=kind != "emoji")))
    marked.fold(folds)


def _with_partners(text: str, span: Span) -> Span | None:
    """Widened by the marks that those inside belong to, if they are right beside it."""
    opened = closed = 0
    for character in span.of(text):
        if character == OPEN:
            opened += 1
        elif character == CLOSE and opened:
            opened -= 1
        elif character == CLOSE:
            closed += 1
    if text.endswith(OPEN * closed, 0, span.start) and text.startswith(CLOSE * opened, span.end):
        return Span(span.start - closed, span.end + opened)
    return None
