"""Capitals and title case: noticing them, and writing the words as the model's vocabulary knows them."""

from enum import Enum

import regex

from .language import Language
from .tokenizer import Tokenizer

CAPITAL_NOUNS = {"de", "lb", "gsw", "nds"}
DOTLESS_I = {"tr", "az"}
SHORTEST_SHOUT = 4  # Letters. A shorter word in capitals, among others that are not, is taken for an acronym.

_LONG_SMALL_WORD = regex.compile(r"(?:^|\s)\p{Ll}\p{L}{4}")
_INITIAL = regex.compile(r"(?:^|\s)\p{P}*+([\p{Lu}\p{Ll}])")
_SHOUT = regex.compile(rf"\p{{Lu}}{{{SHORTEST_SHOUT}}}")


class Casing(Enum):
    PLAIN = "A dog runs"
    EMPHASIS = "A dog RUNS"
    TITLE = "A Dog Runs"
    CAPITALS = "A DOG RUNS"


def casing_of(sentence: str, language: str) -> Casing:
    if sentence.isupper():
        return Casing.CAPITALS if sum(map(str.isupper, sentence)) > 1 else Casing.PLAIN
    if not _LONG_SMALL_WORD.search(sentence):  # A title may leave "of" and "with" small.
        initials = _INITIAL.findall(sentence)
        large = sum(map(str.isupper, initials))
        small = len(initials) - large
        if large > 1 and _code(language) in CAPITAL_NOUNS:
            is_title = large > 2 and not small
        else:
            is_title = large > max(small, 2) or (large == 2 and not small)
        if is_title:
            return Casing.TITLE
    return Casing.EMPHASIS if _SHOUT.search(sentence) else Casing.PLAIN


def usual_form(word: str, casing: Casing, tokenizer: Tokenizer, language: str) -> str:
    """The word as it would stand inside a plain sentence. A vocabulary has fewer tokens for the form it saw more of."""
    if word.islower() or (word == "I" and _code(language) == "en"):
        return word
    small = in_small_letters(word, language)
    forms = [small, word[0] + small[1:], word]
    as_small, as_name, as_given = tokenizer.encode(forms)
    if casing is not Casing.CAPITALS and word != forms[1]:
        is_shouted = word.isupper() and len(word) >= SHORTEST_SHOUT and min(len(as_small), len(as_name)) == 1
        if not is_shouted or len(as_given) == 1:
            return word
    elif casing is Casing.EMPHASIS:
        return word
    if len(as_given) == 1 < min(len(as_small), len(as_name)):
        return word
    if _code(language) in CAPITAL_NOUNS:  # Of two forms with as many tokens, the commoner has the lower ids.
        return small if (len(as_small), sum(as_small)) < (len(as_name), sum(as_name)) else forms[1]
    return forms[1] if len(as_name) < len(as_small) else small


def in_capitals(text: str, language: str) -> str:
    """With the capital ẞ, since "MASSE" is another word than "MAẞE"."""
    return (text.replace("i", "İ") if _code(language) in DOTLESS_I else text).replace("ß", "ẞ").upper()


def in_small_letters(text: str, language: str) -> str:
    return (text.replace("I", "ı") if _code(language) in DOTLESS_I else text).replace("İ", "i").lower()


def with_initial_capital(text: str, language: str) -> str:
    return in_capitals(text[:1], language) + text[1:]


def _code(language: str) -> str:
    return Language.of(language).code
