"""The numbers of a text by value, so that 5 pm is 17 Uhr, 3.5亿 is 350 million, and 2,000 is not German for 2,000."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import regex

from . import locales
from .directions import Direction
from .han_numerals import han_values
from .words import UNSPACED, Span

LONGEST_NUMBER = 24  # Digits. More are no quantity, and are compared as they are written.
MOST_SPELLED = 32  # No text has more of its numbers as words. Each is looked for in the whole text.

_SPACES = " \u00a0\u2009\u202f"
_FRACTIONS = "¼-¾⅐-⅞"
NUMERAL = regex.compile(
    rf"(?:(?<![^\s(\p{{Sc}}\-−])\.)?(?:\d{{1,3}}+(?:['’{_SPACES}]\d{{3}}(?!\d))++|\d++)(?:[.,٫٬．]\d++)*+|[{_FRACTIONS}]"
)
_DIGITS = re.compile(r"\d+")  # `regex` may know newer digits than `Decimal` does.
_GROUPED = regex.compile(
    r"(?!\d{2,3}(?:\.[12]\d\d){3}$)"  # An IP address.
    r"[1-9]\d{0,2}(?P<group>\D)(?:(?:\d{3}\g<group>)*|(?<=[,٬])(?P<lakhs>(?:\d\d\g<group>)+))\d{3}"
    r"(?:(?!\g<group>)[.,]\d+)?"
)
_THREE_DIGITS = regex.compile(r"[.,]\d{3}")
_DECIMAL = re.compile(r"\d*[.,]?\d+")
_CLOCK = regex.compile(r"(?:[01]?\d|2[0-4])[.:h]([0-5]\d)")
_BEFORE_NEGATIVE = regex.compile(rf"(?<=(?:^|[\s(\[=:{UNSPACED}])(?<!\d\s)[-−–]\p{{Sc}}?)")
# A translation may have COVID-19 or m2 where its source has no number.
_IN_NAME = regex.compile(r"(?<=\p{Lu}\p{L}+-|\b\p{Lu}{1,3})|(?<=\b[ck]?m)[23]\b")
_SHORT_YEAR = regex.compile(r"(?<=['’]|\d{4}[-–/]|\d[./]\d\d?[./])\d\d|\d0['’]?\p{L}")  # '17, 2016/17, 90s
_DECADE = regex.compile(r"\d[0０](?:\s?[、到至~～-]\s?\d[0０])?\s?(?:年代|后)")  # 80年代, 70、80年代, 90后
_CENTURY = regex.compile(rf"\d\d\s?世[纪紀]\s?(?P<decade>{_DECADE.pattern})?")
_CENTURY_BEFORE = regex.compile(r"(?<=(\d\d)\s?世[纪紀]\s?(?:\d\d\s?(?:年代)?[、到至~～-]\s?)?)")
_NEXT_WORDS = regex.compile(r"[\s\-]?([\p{L}\p{M}]{1,30})(?: ([\p{L}\p{M}]{1,30}))?")
_LOOSE_DIGIT = regex.compile(r"(?<![十百千万萬亿億])[二三四五六七八九](?![十百千万萬亿億])|[Ⅱ-Ⅸ]")
_HAN_SCALE = regex.compile(r"\s?[多余餘]?([十百千]?[万萬亿億兆]{1,2}|[十百千])")


class Numeral(NamedTuple):
    span: Span
    value: Decimal  # As its digits have it.
    scale: int = 0  # The power of ten that a word beside it gives it.
    others: tuple[Decimal, ...] = ()  # What else it may mean.
    parts: tuple["Numeral", ...] = ()  # It may be several numbers: 12.30, or 5 100.
    is_optional: bool = False  # The minutes of a full hour, or the century of a decade.

    @property
    def meanings(self) -> tuple[Decimal, ...]:
        return self.value.scaleb(self.scale) if self.scale else self.value, *self.others


def value_of(written: str, language: str) -> Decimal | None:
    """None for a date, a version or a list. Only a number such as 1,250 depends on the language."""
    if not written.isascii():
        written = "".join(str(unicodedata.decimal(each, each)) for each in written)
        written = written.replace("٫", ".").replace("．", ".")
    marks = locales.separators(language)
    grouped = _GROUPED.fullmatch(written)
    if grouped and not (marks and grouped["group"] == marks[0] and _DECIMAL.fullmatch(written)):
        written = written.replace(grouped["group"], "")
    return Decimal(written.replace(",", ".")) if _DECIMAL.fullmatch(written) else None


def in_format(written: str, languages: Direction) -> str:
    """A number of the source, with the target's separators."""
    source, target = map(locales.separators, languages)
    if not source or not target or source[0] == target[0] or value_of(written, languages[0]) is None:
        return written
    if written.startswith("."):
        written = "0" + written
    elif not (grouped := _GROUPED.fullmatch(written)) or grouped["group"] == source[0]:
        return written.replace(source[0], target[0]) if written.count(source[0]) == 1 else written
    elif grouped["lakhs"]:  # As 1,10,100 is also a list.
        return written
    return written.translate({ord(source[0]): target[0], ord(target[0]): target[1]})


