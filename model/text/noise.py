"""Text as people type it: in capitals, in title case, with a typo, or without its final punctuation."""

import unicodedata
from collections.abc import Callable
from random import Random

FINAL_PUNCTUATION = ".!?…。！？｡।॥؟۔։።"


def capitals(text: str) -> str:
    return unicodedata.normalize("NFC", text.upper())


def title_case(text: str) -> str:
    """Each word starts with a capital, and keeps its other letters. `str.title` would give "Man'S Nba"."""
    return unicodedata.normalize("NFC", " ".join(word[:1].title() + word[1:] for word in text.split(" ")))


def without_final_punctuation(text: str) -> str:
    return text.rstrip(FINAL_PUNCTUATION).rstrip() or text


def swap_letters(text: str, random: Random) -> str:
    """Two unlike neighbouring letters change places."""
    return _at_two_letters(text, random, lambda first, second: second + first)


def typo(text: str, random: Random) -> str:
    """One letter is swapped with its neighbour, left out, doubled, or replaced by another of the text's."""

    def slip(first: str, second: str) -> str:
        stray = random.choice(text)
        if not stray.isalpha():
            stray = first
        return random.choice([second + first, second + first, first, first + second + second, first + stray])

    return _at_two_letters(text, random, slip)


def _at_two_letters(text: str, random: Random, change: Callable[[str, str], str]) -> str:
    """From a random place on, the first two unlike letters are changed. Digits and marks never are."""
    start = random.randrange(max(1, len(text) - 1))
    for offset in range(len(text) - 1):
        at = (start + offset) % (len(text) - 1)
        first, second = text[at], text[at + 1]
        if first != second and first.isalpha() and second.isalpha():
            return text[:at] + change(first, second) + text[at + 2 :]
    return text
