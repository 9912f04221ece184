"""Which two columns or fields of a table hold the source and the target."""

import json
import logging
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from model.errors import UserError
from model.text.language import Language
from pipeline.corpus import Corpus, Threshold, accepting
from pipeline.formats.advice import SideOption, likeliest_sides
from pipeline.formats.directions import RowDirections, holds_codes
from pipeline.formats.languages import (
    Orientation,
    candidates,
    could_be_language,
    direction_of,
    is_known,
    matches,
    variants_among,
)
from pipeline.formats.scores import ScoreColumn, is_number, is_text
from pipeline.sources.files import File

log = logging.getLogger("raymt")

_ROLES = (("source", "src", "original", "input"), ("target", "tgt", "trg", "translation", "translated", "output"))
_REFERENCES = ("reference", "ref")  # The target, in a table that has no other.
LONGEST_NAME = 300
_FILLER = re.compile(r"^(text|sentence|segment)[ _-]+|[ _-]*(text|string|sentence|segment)s?$")
_BRACKETS = re.compile(r"\s*\((.*)\)$")
_NOT_TEXT = re.compile(r"[-+\d.,:/ eET%]*\d[Z%]?|(https?://|www\.)\S+|CC-BY .*Attribution: .*|")
_ABBREVIATIONS = ("id", "no", "mt")  # As the name of a column, seldom Indonesian, Norwegian or Maltese.
_SHOWN_COLUMNS = 12


class ColumnLayout(NamedTuple):
    """Positions from 0. With `directions`, each row goes through its `orient`, and `check` follows the last."""

    source: int
    target: int
    directions: RowDirections | None = None


def plain(name: str) -> str:
    """A name as it is compared: without case, quotes or outer spaces. A cell of any length may be tried as one."""
    start = name[:LONGEST_NAME]
    return " ".join(unicodedata.normalize("NFC", start).strip(" \t\"'#*:\ufeff\xa0").casefold().split())


def by_name(names: Sequence[str], corpus: Corpus, languages: tuple[str, str]) -> tuple[int, int] | None:
    """The positions that the names settle: those in `columns`, else the languages, else "source" and "target"."""
    if corpus.columns and any(isinstance(column, str) for column in corpus.columns):
        return _only(*(_named(names, column) for column in corpus.columns))
    others = _beside_the_score(names, corpus)
    rest = [names[index] for index in others]
    sides = _only(*_by_language(rest, languages)) or _by_role(rest, languages) or _mixed(rest, languages)
    return (others[sides[0]], others[sides[1]]) if sides else None


def names_languages(names: Sequence[str], languages: Sequence[str] = ()) -> bool:
    """Whether these are the names of different languages, whichever. Beside one of `languages`, a rare code counts."""
    tags = [tag for tag in map(_language_tag, names) if tag]
    if all(len(name) <= 3 and name.istitle() for name in names):  # "It" and "Es" are words.
        return False
    others = [tag for tag in tags if not any(matches(tag, language) for language in languages)]
    is_language = could_be_language if len(others) < len(tags) else is_known
    return all(map(is_language, others)) and not all(matches(tag, tags[0]) for tag in tags)


def layout(
    names: Sequence[str] | None, sample: Sequence[Sequence[str]], file: File, corpus: Corpus, languages: tuple[str, str]
) -> ColumnLayout:
    """Where the source and the target are. The rows of `sample` are equally long."""
    width = len(names or sample[0])
    cells = [[row[index].strip() for row in sample] for index in range(width)]
    found = None
    if corpus.columns and all(isinstance(column, int) for column in corpus.columns):
        source, target = (int(column) - 1 for column in corpus.columns)
        found = ColumnLayout(source, target) if max(source, target) < width else None
    elif names and (sides := by_name(names, corpus, languages)):
        found = ColumnLayout(*sides) if corpus.columns else _named_layout(names, sides, file, languages)
    elif not corpus.columns and (not names or corpus.header):
        found = _unnamed_layout(cells, _beside_the_score(names or [""] * width, corpus), file, languages)
    if found is None:
        raise _unclear(names, cells, file, corpus, languages)
    if corpus.columns and names:
        _check_overruled_directions(names, sample, file, corpus, languages)
    return found


