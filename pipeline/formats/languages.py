"""Recognise a language in the name of a column or a file, or in a translation memory's tag."""

import logging
import re
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import lru_cache
from itertools import combinations

from model.errors import UserError
from model.text.language import OPUS_CODES, Language

log = logging.getLogger("raymt")

# Most strings of two or three letters are some language's code. Only these are taken for one without further evidence.
_COMMON = {
    "ar", "bg", "bn", "cs", "da", "de", "el", "en", "es", "et", "fa", "fi", "fr", "ha", "he", "hi", "hr", "hu", "id",
    "is", "it", "ja", "ko", "lt", "lv", "nl", "no", "pl", "pt", "ro", "ru", "sk", "sl", "sr", "sv", "sw", "ta", "th",
    "tr", "uk", "ur", "vi", "zh",
}  # fmt: skip
# Codes that are likelier to be words, unless the recipe asks for their language.
_WORDS = {
    "am", "an", "as", "be", "in", "my", "or", "so", "to", "ace", "add", "age", "bad", "ban", "bar", "bin", "bug", "cat",
    "doc", "fan", "fat", "for", "got", "ice", "lab", "lbl", "man", "map", "mat", "max", "may", "men", "min", "new",
    "per", "run", "sat", "sun", "war",
}  # fmt: skip
_BARE_CODE = re.compile(r"[a-z]{2,3}([-_][a-z]{2})?", re.IGNORECASE)
_MOST_TAGS = 1000


class Orientation(Enum):
    FORWARD = "forward"
    BACKWARD = "backward"
    OTHER_LANGUAGES = "other languages"


def usual_code(tag: str) -> str:
    """`zh` for `zho`. Any other tag stays as it is: stored runs know an imported model by these spellings."""
    if tag in OPUS_CODES:
        return tag
    language = Language.of(tag)
    is_common = language.variety in (*_COMMON, "cmn") and language == Language(language.code)
    return language.code if is_common and len(tag) > 2 and tag.isalpha() and tag == tag.lower() else tag


def could_be_language(tag: str) -> bool:
    """`yor` and `kab` could; `dev`, `new` and `de_old` could not."""
    language = Language.of(tag)
    return language.is_recognised and not language.suffix and tag.strip().lower() not in _WORDS


def is_known(tag: str) -> bool:
    """Whether it can hardly be anything but a language: `de`, `yor_Latn` or `Yoruba`, and not the `af` of `part_af`."""
    if not could_be_language(tag):
        return False
    language = Language.of(tag)
    if _BARE_CODE.fullmatch(tag.strip()):
        return usual_code(re.split(r"[-_]", tag.strip().lower())[0]) in _COMMON
    return len(language.code) == 2 or language.script is not None


def matches(tag: str, language: str) -> bool:
    """`en` matches `en-US`, `eng` and `English`; `en-GB` does not match `en-US`."""
    return Language.of(tag).matches(Language.of(language))


def surely_differ(direction: Sequence[str], wanted: Sequence[str]) -> bool:
    """Whether a source and a target language are not the wanted ones. An unfamiliar code may stand for anything."""
    pairs = zip(map(Language.of, direction), map(Language.of, wanted), strict=True)
    return any(
        one.is_recognised
        and other.is_recognised
        and one.code not in (other.code, other.macrolanguage)
        and other.code != one.macrolanguage
        for one, other in pairs
    )


def other_variants(direction: Sequence[str], wanted: Sequence[str]) -> list[tuple[str, str]]:
    """The sides that are in the wanted language, but in another script or of another region."""
    return [
        (one, other)
        for one, other in zip(direction, wanted, strict=True)
        if Language.of(one).code == Language.of(other).code and not Language.of(one).is_alike(Language.of(other))
    ]


def candidates(tags: Sequence[str], language: str, other: str) -> list[int]:
    """The positions of the tags that fit `language` best. One that fits the `other` language better is left to it."""
    distances = [_distance(tag, language, other) for tag in tags]
    nearest = min((distance for distance in distances if distance is not None), default=())
    return [index for index, distance in enumerate(distances) if distance == nearest]


@lru_cache(maxsize=4096)
def _distance(tag: str, language: str, other: str) -> tuple[bool, ...] | None:
    found, wanted, rival = map(Language.of, (tag, language, other))
    if not found.matches(wanted) or (found.matches(rival) and rival.distance(found) < wanted.distance(found)):
        return None
    return wanted.distance(found)


@lru_cache(maxsize=4096)
def direction_of(tags: tuple[str, str], languages: tuple[str, str]) -> Orientation:
    """How a pair that names its own source and target language runs. A blank or unfamiliar tag says nothing."""
    forward, backward = _agreement(tags, languages), _agreement(tags[::-1], languages)
    if max(forward, backward) < 0:
        return Orientation.OTHER_LANGUAGES
    return Orientation.FORWARD if forward >= backward else Orientation.BACKWARD


def _agreement(tags: tuple[str, str], languages: tuple[str, str]) -> int:
    """How many of the tags fit their side, or -1 if one contradicts it."""
    fitting = 0
    for tag, language, other in zip(tags, languages, languages[::-1], strict=True):
        found, wanted = Language.of(tag), Language.of(language)
        if candidates([tag], language, other):
            fitting += 1
        elif found.is_recognised and wanted.is_recognised and found.code != wanted.macrolanguage:
            return -1
    return fitting


def variants_among(tags: Iterable[str], language: str, other: str) -> list[str]:
    """The tags that fit `language`, if they are not all of one script and region."""
    fitting = sorted({tag for tag in tags if candidates([tag], language, other)})
    alike = all(Language.of(one).is_alike(Language.of(two)) for one, two in combinations(fitting, 2))
    return [] if alike else fitting


def notice_variants(where: object, tags: Sequence[str], languages: tuple[str, str]) -> None:
    for language, other in (languages, languages[::-1]):
        if variants := variants_among(tags, language, other):
            log.warning(
                f"{where} has {' and '.join(variants)}, which all count as {language}."
                " To keep to one script or region, name it in `languages`."
            )


class Coverage:
    """Notices a file in other languages, which would otherwise pass as untranslated, and one that mixes variants."""

    def __init__(self, file: object, languages: tuple[str, str]) -> None:
        self._file, self._languages = file, languages
        self._seen: set[str] = set()

    def add(self, tags: Sequence[str]) -> None:
        if len(self._seen) < _MOST_TAGS:
            self._seen.update(tags)

    @property
    def tags(self) -> list[str]:
        return sorted(self._seen)

    def check(self) -> None:
        if not self._seen:
            raise UserError(f"{self._file} holds no translation units. Check the file and its `format`.")
        for language in self._languages:
            if not any(matches(tag, language) for tag in self._seen):
                found = ", ".join(self.tags[:20])
                raise UserError(f"{self._file} has no {language} text, only {found}. Check `languages` in the recipe.")
        notice_variants(self._file, self.tags, self._languages)
