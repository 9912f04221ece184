"""JSON Lines, and JSON documents that hold records."""

import json
import logging
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from model.errors import UserError
from pipeline.corpus import Corpus, Row
from pipeline.formats import columns
from pipeline.formats.decoding import preview
from pipeline.formats.json_nesting import Fields, Place, RecordFinder
from pipeline.formats.json_stream import JsonDocument
from pipeline.formats.lines import EXCERPT, DamagedLine, text_lines
from pipeline.formats.scores import ScoreColumn
from pipeline.sources.files import File

log = logging.getLogger("raymt")

_SAMPLE_RECORDS = 100
_HELD_OUT = {"test", "dev", "devtest", "val", "valid", "validation"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_DECODER = json.JSONDecoder(strict=False, parse_int=str, parse_float=str, parse_constant=lambda name: None)


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    records = _records(file, corpus, languages)
    start = list(islice(records, _SAMPLE_RECORDS))
    sample = [(number, fields) for number, fields in start if isinstance(fields, dict)]
    names, layout, score = _layout(sample, file, corpus, languages)
    source_key, target_key, directions = names[layout.source], names[layout.target], layout.directions
    name = str(file)
    for number, fields in chain(start, records):
        if isinstance(fields, DamagedLine):
            yield Row(fields[:EXCERPT], "", name, number, fields.problem)
            continue
        source, target = fields.get(source_key, ""), fields.get(target_key, "")
        problem = None if source_key in fields and target_key in fields else "untranslated"
        if _SURROGATE.search(source) or _SURROGATE.search(target):  # Half of a \u pair.
            source, target, problem = _SURROGATE.sub("\ufffd", source), _SURROGATE.sub("\ufffd", target), "undecodable"
        value = score.in_cell(fields.get(names[score.position], ""), number) if score else None
        row = Row(source, target, name, number, problem, value)
        if directions:
            row = directions.orient(row, [fields.get(names[position], "") for position in directions.positions])
        yield row
    if directions:
        directions.check()


def _layout(
    sample: list[tuple[int, Fields]], file: File, corpus: Corpus, languages: tuple[str, str]
) -> tuple[list[str], columns.ColumnLayout, ScoreColumn | None]:
    """The names of the fields, and which of them hold what."""
    names = list(dict.fromkeys(name for _, fields in sample for name in fields))
    if not names:
        return [""], columns.ColumnLayout(0, 0), None
    rows = [[fields.get(name, "") for name in names] for _, fields in sample]
    header = None if all(name.isdigit() for name in names) else names  # Arrays have none.
    lines = [number for number, _ in sample]
    score = columns.score_column(header, rows, lines, file, corpus.keep) if corpus.keep else None
    return names, columns.layout(header, rows, file, corpus, languages), score


def _records(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[tuple[int, Fields | DamagedLine]]:
    """Each record with its line, or in a document with its number."""
    finder, splits = RecordFinder(corpus, languages), _Splits(file)
    if not _is_line_by_line(file):
        document = JsonDocument(file, corpus.encoding)
        for place, fields in finder.in_document(document.fragments()):
            document.records += 1
            if not place.keys or splits.allow(place.keys[0]):
                yield document.records, fields
        return
    top = Place()
    for number, value in _lines(file, corpus.encoding):
        if isinstance(value, DamagedLine):
            yield number, value
        else:
            for _, fields in finder.in_item(value, top):
                yield number, fields


class _Splits:
    """Keeps the test set in {"train": [...], "test": [...]} from being trained on."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._has_train = False
        self._held_out: set[str] = set()

    def allow(self, group: str) -> bool:
        if group.lower() in ("train", "training"):
            self._has_train = True
        elif group.lower() not in _HELD_OUT:
            return True
        elif not self._has_train:
            self._held_out.add(group)
        else:
            if group not in self._held_out:
                log.warning("%s: reading its train group, and not %s.", self._file, group)
            self._held_out.add(group)
            return False
        if self._has_train and self._held_out:
            raise UserError(
                f"{self._file} holds both training and held-out pairs ({group}, {', '.join(sorted(self._held_out))}). "
                "Save each group as a file of its own."
            )
        return True


def _is_line_by_line(file: File) -> bool:
    """Whatever the name says: whether the first line is one whole record."""
    first, _, rest = preview(file).partition("\n")
    try:
        record = _DECODER.decode(first)
    except (ValueError, RecursionError):
        return file.suffix in (".jsonl", ".ndjson") and not re.match(r"\[\s*[\[{]|[\[{]\s*$", first)
    values = record.values() if isinstance(record, dict) else record if isinstance(record, list) else ()
    holds_records = any(isinstance(value, list | dict) for value in values)
    return bool(rest.strip()) or not holds_records


def _lines(file: File, encoding: str | None) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(text_lines(file, encoding), 1):
        if isinstance(line, DamagedLine):
            yield number, line
        elif text := line.lstrip("\ufeff").strip():
            try:
                record = _DECODER.decode(text)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "nested too deeply")
                raise UserError(f"{file}, line {number}: not valid JSON ({reason}). Mend or remove it.") from error
            yield number, record
