"""The code of server-side and client-side templates within HTML: Jinja and its kin, PHP, ERB, JSP, Blade and others."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple


def _between(opening: str, closing: str, barred: str = "") -> str:
    """A closing mark in a string is none. Nor does code hold another opening, which keeps the search linear."""
    inner = "|".join(filter(None, (opening, closing, barred)))
    return rf"""{opening}(?:"[^"\n]{{0,200}}+"|'[^'\n]{{0,200}}+'|(?!{inner}).){{0,20000}}+{closing}"""


def _comment(opening: str, closing: str) -> str:
    return rf"{opening}(?:(?!{opening}|{closing}).)*+{closing}"


_END_TAG = "</[A-Za-z]"  # Braces on either side of one are prose or a script, and no pair.
_CODE_BLOCKS = ("comment", "highlight", "javascript", "schema", "style", "stylesheet")  # Of Django and Liquid.
_ARGUMENTS = r"\((?:[^()\n]|\((?:[^()\n]|\([^()\n]*+\))*+\))*+\)"
_DIRECTIVES = (
    "if|else if|elseif|unless|isset|for|foreach|forelse|while|switch|case|can|section|extends|include|yield|push|lang"
)
_PRINTING = (
    _between(r"\{\{\{", r"\}\}\}", _END_TAG),
    r"(?!\{\{\{|\{\{\w+\}[^}])" + _between(r"\{\{", r"\}\}", _END_TAG),  # Not ICU's `other {{n} dogs}}`.
    _between(r"\{!!", r"!!\}", _END_TAG),
    _between(r"\$\{", r"\}", _END_TAG),
    _between("<%=", "%>", "<%"),
    _between(r"<\?(?:=|php\s++(?:echo|print)\b)", r"\?>", r"<\?"),
)
_OTHER = (
    r"\A---\r?\n.*?\n---(?=\r?\n)",  # Front matter.
    *(_comment(rf"\{{%-?\s*+{name}\b", rf"\{{%-?\s*+end{name}\s*+-?%\}}") for name in _CODE_BLOCKS),
    _comment(r"\{\{!?--", r"--\}\}"),
    _comment("<%--", "--%>"),
    _comment(r"\{#", r"#\}"),
    _comment(r"@php\b", r"@endphp\b"),
    _between(r"\{%", r"%\}", _END_TAG),
    _between("<%(?!=)", "%>", "<%"),
    _between(r"<\?\s", r"\?>"),
    r"""<\?php\b(?!\s++(?:echo|print)\b)(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+'|(?!\?>).)*+(?:\?>|\Z)""",
    _between("</?[#@][a-z]", ">"),  # FreeMarker.
    _between(r"\{[#:/]?(?:if|else|elseif|each|foreach)(?=\}| [^(])", r"\}", _END_TAG),  # Svelte and Smarty.
    rf"(?:\}}\s?)?(?<!\w)@(?:(?:{_DIRECTIVES}) ?{_ARGUMENTS}|(?:else|csrf|end(?:{_DIRECTIVES}))\b)(?: \{{)?",
)
_CODE = re.compile(rf"(?=[<{{}}$@-])(?:{'|'.join(_OTHER)}|(?P<printing>{'|'.join(_PRINTING)}))", re.DOTALL)
# What has the form of a printed value, but opens or closes a block.
_STATEMENT = re.compile(
    r"\{\{[-~]?\s*+(?:[#/^>!]|(?:if|else|end|range|with|define|block|template)(?:\s|[-~]?\}\}))"
    r"|<%=.*(?:\bdo|\||\{)\s*+-?%>|<\?[^;]*+;\s*+(?!\?>)",
    re.DOTALL,
)


class TemplateCode(NamedTuple):
    start: int
    end: int
    prints_a_value: bool  # It stands for words. Other code decides which words are shown.


class Template:
    """An engine runs before a browser reads the page, so its code may stand anywhere, and hold any character."""

    def __init__(self, text: str) -> None:
        self._codes = [
            TemplateCode(*found.span(), bool(found["printing"]) and not _STATEMENT.match(found[0]))
            for found in _CODE.finditer(text)
        ]
        self.masked = "".join(  # As long as the text: a word for each value, and spaces for other code.
            text[start:end] if code is None else ("x" if code.prints_a_value else " ") * (end - start)
            for start, end, code in self.pieces(0, len(text))
        )

    def codes_in(self, start: int, end: int) -> list[TemplateCode]:
        first, last = (bisect_left(self._codes, offset, key=lambda code: code.start) for offset in (start, end))
        return self._codes[first:last]

    def pieces(self, start: int, end: int) -> Iterator[tuple[int, int, TemplateCode | None]]:
        """The codes in a range, and the stretches of text between them."""
        for code in self.codes_in(start, end):
            if start < code.start:
                yield start, code.start, None
            yield code.start, code.end, code
            start = code.end
        if start < end:
            yield start, end, None
