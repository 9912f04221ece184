"""The sentence inside a TMX or XLIFF segment, without its formatting codes."""

import re
from xml.etree.ElementTree import Element

# What these hold is the original document's markup. Others (g, hi, mrk, pc) enclose words of the sentence.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec", "sm", "em", "cp"}
_BREAK = re.compile(r"<(br|tab)\b|\\(n|t|line|par|tab)\b", re.IGNORECASE)
_BREAK_TYPES = {"lb", "pb", "cb", "x-tab", "x-br", "xlf:lb"}


def sentence(element: Element | None) -> str:
    if element is None:
        return ""
    text = element.text or ""
    for child in element:
        if child.tag in _CODES:
            text += " " if _is_break(child) else ""
        elif child.get("mtype") != "x-sdl-deleted":  # A tracked change.
            text += sentence(child)
        text += child.tail or ""
    return text


def _is_break(code: Element) -> bool:
    """Dropping a line break would join two words."""
    types = {code.get(attribute) for attribute in ("type", "ctype", "subtype")}
    return bool(types & _BREAK_TYPES or _BREAK.match(code.text or ""))
