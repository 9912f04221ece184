"""A language, however it is spelled: `de`, `deu`, `ger`, `deu_Latn`, `de-DE`, `German` or `Deutsch`.

langcodes and its tables of names are imported on first use, so training and searching need neither.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any

HAN_SCRIPTS = frozenset({"Hans", "Hant", "Hani"})

_CODE = re.compile(r"[a-z]{2,3}")
_REGION = re.compile(r"[a-z]{2}|[0-9]{3}")
_QUALIFIED = re.compile(r"(.+?)\s*\((.*)\)")
_LONGEST_NAME = 60
# CLDR keeps these apart from their macrolanguage, but FLORES and OPUS use them to stand for it.
_STANDARD_VARIETIES = {"nb": "no", "pbt": "ps", "quy": "qu", "fuv": "ff"}
# Codes and names in the tables that mean something else in a corpus.
_NOT_LANGUAGES = frozenset({"src", "und", "mul", "mis", "zxx", "iron", "label", "male", "meta", "mono", "more"})
# FLORES-200 writes Korean as Hang, FLORES-101 has zho_simpl, and Windows has zh-CHS.
_OTHER_SCRIPT_NAMES = {"hang": "Kore", "simpl": "Hans", "trad": "Hant", "chs": "Hans", "cht": "Hant"}
OPUS_CODES = {"jap": "ja", "pob": "pt-BR"}  # ISO 639 has retired both, and OPUS-MT uses them so.
_NO_REGION = ("xx", "zz")  # As in mBART's en_XX.


@dataclass(frozen=True)
class Language:
    """What a spelling states. One that names no language, such as `src`, is its own `code` and matches only itself."""

    code: str  # The shortest ISO 639 code; of a standard variety (`cmn`, `arb`), its macrolanguage's.
    script: str | None = None
    region: str | None = None
    suffix: str = ""  # Whatever followed and is neither, such as the `old` of `de_old`.
    variety: str = field(default="", compare=False)  # The code before it gave way to the macrolanguage's.

    @staticmethod
    def of(spelling: str) -> "Language":
        return _parse(spelling)

    def __str__(self) -> str:
        return "-".join(filter(None, (self.code, self.script, self.region, self.suffix)))

    @property
    def is_recognised(self) -> bool:
        """Whether CLDR describes it. ISO 639-3 alone is no test: it also has `dev`, `tgt`, `tok` and `txt`."""
        return self._described_code is not None

    @property
    def macrolanguage(self) -> str | None:
        """`zh` for Cantonese."""
        return _tables().MACROLANGUAGES.get(self.code)

    @property
    def likely_script(self) -> str | None:
        """The stated script, else the one that is usual in the region, else the one that is usual anywhere."""
        if self.script:
            return self.script
        code = self._described_code
        if code is None:
            return None
        likely = _tables().LIKELY_SUBTAGS
        return (likely.get(f"{code}-{self.region}") or likely[code]).split("-")[1]

    @property
    def has_usual_script(self) -> bool:
        """False for Hindi in Latin letters. Both Chinese scripts are usual."""
        scripts = {self.likely_script, Language(self.code).likely_script}
        return len(scripts) == 1 or scripts <= HAN_SCRIPTS

    @property
    def is_a_locale(self) -> bool:
        """Whether it is spoken in its region: `de-ch` is German in Switzerland, and `de-yo` is a pair of languages."""
        from language_data.population_data import LANGUAGE_SPEAKING_POPULATION

        return f"{self.code}-{self.region}" in LANGUAGE_SPEAKING_POPULATION

    def matches(self, other: "Language") -> bool:
        """Whether nothing that the two state conflicts: `zh-TW` matches `zh` and `zh-Hant`, and not `zh-Hans`."""
        if (self.code, self.suffix) != (other.code, other.suffix):
            return False
        if self.region and other.region:
            return self.region == other.region and (self.script == other.script or not (self.script and other.script))
        both_narrowed = (self.script or self.region) and (other.script or other.region)
        scripts = {self.likely_script, other.likely_script} - {None}
        return not both_narrowed or len(scripts) <= 1

    def is_alike(self, other: "Language") -> bool:
        """Whether a model for one serves for the other: they match, and are likely to be in one script."""
        scripts = {self.likely_script, other.likely_script} - {None}
        return self.matches(other) and len(scripts) <= 1

    def distance(self, other: "Language") -> tuple[bool, ...]:
        """Orders the languages that match this one, the nearest first."""
        return (
            self.likely_script != other.likely_script,
            self.region != other.region,
            self.variety != other.variety,
            self.script != other.script,
        )

    @property
    def _described_code(self) -> str | None:
        if self.code in _NOT_LANGUAGES or not _CODE.fullmatch(self.code):
            return None
        return next((code for code in (self.code, self.macrolanguage) if code in _tables().LIKELY_SUBTAGS), None)


def same_direction(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether two pairs of a source and a target language differ in no more than spelling."""
    return all(a == b or Language.of(a).is_alike(Language.of(b)) for a, b in zip(one, other, strict=True))