def score_column(
    names: Sequence[str] | None, sample: Sequence[Sequence[str]], lines: Sequence[int], file: File, keep: Threshold
) -> ScoreColumn:
    """`lines` are those of the rows of `sample`, which are equally long."""
    width = len(names or sample[0])
    cells = [[row[index].strip() for row in sample] for index in range(width)]
    found = _named(names or [""] * width, keep.column)
    has_header = names and not any(map(is_number, names))  # A name in `keep` makes any first row pass for one.
    titles: Sequence[str | int] = names if names and has_header else range(1, width + 1)
    numeric = [titles[index] for index, column in enumerate(cells) if _holds_numbers(column)]
    cure = "None of its columns holds numbers: check the file, or remove `keep`."
    if numeric:
        cure = f"Give `keep` a column that holds numbers: {', '.join(map(yaml_text, numeric[:_SHOWN_COLUMNS]))}."
    if len(found) != 1:
        fault = "has several columns named" if found else "has no column"
        raise UserError(f"{file} {fault} {keep.column}. It has {_shown(titles, cells)}. {cure}")
    column = cells[found[0]]
    texts = [(line, cell) for line, cell in zip(lines, column, strict=True) if is_text(cell)]
    if texts and not _holds_numbers(column):
        line, cell = texts[0]
        raise UserError(f"{file}, line {line}: column {keep.column} holds {cell[:30]!r}, which is no number. {cure}")
    return ScoreColumn.of(str(file), found[0], keep, column)


def choose(
    names: Sequence[str] | None, sample: Sequence[Sequence[str]], file: File, corpus: Corpus, languages: tuple[str, str]
) -> tuple[int, int]:
    """The source's and the target's position, for a reader that takes all rows to run as those of `sample` do."""
    source, target, directions = layout(names, sample, file, corpus, languages)
    is_backward = directions and _directions_in(sample, directions) == {Orientation.BACKWARD}
    return (target, source) if is_backward else (source, target)


def yaml_text(value: str | int) -> str:
    """A value as it is written in a recipe's one-line mapping."""
    bare = isinstance(value, int) or (re.fullmatch(r"[A-Za-z/][\w./:*-]*\w", value) and value.lower() != "no")
    return str(value) if bare else json.dumps(value, ensure_ascii=False)


def _holds_numbers(column: Sequence[str]) -> bool:
    """A crawl has a few broken rows."""
    return sum(map(is_number, column)) >= max(1, sum(map(is_text, column)))


def _beside_the_score(names: Sequence[str], corpus: Corpus) -> list[int]:
    """The positions that may be a side."""
    scores = _named(names, corpus.keep.column) if corpus.keep else []
    return [index for index in range(len(names)) if index not in scores]


def _by_language(names: Sequence[str], languages: tuple[str, str]) -> tuple[list[int], list[int]]:
    tags = [_language_tag(name) for name in names]
    return candidates(tags, *languages), candidates(tags, *languages[::-1])


def _by_role(names: Sequence[str], languages: tuple[str, str]) -> tuple[int, int] | None:
    labels = [_label(name) for name in names]
    sources, targets, references = (
        [index for index, label in enumerate(labels) if label in role] for role in (*_ROLES, _REFERENCES)
    )
    if not targets and not any(_by_language(names, languages)):
        targets = references
    if (sides := _only(sources, targets)) is None:
        return None
    stated = _language_tag(names[sides[0]]), _language_tag(names[sides[1]])  # As in `Source (de)`.
    return {Orientation.FORWARD: sides, Orientation.BACKWARD: sides[::-1]}.get(direction_of(stated, languages))


