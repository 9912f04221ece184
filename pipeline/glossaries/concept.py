"""One entry of a glossary, and the statuses that order or rule out its terms."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_RULED_OUT = re.compile(
    r"not ?(approved|recommended)|unapproved|deprecated|superseded|forbidden|rejected|obsolete|do not use",
    re.IGNORECASE,
)


class Concept(NamedTuple):
    sources: list[str]
    targets: list[str] | None  # The preferred one first. None: the sources stay untranslated.
    place: str  # The file and the line.


def usable(terms: Iterable[tuple[str, str]]) -> list[str]:
    """Of terms with their statuses, those that a translation may use, the preferred ones first."""
    allowed = [(term, status) for term, status in terms if term and not _RULED_OUT.search(status)]
    return [term for term, _ in sorted(allowed, key=lambda each: "preferred" not in each[1].lower())]
