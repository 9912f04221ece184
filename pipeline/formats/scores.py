"""The numbers in the column that a corpus's `keep` names, as programs and spreadsheets write them."""

import logging
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from model.errors import UserError
from pipeline.corpus import Threshold

log = logging.getLogger("raymt")

_NUMBER = re.compile(r"([-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?)\s*(%?)")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[.,'’\s]\d{3})+(?:[.,]\d+)?")
_MISSING = re.compile(r"(?i)|[-+]?(nan|inf|infinity)|#?n/?a|<na>|null|none|\\n|[-–—]")
_MOST_OF_A_SHARE = 2  # A bound above this, beside percent signs, was meant in percent.
_LONGEST_NUMBER = 100


@dataclass(frozen=True)
class ScoreColumn:
    file: str
    position: int  # From 0.
    keep: Threshold
    decimal_mark: str

    @classmethod
    def of(cls, file: str, position: int, keep: Threshold, sample: Sequence[str]) -> "ScoreColumn":
        """`sample` is the column's first cells."""
        cells = [cell for cell in map(_bare, sample) if not _MISSING.fullmatch(cell)]
        if not cells:
            log.warning(f"{file}: column {keep.column} is empty in the first rows. A row without a number is dropped.")
        numbers = [found[1] for found in map(_NUMBER.fullmatch, cells) if found]
        has_commas = any("," in number and not _MAYBE_THOUSANDS.fullmatch(number) for number in numbers)
        return cls(file, position, keep, "," if has_commas else ".")

    def in_row(self, cells: Sequence[str], line: int) -> float | None:
        """An empty cell at the end of a row may be left off."""
        return self.in_cell(cells[self.position], line) if self.position < len(cells) else None

    def in_cell(self, cell: str, line: int) -> float | None:
        """None if it holds no finite number."""
        text = _bare(cell)
        found = _NUMBER.fullmatch(text)
        if found is None:
            if _THOUSANDS.fullmatch(text):
                raise self._refusal(text, line, "has a thousands separator. Save the column without those")
            return None
        number, percent = found.groups()
        if self.decimal_mark not in number and _MAYBE_THOUSANDS.fullmatch(number):
            readings = f"{number.replace(',', '.')} or {re.sub('[.,]', '', number)}"
            cure = "Save the column with decimal points, and without thousands separators"
            raise self._refusal(text, line, f"may mean {readings}. {cure}")
        score = float(number.replace(",", "."))
        if percent:
            self._check_bounds_are_shares(text, line)
            score = round(score / 100, 12)  # Or 58.3% would be less than 0.583.
        return score if math.isfinite(score) else None

    def _check_bounds_are_shares(self, text: str, line: int) -> None:
        for name, bound in (("min", self.keep.min), ("max", self.keep.max)):
            if bound is not None and bound > _MOST_OF_A_SHARE:
                cure = f"For {bound:g}%, write `{name}: {bound / 100:g}` in `keep`"
                raise self._refusal(text, line, f"is a share of 1. {cure}")

    def _refusal(self, text: str, line: int, reason: str) -> UserError:
        return UserError(f"{self.file}, line {line}: {text!r} in column {self.keep.column} {reason}.")


def is_number(cell: str) -> bool:
    text = _bare(cell)
    return bool(_NUMBER.fullmatch(text) or _THOUSANDS.fullmatch(text))


def is_text(cell: str) -> bool:
    """Neither a number, nor a way to say that there is none."""
    return not is_number(cell) and not _MISSING.fullmatch(_bare(cell))


def _bare(cell: str) -> str:
    """An apostrophe is how a spreadsheet marks a number as text."""
    text = unicodedata.normalize("NFKC", cell).strip().strip("\"' ").replace("\N{MINUS SIGN}", "-")
    return text if len(text) <= _LONGEST_NUMBER else "…"
