"""Glossaries as tables: a row for each concept, and a column for each language."""

import logging
import re
from collections import Counter
from collections.abc import Iterator

from model.errors import UserError
from pipeline.documents.splicing import LINE_END
from pipeline.formats import columns, workbook
from pipeline.formats.cells import TableRecord, records
from pipeline.formats.languages import Orientation, could_be_language, matches
from pipeline.glossaries import layouts
from pipeline.glossaries.concept import Concept, Translation
from pipeline.glossaries.layouts import GlossaryLayout, named_layout, names_of, unnamed_layout
from pipeline.glossaries.statuses import NO, YES, Status, status_of
from pipeline.sources.files import File

log = logging.getLogger("raymt")

MAX_TERM_CHARACTERS = 1000
_SYNONYMS = re.compile("[|¦]")


def read_delimited(text: str, file: File, languages: tuple[str, str]) -> Iterator[Concept]:
    lines = ["" if re.fullmatch(r'"?sep=."?|#(\s.*)?|```\w*', line) else line for line in LINE_END.split(text)]
    tables = [list(records(lines, separator, quoted=True)) for separator in "\t;,"]
    named = [rows for rows in tables if named_layout(rows, languages)]
    split = [sum(len(_filled(row)) > 1 for row in rows) for rows in tables]
    if named:
        rows = named[0]
    elif file.suffix != ".csv" and (max(split) <= len(tables[0]) / 2 or 2 * split[0] > max(split)):
        rows = tables[0]  # A list of names may have a comma here and there, and so may a table of tabs.
    else:
        rows = tables[split.index(max(split))]
    return _concepts(rows, str(file), languages)


def read_workbook(file: File, languages: tuple[str, str]) -> Iterator[Concept]:
    """The sheets whose header names the two sides. If none has such a header, the first that holds anything."""
    sheets = {name: rows for name, rows in workbook.sheets(file).items() if rows}
    chosen = [name for name, rows in sheets.items() if named_layout(rows, languages)] or list(sheets)[:1]
    if others := [name for name in sheets if name not in chosen]:
        log.warning(f"{file}: not reading the sheets without a header that names both sides: {', '.join(others)}.")
    for name in chosen:
        yield from _concepts(sheets[name], f"{file} [{name}]", languages)


def _concepts(rows: list[TableRecord], place: str, languages: tuple[str, str]) -> Iterator[Concept]:
    if (layout := named_layout(rows, languages)) is None:
        rows = _without_stray_separators(rows)
        layout = unnamed_layout(rows, place, languages)
    for line, cells, _ in rows[layout.first_row :]:
        if names_of(cells) == layout.names:  # Files that were joined repeat their header.
            continue
        if layout.directions:
            codes = [_cell(cells, at) for at in layout.directions.positions]
            if len(codes) == 2 and (stray := _stray_code(codes, languages)):
                log.warning(f'{place}, line {line}: "{stray[:40]}" is no language, so the row is left out.')
                continue
            if layout.directions.of(codes) is not Orientation.FORWARD:  # An entry holds for its own direction alone.
                continue
        sources, targets = _synonyms(cells, layout.source), _synonyms(cells, layout.target)
        if any(len(term) > MAX_TERM_CHARACTERS for term in sources + targets):
            raise UserError(f"{place}, line {line}: longer than {MAX_TERM_CHARACTERS:,} characters. Is it a glossary?")
        if any(sources):
            yield Concept(list(filter(None, sources)), _translations(cells, targets, layout), f"{place}, line {line}")
        elif any(targets):
            log.warning(f"{place}, line {line}: {targets[0]} has no source term, and is left out.")


def _stray_code(codes: list[str], languages: tuple[str, str]) -> str | None:
    stated = filter(None, (code.strip(" .") for code in codes))
    others = (code for code in stated if not any(matches(code, language) for language in languages))
    return next((code for code in others if not could_be_language(code)), None)


def _translations(cells: list[str], targets: list[str], layout: GlossaryLayout) -> list[Translation] | None:
    values = [(name, columns.plain(_cell(cells, at))) for at, name in layout.properties.items()]
    is_kept = any(
        value in layouts.KEPT_IF.get(name, ()) or (name in layouts.FLAGS and "read-only" in value)
        for name, value in values
    )
    if layout.target is None or is_kept:
        return None
    statuses: list[list[str]] = [[] for _ in targets]
    for name, value in values:
        listed = _SYNONYMS.split(value)
        if len(listed) == 1:
            listed *= len(targets)
        elif layout.target < layout.source:  # They are those of the synonyms in the later column.
            continue
        for own, target, each in zip(statuses, targets, listed, strict=False):
            own.append(_as_status(name, each.strip(), target))
    return [Translation(target, tuple(own)) for target, own in zip(targets, statuses, strict=True) if target]


def _as_status(name: str, value: str, target: str) -> str:
    """What a cell in the column `name` says about the target."""
    if name in layouts.STATUSES:
        return value
    if value in NO or name in layouts.KEPT_IF:
        return ""
    if name == "preferred":
        return name if value in YES else ""
    if name in layouts.RULING_OUT and (value in YES or value == target.casefold()):  # It may list other words instead.
        return "forbidden"
    return value if status_of(value) in (Status.PREFERRED, Status.RULED_OUT) else ""


def _without_stray_separators(rows: list[TableRecord]) -> list[TableRecord]:
    """A row that is wider than most by empty cells at its start loses them. Further on, one may be an empty target."""
    widths = Counter(len(row.cells) for row in rows)
    usual = min(widths, key=lambda width: (-widths[width], width), default=0)
    return [row if any(map(str.strip, row.cells[:-usual])) else row._replace(cells=row.cells[-usual:]) for row in rows]


def _filled(row: TableRecord) -> list[str]:
    return list(filter(str.strip, row.cells))


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _synonyms(cells: list[str], column: int | None) -> list[str]:
    return [" ".join(term.split()) for term in _SYNONYMS.split(_cell(cells, column))]
