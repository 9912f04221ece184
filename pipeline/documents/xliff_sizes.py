"""The limits that XLIFF sets to a target's size: maxwidth and maxbytes in 1.2, and the size restrictions of 2."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.documents.xml_tree import XmlElement

HAS_LIMITS = re.compile(r"m(?:ax|in)(?:width|bytes)|maxheight|s(?:ize|torage)Restriction")

_CODES = {"bpt", "ept", "it", "ph", "x", "bx", "ex", "sc", "ec"}
_RANGE = re.compile(r"\s*(?:(\d{1,12})\s*,)?\s*(\d{1,12}|\*)\s*")
_STORAGE = {"xliff:utf16": "utf-16-le", "xliff:utf32": "utf-32-le"}
_CHARACTERS, _BYTES, _LINES = "characters", "bytes", "lines"


class Overrun(NamedTuple):
    element: XmlElement  # The one that has the limit.
    notice: str


class _Limit(NamedTuple):
    least: str
    most: str
    unit: str


def overruns(root: XmlElement) -> Iterator[Overrun]:
    """The limits that the targets of a filled document miss."""
    for file in root.all("file"):
        profiles = file.child("profiles")
        encoding = _STORAGE.get("" if profiles is None else profiles.get("storageprofile", ""), "utf-8")
        for element, limit in _limits(file, {}):
            if notice := _missed(element, limit, encoding):
                yield Overrun(element, notice)


def _limits(element: XmlElement, inherited: dict[str, str]) -> Iterator[tuple[XmlElement, _Limit]]:
    """In 1.2, a group's limit holds for each of its units. In 2, it holds for their sum."""
    attributes = {**inherited, **element.attrib}
    if element.tag == "trans-unit":
        unit = attributes.get("size-unit", "char")  # By the standard, pixels. Most who leave it out mean characters.
        width = {"char": _CHARACTERS, "col": _CHARACTERS, "glyph": _CHARACTERS, "byte": _BYTES}.get(unit, unit)
        yield element, _Limit(attributes.get("minwidth", ""), attributes.get("maxwidth", ""), width)
        yield element, _Limit(attributes.get("minbytes", ""), attributes.get("maxbytes", ""), _BYTES)
        if width == _CHARACTERS or unit == "row":
            yield element, _Limit("", attributes.get("maxheight", ""), _LINES)
        return
    for name, unit in (("sizerestriction", _CHARACTERS), ("storagerestriction", _BYTES)):
        if found := _RANGE.fullmatch(element.get(name, "")):
            yield element, _Limit(found[1] or "", found[2], unit)
    for child in element.all():
        if child.tag not in ("source", "matches"):
            yield from _limits(child, attributes)


def _missed(element: XmlElement, limit: _Limit, encoding: str) -> str | None:
    least, most = (int(each) if each.isdecimal() and len(each) < 13 else None for each in limit[:2])
    if least is None and most is None:
        return None
    text = _text(element, limit.unit, "target")
    if limit.unit not in (_CHARACTERS, _BYTES, _LINES):
        if most is not None and len(text) > len(_text(element, limit.unit, "source")):
            return f"the translation is longer than the source, and may not fit the limit of {most} ({limit.unit})"
        return None
    size = {_CHARACTERS: len(text), _BYTES: len(text.encode(encoding)), _LINES: text.count("\n") + 1}[limit.unit]
    subject = f"the {element.tag}'s translation" if element.tag in ("file", "group") else "the translation"
    if most is not None and size > most:
        return f"{subject} has {size:,} {limit.unit}, and the limit is {most:,}"
    if least is not None and size < least:
        return f"{subject} has {size:,} {limit.unit}, and needs at least {least:,}"
    return None


def _text(element: XmlElement, unit: str, side: str) -> str:
    """What counts. A code counts for as much as it says."""
    if element.tag in ("file", "group", "unit"):
        parts = (child for child in element.all() if child.tag in ("group", "unit", "segment", "ignorable"))
        return "".join(_text(part, unit, side) for part in parts)
    if element.tag in ("trans-unit", "segment", "ignorable"):
        sides = [*element.all(side), *element.all("source")]
        return _text(sides[0], unit, side) if sides else ""
    stated = element.get("equivstorage" if unit == _BYTES else "sizeinfo", "")
    own = "x" * int(stated) if stated.isdecimal() and len(stated) < 4 else ""
    if element.tag in _CODES:
        return own
    return (
        own + (element.text or "") + "".join(_text(child, unit, side) + (child.tail or "") for child in element.all())
    )
