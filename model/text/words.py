"""Where the words of a text are, in any script."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

# Scripts that put no spaces between words. Each of their characters counts as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
WORD_CHARACTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"
WORD = regex.compile(rf"{WORD_CHARACTER}+|\S\p{{M}}*", regex.V1)  # Each punctuation mark is one too.
SPACED_WORD = regex.compile(r"[^\s\x1c-\x1f]+")  # As `str.split` has them.
LETTER = regex.compile(r"\p{L}")
RESPELLED = 12  # The most characters that a tokenizer's normalization is taken to change in a row.
_WORD_CHARACTER = regex.compile(WORD_CHARACTER, regex.V1)
_UNSPACED = regex.compile(rf"[{UNSPACED}\u3000-\u303f\uff00-\uffef]")
_BYTE = regex.compile(r"<0x([0-9A-F]{2})>")


class Span(NamedTuple):
    """Of characters, as in a slice."""

    start: int
    end: int

    def of(self, text: str) -> str:
        return text[self.start : self.end]

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


class Words(NamedTuple):
    text: str
    spans: list[Span]


def is_spaced_letter(character: str) -> bool:
    """A letter or a digit that would join the one beside it into a word."""
    return bool(_WORD_CHARACTER.match(character))


def has_letters(text: str) -> bool:
    """Or digits."""
    return any(map(str.isalnum, text))


def is_unspaced(text: str) -> bool:
    """Whether it has a character of a script without spaces, or the wide punctuation of one."""
    return bool(_UNSPACED.search(text))


def word_spans(text: str, word: regex.Pattern = WORD) -> list[Span]:
    return [Span(*match.span()) for match in word.finditer(text)]


def overwritten(text: str, fillings: list[tuple[Span, str]]) -> str:
    """As long as the text, with each span filled with its character."""
    parts, done = [], 0
    for (start, end), filling in sorted(fillings):
        parts += [text[done:start], filling * (end - start)]
        done = end
    return "".join([*parts, text[done:]])


def piece_spans(text: str, pieces: Sequence[str]) -> list[Span]:
    """Where each SentencePiece piece of `text` is. One that the tokenizer has respelled gets the next character."""
    spans, done, unfinished = [], 0, b""
    for piece in pieces:
        if byte := _BYTE.fullmatch(piece):
            unfinished += bytes.fromhex(byte[1])
            piece = unfinished.decode(errors="ignore")
        piece = piece.replace("▁", " ").strip()
        if piece or not byte:
            unfinished = b""
        while text[done : done + 1].isspace():
            done += 1
        start = text.find(piece, done, done + len(piece) + RESPELLED) if piece else -1
        spans.append(Span(done, done + 1) if start < 0 else Span(start, start + len(piece)))
        if start >= 0:
            done = spans[-1].end
    return spans
