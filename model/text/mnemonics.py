"""A menu's underlined letter, as in "&Open" or "Wa_ter": taken out of the label, and put into its translation."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from .marked import CLOSE, OPEN, MarkedText
from .protected import find_protected
from .words import UNSPACED, Span

LONGEST_TEXT, LABEL_WORDS = 200, 10

_MARKED = regex.compile(
    r"\((?P<marker>[&_~])(?P<letter>[A-Z\d])\)"  # As Chinese, Japanese and Korean have it.
    rf"|(?<![^\s(\[\"'“/.{OPEN}{CLOSE}-])"
    r"(?P<before>\p{L}*+)(?P<marker>[&_~])(?P<after>(?P<letter>\p{L})[\p{L}\p{M}]*+)(?![\w;=])"
)
_SENTENCE = regex.compile(r"^\P{L}*+\p{Ll}.*\s|\w[.!?]\s*$", regex.DOTALL)
_LETTER = regex.compile(rf"(?P<initial>(?<![\p{{L}}\p{{M}}]))?[\p{{L}}--[{UNSPACED}\p{{Hangul}}]]", regex.V1)
_LAST_LETTER = regex.compile(r"(?r)\w")


class Mnemonic(NamedTuple):
    marker: str
    letter: str


def take_mnemonic(marked: MarkedText) -> Mnemonic | None:
    """Only where the text has exactly one, and it is not likely to be a name in code."""
    text = marked.text
    if len(text) > LONGEST_TEXT or not ("&" in text or "_" in text or "~" in text):
        return None
    protected = [span for span, _ in find_protected(text)]
    is_label = len(text.split()) <= LABEL_WORDS and not _SENTENCE.search(text)
    found = [
        match
        for match in _MARKED.finditer(text)
        if _is_mnemonic(match, is_label) and not any(_reaches_beyond(span, match) for span in protected)
    ]
    if len(found) != 1:
        return None
    [match] = found
    marked.fold([(Span(*match.span("marker" if match["after"] else 0)), None)])
    return Mnemonic(match["marker"], match["letter"])


def _is_mnemonic(match: regex.Match, is_label: bool) -> bool:
    before, marker, after = match["before"], match["marker"], match["after"]
    if not after:
        return True
    if before:  # But not AT&T or max_length.
        return is_label and after.islower() and (marker == "&" or before.istitle())
    if marker == "~":  # But not ~user or Lisp's ~A.
        return len(after) > 1 and after.istitle()
    if after.isupper() and len(after) > 3:  # _PATH
        return False
    return is_label or after[0].isupper()


def _reaches_beyond(span: Span, match: regex.Match) -> bool:
    is_over_marker = span.start <= match.start("marker") < span.end
    return is_over_marker and (span.start < match.start() or match.end() < span.end)


def with_mnemonic(texts: Sequence[str], mnemonic: Mnemonic) -> list[str]:
    """The parts of a translation, with the same letter marked if they have it, and best where a word begins."""
    marker, letter = mnemonic
    # A model that learned from menus writes markers of its own. Any other is doubled, which shows it as it is.
    texts = [regex.sub(rf"{marker}(?=\p{{L}})|^{marker} ", "", text).replace(marker, 2 * marker) for text in texts]
    places = [
        (match[0].lower() != letter.lower(), match["initial"] is None, index, match.start())
        for index, text in enumerate(texts)
        for match in _LETTER.finditer(text)
    ]
    if places:
        *_, index, at = min(places)
        added = marker
    else:  # No letter of a script that is typed through an input method is a key.
        index = max((index for index, text in enumerate(texts) if _LAST_LETTER.search(text)), default=len(texts) - 1)
        last = _LAST_LETTER.search(texts[index])
        at, added = last.end() if last else len(texts[index]), f"({marker}{letter.upper()})"
    texts[index] = texts[index][:at] + added + texts[index][at:]
    return texts