def localized(source: str, translation: str, languages: Direction) -> str:
    """With the target's separators in each number that has the source's, and would be misread."""
    marks = locales.separators(languages[1]) if _THREE_DIGITS.search(translation) else None
    if not marks:
        return translation
    given = {value_of(written, languages[0]) for written in NUMERAL.findall(source)} - {None}

    def corrected(match: regex.Match) -> str:
        written, grouped = match[0], _GROUPED.fullmatch(match[0])
        if not grouped or value_of(written, languages[0]) not in given:
            return written
        is_malformed = grouped["group"] == marks[0] and not _DECIMAL.fullmatch(written)
        return (
            in_format(written, languages) if is_malformed or value_of(written, languages[1]) not in given else written
        )

    return NUMERAL.sub(corrected, translation)


@dataclass
class Numbers:
    """Those of one text, in digits or in words."""

    text: str
    language: str

    @cached_property
    def numerals(self) -> list[Numeral]:
        return [numeral for match in NUMERAL.finditer(self.text) for numeral in self._read(Span(*match.span()))]

    @cached_property
    def _plain(self) -> str:
        return self.text.lower().replace("-", " ").replace(".", "")

    def _read(self, span: Span) -> list[Numeral]:
        text, written = self.text, span.of(self.text)
        if len(written) == 1 and unicodedata.category(written) == "No":
            top, bottom = map(Decimal, unicodedata.normalize("NFKC", written).split("⁄"))
            return [Numeral(span, top / bottom, parts=(Numeral(span, top), Numeral(span, bottom)))]
        parts = tuple(self._whole(Span(*run.span())) for run in _DIGITS.finditer(text, *span))
        value = None if written.isdecimal() else value_of(written, self.language)
        if value is None or len(written) > LONGEST_NUMBER:
            return list(parts)
        others = () if locales.separators(self.language) else tuple(filter(None, [value_of(written, "de")]))
        is_date = text.startswith(".", span.end) and written.count(".") == 1 and len(parts[-1].span.of(text)) < 3
        may_part = is_date or _CLOCK.fullmatch(written) or " " in written
        return [self._scaled(Numeral(span, value, others=others, parts=parts if may_part else ()))]

    def _whole(self, span: Span) -> Numeral:
        written = span.of(self.text)
        value = Decimal(written)
        if len(written) > LONGEST_NUMBER:
            return Numeral(span, value)
        if century := _CENTURY.match(self.text, span.start):  # 18世纪 are the 1700s.
            return Numeral(span, value, others=(100 * (value - 1),), is_optional=bool(century["decade"]))
        if _DECADE.match(self.text, span.start):
            named = _CENTURY_BEFORE.match(self.text, span.start)
            starts = [100 * (int(named[1]) - 1)] if named else [1900, 2000]
            return Numeral(span, value, others=tuple(start + value for start in starts))
        is_year = len(written) == 2 and _SHORT_YEAR.match(self.text, span.start)
        is_minutes = written == "00" and self.text.endswith((":", ": ", ".", "h"), 0, span.start)
        years = (1900 + value, 2000 + value) if is_year else ()
        return self._scaled(Numeral(span, value, others=years, is_optional=is_minutes))

    def _scaled(self, numeral: Numeral) -> Numeral:
        if han := _HAN_SCALE.match(self.text, numeral.span.end):
            power = sum(len(str(int(unicodedata.numeric(each)))) - 1 for each in han[1])
            is_prefix = han[1] in "千兆"  # They are also "kilo" and "mega".
            return (
                numeral._replace(others=(numeral.value.scaleb(power),)) if is_prefix else numeral._replace(scale=power)
            )
        following = _NEXT_WORDS.match(self.text, numeral.span.end)
        if not following:
            return numeral
        word, words = following[1].lower(), following[0].lower().lstrip(f"-{_SPACES}")
        scales = locales.scale_words(self.language)
        if named := [name for name in scales if words.startswith(name) and (len(name) > 5 or name == word)]:
            return numeral._replace(scale=scales[max(named, key=len)])
        powers = {power for name, power in scales.items() if word.startswith(name) or _abbreviates(word, name)}
        powers.add(locales.short_scale_words(self.language).get(word, 0))
        return numeral._replace(others=(*numeral.others, *(numeral.value.scaleb(power) for power in powers if power)))

    def is_negative(self, numeral: Numeral) -> bool:
        return bool(_BEFORE_NEGATIVE.match(self.text, numeral.span.start))

    @cached_property
    def is_late(self) -> bool:
        """Whether its hours may be after noon."""
        words = locales.late_words(self.language)
        return any(self.has_word(word) if len(word) < 4 else word[:5] in self._plain for word in words)

    @cached_property
    def scales(self) -> set[int]:
        """Any of them may apply to any number, as in "5 to 10 million"."""
        named = {power for name, power in locales.scale_words(self.language).items() if name in self._plain}
        return named | {numeral.scale for numeral in self.numerals if numeral.scale}

    def has_word(self, word: str) -> bool:
        """Or one that starts so."""
        return word in self._plain and bool(_word_start(word).search(self._plain))

    def spells(self, numeral: Numeral) -> bool:
        """Whether it has another text's number as a word, or as a month."""
        if not self._in_characters.isdisjoint(numeral.meanings):
            return True
        whole = (int(value) for value in numeral.meanings if value < locales.LARGEST_SPELLED and not value % 1)
        return any(self._names_month(number) or self._spells(number) for number in whole)

    @cached_property
    def _in_characters(self) -> set[Decimal]:
        return set(han_values(self.text))

    @cached_property
    def _loose_digits(self) -> set[str]:
        """Characters for 2 to 9 whose scale is not plain to see: 七成 is 70%, and 三到十万 starts at 30,000."""
        return {f"{unicodedata.numeric(each, 0):g}" for each in _LOOSE_DIGIT.findall(self.text)}

    def _spells(self, number: int) -> bool:
        """In a compound too, but "sixty" is not six."""
        if str(number).rstrip("0") in self._loose_digits:
            return True
        found = [word for word in locales.number_words(number, self.language) if word in self._plain]
        if not found:
            return False
        rest = self._plain
        for larger in (number + 10, number * 10, number * 100) if 0 < number < 10 else ():
            for word in locales.number_words(larger, self.language):
                rest = rest.replace(word, " ")
        return any(_word_start(word).search(rest) for word in found)

    def _names_month(self, month: int) -> bool:
        names = locales.month_names(self.language, month) if 1 <= month <= 12 else ()
        return any(name in self.text and _word_start(name, len(name) < 5).search(self.text) for name in names)


