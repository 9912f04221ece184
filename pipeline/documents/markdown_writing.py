"""A translation in Markdown's spelling: its text stays text, and its marks stay marks, whatever stands beside them."""

import re
import unicodedata
from collections.abc import Callable
from typing import Literal, NamedTuple

from model.text.content import Content
from pipeline.documents.passages import DocumentPassage

Kind = Literal["text", "open", "close", "tag", "word", "image", "filler", "footnote", "soft", "hard", "line"]
Setting = Literal["paragraph", "heading", "cell", "quoted"]

_EMPHASIS = ("#em", "#strong", "#s")
_LINE_BREAKS = re.compile(r"[^\S \xa0\u2000-\u200a\u202f\u3000]+")
_BY_BACKSLASH = re.compile(r"[\\`*\[\]~]|(?<![^\W_])_|_(?![^\W_])|\$(?=\$|[^\s$][^$]*+(?<=\S)\$(?!\d))")
# Not every renderer takes a backslash before these, and a template engine reads braces before Markdown does.
_BY_REFERENCE = re.compile(r"&(?=#?\w+;)|<(?!\s)|\{(?=[{%#.:]|$)|\xa0")
_REFERENCES = {"&": "&amp;", "<": "&lt;", "\xa0": "&nbsp;"}
_BEGINS_BLOCK = re.compile(r"^( *(?:\d{1,9}(?=[.)](?: |$)))?)((?<=\d)[.)]|[>=:]|[-+#](?![^ #-])|!(?=!!)|\?(?=\?\?))")
_ENDS_HEADING = re.compile(r"#(?= *$)")
_ENDS_ADDRESS = re.compile(r"""[?!.,:;)"']*+(?:\s|$)""")


class Piece(NamedTuple):
    """Text or a mark, with its place in a block's text."""

    kind: Kind
    start: int
    end: int
    text: str = ""  # What it says, if it is text or a tag. For the end of a link, any spelling that is to replace it.
    name: str = ""


def escaped_text(text: str) -> str:
    """Fit for any place within a line."""
    return _escaped(text, "cell")


def escaped_title(quote: str, text: str) -> str:
    return re.sub(rf"[\\|{quote}]|&(?=#?\w+;)", r"\\\g<0>", _LINE_BREAKS.sub(" ", text))


def _escaped(text: str, setting: Setting) -> str:
    text = _BY_BACKSLASH.sub(r"\\\g<0>", _LINE_BREAKS.sub(" ", text))
    text = _BY_REFERENCE.sub(lambda found: _REFERENCES.get(found[0]) or _reference(found[0]), text)
    if setting == "cell":  # A backslash at its end would escape the bar.
        return re.sub(r"\\\\$", "&#92;", text.replace("|", "\\|"))
    return text.replace('"', "&quot;") if setting == "quoted" else text


def _reference(character: str) -> str:
    return f"&#{ord(character)};"


def written(
    passage: DocumentPassage[Piece], translation: Content, setting: Setting, spell: Callable[[int, int], str]
) -> str:
    """`spell` gives the text between two places."""
    items = passage.whole(translation)
    marks = [None if isinstance(item, str) else passage.spellings[item] for item in items]
    parts = [
        _escaped(item, setting) if isinstance(item, str) else _spelled(passage.spellings[item], spell) for item in items
    ]
    for index, mark in enumerate(marks):
        if mark is None:
            parts[index] = _kept_apart(parts, marks, index, setting)
        elif mark.name == "address" and "".join(parts[index + 1 : index + 2]).startswith(("\\\n", "\\\r")):
            parts[index] += " "  # GitHub would take the backslash of a hard break into the address.
    _mend_emphasis(parts, marks)
    return "".join(parts)


def _spelled(mark: Piece, spell: Callable[[int, int], str]) -> str:
    spelled = spell(mark.start, mark.end)
    if mark.kind == "close" and mark.text:
        return mark.text + spelled.removeprefix("]").removeprefix("[]")
    return spelled


def _kept_apart(parts: list[str], marks: list[Piece | None], index: int, setting: Setting) -> str:
    """A text, so that it joins neither its neighbours nor the start of the line to make new syntax."""
    text, is_last = parts[index], index == len(parts) - 1
    before, after = marks[index - 1] if index else None, None if is_last else marks[index + 1]
    if setting == "paragraph" and (before is None or before.kind == "hard"):
        text = _BEGINS_BLOCK.sub(r"\1\\\2", text)
    if setting == "heading" and is_last:
        text = _ENDS_HEADING.sub(r"\\#", text) if text.rstrip(" ").rstrip("#").endswith(" ") else text
    if before and text.startswith("(") and (parts[index - 1] or "]").endswith("]"):  # Only a footnote ends in nothing.
        text = "\\" + text
    if after and text.endswith("!") and parts[index + 1].startswith("["):
        text = text[:-1] + "\\!"
    if before and before.name == "address" and not _ENDS_ADDRESS.match(text):
        text = " " + text
    if after and after.name == "address" and text[-1].isalnum():
        text += " "
    return text


def _mend_emphasis(parts: list[str], marks: list[Piece | None]) -> None:
    """Beside a letter, an underscore is no mark, and an asterisk is one only if it has a letter on its inner side."""
    opened = []
    for index, mark in enumerate(marks):
        if mark is None or mark.name not in _EMPHASIS:
            continue
        if mark.kind == "open":
            opened.append(index)
            continue
        if not opened:
            continue
        first, last = opened.pop(), index
        letter_before = first > 0 and marks[first - 1] is None and _is_letter(parts[first - 1][-1])
        letter_after = last + 1 < len(parts) and marks[last + 1] is None and _is_letter(parts[last + 1][0])
        if (letter_before or letter_after) and parts[first].startswith("_"):
            parts[last] = parts[last].replace("_", "*", len(parts[first]))
            parts[first] = parts[first].replace("_", "*")
        if letter_before and not parts[first + 1][:1].isalnum():
            parts[first - 1] = parts[first - 1][:-1] + _reference(parts[first - 1][-1])
        if letter_after and not parts[last - 1][-1:].isalnum():
            parts[last + 1] = _reference(parts[last + 1][0]) + parts[last + 1][1:]


def _is_letter(character: str) -> bool:
    """To GitHub's parser, so is a symbol such as €. Newer parsers take it for punctuation."""
    if character.isascii():
        return character.isalnum()
    return not unicodedata.category(character).startswith(("P", "Zs"))
