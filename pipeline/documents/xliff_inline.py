"""The text and the inline codes of an XLIFF source as a passage."""

import re
from xml.sax.saxutils import escape

from model.text.content import Content
from pipeline.documents.passages import CODE_OR_TAG, TAG, DocumentPassage, PassageBuilder, text_of
from pipeline.documents.xml_tree import XmlElement
from pipeline.formats.inline import is_break, is_deleted, original_reference

_ENCLOSING = {"g", "pc", "mrk"}
_STARTS = {"bpt", "bx", "sc", "sm"}
_ENDS = {"ept", "ex", "ec", "em"}
_PLACEHOLDERS = {"x", "ph"}
_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w+?)(_\d+)?")
_WRAPPED_LINE = re.compile(r"(?<=\S)[ \t]*+\n[ \t]++(?=\S)")


class InlineReader:
    def __init__(self, text: str, breaks: set[str], keeps_spaces: bool) -> None:
        """`breaks` are the ids of the codes that are defined elsewhere as breaks."""
        self._text, self._breaks, self._keeps_spaces = text, breaks, keeps_spaces
        self._builder = PassageBuilder[str]()

    def passage(self, source: XmlElement, line: int) -> DocumentPassage[str]:
        self._read(source)
        return self._builder.build(line)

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
                self._builder.atom(self._text[kept_from.start : child.end])
                kept_from = None
            if kept_from is None:
                self._read_text(child.tail or "")
        if kept_from is not None:
            self._builder.atom(self._text[kept_from.start : parent.inner_end])

    def _read_text(self, text: str) -> None:
        """Many exporters write HTML as text, escaped or in CDATA."""
        if not self._keeps_spaces:
            text = _WRAPPED_LINE.sub(" ", text)
        position = 0
        for tag in CODE_OR_TAG.finditer(text):
            self._builder.text(text[position : tag.start()])
            self._builder.tag(escape(tag[0]), tag)
            position = tag.end()
        self._builder.text(text[position:])

    def _read_code(self, code: XmlElement) -> None:
        builder, whole = self._builder, self._text[code.start : code.end]
        pair = f"#{code.get('startref') or code.get('rid') or code.get('id')}"
        if code.get("mtype") == "protected" or code.get("translate") == "no":
            builder.atom(whole, is_word=code.inner_start < code.inner_end)
        elif code.tag in _ENCLOSING and code.inner_start < code.inner_end and not is_deleted(code):
            builder.start(self._text[code.start : code.inner_start], f"@{code.start}")
            self._read(code)
            builder.end(self._text[code.inner_end : code.end], f"@{code.start}")
        elif code.tag in _STARTS:
            builder.start(whole, pair)
        elif code.tag in _ENDS:
            builder.end(whole, pair)
        elif is_break(code) or original_reference(code) in self._breaks:
            builder.line_break(whole)
        elif angular := _ANGULAR_TAG.fullmatch(code.get("id", "")):
            if angular[1] == "START":
                builder.start(whole, angular[2])
            else:
                builder.end(whole, angular[2])
        elif code.tag in _PLACEHOLDERS and (tag := TAG.fullmatch(code.text or code.get("equiv-text", ""))):
            builder.tag(whole, tag)
        else:
            builder.atom(whole, is_word=code.tag in _PLACEHOLDERS)
        if code.get("canreorder") in ("no", "firstNo") or code.tag == "it":
            builder.keep_in_order()


def written(passage: DocumentPassage[str], translation: Content) -> str:
    """Where the text is itself HTML, a < of the model's is escaped for that too."""
    is_html = any(code.startswith("&lt;") for code in passage.spellings.values())
    guards_tags = is_html and "<" not in text_of(passage.content)
    return passage.written(
        translation, lambda text: escape(text.replace("<", "&lt;") if guards_tags else text, {"\r": "&#13;"})
    )
