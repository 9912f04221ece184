"""Quotation marks and brackets around several sentences, as elements: each sentence is then translated by itself.

The splitter ends no sentence between such marks, and a model that is given three sentences tends to write one.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

import regex

from .marked import CLOSE, OPEN, MarkedText, Pair
from .protected import MASK, find_protected
from .segmenting import sentence_spans
from .words import Span, is_spaced_letter, overwritten

# What each mark may close, in any language's convention.
_OPENINGS = {
    ")": "(", "]": "[", "}": "{", "）": "（", "】": "【", "」": "「", "』": "『", '"': '"“„', "'": "'‘", "”": '“„”"',
    "“": "„", "’": "‘‚", "‘": "‚", "»": "«", "«": "»", "›": "‹", "‹": "›",
}  # fmt: skip
_OPENING_MARKS = frozenset("".join(_OPENINGS.values()))
_MARK = regex.compile(f"[{regex.escape(''.join(sorted({*_OPENINGS, *_OPENING_MARKS})))}]")
_MAY_HAVE_INNER_END = regex.compile(rf"\p{{Sentence_Terminal}}{CLOSE}*+\s++\P{{Ll}}|[。！？]{CLOSE}*+{OPEN}*+\w")
_ASIDE_END = regex.compile(r"(?<=\w).(?:,|\s++\p{Ll})")  # Of "(cf. Fig. Two) and", where no sentence can end.


def fold_enclosures(marked: MarkedText, language: str) -> None:
    text = marked.text
    if not (_MAY_HAVE_INNER_END.search(text) and _MARK.search(text)):
        return
    text = overwritten(text, [(span, MASK) for span, kind in find_protected(text) if kind not in ("number", "emoji")])
    pairs = list(_pairs(text))
    if not pairs:
        return
    bare = overwritten(text, [(span, " ") for pair in pairs for span in pair]).replace(OPEN, " ").replace(CLOSE, " ")
    sentences = sentence_spans(bare, language)
    ends = [span.end for span in sentences]

    def holds_an_end(opening: Span, closing: Span) -> bool:
        following = bisect_right(ends, opening.end) + 1
        if following >= len(sentences) or sentences[following].start >= closing.start:
            return False
        return not _ASIDE_END.match(text, closing.start)

    if several := [pair for pair in pairs if holds_an_end(*pair)]:
        marked.fold_pairs(several)


def _pairs(text: str) -> Iterator[Pair]:
    unclosed: dict[str, list[int]] = defaultdict(list)
    for match in _MARK.finditer(text):
        at, mark = match.start(), match[0]
        before, after = text[at - 1 : at], text[at + 1 : at + 2]
        may_close = not is_spaced_letter(after) and not (mark in "\"'" and before.isspace() and after.strip())
        waiting = [unclosed[opening] for opening in _OPENINGS.get(mark, "") if unclosed[opening]]
        if waiting and (may_close or mark not in _OPENING_MARKS | {"’"}):
            start = waiting[0].pop()
            yield Span(start, start + 1), Span(at, at + 1)
        elif mark in _OPENING_MARKS and not is_spaced_letter(before):
            unclosed[mark].append(at)
