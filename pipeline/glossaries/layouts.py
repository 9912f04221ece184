"""Which columns of a glossary's table hold its terms, their languages, and what is said about them."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats import columns
from pipeline.formats.cells import TableRecord
from pipeline.formats.directions import RowDirections
from pipeline.formats.languages import candidates, is_known, matches
from pipeline.glossaries.sides import checked_sides
from pipeline.glossaries.statuses import NO, YES, Status, status_of

KEPT_IF: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("do not translate", "dnt", "untranslatable", "non translatable", "read only"), YES),
    **dict.fromkeys(("translate", "translatable"), NO),
}
STATUSES = ("status", "approved", "allowed", "administrative status", "usage status")
RULING_OUT = ("forbidden", "prohibited", "banned", "deprecated", "obsolete", "do not use", "fuzzy")
FLAGS = ("flags", "weblate flags", "usage")  # Free text, which may name a status.

_HEADER_ROWS, _SAMPLE_ROWS, _MOST_COLUMNS = 20, 200, 8
_PROPERTIES = (*KEPT_IF, *STATUSES, *RULING_OUT, *FLAGS, "preferred")
_REMARKS = (*_PROPERTIES, "comment", "comments", "note", "notes", "definition", "description")
_TERM_LABEL = re.compile(r"(?<![ _-])[ _-]++terms?$|^terms?[ _:-]+")
_TERM_IN = re.compile(r"terms? ?[(\[]([^()\[\]]++)[)\]]")  # Crowdin's `Term [de]`.
_PROPERTY = re.compile(rf"(?P<before>.*?) ?\b(?P<name>{'|'.join(sorted(_PROPERTIES, key=len)[::-1])})\b ?(?P<after>.*)")
_ANY_SIDE = ("", "term", "concept", "is", "target", "translation")
_CODE = re.compile(r"[a-z]{2}(?:[-_][a-z0-9]{2,4})?")
_KEY = re.compile(r"\S*\d\S*|[\w-]+(?:[._/:][\w-]+)+|\w+ \d+|(?i:noun|verb|adj(?:ective)?|adv(?:erb)?|phrase)")


class GlossaryLayout(NamedTuple):
    first_row: int
    source: int
    target: int | None  # None in a list of terms to leave untranslated.
    properties: dict[int, str]  # The columns that say something about the target, with their usual names.
    directions: RowDirections | None = None
    names: list[str] | None = None  # Of the header.


def names_of(cells: list[str]) -> list[str]:
    """`source` for `Source term`, and `de` for `Term [de]`."""
    plain = (found[1] if (found := _TERM_IN.fullmatch(name)) else name for name in map(columns.plain, cells))
    names = (_TERM_LABEL.sub("", name).replace("[", "(").replace("]", ")") for name in plain)
    return ["source" if name in ("term", "terms") else name for name in names]


def named_layout(rows: list[TableRecord], languages: tuple[str, str]) -> GlossaryLayout | None:
    for index, row in enumerate(rows[:_HEADER_ROWS]):
        names = names_of(row.cells)
        sides = columns.by_name(names, Corpus("glossary"), languages) or _term_and_language(names, languages)
        if sides and not _hold_codes(rows, index, sides):
            properties = {at: name for at, each in enumerate(names) if (name := _property(each, languages))}
            directions = RowDirections.named(names, "glossary", languages)
            return GlossaryLayout(index + 1, *sides, properties, directions, names)
    return None


def unnamed_layout(rows: list[TableRecord], place: str, languages: tuple[str, str]) -> GlossaryLayout:
    """The first two columns that hold terms, rather than keys, language codes or statuses."""
    codes = _codes_after_terms(rows) or _code_columns(rows)
    names = names_of(rows[0].cells) if rows else []
    if not codes and rows:
        _refuse_other_header(rows[0], names, place, languages)
    worded = Counter(at for row in rows for at, cell in enumerate(row.cells) if any(map(str.isalpha, cell)))
    texts = sorted(set(worded) - set(codes))
    if codes and len(texts) < 2:
        raise UserError(f"{place} has no terms beside its language codes. Give each row a source and a target term.")
    if len(texts) <= 1:
        source = texts[0] if texts else 0
        title = names[source] if source < len(names) else ""
        return GlossaryLayout(int(title in ("source", *KEPT_IF) or matches(title, languages[0])), source, None, {})
    statuses = [at for at in texts[2:] if all(status_of(cell) is not Status.UNKNOWN for cell in _column(rows, at))]
    texts = [at for at in texts if at not in statuses]
    while len(texts) > 2 and (2 * worded[texts[0]] < worded[texts[1]] or _holds_keys(rows, *texts[:2])):
        del texts[0]
    properties = {at: "status" for at in statuses if not set(_column(rows, at)) & {*YES, *NO}}  # Yes to what?
    if codes:
        return GlossaryLayout(0, texts[0], texts[1], properties, RowDirections(codes[0], codes[1], place, languages))
    return GlossaryLayout(0, *checked_sides(rows, texts, place, languages), properties)


def _term_and_language(names: list[str], languages: tuple[str, str]) -> tuple[int, int] | None:
    """Lokalise names the source's column `term`, and each other by its language."""
    sources, targets = candidates(names, *languages), candidates(names, *languages[::-1])
    if names.count("source") == 1 and len(targets) == 1 and not sources:
        return names.index("source"), targets[0]
    return None


