"""Where the words of a text are, in any script."""

from typing import NamedTuple

import regex

# Scripts that put no spaces between words. Each of their characters counts as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"
WORD = regex.compile(rf"{WORD_CHARACTER}+|\S\p{{M}}*", regex.V1)  # Each punctuation mark is one too.
LETTER = regex.compile(r"\p{L}")


class Span(NamedTuple):
    """Of characters, as in a slice."""

    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


def word_spans(text: str) -> list[Span]:
    return [Span(*match.span()) for match in WORD.finditer(text)]
