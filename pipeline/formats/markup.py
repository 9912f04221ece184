"""Stream the units of an XML file in bounded memory. No DTD or external entity is ever opened."""

import html.entities
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from model.errors import UserError
from pipeline.formats.decoding import utf8_blocks
from pipeline.formats.lines import MAX_LINE_BYTES
from pipeline.sources.files import File

MAX_ENTITY_CHARACTERS = 100
MAX_UNIT_CHARACTERS = 1 << 24
MAX_DEPTH = 100
_ELEMENT_COST = 100  # In characters, so that a flood of empty elements also meets the limit.
_CONTROLS = bytes(code for code in range(32) if code not in b"\t\n\r")
_CONTROLS_TO_SPACES = bytes.maketrans(_CONTROLS, b" " * len(_CONTROLS))
CONTROL_REFERENCE = re.compile(rb"&#(?:x0{0,3}(?:[0-8bcef]|1[0-9a-f])|0?(?:[0-8]|1[124-9]|2\d|3[01]));", re.IGNORECASE)


class Unit(NamedTuple):
    element: Element  # Names are in lower case, without a namespace prefix.
    inherited: Mapping[str, str]  # Its attributes, over those of its ancestors.


def line_of(element: Element) -> int:
    return int(element.attrib["#line"])


def units(file: File, encoding: str | None, names: Collection[str]) -> Iterator[Unit]:
    """The outermost elements with one of these names."""
    collector = _Collector(file, names)
    held = b""  # A character reference that the end of a block may have cut.
    for block in utf8_blocks(file, encoding):
        block = held + block
        cut = block.rfind(b"&", -9)
        block, held = (block, b"") if cut < 0 else (block[:cut], block[cut:])
        yield from collector.feed(block, final=False)
    yield from collector.feed(held, final=True)


class _Collector:
    def __init__(self, file: File, names: Collection[str]) -> None:
        self._file, self._names = file, names
        self._ancestry: list[Mapping[str, str]] = [{}]
        self._builder: TreeBuilder | None = None
        self._finished: list[Unit] = []
        self._unit_depth = self._unit_size = self._text_size = self._fed = 0
        self._has_root = False
        parser = self._parser = expat.ParserCreate("utf-8")
        parser.buffer_text = parser.specified_attributes = True
        parser.UseForeignDTD(True)  # Sends undeclared entities such as &nbsp; to our handler.
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler, parser.SkippedEntityHandler = self._declare, self._undeclared

    def feed(self, block: bytes, final: bool) -> list[Unit]:
        # XML forbids control characters, but translation tools export them.
        block = CONTROL_REFERENCE.sub(b" ", block.translate(_CONTROLS_TO_SPACES))
        block = block if self._fed else block.lstrip()
        self._fed += len(block)
        try:
            self._parser.Parse(block, final)
        except expat.ExpatError as error:
            cure = "The file seems cut short: copy it again" if final else "Mend that line, or export the file again"
            raise self._refusal(f"not well-formed XML ({expat.ErrorString(error.code)}). {cure}") from error
        parsed = self._parser.CurrentByteIndex if self._has_root else 0
        if self._fed - parsed > MAX_LINE_BYTES:
            raise self._refusal(f"a tag, comment or DOCTYPE is longer than {MAX_LINE_BYTES:,} bytes. Remove it")
        finished, self._finished = self._finished, []
        return finished

    def _refusal(self, reason: str) -> UserError:
        return UserError(f"{self._file}, line {self._parser.CurrentLineNumber}: {reason}.")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name, self._text_size, self._has_root = local_name(name), 0, True
        attributes = {local_name(key): value for key, value in attributes.items()}
        self._ancestry.append({} if self._builder else {**self._ancestry[-1], **attributes})
        if len(self._ancestry) > MAX_DEPTH:
            raise self._refusal(f"elements are nested more than {MAX_DEPTH} deep. Export the file again")
        if self._builder is None and name in self._names:
            self._builder, self._unit_depth, self._unit_size = TreeBuilder(), len(self._ancestry), 0
        if self._builder:
            self._grow(_ELEMENT_COST * (1 + len(attributes)) + sum(map(len, attributes.values())))
            attributes["#line"] = str(self._parser.CurrentLineNumber)
            self._builder.start(name, attributes)

    def _end(self, name: str) -> None:
        self._text_size = 0
        if self._builder:
            element = self._builder.end(local_name(name))
            if len(self._ancestry) == self._unit_depth:
                self._finished.append(Unit(element, self._ancestry[-1]))
                self._builder = None
        self._ancestry.pop()

    def _text(self, text: str) -> None:
        if self._builder:  # Other text, such as a document embedded in the header, is not kept and may be any size.
            self._text_size += len(text)
            if self._text_size > MAX_LINE_BYTES:
                raise self._refusal(f"a text is longer than {MAX_LINE_BYTES:,} characters. Remove that unit")
            self._grow(len(text))
            self._builder.data(text)

    def _grow(self, size: int) -> None:
        self._unit_size += size
        if self._unit_size > MAX_UNIT_CHARACTERS:
            raise self._refusal(f"one unit is larger than {MAX_UNIT_CHARACTERS:,} characters. Remove or split it")

    def _declare(self, name: str, is_parameter: bool, value: str | None, *source: str | None) -> None:
        if is_parameter or value is None or len(value) > MAX_ENTITY_CHARACTERS or re.search(r"&[^#]|<", value):
            raise self._refusal(
                f"the entity {name} is not a plain text of at most {MAX_ENTITY_CHARACTERS} characters. "
                "Write its text out and remove the declaration"
            )

    def _undeclared(self, name: str, is_parameter: bool) -> None:
        if (text := html.entities.html5.get(f"{name};")) is None:
            raise self._refusal(f"the entity &{name}; is not declared. Write its text out")
        self._text(text)


def local_name(name: str) -> str:
    return name.rpartition(":")[2].lower()
