"""A gettext message as a passage. Its flags tell which directives it has, and how to write text that is none."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from model.text.content import Content
from pipeline.documents.passages import CODE_OR_TAG, DocumentPassage, PassageBuilder, text_of
from pipeline.formats.po import escape, unescape


class _Syntax(NamedTuple):
    directive: str
    literals: Mapping[str, str]  # Characters that would begin a directive, and how they are written as text.


_PRINTF = _Syntax(
    r"%(?:\d+\$|\([^()]*\))?[-+ #0']*+(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d+|\*(?:\d+\$)?)?)?"
    r"(?:<PRI\w+>|(?:hh|ll|[hlLqjzt])?[A-Za-z@])|%\{\w+\}|%<\w+>[-+.\d]*[a-z]",
    {"%": "%%"},
)
_BRACES = _Syntax(r"\$?\{(?:[^{}]|\{[^{}]*+\})*+\}", {"{": "{{", "}": "}}"})
_JAVA = _Syntax(_BRACES.directive, {"'": "''", "{": "'{'", "}": "'}'"})
_PRINTF_LANGUAGES = ("c", "objc", "python", "php", "perl", "awk", "javascript", "java-printf", "ruby", "lua", "go")
_SYNTAXES = {
    **{f"{language}-format": _PRINTF for language in _PRINTF_LANGUAGES},
    **{f"{language}-format": _BRACES for language in ("python-brace", "csharp", "rust", "c++")},
    "java-format": _JAVA,
}
_UNNUMBERED = re.compile(r"%(?![%({<]|\d+\$)|\{[:!}]")  # Such directives take their arguments in turn.
_BYTES = r"(?:\\(?:[0-7]{1,3}|x[0-9a-fA-F]+|[abfv]))+"  # Escapes for what is no text, such as a terminal's colours.


class Message:
    def __init__(self, escaped: str, flags: list[str], line: int) -> None:
        syntaxes = [_SYNTAXES[flag] for flag in flags if flag in _SYNTAXES]
        self._literals = {plain: written for each in syntaxes for plain, written in each.literals.items()}
        plain_of = {written: plain for plain, written in self._literals.items()}
        literal = "|".join([r'\\[ntr"\\]', *map(re.escape, plain_of)])
        directive = "|".join([_BYTES, *(each.directive for each in syntaxes)])
        directive = f"<(?:{directive})>|{directive}"  # As in "<%s>", which a model would not keep together.
        builder, position = PassageBuilder[str](), 0
        for found in re.finditer(f"(?P<literal>{literal})|{CODE_OR_TAG.pattern}|{directive}", escaped):
            builder.text(escaped[position : found.start()])
            position = found.end()
            if found["literal"]:
                builder.text(plain_of.get(found[0]) or unescape(found[0]))
                continue
            if found["name"]:
                builder.tag(found[0], found)
            else:
                builder.atom(found[0], is_word=not found[0].startswith("\\"))
            if syntaxes and _UNNUMBERED.search(found[0]):
                builder.keep_in_order()
        builder.text(escaped[position:])
        self.passage: DocumentPassage[str] = builder.build(line)

    def written(self, translation: Content) -> str:
        """What stands between the quotes. In a message with tags, a < of the model's is escaped for HTML too."""
        escapes = dict(self._literals)
        has_tags = any(code.startswith("<") for code in self.passage.spellings.values())
        if has_tags and "<" not in text_of(self.passage.content):
            escapes["<"] = "&lt;"
        table = str.maketrans(escapes)
        return self.passage.written(translation, lambda text: escape(text.translate(table)))
