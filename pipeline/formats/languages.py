"""Recognise a language in the name of a column or a file, or in a translation memory's tag."""

import re
from collections.abc import Sequence
from functools import lru_cache

from model.errors import UserError

# Other spellings of common languages. Any other language is matched by its code alone.
_SPELLINGS = """
    ar ara arabic, bg bul bulgarian, bn ben bengali, cs ces cze czech, da dan danish, de deu ger german deutsch,
    el ell gre greek, en eng english englisch anglais inglés, es spa spanish español, et est estonian,
    fa fas persian, fi fin finnish, fr fra fre french français, ha hau hausa, he heb hebrew, hi hin hindi,
    hr hrv croatian, hu hun hungarian, id ind indonesian, is isl icelandic, it ita italian italiano,
    ja jpn japanese 日本語, ko kor korean 한국어, lt lit lithuanian, lv lav latvian, nl nld dut dutch nederlands,
    no nor norwegian, pl pol polish polski, pt por portuguese português, ro ron rum romanian, ru rus russian русский,
    sk slk slovak, sl slv slovenian, sr srp serbian, sv swe swedish svenska, sw swa swahili, ta tam tamil,
    th tha thai, tr tur turkish türkçe, uk ukr ukrainian, ur urd urdu, vi vie vietnamese, zh zho chi cmn chinese 中文
"""
_CODES = {name: names.split()[0] for names in _SPELLINGS.split(",") for name in names.split()}
_TAG = re.compile(r"([^\W\d_]+)((?:[-_](?:[a-z]{2}|\d{3}|latn|cyrl|arab|deva|hans|hant|jpan|hang|grek|hebr))*)")


@lru_cache(maxsize=1024)
def _parse(tag: str) -> tuple[str, frozenset[str]]:
    """The language and its script and region."""
    match = _TAG.fullmatch(tag.strip().lower())
    if not match:
        return tag.strip().lower(), frozenset()
    return _CODES.get(match[1], match[1]), frozenset(re.findall(r"[^-_]+", match[2]))


def usual_code(tag: str) -> str:
    """`zh` for `zho`. Any other tag stays as it is."""
    return _CODES.get(tag, tag)


def is_known(tag: str) -> bool:
    return _parse(tag)[0] in _CODES


def matches(tag: str, language: str) -> bool:
    """`en` matches `en-US`, `eng` and `English`; `en-GB` does not match `en-US`."""
    (code, details), (wanted_code, wanted_details) = _parse(tag), _parse(language)
    return code == wanted_code and (details <= wanted_details or wanted_details <= details)


def surely_differ(direction: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a source and a target language are not the wanted ones. An unfamiliar code may be another spelling."""
    pairs = zip(direction, wanted, strict=True)
    return any(is_known(one) and is_known(other) and _parse(one)[0] != _parse(other)[0] for one, other in pairs)


def candidates(tags: Sequence[str], language: str, other: str) -> list[int]:
    """The positions of the tags that fit `language` best. One that is exactly the `other` language is left to it."""
    exact = [index for index, tag in enumerate(tags) if _parse(tag) == _parse(language)]
    return exact or [index for index, tag in enumerate(tags) if matches(tag, language) and _parse(tag) != _parse(other)]


class Coverage:
    """Notices a file that is in other languages altogether, which would otherwise pass as untranslated."""

    def __init__(self, file: object, languages: tuple[str, str]) -> None:
        self._file, self._languages = file, languages
        self._seen: set[str] = set()

    def add(self, tags: Sequence[str]) -> None:
        if len(self._seen) < 1000:
            self._seen.update(tags)

    def check(self) -> None:
        if not self._seen:
            raise UserError(f"{self._file} holds no translation units. Check the file and its `format`.")
        for language in self._languages:
            if not any(matches(tag, language) for tag in self._seen):
                found = ", ".join(sorted(self._seen)[:20])
                raise UserError(f"{self._file} has no {language} text, only {found}. Check `languages` in the recipe.")