def _mixed(names: Sequence[str], languages: tuple[str, str]) -> tuple[int, int] | None:
    """Two columns, of which one is named for its language and the other for its role: `English`, `Translation`."""
    if len(names) != 2:
        return None
    sources, targets = _by_language(names, languages)
    roles = [None if could_be_language(_language_tag(name)) else _role(name) for name in names]
    if len(sources) == 1 and not targets and roles[1 - sources[0]] == 1:
        return sources[0], 1 - sources[0]
    if len(targets) == 1 and not sources and roles[1 - targets[0]] is not None:
        return 1 - targets[0], targets[0]
    return None


def _named_layout(names: Sequence[str], sides: tuple[int, int], file: File, languages: tuple[str, str]) -> ColumnLayout:
    tags = [_language_tag(name) for name in names]
    if sides != _only(*_by_language(names, languages)):
        return ColumnLayout(*sides, RowDirections.named([plain(name) for name in names], file, languages))
    for position, language, other in zip(sides, languages, languages[::-1], strict=True):
        if variants := variants_among(tags, language, other):
            unread = [name for name, tag in zip(names, tags, strict=True) if tag in variants and tag != tags[position]]
            log.warning(f"{file}: reading the column {names[position]} as {language}, and not {', '.join(unread)}.")
    return ColumnLayout(*sides)


def _unnamed_layout(
    cells: list[list[str]], positions: list[int], file: File, languages: tuple[str, str]
) -> ColumnLayout | None:
    """The only two columns of text. Two columns of codes beside them give their languages, as in Tatoeba's tests."""
    if len(positions) == 2:
        return ColumnLayout(positions[0], positions[1])
    texts = [index for index in positions if not all(map(_NOT_TEXT.fullmatch, cells[index]))]
    if len(texts) == 2:
        return ColumnLayout(texts[0], texts[1])
    codes = [index for index in texts if holds_codes(cells[index])]
    if len(codes) == 2 and len(texts) == 4:
        source, target = (index for index in texts if index not in codes)
        return ColumnLayout(source, target, RowDirections(codes[0], codes[1], file, languages))
    return None


def _directions_in(sample: Sequence[Sequence[str]], directions: RowDirections) -> set[Orientation]:
    return {directions.of([row[position] for position in directions.positions]) for row in sample}


def _check_overruled_directions(
    names: Sequence[str], sample: Sequence[Sequence[str]], file: File, corpus: Corpus, languages: tuple[str, str]
) -> None:
    directions = RowDirections.named([plain(name) for name in names], file, languages)
    if "swapped" not in corpus.accept and directions and len(_directions_in(sample, directions)) > 1:
        raise UserError(
            f"{file}: its rows name different directions, but `columns` reads them all one way."
            f" Remove `columns`, and each row is turned as it says. {accepting('swapped', corpus.accept)}"
        )


def _shown(titles: Sequence[str | int], cells: list[list[str]]) -> str:
    """Each column, with its first cell."""
    shown = [f"{title} ({next(filter(None, column), '')[:30]!r})" for title, column in zip(titles, cells, strict=True)]
    return ", ".join(shown[:_SHOWN_COLUMNS]) + (", ..." if len(shown) > _SHOWN_COLUMNS else "")


def _unclear(
    names: Sequence[str] | None, cells: list[list[str]], file: File, corpus: Corpus, languages: tuple[str, str]
) -> UserError:
    titles: Sequence[str | int] = names or range(1, len(cells) + 1)
    fault = f"which columns hold {languages[0]} and {languages[1]} is unclear"
    if corpus.columns:
        fault = f"`columns: {_yaml_list(corpus.columns)}` does not pick two of its columns"
    message = f"{file}: {fault}. It has {_shown(titles, cells)}."
    if len(cells) < 2:
        return UserError(f"{message} A corpus needs two.")
    if sides := _suggestion(names, cells, languages):
        chosen = f"columns: {_yaml_list([titles[side] for side in sides])}"
        line = f"- {{path: {yaml_text(corpus.path or str(file))}, {chosen}{_yaml_keep(corpus.keep)}}}"
        return UserError(f"{message} Check `languages`, or name the source and the target in the recipe: {line}")
    if names and len(names) == 2 and all(is_known(name) and name == _label(name) for name in names):
        return UserError(f"{message} Its languages are those of its columns: {_yaml_list(names)}. Check `languages`.")
    return UserError(
        f"{message} No two of them seem to be in those languages. Check `languages`, or pick two with `columns`."
    )


