"""The parts of a text that a translation must not change: placeholders, addresses, code, emoji and numbers."""

from typing import Literal, NamedTuple

import regex

from .words import UNSPACED, WORD_CHARACTER, Span

# A variable is a placeholder that prose could hold too, such as "$1" or "[name]". A translation may have a new one.
ProtectedKind = Literal[
    "tag", "choice", "placeholder", "variable", "address", "code", "escape", "emoji", "name", "number"
]

LONGEST_WORD = 80  # Characters.
MASK = "ǂ"  # A letter without case. It hides protected text from the splitter and from the test of casing.

# Every repetition is bounded or possessive, and starts only at a word's edge, so a search is linear in the text.
_EDGE = r"(?<![\p{Latin}0-9_])"
_ATTRIBUTE = r"""\s++[\w:.@-]++(?:\s*+=\s*+(?:"[^"<]{0,2000}+"|'[^'<]{0,2000}+'|[^\s"'<>]++))?"""
TAG = rf"</?(?:[A-Za-z][\w:.-]*+|\d{{1,3}})(?:{_ATTRIBUTE}){{0,50}}+\s*+/?>|<!--[^<>]{{0,2000}}?-->"
_PRINTF_TYPE = r"(?:hh|ll|[hlzjtL])?[sdiufFeEgGxXoprcS]"
_PRINTF_FLAGS = r"(?:[-+0#]|'(?=[\d.]*+[hlzjtL]*+[diufFgG]\b)){0,3}"
_IDENTIFIER = r"[A-Za-z][A-Za-z0-9]*+(?:(?:_++|\.)[A-Za-z0-9]++)*+"
# No list names every syntax. But prose puts none of these signs before a word, nor two signs on each side of one.
_SIGIL = r"[%$@#~^\\]"
_WRAPPER = r"[%$@#^|\\§¤!?:&{}\[\]⟦⟧]"
_IN_WRAPPERS = r"[A-Za-z0-9_]++(?:[.:-][A-Za-z0-9_]++)*+"
_WRAPPED = (
    rf"(?:[%$@#^|§¤⟦]|\[[\[%$@#^|§¤:]|<[<%$@#^|§¤?]=?|\{{[$@#:|]|::|!!|\?\?){_WRAPPER}{{0,3}}+{_IN_WRAPPERS}"
    rf"(?:[%$@#^|§¤⟧]{{1,3}}+(?:\]{{1,2}}+|>{{1,2}}+|\}})?|\]{{2,3}}+|\??>{{1,3}}+|:[:\]}}]|!!|\?\?)(?![\w%])"
)
_PLACEHOLDERS = (
    rf"{_EDGE}(?!%\w++%%)(?:\*{_WRAPPED}\*|{_WRAPPED})",  # *|NAME|*, %#@name@, %1%, [[name]], but not %d%%
    rf"\[(?![A-Za-z][a-z]*+\]|[A-Z]++\]){_IDENTIFIER}\](?!\()",  # [X1X], [first_name]
    r"%<\w++>[-+#\d.]*+[sdifgxp](?![a-z])|%<[^<>]{0,200}?%>",  # Ruby's %<name>s, and GCC's %<quoted%>
    r"\{\{\{?[^{}]{0,200}+\}?\}\}|\{%[^{}]{0,200}?%\}|<%[^<>]{0,200}?%>",  # {{ name }}, {% if x %}, <%= x %>
    r"[$#%]\{[^{}]{0,200}+\}|\$\([\w.]++\)",  # ${name}, %{name}, $(name)
    r"\{[^{}\s]{0,200}+\}|\{ *+[\w.$-]++ *+(?:,[^{}]{0,200}+)?\}",  # {name}, {0:.2f}, {n, number}, { $name }
    rf"%(?:\d++\$|\([\w. -]{{1,100}}+\)){_PRINTF_FLAGS}\d*+(?:\.\d++)?(?:{_PRINTF_TYPE}|@)",  # %1$d, %(name)s
    r"(?<!\d)%[A-Za-z_]\w++%",  # %count%
    rf"(?:(?<!\d)|(?=%[sd]\b))%{_PRINTF_FLAGS}[\d*]*+(?:\.[\d*]++)?"
    rf"(?:{_PRINTF_TYPE}|@)(?![a-z]{{2}})",  # %s, but not 5%off
    r"(?<!\d)%(?:L?\d{1,2}+|L?n\b|[A-Za-z]\b)",  # Qt's %1 and %n, strftime's %Y
    rf"{_EDGE}\$[A-Za-z_]\w*+(?:\$|\([\w.:-]++\))?",  # $name, $t(key)
)
# An editor's "[the]" and a caption's "[laughs]" are words, where any other single word is a field to be filled.
_BRACKETED_WORDS = (
    "a|an|and|are|as|at|be|but|by|for|from|had|has|have|he|her|him|his|in|is|it|its|not|of|on|or|she|that|the|their"
    "|them|they|this|to|was|we|were|which|who|will|with|you|applause|inaudible|laughs|laughter|music|sighs"
)
_FIELD = rf"\[(?!(?i:{_BRACKETED_WORDS})\])[A-Za-z]++\](?![(\[a-z])"
_VARIABLES = (
    rf"(?=\[)(?<=[\w,:] |\w [\"'“‘„(]|[{UNSPACED}]){_FIELD}",  # [name], within a sentence
    rf"{_FIELD}(?= \p{{Ll}}|[,'’])",  # Or as its first word.
    rf"{_EDGE}\$[1-9](?!\w|[.,]\d|[ -](?:[mb]i|tri)llion)",  # $1, which as a price may be copied too
    r"(?<![\p{Latin}0-9_~])~(?:[\d,]*+[:@]{0,2}+[A-Za-z](?<!\d[kKmMhs])\b|[%&])",  # Lisp's ~A and ~%, but not ~5m
    rf"(?<![\p{{Latin}}0-9_%\\])(?!\\[nrt]|%%){_SIGIL}[%$@#:!]{{0,2}}+{_IDENTIFIER}",  # %qs, @:key, \begin
    rf"{_EDGE}(?:&&|%%)?{_IDENTIFIER}(?:&&|%%)(?![\w%&])",  # &&name&& and name%%, which are no escapes
    rf"(?<=^|[\s(\"'“„‘«]):{_IDENTIFIER}(?:(?:-[a-z]++)*+:(?![\w`]))?+(?![\w:`])",  # :name, :no-index:
)
_ESCAPE = r"&(?:[A-Za-z][A-Za-z0-9]{1,30}+|#\d{1,7}+|#[xX][0-9A-Fa-f]{1,6}+);|\\[nrt*_#\[\]\"'$]|%%|&&"
_IN_URL = rf"(?:[/=#][{UNSPACED}]++|[^\s<>\"“”«»()\[\]\u3000-\u303f\uff00-\uffff{UNSPACED}])"
_URL_REST = rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}+\))*(?<![.,;:!?'’…*])"
_ADDRESSES = (
    rf"{_EDGE}(?:[A-Za-z][A-Za-z0-9+]{{1,15}}+://|mailto:|www\.(?=\w)){_URL_REST}",
    rf"(?<![.+-]|{WORD_CHARACTER})(?:{WORD_CHARACTER}|[_.+\-]){{1,64}}+"
    r"@[0-9\p{Latin}\-]++(?:\.[A-Za-z0-9\-]++)++",
    rf"{_EDGE}[@#][A-Za-z_][A-Za-z0-9_]++(?!\w)",  # @someone, #topic
)
_SUFFIXES = (
    "com|org|net|edu|gov|io|txt|pdf|html?|xml|json|ya?ml|toml|csv|tsv|py|js|css|md|rst|png|jpe?g|gif|svg|zip|exe"
    "|docx?|xlsx?|ini|cfg|conf|log|sh"
)
_W = r"\p{Latin}0-9_\-"  # Not \w, since Chinese has no space before a file's name.
_MODIFIER = "(?:Ctrl|Control|Alt|Shift|Cmd|Command|Meta|Super|Strg|CTRL|ALT|SHIFT)"
_CODE = (
    r"``(?:[^`]|`(?!`)){1,500}+``|(?::[a-z:]{1,30}:)?`[^`]{1,500}+`(?:__?(?!\w))?",
    rf"(?:{_EDGE}|(?<=\\t))(?:{_MODIFIER}[+-]){{1,4}}(?:(?<=\+)(?:\w++|\S)|F\d++|\w\b)",  # Ctrl+D, Alt-F2
    r"(?<=\t)(?:Del|Delete|Ins|Esc|Enter|Return|Space|Backspace|Tab|PgUp|PgDn)$",  # A menu's shortcut
    rf"(?<![{_W}.])[a-z][a-z0-9_]*+=(?![\s=\"'%{{$<\ufffc])[!#-&(-;=?-~…]+(?<![.,;:!?)])",  # key=value
    rf"(?<![{_W}./])(?:[{_W}/]++\.){{1,8}}(?:{_SUFFIXES})(?![{_W}])(?:/{_URL_REST})?",  # a.txt, example.org
    rf"(?<![{_W}/<\p{{Cyrillic}}\p{{Greek}}])(?:~|\.\.?)?(?:/[{_W}]++(?:\.[{_W}]++)*+){{2,}}+/?",  # /usr/bin
    rf"{_EDGE}[A-Z]:(?:\\[{_W}]++(?:\.[{_W}]++)*+)++\\?",  # C:\Users
    rf"(?<![{_W}.,!?])--[a-z][a-z0-9\-]++",  # --option
    rf"(?<![{_W}.])[A-Za-z_][A-Za-z0-9_]*+(?:\.[A-Za-z_]\w*+){{0,20}}+\(\)",  # call()
    rf"{_EDGE}_*+[A-Za-z][A-Za-z0-9]*+(?:_++[A-Za-z0-9]++)++_*+|{_EDGE}__[A-Za-z0-9]++__",  # snake_case
    rf"(?<![{_W}&])(?:_{{1,2}}+|&(?!\w++;))[A-Za-z][A-Za-z0-9]*+(?![\w&])",  # _private, &pointer
    rf"(?<!{WORD_CHARACTER}){WORD_CHARACTER}{{{LONGEST_WORD + 1},}}+",  # A hash, or Base64.
)
_NAME = rf"{_EDGE}\d*+[A-Za-z]++[0-9][A-Za-z0-9]*+(?:\.\d++)*+"  # A4, mp3, v1.2, 0x1F
_SYMBOL = r"[\p{Extended_Pictographic}\p{So}←-⇿--[°℃℉№\ufffc\ufffd]]"  # Those left out belong to a number.
_PICTURE = rf"(?:{_SYMBOL}|[#*0-9]\ufe0f?\u20e3)"
_EMOJI = rf"(?:{_PICTURE}[\ufe0e\ufe0f\u200d\p{{Emoji_Modifier}}\U000e0020-\U000e007f]*+)++"
_THOUSANDS = r"[.,'’ \u00a0\u2009\u202f]"
NUMBER = regex.compile(
    r"\d++(?:-\d++){2,}+"  # 2031-05-04
    rf"|(?:\d{{1,3}}+(?:{_THOUSANDS}\d{{3}}(?!\d))++|\d++)(?:[.,:/]\d++)*+"  # 1,000.5, 12:45
)

_CASE = r"=?[\w-]++\s*+\{"  # Of an ICU message: the "one {" in {n, plural, one {# dog} other {# dogs}}.

_PATTERNS: dict[ProtectedKind, str] = {
    "tag": TAG,
    "choice": rf"\{{\s*+[\w.]++\s*+,\s*+(?:plural|select|selectordinal)\s*+,\s*+(?:offset:\d++\s++)?{_CASE}",
    "address": "|".join(_ADDRESSES),
    "placeholder": "|".join(_PLACEHOLDERS),
    "variable": "|".join(_VARIABLES),
    "code": "|".join(_CODE),
    "escape": _ESCAPE,
    "emoji": _EMOJI,
    "name": _NAME,
    "number": NUMBER.pattern,
}
# Passing over plain words spares trying every pattern at each of their letters.
_PROSE = rf"(?P<prose>(?:[A-Za-z]{{0,{LONGEST_WORD}}}+,? )++)"
_PROTECTED = regex.compile(
    "|".join([_PROSE, *(f"(?P<{kind}>{pattern})" for kind, pattern in _PATTERNS.items())]), regex.V1
)
_IN_CHOICE = regex.compile(rf"(?P<choice>\}}\s*+{_CASE}|\}}\s*+\}})|(?P<placeholder>#)|{_PROTECTED.pattern}", regex.V1)
_MAY_HAVE_PROTECTED = regex.compile(rf"[<{{%$&\\@#`/_\d\[~^|=+§¤⟦\t{_SYMBOL}]|[.:!?]\w|--|\(\)|[lt]-[A-Z]", regex.V1)


class Protected(NamedTuple):
    span: Span
    kind: ProtectedKind


def find_protected(text: str) -> list[Protected]:
    """In order, and without overlaps."""
    if not _MAY_HAVE_PROTECTED.search(text) and max(map(len, text.split()), default=0) <= LONGEST_WORD:
        return []  # Most sentences end here.
    found, done, open_choices = [], 0, 0
    while match := (_IN_CHOICE if open_choices else _PROTECTED).search(text, done):
        if match.lastgroup != "prose":
            found.append(Protected(Span(*match.span()), match.lastgroup))
        done = match.end()
        if match.lastgroup == "choice":
            if match[0].startswith("{"):
                open_choices += 1
            if match[0].endswith("}"):
                open_choices -= 1
    return found
