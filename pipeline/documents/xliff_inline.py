"""The text and the inline codes of an XLIFF source as passages."""

import re
from collections.abc import Mapping, Sequence
from xml.sax.saxutils import escape

from model.text.content import Content
from pipeline.documents.embedded_html import PassageCutter, pieces
from pipeline.documents.html_elements import BLOCKS
from pipeline.documents.passages import TAG, DocumentPassage, text_of
from pipeline.documents.xml_tree import XmlElement
from pipeline.formats.inline import is_break, is_deleted, original_reference

_ENCLOSING = {"g", "pc", "mrk"}
_STARTS = {"bpt", "bx", "sc", "sm"}
_ENDS = {"ept", "ex", "ec", "em"}
_PLACEHOLDERS = {"x", "ph"}
_ALSO_WORDS = {"address", "caption", "details", "option", "section", "summary", "table", "title"}  # As in "<title>".
_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w+?)(_\d+)?")
_CONTENT_TYPE = re.compile(r"x-(?:html-)?(\w+)")
_SCRIPTS = {"sup": "sup", "superscript": "sup", "sub": "sub", "subscript": "sub"}
_WRAPPED_LINE = re.compile(r"(?<=\S)[ \t]*+\n[ \t]++(?=\S)")


class InlineReader:
    def __init__(self, text: str, breaks: set[str], originals: Mapping[str, str], keeps_spaces: bool) -> None:
        """Of the codes that are defined elsewhere, `breaks` are the ids of the breaks, and `originals` the markup."""
        self._text, self._breaks, self._originals, self._keeps_spaces = text, breaks, originals, keeps_spaces
        self._depth = 0  # Of the XML elements around the text. A passage cannot end within one.
        self._scripts: dict[str, str] = {}  # The pairs of codes that stand for sup or sub.

    def passages(self, source: XmlElement, line: int) -> list[DocumentPassage[str]]:
        self._cutter = PassageCutter(line)
        self._read(source)
        return self._cutter.passages()

    def _read(self, parent: XmlElement) -> None:
        self._read_text(parent.text or "")
        kept_from: XmlElement | None = None  # An <sm translate="no"/> whose end is still to come.
        ends = {child.get("startref") for child in parent.all("em")}
        for child in parent.all():
            if kept_from is None and child.tag == "sm" and child.get("translate") == "no" and child.get("id") in ends:
                kept_from = child
            elif kept_from is None:
                self._read_code(child)
            elif child.tag == "em" and child.get("startref") == kept_from.get("id"):
                self._cutter.builder.atom(self._text[kept_from.start : child.end])
                kept_from = None
            if kept_from is None:
                self._read_text(child.tail or "")
        if kept_from is not None:
            self._cutter.builder.atom(self._text[kept_from.start : parent.inner_end])

    def _read_text(self, text: str) -> None:
        """Many exporters write HTML as text, escaped or in CDATA."""
        for start, end, markup in pieces(text):
            if markup is None:
                self._cutter.builder.text(text[start:end] if self._keeps_spaces else _unwrapped(text, start, end))
            elif markup.kind == "block":
                self._end_block(escape(text[start:end]))
            else:
                self._cutter.add(escape(text[start:end]), markup)

    def _end_block(self, spelling: str) -> None:
        if not self._depth:
            self._cutter.cut(spelling)
            return
        self._cutter.builder.line_break(spelling)
        self._cutter.builder.keep_in_order()

    def _html_name(self, code: XmlElement) -> str:
        """Of the element that a code stands for, if it says."""
        original = self._originals.get(code.get("dataref") or code.get("datarefstart", ""), "")
        own = "" if code.tag in _ENCLOSING else code.text or ""
        shown = (code.get(name, "") for name in ("equiv-text", "disp", "dispstart"))
        if tag := next(filter(None, map(TAG.fullmatch, (own, original, *shown))), None):
            return tag["name"].lower()
        content_type = _CONTENT_TYPE.fullmatch(code.get("ctype", ""))
        return content_type[1].lower() if content_type else ""

    def _read_enclosing(self, code: XmlElement, name: str) -> None:
        start, end = self._text[code.start : code.inner_start], self._text[code.inner_end : code.end]
        if name in BLOCKS and not self._depth:
            self._cutter.cut(start)
            self._read(code)
            self._cutter.cut(end)
            return
        pair = _SCRIPTS.get(name, f"@{code.start}")
        self._cutter.builder.start(start, pair)
        self._depth += 1
        self._read(code)
        self._depth -= 1
        self._cutter.builder.end(end, pair)

    def _read_code(self, code: XmlElement) -> None:
        builder, whole, name = self._cutter.builder, self._text[code.start : code.end], self._html_name(code)
        pair = f"#{code.get('startref') or code.get('rid') or code.get('id')}"
        if code.tag in _STARTS and name in _SCRIPTS:
            self._scripts[pair] = _SCRIPTS[name]
        pair = self._scripts.get(pair, pair)
        if code.get("mtype") == "protected" or code.get("translate") == "no":
            builder.atom(whole, is_word=code.inner_start < code.inner_end)
        elif code.tag in _ENCLOSING and code.inner_start < code.inner_end and not is_deleted(code):
            self._read_enclosing(code, name)
        elif name in BLOCKS and (code.tag not in _PLACEHOLDERS or name not in _ALSO_WORDS):
            self._end_block(whole)
        elif code.tag in _STARTS:
            builder.start(whole, pair)
        elif code.tag in _ENDS:
            builder.end(whole, pair)
        elif is_break(code) or original_reference(code) in self._breaks:
            builder.line_break(whole)
        elif angular := _ANGULAR_TAG.fullmatch(code.get("id", "")):
            if angular[1] == "START":
                builder.start(whole, _SCRIPTS.get(name, angular[2]))
            else:
                builder.end(whole, _SCRIPTS.get(name, angular[2]))
        elif code.tag in _PLACEHOLDERS and (tag := TAG.fullmatch(code.text or code.get("equiv-text", ""))):
            builder.tag(whole, tag)
        else:
            builder.atom(whole, is_word=code.tag in _PLACEHOLDERS)
        if builder is self._cutter.builder and (code.get("canreorder") in ("no", "firstNo") or code.tag == "it"):
            builder.keep_in_order()


def _unwrapped(text: str, start: int, end: int) -> str:
    """Of the text between tags. A script must keep its lines."""
    before, after = text[max(0, start - 1) : start], text[end : end + 1]
    return _WRAPPED_LINE.sub(" ", before + text[start:end] + after).removeprefix(before).removesuffix(after)


def written(passages: Sequence[DocumentPassage[str]], translations: Sequence[Content]) -> str:
    """Where the text is itself HTML, a < of the model's is escaped for that too."""
    is_html = any(code.startswith("&lt;") for passage in passages for code in passage.spellings.values())
    guards_tags = is_html and not any("<" in text_of(passage.content) for passage in passages)

    def escaped(text: str) -> str:
        return escape(text.replace("<", "&lt;") if guards_tags else text, {"\r": "&#13;"})

    return "".join(passage.written(each, escaped) for passage, each in zip(passages, translations, strict=True))
