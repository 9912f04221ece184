"""JSON Lines, and JSON documents that hold an array of records."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import ijson

from model.errors import UserError
from pipeline.corpus import Corpus, Row
from pipeline.formats import columns
from pipeline.formats.decoding import preview, utf8_blocks
from pipeline.formats.lines import EXCERPT, MAX_LINE_BYTES, Damaged, text_lines
from pipeline.sources.files import File

_SAMPLE_RECORDS = 100
_MAX_DEPTH = 5  # Fields that lie deeper are not looked at.
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str, parse_constant=lambda name: None)


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    values = _lines(file, corpus.encoding) if _is_line_by_line(file) else _document(file, corpus.encoding)
    records = ((number, value if isinstance(value, Damaged) else _fields(value)) for number, value in values if value)
    start = list(islice(records, _SAMPLE_RECORDS))
    keys = _choose([fields for _, fields in start if isinstance(fields, dict)], file, corpus, languages)
    name = str(file)
    for number, fields in chain(start, records):
        if isinstance(fields, Damaged):
            yield Row(fields[:EXCERPT], "", name, number, fields.problem)
            continue
        source, target = (fields.get(key, "") for key in keys)
        if _SURROGATE.search(source) or _SURROGATE.search(target):  # Half of a \u pair.
            yield Row(_SURROGATE.sub("\ufffd", source), _SURROGATE.sub("\ufffd", target), name, number, "undecodable")
        else:
            yield Row(source, target, name, number, None if all(key in fields for key in keys) else "untranslated")


def _choose(sample: list[dict[str, str]], file: File, corpus: Corpus, languages: tuple[str, str]) -> list[str]:
    names = list(dict.fromkeys(chain.from_iterable(sample)))
    if not names:
        return ["", ""]
    rows = [[fields.get(name, "") for name in names] for fields in sample]
    are_arrays = all(name.isdigit() for name in names)
    return [names[index] for index in columns.choose(None if are_arrays else names, rows, file, corpus, languages)]


def _fields(value: Any, path: str = "", depth: int = 0) -> dict[str, str]:
    """A record's texts under dotted names, such as translation.en. Items of an array are numbered from 1."""
    if not isinstance(value, dict | list):
        return {path: "" if value is None else str(value)}
    fields: dict[str, str] = {}
    if depth == _MAX_DEPTH:
        return fields
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
        fields.update(_fields(inner, f"{path}.{key}" if path else str(key), depth + 1))
    return fields


def _is_line_by_line(file: File) -> bool:
    """Whatever the name says: whether the first line is one whole record."""
    first, _, rest = preview(file).partition("\n")
    try:
        record = _DECODER.decode(first)
    except (ValueError, RecursionError):
        return file.suffix in (".jsonl", ".ndjson") and not re.match(r"\[\s*[\[{]|[\[{]\s*$", first)
    values = record.values() if isinstance(record, dict) else record if isinstance(record, list) else ()
    holds_records = any(isinstance(value, list if isinstance(record, dict) else list | dict) for value in values)
    return bool(rest.strip()) or not holds_records


def _lines(file: File, encoding: str | None) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text_lines(file, encoding), 1):
        if isinstance(line, Damaged):
            yield number, line
        elif text := line.lstrip("\ufeff").strip():
            try:
                record = _DECODER.decode(text)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "nested too deeply")
                raise UserError(f"{file}, line {number}: not valid JSON ({reason}). Mend or remove it.") from error
            yield number, record


class _Stream:
    """Feeds ijson, and stops it from collecting a record of any size."""

    def __init__(self, file: File, encoding: str | None) -> None:
        self._file, self._blocks = file, filter(None, utf8_blocks(file, encoding))
        self.records = self.pending = 0

    def read(self, size: int) -> bytes:
        if self.pending > MAX_LINE_BYTES:
            raise self.refusal(f"longer than {MAX_LINE_BYTES:,} bytes. Remove it")
        block = next(self._blocks, b"") if size else b""
        self.pending += len(block)
        return block

    def refusal(self, reason: str) -> UserError:
        return UserError(f"{self._file}, record {self.records + 1}: {reason}.")


def _document(file: File, encoding: str | None) -> Iterator[tuple[int, Any]]:
    stream = _Stream(file, encoding)
    try:
        prefix = _records_prefix(_Stream(file, encoding))
        for record in ijson.items(stream, prefix, multiple_values=True):
            stream.records, stream.pending = stream.records + 1, 0
            yield stream.records, record
    except (ijson.JSONError, UnicodeDecodeError) as error:
        reason = "invalid bytes" if "UTF" in str(error).upper() else str(error).splitlines()[0].strip(" .")
        raise stream.refusal(f"not valid JSON ({reason}). Mend it, or copy the file again") from error


def _records_prefix(stream: _Stream) -> str:
    """Records are the items of the top array, or of the first array of objects in {"data": [...]}, or top objects."""
    previous = ""
    for prefix, event, _ in ijson.parse(stream, multiple_values=True):
        if event == "start_array" and not prefix:
            return "item"
        if event == "start_map" and previous == "start_array":
            return str(prefix)
        if event == "end_map" and not prefix:
            break
        previous = event
    return ""
