"""What a part yields: checks, which pass or fail, and figures, which are only reported."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple


class Finding(NamedTuple):
    kind: Literal["check", "figure"]
    name: str
    value: Any  # Of a check: why it failed, or None.


Findings = Iterator[Finding]


def check(name: str, passed: bool, otherwise: object) -> Finding:
    return Finding("check", name, None if passed else str(otherwise) or "failed")


def figure(name: str, value: Any) -> Finding:
    return Finding("figure", name, value)
