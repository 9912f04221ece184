"""Markdown's and reStructuredText's inline marks, as elements: the words between them are translated."""

from bisect import bisect_right
from collections.abc import Iterator

import regex

from .marked import ATOM, MarkedText, Pair
from .protected import Protected, find_protected
from .words import Span, is_spaced_letter

_MAY_HAVE_MARKUP = regex.compile(r"[*_`]|~~|\][(\[]|>>")
_MAY_BE_MARKDOWN = regex.compile(r"\]\(|(?<![\p{Latin}\d])[*_]\S|~~")
_ADDRESS = regex.compile(r"[/#]")
_PROSE_ROLES = "abbr|dfn|emphasis|guilabel|menuselection|strong"
# Any other role, and a link without an address, names its target by its text, which must therefore stay.
_REST = regex.compile(
    rf"(?P<opening>`)[^`<{ATOM}]+?(?P<closing> ?(?:<[^`<>]++>|{ATOM})`__?)"
    rf"|(?P<opening>:[\w:]+:`)[^`<{ATOM}]+?(?P<closing> (?:<[^`<>]++>|{ATOM})`)"
    rf"|(?P<opening>:(?:{_PROSE_ROLES}):`)[^`]++(?P<closing>`)"
)
_OTHERS = regex.compile(
    r"(?<![\w\]])(?P<opening>!?\[)[^\[\]]++(?P<closing>\]\[[^\[\]]++\])"  # A link whose address is defined elsewhere.
    r"|(?<!>)(?!^>>[^<>]++<<\s++\P{Ll})"  # In front of a sentence it is a label, and no part of it.
    r"(?P<opening>>>)(?=\w)[^<>]++(?<=\S)(?P<closing><<)"
)


def fold_light_markup(marked: MarkedText) -> None:
    text = marked.text
    if not _MAY_HAVE_MARKUP.search(text):
        return
    protected = find_protected(text)
    links = (_REST.fullmatch(text, *span) for span, kind in protected if kind == "code")
    pairs = [_pair_of(link) for link in links if link]
    pairs += [pair for pair in _candidates(text) if not _is_protected(pair, protected)]
    if pairs:
        marked.fold_pairs(pairs)


def _pair_of(match: regex.Match) -> Pair:
    return Span(*match.span("opening")), Span(*match.span("closing"))


def _candidates(text: str) -> Iterator[Pair]:
    """Only a sure link may begin inside a word: 2*3*4, f**k, items[0](x) and Lehrer*innen are text."""
    if _MAY_BE_MARKDOWN.search(text):
        from .markdown_spans import markdown_pairs  # Only here: training does without markdown-it.

        for opening, closing in markdown_pairs(text):
            if _ADDRESS.search(text, *closing) or not is_spaced_letter(text[opening.start - 1 : opening.start]):
                yield opening, closing
    yield from map(_pair_of, _OTHERS.finditer(text))


def _is_protected(pair: Pair, protected: list[Protected]) -> bool:
    """As in `__NAME__` and `%*s %*d`. But a name in code may only seem to begin with the first `_` of `_a b_`."""
    first, last = (_protected_at(span.start, protected) for span in pair)
    return bool(first and last and (first == last or first.kind == last.kind == "placeholder"))


def _protected_at(offset: int, protected: list[Protected]) -> Protected | None:
    index = bisect_right(protected, offset, key=lambda each: each.span.start)
    return protected[index - 1] if index and offset < protected[index - 1].span.end else None
