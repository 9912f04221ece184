"""The directives of a gettext message, by its format flags, and how to write text that is none."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Syntax(NamedTuple):
    directive: str
    literals: Mapping[str, str] = {}  # Characters that would begin a directive, and how they are written as text.
    unnumbered: str = "(?!)"  # How a directive begins that takes the next argument, and so must keep its order.


_PERCENT = {"%": "%%"}
_NUMBER = r"(?:\d+|\*(?:\d+\$)?)?"
_IN_TURN = r"%(?![%({<]|\d+\$|\[\d)"
_PRINTF = Syntax(
    rf"%(?:\d+\$|\([^()]*\))?[-+ #0']*+{_NUMBER}(?:\.{_NUMBER})?(?:\[\d+])?"
    r"(?:<PRI\w+>|(?:hh|ll|[hlLqjzt](?=[diouxXneEfFgGaAcs]))?[A-Za-z@])|%\{\w+\}|%<\w+>[-+ #.\d]*[A-Za-z]",
    _PERCENT,
    rf"{_IN_TURN}|%<PRI",
)
_BRACED = r"\{(?:[^{}]|\{[^{}]*+\})*+\}"
_BRACES = Syntax(rf"\$?{_BRACED}", {"{": "{{", "}": "}}"}, r"\{[:!}]")
_JAVA = Syntax(_BRACES.directive, {"'": "''", "{": "'{'", "}": "'}'"})
_GCC = Syntax(
    rf"%<(?:[^%]|%[^<>])*+%>|%[<>'{{}}]|%(?:\d+\$)?[q+#lwzt]*+(?:\.{_NUMBER})?[A-Za-z@]",
    _PERCENT,
    r"%(?![%<>'m]|\d+\$)",
)
_LISP = Syntax(r"~(?:[-+]?\d++|'.|[vV#,:@])*+(?:/[^/\s]*+/|\\.|[^~])", {"~": "~~"}, "~")
_NUMBERED = Syntax(r"%L?\d++")
_BY_THE_MODEL = Syntax("(?!)")  # Such placeholders are protected in any text.
_LANGUAGES = {
    **dict.fromkeys(("c", "objc", "python", "php", "perl", "awk", "javascript", "java-printf", "ruby"), _PRINTF),
    **dict.fromkeys(("d", "lua", "go", "tcl", "elisp", "librep"), _PRINTF),
    **dict.fromkeys(("python-brace", "csharp", "c-sharp", "rust", "c++"), _BRACES),
    **dict.fromkeys(("gcc-internal", "gfc-internal"), _GCC),
    **dict.fromkeys(("lisp", "scheme"), _LISP),
    **dict.fromkeys(("qt", "kde", "kde-kuit"), _NUMBERED),
    **dict.fromkeys(("smalltalk", "ycp"), Syntax(r"%\d", _PERCENT)),
    **dict.fromkeys(("icu-message", "angularjs", "es", "vue"), _BY_THE_MODEL),
    "java": _JAVA,
    "boost": Syntax(rf"%\d++%|%\|[^|%]*+\||{_PRINTF.directive}", _PERCENT, r"%(?!%|\|?\d+[%$])"),
    "object-pascal": Syntax(r"%(?:[\d*]*+:)?-?[\d*]*+(?:\.[\d*]++)?[A-Za-z]", _PERCENT, "%(?!%)"),
    "qt-plural": Syntax(r"%L?n"),
    "sh": Syntax(r"\$(?:\{\w++\}|\w++)?"),
    "perl-brace": Syntax(r"\{[A-Za-z_]\w*+\}"),
    "elixir": Syntax(r"%\{\w++\}"),
    "laravel": Syntax(r"(?<!\w):[A-Za-z]\w*+"),
}
_FORMAT_FLAG = re.compile(r"(?!no-|impossible-|ignore-)(?:possible-)?(.+)-format")  # The last is Weblate's.
_FULL_WIDTH = ord("％") - ord("%")


def unknown_formats(flags: Iterable[str]) -> list[str]:
    return [flag for flag in flags if (found := _FORMAT_FLAG.fullmatch(flag)) and found[1] not in _LANGUAGES]


class Directives:
    """Of all of a message's format flags, which must be known."""

    def __init__(self, flags: Iterable[str]) -> None:
        self._syntaxes = [_LANGUAGES[found[1]] for found in filter(None, map(_FORMAT_FLAG.fullmatch, flags))]
        self.pattern = "|".join(each.directive for each in self._syntaxes) or "(?!)"
        self.literals = {plain: written for each in self._syntaxes for plain, written in each.literals.items()}

    def must_keep_order(self, code: str) -> bool:
        return any(re.search(each.unnumbered, code) for each in self._syntaxes)

    def escaped(self, text: str) -> str:
        """Where a syntax has no escape, text that would be a directive gets a full-width sign."""
        for each in self._syntaxes:
            if not each.literals:
                text = re.sub(each.directive, lambda found: chr(ord(found[0][0]) + _FULL_WIDTH) + found[0][1:], text)
        return text.translate(str.maketrans(dict(self.literals)))
