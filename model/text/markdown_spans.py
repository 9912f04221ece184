"""Where Markdown's inline marks stand in a text. markdown-it finds them, but its tokens do not know their places."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from .words import Span

MAX_NESTING = 32  # The time for each bracket that is never closed grows with it.
InlineRule = Callable[[StateInline, bool], bool]

_BREAK = re.compile(r" *\\?\n[ \t]*")


class Located(NamedTuple):
    token: Token
    start: int
    end: int


class LocatingParser(MarkdownIt):
    """CommonMark with GitHub's strikethrough, for `located`. Nothing is rendered, so addresses stay as they are."""

    def __init__(self) -> None:
        super().__init__("commonmark", {"strikethrough_single_tilde": True, "maxNesting": MAX_NESTING})
        self.enable("strikethrough").disable("text_join")
        self.inline.ruler.at("backticks", _noting_end(rules_inline.backtick))
        self.inline.ruler.at("link", _noting_end(rules_inline.link))
        self.inline.ruler.at("image", _noting_end(rules_inline.image))
        self.inline.ruler.at("autolink", _noting_end(rules_inline.autolink))

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


def _noting_end(rule: InlineRule) -> InlineRule:
    def noting(state: StateInline, silent: bool) -> bool:
        count = len(state.tokens)
        has_matched = rule(state, silent)
        if len(state.tokens) > count:
            state.tokens[-1].meta["end"] = state.pos
        return has_matched

    return noting


def located(tokens: Iterable[Token], text: str, start: int = 0) -> Iterator[Located]:
    """The inline tokens that a `LocatingParser` made of `text[start:]`. Each begins where the one before ends."""
    for token in tokens:
        if token.type in ("softbreak", "hardbreak") and (found := _BREAK.match(text, start)):
            end = found.end()
        elif token.type == "link_open":
            end = start + 1
        else:
            end = token.meta.get("end", start + len(token.markup or token.content))
        if end > start:
            yield Located(token, start, end)
        start = end


@cache
def _parser() -> LocatingParser:
    return LocatingParser()


def markdown_pairs(text: str) -> list[tuple[Span, Span]]:
    """The opening and the closing mark of each emphasis, strikethrough, link and image."""
    parser = _parser()
    pairs, opened = [], []
    for token, start, end in located(parser.inline.parse(text, parser, {}, []), text):
        if token.type == "image":
            alt = Span(start + 2, start + 2 + len(token.content))
            pairs.append((Span(start, alt.start), Span(alt.end, end)))
        elif token.markup == "autolink":
            continue
        elif token.nesting > 0:
            opened.append(Span(start, end))
        elif token.nesting < 0:
            pairs.append((opened.pop(), Span(start, end)))
    return pairs
