"""Which two columns or files to suggest as the source and the target. No suggestion is better than a wrong one."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from model.text.language import Language
from pipeline.formats.languages import candidates

from .identification import SHORTEST_JUDGED, identified_code

_JUDGED_CHARACTERS = 4000


class SideOption(NamedTuple):
    """A column or a file."""

    text: str  # A sample of its sentences.
    language: str | None = None  # What its name says.
    side: int | None = None  # 0 if it is named as a source, 1 as a target.


def likeliest_sides(options: Sequence[SideOption], languages: tuple[str, str]) -> tuple[int, int] | None:
    """The positions of the source and the target. Of options that nothing tells apart, the first two are taken."""
    tags = [option.language or _identified(option.text) for option in options]
    fits = [[_fit(tag, *languages), _fit(tag, *languages[::-1])] for tag in tags]
    has_other_languages = [False, False] in fits

    def may_be(index: int, side: int) -> bool:
        if (fit := fits[index][side]) is not None:
            return fit
        return options[index].side is not None or (index < 2 and not has_other_languages)

    def evidence(pair: tuple[int, int]) -> tuple[int, int]:
        by_language = sum(bool(fits[index][side]) for side, index in enumerate(pair))
        by_role = sum(options[index].side == side for side, index in enumerate(pair))
        return by_language, by_role

    pairs = permutations(range(len(options)), 2)
    return max((pair for pair in pairs if may_be(pair[0], 0) and may_be(pair[1], 1)), key=evidence, default=None)


def _identified(text: str) -> str | None:
    return identified_code(text[:_JUDGED_CHARACTERS]) if len(text) >= SHORTEST_JUDGED else None


def _fit(tag: str | None, language: str, other: str) -> bool | None:
    """None where it cannot be told."""
    if tag is None:
        return None
    if candidates([tag], language, other) or tag == Language.of(language).code:
        return True
    return False if Language.of(language).is_recognised else None