@lru_cache(maxsize=4096)
def _parse(spelling: str) -> Language:
    text = unicodedata.normalize("NFC", spelling).strip().casefold()
    if len(text) > _LONGEST_NAME:
        return Language(text)
    head, *subtags = re.split(r"[-_]", text)
    if subtags and _tables().MACROLANGUAGES.get(subtags[0]) == head and len(subtags[0]) == 3:  # zh-yue
        head, *subtags = subtags
    coded = _with_subtags(_from_code(head), subtags) if _CODE.fullmatch(head) else None
    if coded and not coded.suffix:
        return coded
    if named := _from_name(text):
        return named
    if qualified := _QUALIFIED.fullmatch(text):
        return _with_qualifiers(_parse(qualified[1]), qualified[2].split(","))
    return coded or _with_subtags(_from_name(head) or Language(head), subtags)


def _from_code(code: str) -> Language:
    import langcodes

    if code in _NOT_LANGUAGES:
        return Language(code)
    if code in ("sh", "hbs"):  # CLDR would make Serbo-Croatian Serbian.
        return Language("sh", variety="sh")
    found = langcodes.get(OPUS_CODES.get(code, code))
    variety = found.language or code
    usual = _STANDARD_VARIETIES.get(variety) or found.prefer_macrolanguage().language or code
    return Language(usual, found.script, found.territory, variety=variety)


def _from_name(name: str) -> Language | None:
    if name in _NOT_LANGUAGES or _CODE.fullmatch(name):
        return None
    tag = _look_up("language", name)
    if tag is None:
        return None
    code, *subtags = tag.lower().split("-")
    return _with_subtags(_from_code(code), subtags)


def _with_subtags(language: Language, subtags: list[str]) -> Language:
    """A script, a region or both, in either order."""
    script = region = None
    for subtag in subtags:
        if not script and (subtag in _OTHER_SCRIPT_NAMES or subtag.title() in _tables().ALL_SCRIPTS):
            script = _OTHER_SCRIPT_NAMES.get(subtag, subtag.title())
        elif not region and _REGION.fullmatch(subtag):
            region = _tables().TERRITORY_REPLACEMENTS.get(subtag, subtag).upper()
        else:
            return replace(language, script=script or language.script, suffix="-".join(subtags) or "-")
    if region and region.lower() in _NO_REGION:
        region = None
    return replace(language, script=script or language.script, region=region or language.region)


def _with_qualifiers(language: Language, qualifiers: list[str]) -> Language:
    """`Portuguese (Brazil)`, `English (US)`, `German (de-AT)`. Any other remark in brackets is ignored."""
    for qualifier in map(str.strip, qualifiers):
        restated = _parse(qualifier)
        if restated.code == language.code and not restated.suffix:
            language = restated
            continue
        subtag = _look_up("script", qualifier) or _look_up("territory", qualifier) or qualifier
        narrowed = _with_subtags(language, [subtag.lower()])
        if not narrowed.suffix:
            language = narrowed
    return language


def _look_up(category: str, name: str) -> str | None:
    """By the whole name, in English first. `langcodes.find` would also take "Germany" and "English is hard"."""
    from language_data.names import get_trie_value, normalize_name

    key = normalize_name(name.replace("_", " "))
    if not key.isascii() and any(unicodedata.category(character) == "Cs" for character in key):
        return None
    for written_in in ("en", "und"):
        names = _names(category, written_in)
        if key in names:
            return get_trie_value(names, key)
    return None


@cache
def _names(category: str, written_in: str) -> Any:
    from language_data.names import load_trie
    from language_data.util import data_filename

    return load_trie(data_filename(f"trie/{written_in}/name_to_{category}.marisa"))


@cache
def _tables() -> Any:
    from langcodes import data_dicts

    return data_dicts