def _property(name: str, languages: tuple[str, str]) -> str | None:
    """`status` for `Status`, `Status [de]` or `de_status`, but not for the status of a term in another language."""
    if not (found := _PROPERTY.fullmatch(" ".join(re.split(r"[\W_]+", name)).strip())):
        return None
    side = f"{found['before']} {found['after']}".strip()
    is_ours = side in _ANY_SIDE or matches(side.replace(" ", "-"), languages[1])
    is_about_source = found["name"] in KEPT_IF and matches(side.replace(" ", "-"), languages[0])
    return found["name"] if is_ours or is_about_source else None


def _column(rows: list[TableRecord], at: int) -> list[str]:
    """The cells that hold anything."""
    return [cell for row in rows if at < len(row.cells) and (cell := row.cells[at].strip().lower())]


def _code_columns(rows: list[TableRecord]) -> list[int]:
    """The two that give each row's languages, as in DeepL's files."""
    sample = rows[:_SAMPLE_ROWS]
    cells = [_column(sample, at) for at in range(_MOST_COLUMNS)]
    codes = [at for at, own in enumerate(cells) if 2 * sum(map(_is_code, own)) > len(own)]
    return codes[-2:] if len(codes) >= 2 else []


def _hold_codes(rows: list[TableRecord], header: int, sides: tuple[int, int]) -> bool:
    """Then `dog,Hund,EN,DE` is an entry, and no header."""
    has_more = any(_is_code(cell) for at in sides for cell in _column(rows[header + 1 : _SAMPLE_ROWS], at))
    return set(sides) <= set(_code_columns(rows)) or (has_more and sorted(sides) == _codes_after_terms(rows))


def _codes_after_terms(rows: list[TableRecord]) -> list[int]:
    """Where most rows have DeepL's two codes. Other rows may have a stray word there, or one cell too many."""
    places = Counter(
        at
        for row in rows[:_SAMPLE_ROWS]
        for at, pair in enumerate(pairwise(cell.strip().lower() for cell in row.cells[2:_MOST_COLUMNS]), 2)
        if all(map(_is_code, pair)) and pair[0] != pair[1]
    )
    first, count = max(places.items(), key=lambda place: place[1], default=(0, 0))
    return [first, first + 1] if count and 2 * count >= len(rows[:_SAMPLE_ROWS]) else []


def _is_code(cell: str) -> bool:
    """`de` or `pt-br`, and not `german`, which may be a term."""
    return bool(_CODE.fullmatch(cell)) and is_known(cell)


def _holds_keys(rows: list[TableRecord], at: int, following: int) -> bool:
    """Such as T1 or menu.open, a part of speech, or the next column's term as a name in code."""

    def is_key(cells: list[str]) -> bool:
        key, term = cells[at].strip(), cells[following]
        return bool(_KEY.fullmatch(key)) or re.sub(r"[\W_]", "", key.lower()) == re.sub(r"[\W_]", "", term.lower())

    filled = [row.cells for row in rows if following < len(row.cells) and row.cells[at].strip()]
    return sum(map(is_key, filled)) >= 0.8 * len(filled)


def _refuse_other_header(row: TableRecord, names: list[str], place: str, languages: tuple[str, str]) -> None:
    stated = [name for name in names if is_known(name)]
    has_remarks = any(name.partition(" (")[0] in _REMARKS for name in names)
    if (has_remarks and (stated or "source" in names or "target" in names)) or columns.names_languages(
        stated, languages
    ):
        raise UserError(
            f"{place}, line {row.line}: the columns are {', '.join(filter(None, row.cells))}. The model"
            f" needs one for {languages[0]} and one for {languages[1]}. Name them so, or give another glossary."
        )
