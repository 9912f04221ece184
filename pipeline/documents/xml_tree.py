"""XML as a tree whose elements know their place in the text. No DTD or external entity is ever opened."""

import re
from collections.abc import Callable
from typing import cast
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from pipeline.formats.markup import CONTROL_REFERENCE, MAX_DEPTH, local_name

_TAG = re.compile(r"""<(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")


class XmlElement(Element):
    """Names are in lower case and without a prefix, as the readers of corpora have them."""

    written_name: str
    start: int
    inner_start: int
    inner_end: int
    end: int

    def child(self, path: str) -> "XmlElement | None":
        return cast("XmlElement | None", self.find(path))

    def all(self, path: str = "*") -> list["XmlElement"]:
        return cast(list[XmlElement], self.findall(path))


def indent_before(text: str, element: XmlElement) -> str:
    """With the line end before it, if it begins a line."""
    start = element.start
    while text[start - 1] in " \t":
        start -= 1
    if text[start - 1] in "\r\n":
        start -= 2 if text.endswith("\r\n", 0, start) else 1
    return text[start : element.start]


def parse(text: str, refusal: Callable[[int, str], Exception]) -> XmlElement:
    # XML forbids references to control characters, but Trados writes them. They are read as tabs of equal length.
    data = CONTROL_REFERENCE.sub(lambda found: b"&#" + b"9;".rjust(len(found[0]) - 2, b"0"), text.encode())
    parser, builder = expat.ParserCreate("utf-8"), TreeBuilder(element_factory=XmlElement)
    depth = bytes_seen = characters_seen = 0

    def offset() -> int:
        nonlocal bytes_seen, characters_seen
        characters_seen += len(data[bytes_seen : parser.CurrentByteIndex].decode(errors="ignore"))
        bytes_seen = max(bytes_seen, parser.CurrentByteIndex)
        return characters_seen

    def tag_end(start: int) -> int:
        return cast(re.Match[str], _TAG.match(text, start)).end()

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > MAX_DEPTH:
            raise refusal(offset(), f"elements are nested more than {MAX_DEPTH} deep. Export the file again")
        node = cast(
            XmlElement, builder.start(local_name(name), {local_name(key): each for key, each in attributes.items()})
        )
        node.written_name, node.start = name, offset()
        node.inner_start = tag_end(node.start)

    def end(name: str) -> None:
        nonlocal depth
        depth -= 1
        node = cast(XmlElement, builder.end(local_name(name)))
        if text.startswith("/>", node.inner_start - 2):
            node.inner_end = node.end = node.inner_start
        else:
            node.inner_end = offset()
            node.end = tag_end(node.inner_end)

    def entity(name: str, *details: object) -> None:
        raise refusal(offset(), f"the entity {name} cannot be carried into a translation. Write its text out")

    parser.buffer_text = parser.specified_attributes = True
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        reason = f"not well-formed XML ({expat.ErrorString(error.code)}). Mend that line, or export the file again"
        raise refusal(offset(), reason) from error
    return cast(XmlElement, builder.close())
