"""English nouns and their German translations in a pair of captions, found by counting and with no model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

LEAST_DICE, LEAST_PAIRS = 0.1, 2
_WORD = re.compile(r"(?<![\w'-])[^\W\d_]{3,}(?![\w'-])")


class Noun(NamedTuple):
    english: str
    german: str


def _english(sentence: str) -> list[str]:
    return [word for word in _WORD.findall(sentence) if word.islower()]


def _german(sentence: str) -> list[str]:
    """Past the first word, a capital marks a noun."""
    return [word for word in _WORD.findall(sentence.partition(" ")[2]) if word.istitle()]


class Dictionary:
    """Each German noun belongs to the English words that it stands beside most, by Dice's coefficient."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        english, german, both = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
        for source, target in pairs:
            words, nouns = set(_english(source)), set(_german(target))
            english.update(words)
            german.update(nouns)
            both.update(product(words, nouns))
        self.dice: dict[str, dict[str, float]] = defaultdict(dict)
        for (word, noun), count in both.items():
            dice = 2 * count / (english[word] + german[noun])
            if count >= LEAST_PAIRS and dice >= LEAST_DICE:
                self.dice[word][noun] = dice

    def nouns(self, source: str, target: str) -> list[Noun]:
        """The pairs of words that each stand once in their sentence, and are each other's best match there."""
        words, nouns = _english(source), _german(target)
        scored = sorted(
            ((self.dice[word].get(noun, 0), word, noun) for word, noun in product(words, nouns)), reverse=True
        )
        best_noun, best_word = dict[str, str](), dict[str, str]()
        for _, word, noun in (each for each in scored if each[0]):
            best_noun.setdefault(word, noun)
            best_word.setdefault(noun, word)
        once = [word for word in words if len(re.findall(rf"\b{word}\b", source, re.IGNORECASE)) == 1]
        found = [Noun(word, best_noun[word]) for word in once if best_word.get(best_noun.get(word, "")) == word]
        return [noun for noun in found if nouns.count(noun.german) == 1]
