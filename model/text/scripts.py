"""Which scripts a model can read. It would answer words in any other with words of its own invention."""

import unicodedata
from collections import Counter
from functools import lru_cache

import regex

from .tokenizer import Tokenizer

OWN_SHARE = 0.05  # Of a vocabulary. A script with fewer pieces was seen only if some piece has several of its letters.

BEYOND_LATIN = regex.compile(r"[\p{L}--[\p{Latin}\p{Common}\p{Lm}]]", regex.V1)


@lru_cache(maxsize=2**14)
def _script(letter: str) -> str:
    """Unicode's names begin with it."""
    return unicodedata.name(unicodedata.normalize("NFKC", letter)[0], "").partition(" ")[0]


@lru_cache(maxsize=16)
def _seen_scripts(tokenizer: Tokenizer) -> frozenset[str] | None:
    """None for a vocabulary of bytes, which tells nothing."""
    pieces = [piece.lstrip("▁") for piece in tokenizer.vocabulary()]
    words = [piece for piece in pieces if piece[:1].isalpha()]
    sizes = Counter(_script(word[0]) for word in words)
    common = {script for script, size in sizes.items() if size >= OWN_SHARE * len(words)}
    return frozenset(common | {_script(word[0]) for word in words if len(word) > 1}) if words else None


def is_unseen(word: str, tokenizer: Tokenizer) -> bool:
    """Whether most of its letters are in a script that the vocabulary lacks."""
    letters = BEYOND_LATIN.findall(word)
    if not letters or (seen := _seen_scripts(tokenizer)) is None:
        return False
    return 2 * sum(_script(letter) not in seen for letter in letters) > sum(map(str.isalpha, word))
