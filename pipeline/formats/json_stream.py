"""Stream a JSON document of any size as values that are small enough to hold."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import ijson

from model.errors import UserError
from pipeline.formats.decoding import utf8_blocks
from pipeline.formats.lines import MAX_LINE_BYTES
from pipeline.sources.files import File

MAX_DEPTH = 100
MAX_RECORD_CHARACTERS = MAX_LINE_BYTES  # A larger value is not built, but looked into.
_NESTING = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_TOO_LONG = f"longer than {MAX_LINE_BYTES:,} bytes. Remove it"

_Event = tuple[str, Any]


class JsonFragment(NamedTuple):
    value: Any
    keys: tuple[str, ...]  # Of the objects around it, from the outside in.
    is_item: bool  # Of an array.


class JsonDocument:
    def __init__(self, file: File, encoding: str | None) -> None:
        self._file = file
        self._blocks = filter(None, utf8_blocks(file, encoding))
        self._unparsed = 0  # Bytes since the last event.
        self.records = 0  # Counted by whoever takes the fragments, so that a refusal can say where it is.

    def fragments(self) -> Iterator[JsonFragment]:
        """The top values. A top array, and any value over the size limit, comes as its items or members instead."""
        events = self._events()
        try:
            for first in events:
                if first[0] == "start_array":
                    yield from self._children(events, (), is_array=True)
                else:
                    yield from self._fragments(first, events, (), is_item=False)
        except (ijson.JSONError, UnicodeDecodeError) as error:
            if re.search(r"invalid char(?s:.*)[:,\[] *(NaN|Infinity)\b", str(error)):  # As Python writes them.
                raise self._refusal(
                    "JSON has no NaN or Infinity. Write null instead, or save it as JSON Lines"
                ) from error
            reason = "invalid bytes" if "UTF" in str(error).upper() else str(error).splitlines()[0].strip(" .")
            raise self._refusal(f"not valid JSON ({reason}). Mend it, or copy the file again") from error

    def read(self, size: int) -> bytes:
        """Feeds ijson, and stops it from collecting a string of any size."""
        if self._unparsed > MAX_LINE_BYTES:
            raise self._refusal(_TOO_LONG)
        block = next(self._blocks, b"") if size else b""
        self._unparsed += len(block)
        return block

    def _events(self) -> Iterator[_Event]:
        depth = 0
        for event in ijson.basic_parse(self, multiple_values=True):
            self._unparsed = 0
            depth += _NESTING.get(event[0], 0)
            if depth > MAX_DEPTH:
                raise self._refusal(f"nested more than {MAX_DEPTH} deep. Export the file again")
            yield event

    def _fragments(
        self, first: _Event, events: Iterator[_Event], keys: tuple[str, ...], is_item: bool
    ) -> Iterator[JsonFragment]:
        """The value that starts with `first`."""
        ahead: list[_Event] = []
        depth, size = _NESTING.get(first[0], 0), 0
        try:
            while depth and size <= MAX_RECORD_CHARACTERS:
                kind, content = event = next(events)
                ahead.append(event)
                depth += _NESTING.get(kind, 0)
                size += 2 + (len(content) if isinstance(content, str) else 0)
        except ijson.JSONError as error:  # The records before the fault are counted first, to say where it is.
            events = _failing(error)
        if not depth:
            yield JsonFragment(_built([first, *ahead]), keys, is_item)
            return
        before = self.records
        yield from self._children(chain(ahead, events), keys, is_array=first[0] == "start_array")
        if self.records == before and (is_item or not keys):  # No group of records, then, but a record itself.
            raise self._refusal(_TOO_LONG)

    def _children(self, events: Iterator[_Event], keys: tuple[str, ...], is_array: bool) -> Iterator[JsonFragment]:
        """Reads up to the end of the open array or object."""
        inner_keys = keys
        for kind, content in events:
            if kind in ("end_map", "end_array"):
                return
            if kind == "map_key":
                inner_keys = (*keys, content)
            else:
                yield from self._fragments((kind, content), events, inner_keys, is_item=is_array)

    def _refusal(self, reason: str) -> UserError:
        return UserError(f"{self._file}, record {self.records + 1}: {reason}.")


def _failing(error: Exception) -> Iterator[_Event]:
    yield from ()
    raise error


def _built(events: list[_Event]) -> Any:
    builder = ijson.ObjectBuilder()
    for kind, content in events:
        builder.event(kind, content)
    return builder.value
