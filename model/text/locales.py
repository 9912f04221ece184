"""How a language writes numbers, months and signs, from CLDR: by Babel, and for number words by unicode-rbnf.

All words are in lower case. A language that CLDR lacks has none.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

from babel import Locale, UnknownLocaleError
from babel.numbers import get_currency_name, get_decimal_symbol, get_group_symbol
from babel.units import format_unit
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from .language import Language
from .words import is_unspaced

UNITS = {"%": "percent", "‰": "permille", "°": "angle-degree", '"': "length-inch"}
MINUS = "−"
LARGEST_SPELLED = 10**15
LATE_PERIODS = "pm", "afternoon", "evening", "night"

_WORD = re.compile(r"[^\s\d.,;'{}()\-]+")
_KATAKANA = re.compile("[ァ-ー]{2,}")  # CLDR has 米ドル, the US dollar, where a text has ドル.
_BEYOND_CLDR = {"%": "百分之", "‰": "千分之", "$": "美金 港币 港幣"}


@cache
def _locale(language: str) -> Locale | None:
    found = Language.of(language)
    for parts in ((found.code, found.script, found.region), (found.code, found.script), (found.code,)):
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse("_".join(filter(None, parts))) if found.is_recognised else None
    return None


@cache
def separators(language: str) -> tuple[str, str] | None:
    """The decimal mark, and that between groups of digits."""
    locale = _locale(language)
    return (get_decimal_symbol(locale), get_group_symbol(locale)) if locale else None


@cache
def has_percent_first(language: str) -> bool:
    """As Turkish has in %50."""
    locale = _locale(language)
    return bool(locale and locale.percent_formats[None].pattern.startswith("%"))


@cache
def scale_words(language: str) -> dict[str, int]:
    """Such as "million", each with its power of ten."""
    return dict(_scales(language, "long"))


@cache
def short_scale_words(language: str) -> dict[str, int]:
    """Such as "k", which may also be something else."""
    return dict(_scales(language, "short"))


def _scales(language: str, width: str) -> Iterator[tuple[str, int]]:
    locale = _locale(language)
    for patterns in locale.compact_decimal_formats.get(width, {}).values() if locale else ():
        for magnitude, pattern in patterns.items():
            positive = pattern.pattern.partition(";")[0]
            if (words := _WORD.findall(positive.lower())) and "0" in positive:
                yield " ".join(words), len(magnitude) - positive.count("0")


@cache
def month_names(language: str, month: int) -> frozenset[str]:
    """These keep their capitals, which tell "May" from "may"."""
    locale = _locale(language)
    contexts = locale.months.values() if locale else ()
    names = {context[width][month].rstrip(".") for context in contexts for width in ("wide", "abbreviated")}
    return frozenset(spelling for name in names for spelling in (name, name.title(), name.upper()))


@cache
def late_words(language: str) -> frozenset[str]:
    """Those that put an hour after noon, such as "pm" and "evening"."""
    locale = _locale(language)
    widths = [locale.day_periods["format"][width] for width in ("wide", "abbreviated")] if locale else []
    names = (name for periods in widths for period, name in periods.items() if period.startswith(LATE_PERIODS))
    words = {max(name.lower().replace(".", "").split(), key=len) for name in names}
    return frozenset(word for word in words if len(word) > 1) | {"pm"}


@cache
def conjunctions(language: str) -> frozenset[str]:
    """The words for "and" and "or"."""
    locale = _locale(language)
    lists = [locale.list_patterns.get(style, {}) for style in ("standard", "or")] if locale else []
    return frozenset(word for patterns in lists for word in _WORD.findall(patterns.get("2", "").lower()))


@lru_cache(maxsize=1024)
def sign_names(sign: str, language: str) -> frozenset[str]:
    """The words that may stand for it, as "percent" does for %."""
    locale = _locale(language)
    if not locale:
        return frozenset()
    if sign == "&":
        return frozenset(_WORD.findall(locale.list_patterns["standard"]["2"].lower()))
    if sign == MINUS:
        ones = number_words(1, language)
        return frozenset(words.removesuffix(one).strip() for words in number_words(-1, language) for one in ones)
    if sign in UNITS:
        names = [format_unit(count, UNITS[sign], "long", locale=locale) for count in (1, 2, 5)]
    else:
        codes = {code for each in (Locale("en"), locale) for code, own in each.currency_symbols.items() if own == sign}
        names = [*codes, *(get_currency_name(code, count, locale) for code in codes for count in (1, 2, 5))]
    text = " ".join([*names, _BEYOND_CLDR.get(sign, "")]).lower()
    words = [*_WORD.findall(text), *_KATAKANA.findall(text)]
    return frozenset(word for word in words if len(word) > 2 or is_unspaced(word))


@cache
def _speller(language: str) -> RbnfEngine | None:
    found = Language.of(language)
    known = set(RbnfEngine.get_supported_languages())
    names = f"{found.code}_{found.likely_script}", f"{found.code}_{found.region}", found.code
    return next((RbnfEngine.for_language(name) for name in names if name in known), None)


@lru_cache(maxsize=4096)
def number_words(number: int, language: str) -> frozenset[str]:
    """Its cardinals and ordinals. Hyphens are spaces, and "one hundred" is also "hundred"."""
    speller, found = _speller(language), set[str]()
    if not speller or abs(number) > LARGEST_SPELLED:
        return frozenset()
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
        with suppress(RbnfError, ValueError, RecursionError):  # It lacks rules, or cannot follow them.
            found.update(speller.format_number(number, purpose).text_by_ruleset.values())
    words = {each.lower().replace("-", " ") for each in found}
    if number >= 100 and str(number).startswith("1"):
        words |= {each.removeprefix(one).strip() for each in words for one in number_words(1, language)}
    return frozenset(filter(None, words))
