"""The one check of a translation against its source. It knows no model, and changes nothing.

Numbers are compared by value; protected text, signs and brackets by count. Then come length and repetition. The limits
are set so that few human translations fail; see benchmarks/content/references.py.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import regex

from ..text import locales
from ..text.directions import Direction
from ..text.numerals import Numbers, unmatched
from ..text.protected import find_protected
from ..text.words import UNSPACED, Span, has_letters, is_unspaced, overwritten
from .requests import Added, Flaw, Missing, Repetition, Untranslated, UnusualLength

SHORTEST, LONGEST = 0.55, 2.6  # A translation's length, as a share of its source's,
SLACK = 12  # give or take so many letters.
STUMP = 0.4  # With no slack, for a source of three words or more.
COPIED_WORDS = 6  # In lower case. With fewer, a sentence may be the same in both languages.

Kind = Literal["placeholders", "tags", "numbers", "symbols"]

_QUOTES = '"“”„‟«»‹›「」『』＂'
# A script's own marks, such as Tibetan's between syllables, are part of its spelling.
_PROSE = r"\p{Terminal_Punctuation}\p{Pd}'‘’‚…·・‧∶︰¿¡№[\p{P}--[\p{Script=Common}٪؉]]"
# These are punctuation there: and/or, the range 3万~5万, the dot in a transcribed name, and n°.
_AS_PROSE = r"\w[/´`／](?=\w)|\d[万萬亿億]?[~～](?=\d)|\p{Han}•(?= ?\p{Han})|\b[Nn]°"
_SYMBOL = regex.compile(rf"[[\p{{P}}\p{{S}}\p{{No}}]--[{_PROSE}{_QUOTES}¼-¾⅐-⅞−]](?<!{_AS_PROSE})", regex.V1)
_RANGE = regex.compile(r"\d ?[-–] ?\d++(?:[.,]\d++)? ?([%‰°℃℉])")  # In 15-30%, the sign counts for both.
_QUOTE = re.compile(f'[{_QUOTES}](?<![א-ת]"(?=[א-ת]))')  # Hebrew has one inside its abbreviations.
_ANY_QUOTE = regex.compile(rf"[{_QUOTES}《》‚]|(?<!\p{{Latin}})['‘’]|['‘’](?!\p{{Latin}})")
_CHUNK = regex.compile(rf"[^\s{UNSPACED}\u3000-\u3002《》\uff00-\uffef]+")
_SYNTAX = rf"[[\p{{P}}\p{{S}}]--[{_PROSE}{_QUOTES}()]]"
# A word between symbols, or with two at one end, is a placeholder that no pattern knows: ⟦name⟧, name$$.
_MADE_UP = regex.compile(
    rf"(?=[^\pL\d]*+[A-Za-z])(?!°[CF]\b)(?:{_SYNTAX}{{2}}.*|{_SYNTAX}.*{_SYNTAX}|.*{_SYNTAX}{{2}})", regex.V1
)
_NOT_PLAIN = regex.compile(r"[^\p{L}\p{M} .,;:!?'’\-，。、]|[.:]\w")
_WIDE = regex.compile(r"(\p{Han})|[\p{Hiragana}\p{Katakana}\p{Hangul}\p{Ethiopic}]")
_REPEATED = re.compile(r"([^\W\d_].{1,11}?)\1{2}|([^\W\d_].{11,60}?)\2")
# A name's Latin spelling after its transcription, which needs no brackets once it is the name: 索罗 (Solo).
_GLOSS = regex.compile(r"(?<=[[\p{L}--\p{Latin}]》”»] ?)[(（] ?(\p{Latin}++)[\p{Latin} .'’·&\-]{0,80}+[)）]", regex.V1)
_COINAGE = regex.compile(r"“\p{Han}{1,12}”")  # Chinese quotes set phrases, and other languages do not.
_STEM = regex.compile(r"(\p{L}{5})\p{L}*")
_USUAL_SIGNS = {"【": "[", "】": "]", "〔": "[", "〕": "]", "٪": "%", "؉": "‰"}
_TITLE_MARKS = "《》〈〉"  # Chinese has them where other languages have italics.


class Item(NamedTuple):
    """What a translation must keep."""

    kind: Kind
    span: Span
    text: str


class Verdict(NamedTuple):
    flaws: tuple[Flaw, ...] = ()
    lost: tuple[Item, ...] = ()
    given: tuple[Item, ...] = ()  # All that the source has.


def check(source: str, translation: str, languages: Direction) -> Verdict:
    flaws = tuple(_flaws_of_form(source, translation, languages))
    if not _NOT_PLAIN.search(source) and not _NOT_PLAIN.search(translation):
        return Verdict(flaws)  # Most sentences end here.
    given, lost, added = list[Item](), list[Item](), list[str]()
    texts = _compare_protected(source, translation, given, lost)
    sides = Numbers(texts[0], languages[0]), Numbers(texts[1], languages[1])
    _compare_numbers(*sides, given, lost, added)
    _compare_symbols(*sides, given, lost, added)
    lost.sort(key=lambda item: item.span)
    differences: list[Flaw] = [*(Missing(item.text) for item in lost), *map(Added, added)]
    return Verdict((*differences, *flaws), tuple(lost), tuple(given))


def _compare_protected(source: str, translation: str, given: list[Item], lost: list[Item]) -> tuple[str, str]:
    """It must be there as it is. Returns both texts without it, so that its digits and signs do not count again."""
    items = _protected(source)
    given += items
    places = defaultdict[str, list[Span]](list)
    for each in _protected(translation) if items else ():
        places[each.text].append(each.span)
    paired = {item: places[item.text].pop() for item in items if places[item.text]}
    translation = _blanked(translation, paired.values())
    for item in sorted((item for item in items if item not in paired), key=lambda item: -len(item.text)):
        if found := _find(item.text, translation):  # The words beside it may hide it from its pattern.
            translation = _blanked(translation, [found])
        else:
            lost.append(item)
    return _blanked(source, [item.span for item in items]), translation


def _protected(text: str) -> list[Item]:
    items = [
        Item("tags" if kind == "tag" else "placeholders", span, span.of(text))
        for span, kind in find_protected(text)
        if kind != "number"
    ]
    rest = _blanked(text, [item.span for item in items])
    if len(_SYMBOL.findall(rest)) < 2:
        return items
    by_start = {item.span.start: item for item in items}
    for chunk in _CHUNK.finditer(text):
        word = chunk[0].lstrip(f"('‘{_QUOTES}")
        start, word = chunk.end() - len(word), word.rstrip(f".,;:!?)'’{_QUOTES}")
        if word.isalnum() or not _MADE_UP.fullmatch(word) or (rest[start] == " " and start not in by_start):
            continue
        span = Span(start, start + len(word))
        left, known = span.of(rest), [by_start[at] for at in range(*span) if at in by_start]
        is_wrapped = len(known) == 1 and known[0].kind != "tags" and known[0].span.end <= span.end
        if left == word or (is_wrapped and len(_SYMBOL.findall(left)) > 1):
            for item in known:  # A pattern has seen only a part of it.
                del by_start[item.span.start]
            by_start[start] = Item("placeholders", span, word)
    return list(by_start.values())


def _find(wanted: str, text: str) -> Span | None:
    """A name such as G20 may also be G-20. "%1" is not in "%10"."""
    spellings = [wanted]
    if wanted.isalnum():
        spellings += [re.sub(r"(?<=\D)(?=\d)", gap, wanted, count=1) for gap in "- "]
    for spelling in spellings:
        end = 0
        while (start := text.find(spelling, end)) >= 0:
            end = start + len(spelling)
            if not (wanted[-1].isdecimal() and text[end : end + 1].isdecimal()):
                return Span(start, end)
    return None


def _blanked(text: str, spans: Iterable[Span]) -> str:
    return overwritten(text, [(span, " ") for span in spans])


def _compare_numbers(source: Numbers, target: Numbers, given: list[Item], lost: list[Item], added: list[str]) -> None:
    missing, invented = unmatched(source, target)
    spans = dict.fromkeys(numeral.span for numeral in missing)
    signed = [{each.value for each in side.numerals if side.is_negative(each)} for side in (source, target)]
    if is_unspaced(source.text):  # There, the hyphen of a name such as Ka-52 looks the same.
        signed[0] -= {each.value for each in target.numerals if target.text.endswith("-", 0, each.span.start)}
    if signed[0] - signed[1] and not _names(target, locales.MINUS):
        unsigned = (
            each for each in source.numerals if each.value in signed[0] - signed[1] and source.is_negative(each)
        )
        for start, end in (each.span for each in unsigned):
            spans.pop(Span(start, end), None)
            spans[Span(start - (1 if source.text[start - 1] in "-−–" else 2), end)] = None
    given += [Item("numbers", numeral.span, numeral.span.of(source.text)) for numeral in source.numerals]
    lost += [Item("numbers", span, span.of(source.text)) for span in spans]
    added += [numeral.span.of(target.text) for numeral in invented]
    if signed[1] - signed[0] and not _names(source, locales.MINUS) and not set(source.text) & set("-−–—"):
        added.append(locales.MINUS)


def _compare_symbols(source: Numbers, target: Numbers, given: list[Item], lost: list[Item], added: list[str]) -> None:
    items = [Item("symbols", Span(*match.span()), match[0]) for match in _SYMBOL.finditer(source.text)]
    if is_unspaced(source.text.translate(dict.fromkeys(map(ord, _TITLE_MARKS)))):
        items = [item for item in items if item.text not in _TITLE_MARKS]
    glosses = (match for match in _GLOSS.finditer(source.text) if match[1] in target.text) if items else ()
    brackets = {offset for gloss in glosses for offset in (gloss.start(), gloss.end() - 1)}
    items = [item for item in items if item.span.start not in brackets]
    written = Counter(map(_usual_sign, _SYMBOL.findall(target.text)))
    wanted = Counter(_usual_sign(item.text) for item in items)
    worded = {sign for sign in wanted - written if _is_worded(sign, source, target)}
    if wanted - written:
        own, joined = (Counter(map(_usual_sign, _RANGE.findall(side.text))) for side in (source, target))
        written += (joined - own) & (wanted - written)
    for item in items:
        sign = _usual_sign(item.text)
        if written[sign]:
            written[sign] -= 1
        elif sign not in worded:
            lost.append(item)
    for sign in +written:
        kind = unicodedata.category(sign)
        is_unit = kind == "Sc" and locales.sign_names(sign, source.language)
        if not wanted[sign] and (not _names(source, sign) if is_unit else kind == "So" and sign != "°"):
            added.append(sign)
    quotes = [Item("symbols", Span(*match.span()), match[0]) for match in _QUOTE.finditer(source.text)]
    if quotes and _QUOTE.search(_COINAGE.sub("", source.text)) and not _ANY_QUOTE.search(target.text):
        are_inches = all(source.text[start - 1 : start].isdecimal() for start, _ in (each.span for each in quotes))
        lost += [] if are_inches and _names(target, '"') else quotes
    given += items + quotes


@lru_cache(maxsize=1024)
def _usual_sign(sign: str) -> str:
    """% for ％, and ° for ℃."""
    first = unicodedata.normalize("NFKC", _USUAL_SIGNS.get(sign, sign))[0]
    return first if _SYMBOL.match(first) else sign


def _is_worded(sign: str, source: Numbers, target: Numbers) -> bool:
    """A word that translates one of the source stands for no sign: neither "Europa" for €, nor its "and" for &."""
    if sign != "&":
        names, known = locales.sign_names(sign, target.language), source.text.lower()
        rest = _STEM.sub(lambda word: word[0] if word[0] in names or word[1] not in known else " ", target.text.lower())
        return _names(Numbers(rest, target.language), sign)
    given, written = (_count(side, locales.sign_names(sign, side.language)) for side in (source, target))
    return written > given


def _count(side: Numbers, words: frozenset[str]) -> int:
    text = side.text.lower()
    return sum(text.count(word) if is_unspaced(word) else text.split().count(word) for word in words)


def _names(side: Numbers, sign: str) -> bool:
    """Also as "per cent"."""
    names, joined = locales.sign_names(sign, side.language), side.text.replace(" ", "")
    return any(side.has_word(name) or (len(name) > 6 and name in joined) for name in names)


def _flaws_of_form(source: str, translation: str, languages: Direction) -> Iterator[Flaw]:
    given, written = length_in_letters(source), length_in_letters(translation)
    is_stump = written < STUMP * given and source.count(" ") > 1
    if has_letters(source) and not has_letters(translation):
        yield UnusualLength(0.0)
    elif is_stump or not SHORTEST * given - SLACK <= written <= LONGEST * (given + SLACK):
        yield UnusualLength(round(written / max(1, given), 2))
    if (repeated := _repeated(translation)) and not _repeated(source):
        yield Repetition(repeated)
    if translation == source and languages[0] != languages[1] and sum(map(str.islower, source.split())) >= COPIED_WORDS:
        yield Untranslated()


def length_in_letters(text: str) -> int:
    """In letters of an alphabet. A syllable counts as two, and a Chinese character as three."""
    if text.isascii():
        return len(text)
    wide = _WIDE.findall(text)
    return len(text) + len(wide) + sum(map(len, wide))


def _repeated(text: str) -> str:
    """A word three times in a row, or a phrase twice."""
    text = text.rstrip(".!?")
    words = text.split()
    if len(set(pairwise(words))) == len(words) - 1 and max(map(len, words), default=0) < 30:
        return ""
    match = _REPEATED.search(text + " ")
    return (match[1] or match[2]).strip() if match else ""
