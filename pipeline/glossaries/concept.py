"""One entry of a glossary."""

from typing import NamedTuple


class Translation(NamedTuple):
    term: str
    statuses: tuple[str, ...] = ()  # As they are written. The worst counts.


class Concept(NamedTuple):
    sources: list[str]
    targets: list[Translation] | None  # None: the sources stay untranslated.
    place: str  # The file and the line.
