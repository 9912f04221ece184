"""Capitals and title case: noticing them, and writing the words as the model's vocabulary knows them."""

from enum import Enum

import regex

from .language import Language
from .tokenizer import Tokenizer

CAPITAL_NOUNS = {"de", "lb", "gsw", "nds"}
DOTLESS_I = {"tr", "az"}
MIN_ALL_CAPS_LETTERS = 4  # Letters. A shorter word in capitals, among others that are not, is taken for an acronym.

_LONG_LOWER_CASE_WORD = regex.compile(r"(?:^|\s)\p{Ll}\p{L}{4}")
_INITIAL = regex.compile(r"(?:^|\s)\p{P}*+([\p{Lu}\p{Ll}])")
_ALL_CAPS = regex.compile(rf"\p{{Lu}}{{{MIN_ALL_CAPS_LETTERS}}}")


class Casing(Enum):
    PLAIN = "A dog runs"
    EMPHASIS = "A dog RUNS"
    TITLE = "A Dog Runs"
    CAPITALS = "A DOG RUNS"


def casing_of(sentence: str, language: str) -> Casing:
    if sentence.isupper():
        return Casing.CAPITALS if sum(map(str.isupper, sentence)) > 1 else Casing.PLAIN
    if not _LONG_LOWER_CASE_WORD.search(sentence):  # A title may leave "of" and "with" in lower case.
        initials = _INITIAL.findall(sentence)
        upper = sum(map(str.isupper, initials))
        lower = len(initials) - upper
        if upper > 1 and _code(language) in CAPITAL_NOUNS:
            is_title = upper > 2 and not lower
        else:
            is_title = upper > max(lower, 2) or (upper == 2 and not lower)
        if is_title:
            return Casing.TITLE
    return Casing.EMPHASIS if _ALL_CAPS.search(sentence) else Casing.PLAIN


def usual_form(word: str, casing: Casing, tokenizer: Tokenizer, language: str) -> str:
    """The word as it would stand inside a plain sentence. A vocabulary has fewer tokens for the form it saw more of."""
    if word.islower() or (word == "I" and _code(language) == "en"):
        return word
    lower = _in_lower_case(word, language)
    capitalized = word[0] + lower[1:]
    as_lower, as_name, as_given = tokenizer.encode([lower, capitalized, word])
    if casing is not Casing.CAPITALS and word != capitalized:
        is_all_caps = word.isupper() and len(word) >= MIN_ALL_CAPS_LETTERS and min(len(as_lower), len(as_name)) == 1
        if not is_all_caps or len(as_given) == 1:
            return word
    elif casing is Casing.EMPHASIS:
        return word
    if len(as_given) == 1 and min(len(as_lower), len(as_name)) > 1:
        return word
    if _code(language) in CAPITAL_NOUNS:  # Of two forms with as many tokens, the commoner has the lower ids.
        return lower if (len(as_lower), sum(as_lower)) < (len(as_name), sum(as_name)) else capitalized
    return capitalized if len(as_name) < len(as_lower) else lower


def in_capitals(text: str, language: str) -> str:
    """With the capital ẞ, since "MASSE" is another word than "MAẞE"."""
    if _code(language) in DOTLESS_I:
        text = text.replace("i", "İ")
    return text.replace("ß", "ẞ").upper()


def _in_lower_case(text: str, language: str) -> str:
    if _code(language) in DOTLESS_I:
        text = text.replace("I", "ı")
    return text.replace("İ", "i").lower()


def with_initial_capital(text: str, language: str) -> str:
    return in_capitals(text[:1], language) + text[1:]


def _code(language: str) -> str:
    return Language.of(language).code
