"""Rows that name their own source and target language, and may run either way."""

import re
from collections.abc import Sequence
from functools import lru_cache

from model.errors import UserError
from model.text.language import Language
from pipeline.corpus import Row
from pipeline.formats.languages import Orientation, direction_of, matches, notice_variants

_LANGUAGE = r"[ _.-]?(lang|language|locale)([ _-]?(code|id|tag))?"
_SOURCE_TAG = re.compile(rf"(\w+\.)*(source|src){_LANGUAGE}")
_TARGET_TAG = re.compile(rf"(\w+\.)*(target|tgt|trg){_LANGUAGE}")
_PAIR_TAG = re.compile(r"(\w+\.)*(lp|direction|lang(uage)?[ _-]?pair)")
_BETWEEN_LANGUAGES = re.compile(r"\s*(?:->|[-_>→/2])\s*")
_CODE = re.compile(r"[a-zA-Z]{2,3}([-_][a-zA-Z0-9]{2,4}){0,2}")
_MOST_PAIRS = 1000


class RowDirections:
    """Turns each row of one file the recipe's way. `positions` are the columns that say how a row runs."""

    def __init__(self, source: int | None, target: int | None, file: object, languages: tuple[str, str]) -> None:
        """One column that holds both languages, as in `de-en`, is given twice."""
        self._source, self._target, self._file, self._languages = source, target, file, languages
        self.positions = sorted({position for position in (source, target) if position is not None})
        self._kept: set[tuple[str, str]] = set()
        self._others: set[tuple[str, str]] = set()

    @classmethod
    def named(cls, names: Sequence[str], file: object, languages: tuple[str, str]) -> "RowDirections | None":
        """From columns such as `source_language` and `tgt_lang`, or `lp`. The names are in lower case."""
        source, target, pair = (
            next((index for index, name in enumerate(names) if pattern.fullmatch(name)), None)
            for pattern in (_SOURCE_TAG, _TARGET_TAG, _PAIR_TAG)
        )
        if source is not None or target is not None:
            return cls(source, target, file, languages)
        return None if pair is None else cls(pair, pair, file, languages)

    def of(self, cells: Sequence[str]) -> Orientation:
        """`cells` are those of a row at `positions`."""
        return direction_of(self._tags(cells), self._languages)

    def orient(self, row: Row, cells: Sequence[str]) -> Row:
        """The row with our source first. One between other languages is untranslated."""
        tags = self._tags(cells)
        direction = direction_of(tags, self._languages)
        seen = self._others if direction is Orientation.OTHER_LANGUAGES else self._kept
        if len(seen) < _MOST_PAIRS:
            seen.add(tags)
        if direction is Orientation.BACKWARD:
            return row._replace(source=row.target, target=row.source)
        return row if direction is Orientation.FORWARD else row._replace(problem=row.problem or "untranslated")

    def check(self) -> None:
        """Call it after the last row."""
        if self._others and not self._kept:
            found = ", ".join(" to ".join(tag or "?" for tag in tags) for tags in sorted(self._others)[:10])
            raise UserError(
                f"{self._file} has no row between {' and '.join(self._languages)}, only {found}."
                " Check `languages` in the recipe."
            )
        notice_variants(self._file, [tag for tags in self._kept for tag in tags], self._languages)

    def _tags(self, cells: Sequence[str]) -> tuple[str, str]:
        if self._source == self._target:
            return _split_pair(cells[0], self._languages)
        source, target = (
            "" if position is None else cells[self.positions.index(position)].strip()
            for position in (self._source, self._target)
        )
        return source, target


def holds_codes(column: Sequence[str]) -> bool:
    """Whether every cell has the form of a language code, and most are one."""
    if not all(_CODE.fullmatch(cell.strip()) for cell in column):
        return False
    return sum(Language.of(cell).is_recognised for cell in column) > len(column) / 2


@lru_cache(maxsize=1024)
def _split_pair(text: str, languages: tuple[str, str]) -> tuple[str, str]:
    """`en-pt-BR` can be cut in two places: the cut that gives most of our languages wins."""

    def is_language(tag: str) -> bool:
        return Language.of(tag).is_recognised and not Language.of(tag).suffix

    def ours(tags: tuple[str, str]) -> int:
        return sum(any(matches(tag, language) for tag in tags) for language in languages)

    text = text.strip()[:100]
    cuts = [(text[: cut.start()], text[cut.end() :]) for cut in _BETWEEN_LANGUAGES.finditer(text)]
    return max((tags for tags in cuts if all(map(is_language, tags))), key=ours, default=("", ""))
