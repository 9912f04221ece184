"""Words and numbers that a model copies, to stand for protected text while it translates.

No model is trained for this. Each is asked, once for each direction, which words of its vocabulary it carries over.
"""

from collections.abc import Callable
from typing import Literal

import regex

from ..text.tokenizer import Tokenizer
from ..text.words import WORD

MOST_TRIED, MOST_KEPT = 192, 12
USUAL_NAMES = "Tom", "Anna", "Paris", "Linux", "Maria", "Peter", "X", "Y", "Z"
NUMBERS = tuple(str(number) for number in (*range(11, 31), 40, 50, 100, 3, 4, 5, 6, 7, 8, 9))
_CAPITALIZED = regex.compile(r"▁\p{Lu}\p{Ll}{2,}")


# For each text, the model's translation and its score.
Translate = Callable[[list[str]], list[tuple[str, float]]]
Kind = Literal["words", "numbers"]


def find_stand_ins(kind: Kind, tokenizer: Tokenizer, translate: Translate) -> tuple[str, ...]:
    """The most reliable first."""
    candidates = _names(tokenizer) if kind == "words" else list(NUMBERS)
    found = dict(zip(candidates, translate(candidates), strict=True))

    def failings(candidate: str) -> tuple[bool, float]:
        text, score = found[candidate]
        return WORD.findall(text).count(candidate) != 1, -score

    return tuple(sorted(candidates, key=failings)[:MOST_KEPT])


def _names(tokenizer: Tokenizer) -> list[str]:
    """Capitalized words of both vocabularies. One that is also there in small letters may be a "The" or a "Will"."""
    source, target = tokenizer.source.vocabulary(), set(tokenizer.vocabulary())
    known = set(source)
    names = [p[1:] for p in source if _CAPITALIZED.fullmatch(p) and p in target and p.lower() not in known]
    return list(dict.fromkeys([*USUAL_NAMES, *names[:MOST_TRIED]]))
