"""Markdown for a version's description, in which users' text stays text."""

from collections.abc import Iterable

DESCRIPTION_CHARACTERS = 5000  # MLflow's limit.


def code(text: object, longest: int = 300) -> str:
    """A code span, which a backtick or a blank line would end."""
    plain = " ".join(str(text).replace("`", "'").split()) or " "
    if len(plain) > longest:
        plain = plain[: longest - 1] + "…"
    return f"`{plain}`"


def fitted(lines: Iterable[str], characters: int) -> str:
    """Those that fit. A line is never cut, since that could leave a code span open."""
    kept = []
    for line in lines:
        if len(line) < characters:
            kept.append(line)
            characters -= len(line) + 1
    return "\n".join(kept)