def _suggestion(
    names: Sequence[str] | None, cells: list[list[str]], languages: tuple[str, str]
) -> tuple[int, int] | None:
    codes = [index for index, column in enumerate(cells) if holds_codes(column)]
    tags = [_language_in(names[index], languages) if names else None for index in range(len(cells))]
    texts = [index for index, column in enumerate(cells) if _prose(column) and index not in codes]
    texts.sort(key=lambda index: -_prose(cells[index]))
    texts[:2] = sorted(texts[:2])
    if len(codes) == 1 and not any(tags[index] or (names and _role(names[index]) is not None) for index in texts):
        return None  # A table that names one language in each row is likely to hold no other.
    if len(codes) == 2:
        for text, code in zip(texts, codes, strict=False):
            if len({Language.of(cell).code for cell in cells[code]}) > 1:  # No one line suits all rows.
                return None
            tags[text] = tags[text] or cells[code][0]
    options = [
        SideOption(" ".join(cells[index]), tags[index], _role(names[index]) if names else None) for index in texts
    ]
    sides = likeliest_sides(options, languages)
    return (texts[sides[0]], texts[sides[1]]) if sides else None


def _prose(cells: list[str]) -> int:
    """How much running text a column holds. Repeated cells, addresses and identifiers count for little."""
    texts = {cell for cell in cells if not _NOT_TEXT.fullmatch(cell)}
    return sum(min(len(text), 40) if " " in text or not (text.isascii() or "/" in text) else 1 for text in texts)


def _yaml_list(values: Sequence[str | int]) -> str:
    return f"[{', '.join(map(yaml_text, values))}]"


def _yaml_keep(keep: Threshold | None) -> str:
    """So that a suggested line does not lose it."""
    if keep is None:
        return ""
    bounds = (f", {name}: {bound}" for name, bound in (("min", keep.min), ("max", keep.max)) if bound is not None)
    return f", keep: {{column: {yaml_text(keep.column)}{''.join(bounds)}}}"


def _label(name: str) -> str:
    """What is left of `translation.en`, `en_text` or `Source (edited)`: the language or the role."""
    label = _BRACKETS.sub("", re.sub(r"^(\w+\.)+(?=\w)", "", plain(name)))
    return _FILLER.sub("", label) or label


def _role(name: str) -> int | None:
    """0 for the name of a source, and 1 for that of a target."""
    label = _label(name)
    if label in _ROLES[0]:
        return 0
    if label in _ROLES[1] or label in _REFERENCES:
        return 1
    return None


def _language_tag(name: str) -> str:
    """The label with what narrows it, as in `English (US)`; of `Source (en)`, the language alone."""
    label, brackets = _label(name), _BRACKETS.search(plain(name))
    if not brackets:
        return label
    is_language = _role(name) is not None and could_be_language(brackets[1]) and brackets[1] not in _ABBREVIATIONS
    return brackets[1] if is_language else f"{label} ({brackets[1]})"


def _language_in(name: str, languages: tuple[str, str]) -> str | None:
    """The language that a name mentions anywhere, as `edited_fr` does."""
    tag = _language_tag(name)
    if any(matches(tag, language) for language in languages) or (could_be_language(tag) and tag not in _ABBREVIATIONS):
        return tag
    words = re.split(r"[\W_]+", plain(name))
    return next((word for word in words if is_known(word) and word not in _ABBREVIATIONS), None)


def _named(names: Sequence[str], column: str | int) -> list[int]:
    if isinstance(column, int):
        return [column - 1] if column <= len(names) else []
    exact = [index for index, name in enumerate(names) if name == column]
    return exact or [index for index, name in enumerate(names) if f".{plain(name)}".endswith(f".{plain(column)}")]


def _only(sources: list[int], targets: list[int]) -> tuple[int, int] | None:
    return (sources[0], targets[0]) if len(sources) == len(targets) == 1 and sources != targets else None