def _word_start(word: str, is_whole: bool = False) -> regex.Pattern:
    letter = rf"[\p{{L}}--[{UNSPACED}]]"
    return regex.compile(f"(?<!{letter}){regex.escape(word)}" + (f"(?!{letter})" if is_whole else ""), regex.V1)


def _abbreviates(word: str, name: str) -> bool:
    """As "m", "mn" and "mln" do "million"."""
    letters = iter(name)
    return len(word) <= 4 and word[0] == name[0] and all(letter in letters for letter in word)


def unmatched(source: Numbers, target: Numbers) -> tuple[list[Numeral], list[Numeral]]:
    """The source's numbers that the target lacks, and the target's that the source lacks."""
    lost, added = _without_pairs(source.numerals, target.numerals)
    if lost or added:
        lost, added = _without_pairs(_loosely(lost, source, target), _loosely(added, target, source))
    if any(numeral.parts for numeral in (*lost, *added)):
        lost_parts, added_parts = _without_pairs(
            _loosely([part for each in lost for part in each.parts or [each]], source, target),
            _loosely([part for each in added for part in each.parts or [each]], target, source),
        )
        lost, added = _wholes(lost, lost_parts), _wholes(added, added_parts)
    added = [numeral for numeral in added if not _IN_NAME.match(target.text, numeral.span.start)]
    return _unexplained(lost, target), _unexplained(added, source)


def _without_pairs(first: list[Numeral], second: list[Numeral]) -> tuple[list[Numeral], list[Numeral]]:
    """Those with one meaning choose first."""
    places = defaultdict[Decimal, list[int]](list)
    for index, numeral in sorted(enumerate(second), key=lambda pair: _vagueness(pair[1]), reverse=True):
        for meaning in numeral.meanings:
            places[meaning].append(index)
    taken, left = set[int](), []
    for numeral in sorted(first, key=_vagueness):
        for meaning in numeral.meanings:
            free = places[meaning]
            while free and free[-1] in taken:
                free.pop()
            if free:
                taken.add(free.pop())
                break
        else:
            left.append(numeral)
    return sorted(left), [numeral for index, numeral in enumerate(second) if index not in taken]


def _vagueness(numeral: Numeral) -> int:
    return len(numeral.others) + numeral.is_optional


def _loosely(numerals: list[Numeral], own: Numbers, other: Numbers) -> list[Numeral]:
    """With the meanings that the rest of the sentence allows."""
    found = []
    for numeral in numerals:
        value, more = numeral.value, list[Decimal]()
        if not numeral.scale:
            more += [value.scaleb(power) for power in own.scales]
        elif not locales.scale_words(other.language):
            more.append(value)
        if (
            value <= 12
            and not numeral.scale
            and (own.is_late or other.is_late or _CLOCK.match(own.text, numeral.span.start))
        ):
            more += [value + 12, value % 12]
        found.append(numeral._replace(others=(*numeral.others, *more)))
    return found


def _wholes(numerals: list[Numeral], parts: list[Numeral]) -> list[Numeral]:
    """Those of which a part is left."""
    left = {part.span for part in parts if not part.is_optional}
    return [each for each in numerals if any(part.span in left for part in each.parts or [each])]


def _unexplained(numerals: list[Numeral], other: Numbers) -> list[Numeral]:
    wanted = [numeral for numeral in numerals if not numeral.is_optional]
    return wanted if len(wanted) > MOST_SPELLED else [numeral for numeral in wanted if not other.spells(numeral)]
