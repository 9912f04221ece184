"""Glossaries as tables: a row for each concept, and a column for each language."""

import logging
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.documents.splicing import LINE_END
from pipeline.formats import columns, workbook
from pipeline.formats.cells import TableRecord, records
from pipeline.formats.languages import is_known, matches
from pipeline.glossaries.concept import Concept, usable
from pipeline.sources.files import File

log = logging.getLogger("raymt")

MAX_TERM_CHARACTERS = 1000
_HEADER_ROWS = 20
_SYNONYMS = re.compile("[|¦]")
_TERM_LABEL = re.compile(r"(?<![ _-])[ _-]++terms?$|^terms?[ _-]+")
_YES, _NO = ("yes", "y", "true", "1", "x"), ("no", "n", "false", "0")
_KEPT_IF = {"do not translate": _YES, "dnt": _YES, "untranslatable": _YES, "translate": _NO, "translatable": _NO}
_STATUS_NAMES = ("status", "approved", "usage")
_REMARKS = (*_STATUS_NAMES, *_KEPT_IF, "comment", "comments", "note", "notes", "definition", "description")


class _GlossaryLayout(NamedTuple):
    first_row: int
    source: int
    target: int
    names: list[str]  # Of the header, if there is one.


def read_delimited(text: str, file: File, languages: tuple[str, str]) -> Iterator[Concept]:
    lines = ["" if re.fullmatch(r'"?sep=."?|#(\s.*)?|```\w*', line) else line for line in LINE_END.split(text)]
    tables = [list(records(lines, separator, quoted=True)) for separator in "\t;,"]
    named = [rows for rows in tables if _named_layout(rows, languages)]
    split = [sum(len(row.cells) > 1 for row in rows) for rows in tables]
    # A list of names may have a comma here and there.
    is_list = file.suffix != ".csv" and max(split) <= len(tables[0]) / 2
    if named:
        rows = named[0]
    elif split[0] or is_list:
        rows = tables[0]
    else:
        rows = tables[split.index(max(split))]
    return _concepts(rows, str(file), languages)


def read_workbook(file: File, languages: tuple[str, str]) -> Iterator[Concept]:
    """The sheets whose header names the two sides. If none has such a header, the first that holds anything."""
    sheets = {name: rows for name, rows in workbook.sheets(file).items() if rows}
    chosen = [name for name, rows in sheets.items() if _named_layout(rows, languages)] or list(sheets)[:1]
    if others := [name for name in sheets if name not in chosen]:
        log.warning(f"{file}: not reading the sheets without a header that names both sides: {', '.join(others)}.")
    for name in chosen:
        yield from _concepts(sheets[name], f"{file} [{name}]", languages)


def _concepts(rows: list[TableRecord], place: str, languages: tuple[str, str]) -> Iterator[Concept]:
    first_row, source, target, names = _named_layout(rows, languages) or _unnamed_layout(rows, place, languages)
    # Among several languages, an empty cell is a translation that nobody has given yet.
    others = [name for index, name in enumerate(names) if index not in (source, target)]
    is_multilingual = any(is_known(name) for name in others if name not in ("id", "no"))
    for line, cells, _ in rows[first_row:]:
        if _names(cells) == names:  # Files that were joined repeat their header.
            continue
        sources, targets = _synonyms(cells, source), _synonyms(cells, target)
        if any(len(term) > MAX_TERM_CHARACTERS for term in sources + targets):
            raise UserError(f"{place}, line {line}: longer than {MAX_TERM_CHARACTERS:,} characters. Is it a glossary?")
        if not any(sources):
            if any(targets) and not is_multilingual:
                log.warning(f"{place}, line {line}: {targets[0]} has no source term, and is left out.")
            continue
        values = dict(zip(names, map(columns.plain, cells), strict=False))
        statuses = _SYNONYMS.split(next((values[name] for name in _STATUS_NAMES if name in values), ""))
        if len(statuses) == 1:
            statuses = ["not approved" if values.get("approved") in _NO else statuses[0]] * len(targets)
        elif target < source:  # They are those of the synonyms in the later column.
            statuses = []
        is_kept = any(values.get(name) in answers for name, answers in _KEPT_IF.items())
        is_kept = is_kept or not (any(targets) or is_multilingual)
        allowed = usable(zip_longest(targets, statuses, fillvalue=""))
        yield Concept(list(filter(None, sources)), None if is_kept else allowed, f"{place}, line {line}")


def _synonyms(cells: list[str], column: int) -> list[str]:
    return [" ".join(term.split()) for term in _SYNONYMS.split(cells[column] if column < len(cells) else "")]


def _names(cells: list[str]) -> list[str]:
    """`source` for `Source term`."""
    names = (_TERM_LABEL.sub("", columns.plain(cell)) for cell in cells)
    return ["source" if name in ("term", "terms") else name for name in names]


def _named_layout(rows: list[TableRecord], languages: tuple[str, str]) -> _GlossaryLayout | None:
    for index, row in enumerate(rows[:_HEADER_ROWS]):
        names = _names(row.cells)
        if sides := columns.by_name(names, Corpus("glossary"), languages):
            return _GlossaryLayout(index + 1, *sides, names)
    return None


def _unnamed_layout(rows: list[TableRecord], place: str, languages: tuple[str, str]) -> _GlossaryLayout:
    """The first two columns that hold words."""
    names = _names(rows[0].cells) if rows else []
    stated = [name for name in names if is_known(name)]
    has_one_side = bool(stated or "source" in names) and any(name in _REMARKS for name in names)
    if has_one_side or columns.names_languages(stated, languages):
        raise UserError(
            f"{place}, line {rows[0].line}: the columns are {', '.join(filter(None, rows[0].cells))}. The model"
            f" needs one for {languages[0]} and one for {languages[1]}. Name them so, or give another glossary."
        )
    worded = {index for row in rows for index, cell in enumerate(row.cells) if any(map(str.isalpha, cell))}
    source = min(worded, default=0)
    target = min(worded - {source}, default=source + 1)
    is_titled_list = len(worded) == 1 and (names[0] in ("source", *_KEPT_IF) or matches(names[0], languages[0]))
    return _GlossaryLayout(1 if is_titled_list else 0, source, target, [])
