"""The parts of a text that a translation must not change: placeholders, addresses, code, emoji and numbers."""

from typing import Literal, NamedTuple

import regex

from .words import WORD_CHARACTER, Span

Kind = Literal["tag", "placeholder", "address", "code", "emoji", "number"]

# Every repetition is bounded or possessive, and starts only at a word's edge, so a search is linear in the text.
_EDGE = r"(?<![A-Za-z0-9_])"
_ATTRIBUTE = r"""\s++[\w:.@-]++(?:\s*+=\s*+(?:"[^"<]{0,2000}+"|'[^'<]{0,2000}+'|[^\s"'<>]++))?"""
TAG = rf"</?(?:[A-Za-z][\w:.-]*+|\d{{1,3}})(?:{_ATTRIBUTE}){{0,50}}+\s*+/?>|<!--[^<>]{{0,2000}}?-->"
_PRINTF_TYPE = r"(?:hh|ll|[hlzjtL])?[sdiufFeEgGxXoprcS]"
_PLACEHOLDERS = (
    r"\{\{\{?[^{}]{0,200}+\}?\}\}|\{%[^{}]{0,200}?%\}|<%[^<>]{0,200}?%>",  # {{ name }}, {% if x %}, <%= x %>
    r"[$#%]\{[^{}]{0,200}+\}|\$\([\w.]++\)",  # ${name}, %{name}, $(name)
    r"\{[^{}\s]{0,200}+\}|\{ *+[\w.$-]++ *+(?:,[^{}]{0,200}+)?\}",  # {name}, {0:.2f}, {n, number}, { $name }
    rf"%(?:\d++\$|\([\w. -]{{1,100}}+\))[-+0#]?\d*+(?:\.\d++)?(?:{_PRINTF_TYPE}|@)",  # %1$d, %(name)s
    r"(?<!\d)%[A-Za-z_]\w++%",  # %count%
    rf"(?:(?<!\d)|(?=%[sd]\b))%[-+0#]?[\d*]*+(?:\.[\d*]++)?(?:{_PRINTF_TYPE}|@)(?![a-z]{{2}})",  # %s, but not 5%off
    r"(?<!\d)%(?:L?\d{1,2}+|L?n\b|[A-Za-z]\b)|%%",  # Qt's %1 and %n, strftime's %Y
    rf"{_EDGE}\$[A-Za-z_]\w*+\$?",  # $name
    r"&(?:[A-Za-z][A-Za-z0-9]{1,30}+|#\d{1,7}+|#[xX][0-9A-Fa-f]{1,6}+);",  # &amp;
    r"\\(?:[nrt]|u[0-9A-Fa-f]{4})",  # An escape that is spelled out.
)
_IN_URL = r"[^\s<>\"“”«»()\[\]\u3000-\u303f\uff00-\uffef]"
_URL_REST = rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}+\))*(?<![.,;:!?'’…*])"
_ADDRESSES = (
    rf"{_EDGE}(?:[A-Za-z][A-Za-z0-9+]{{1,15}}+://|mailto:|www\.(?=\w)){_URL_REST}",
    rf"(?<![.+-]|{WORD_CHARACTER})(?:{WORD_CHARACTER}|[_.+\-]){{1,64}}+@[A-Za-z0-9\p{{Latin}}\-]++(?:\.[A-Za-z0-9\-]++)++",
    rf"{_EDGE}[@#][A-Za-z_][A-Za-z0-9_]++(?!\w)",  # @someone, #topic
)
_SUFFIXES = (
    "com|org|net|edu|gov|io|txt|pdf|html?|xml|json|ya?ml|toml|csv|tsv|py|js|css|md|rst|png|jpe?g|gif|svg|zip|exe"
    "|docx?|xlsx?|ini|cfg|conf|log|sh"
)
_CODE = (
    r"``[^`]{1,500}+``|(?::[a-z:]{1,30}:)?`[^`]{1,500}+`",
    rf"(?<![\w.\-/])(?:[A-Za-z0-9_\-/]++\.){{1,8}}(?:{_SUFFIXES})(?![A-Za-z0-9])(?:/{_URL_REST})?",  # a.txt, example.org
    r"(?<![\w/<])(?:~|\.\.?)?(?:/[\w\-]++(?:\.[\w\-]++)*+){2,}+/?",  # /usr/bin
    r"(?<!\w)[A-Z]:(?:\\[\w\-]++(?:\.[\w\-]++)*+)++\\?",  # C:\Users
    r"(?<![\w\-])--[a-z][a-z0-9\-]++",  # --option
    r"(?<![A-Za-z0-9_.])[A-Za-z_][A-Za-z0-9_]*+(?:\.[A-Za-z_]\w*+)*+\(\)",  # call()
    rf"{_EDGE}_*+[A-Za-z][A-Za-z0-9]*+(?:_++[A-Za-z0-9]++)++_*+|{_EDGE}__[a-z]++__",  # snake_case
    rf"{_EDGE}[A-Za-z]++[0-9][A-Za-z0-9]*+(?:\.\d++)*+",  # A4, mp3, v1.2
    rf"{_EDGE}\d++[A-Za-z]++\d[A-Za-z0-9]*+",  # 0x1F, 4x4
)
_PICTURE = r"(?:\p{Extended_Pictographic}|\p{Regional_Indicator}|[#*0-9]\ufe0f?\u20e3)"
_EMOJI = rf"(?:{_PICTURE}[\ufe0e\ufe0f\u200d\p{{Emoji_Modifier}}\U000e0020-\U000e007f]*+)++"
NUMBER = regex.compile(r"\d++(?:(?:[.,:/'’\u00a0\u202f]|-(?=\d\d-|\d\d\b(?<=\d{4}-\d\d-\d\d)))\d++)*+")  # 1,5; 12:45

_PATTERNS: dict[Kind, str] = {
    "tag": TAG,
    "address": "|".join(_ADDRESSES),
    "placeholder": "|".join(_PLACEHOLDERS),
    "code": "|".join(_CODE),
    "emoji": _EMOJI,
    "number": NUMBER.pattern,
}
_PROTECTED = regex.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items()), regex.V1)
_TELLTALE = regex.compile(r"[<{%$&\\@#`/_\d\p{Extended_Pictographic}\p{Regional_Indicator}]|\.\w|--|\(\)|:\w")


class Protected(NamedTuple):
    span: Span
    kind: Kind


def find_protected(text: str) -> list[Protected]:
    """In order, and without overlaps."""
    if not _TELLTALE.search(text):  # Most sentences end here.
        return []
    return [Protected(Span(*match.span()), match.lastgroup) for match in _PROTECTED.finditer(text)]


def digits_of(number: str) -> str:
    """What stays when 1,000.5 becomes 1.000,5, or is written in another script's digits."""
    return "".join(str(int(character)) for character in number if character.isdecimal())
