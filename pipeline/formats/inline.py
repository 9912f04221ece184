"""The sentence inside a TMX or XLIFF segment, without its formatting codes."""

import html
import re
from collections.abc import Collection
from xml.etree.ElementTree import Element

# What these hold is the original document's markup. Others (g, hi, mrk, pc) enclose words of the sentence.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec", "sm", "em", "cp"}
_BREAK_TYPES = {"lb", "pb", "cb", "x-tab", "x-br", "x-lb", "x-nbsp", "xlf:lb", "xlf:pb"}
_BREAK = re.compile(
    r"""\A\s+\Z
    | \A\\(n|r|t|line|par|tab)\b                                          # An escape, or RTF
    | </?(\w+:)?(br|cr|hr|tab|p|li|td|div|break|line-?break)(?![\w:-])    # HTML, Word, OpenDocument
    | \A<mq:\w+\s[^>]*\bval="\s+"                                         # memoQ
    """,
    re.IGNORECASE | re.VERBOSE,
)


def sentence(element: Element | None, breaks: Collection[str] = ()) -> str:
    """A code that stands for a space or a break becomes a space. `breaks` are the ids of those defined elsewhere."""
    if element is None:
        return ""
    text = element.text or ""
    for child in element:
        if child.tag in _CODES:
            if is_break(child) or original_reference(child) in breaks:
                text += " "
        elif not is_deleted(child):
            if child.get("datarefstart") in breaks:
                text += " "
            text += sentence(child, breaks)
            if child.get("datarefend") in breaks:
                text += " "
        text += child.tail or ""
    return text


def is_break(code: Element) -> bool:
    """Whether dropping a code would join two words."""
    if any(code.get(attribute) in _BREAK_TYPES for attribute in ("type", "ctype", "subtype")):
        return True
    meanings = [_original(code), *(code.get(attribute, "") for attribute in ("equiv-text", "equiv", "disp"))]
    return any(_BREAK.search(html.unescape(meaning)) for meaning in meanings if meaning)


def _original(code: Element) -> str:
    """What a code replaces. XLIFF 2 writes a control character as <cp hex="000B"/>."""
    if code.tag == "cp":
        digits = code.get("hex", "")
        return chr(int(digits, 16)) if re.fullmatch(r"0*[0-9a-fA-F]{1,4}", digits) else ""
    inner = ((_original(child) if child.tag == "cp" else "<sub/>") + (child.tail or "") for child in code)
    return (code.text or "") + "".join(inner)


def original_reference(code: Element) -> str | None:
    """XLIFF 2 points into its unit's original data, and Trados into its header."""
    return code.get("dataref") or (code.get("id") if code.tag == "x" else None)


def is_deleted(mark: Element) -> bool:
    """A tracked change of Trados or memoQ."""
    return mark.get("mtype") == "x-sdl-deleted" or mark.get("tctype") == "del"
