"""The one exception that reaches users as a message instead of a traceback, and opening stored formats."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

# From a stored document to a newer one. It changes nothing in a document that is new enough.
Migration = Callable[[dict[str, Any]], dict[str, Any]]


class UserError(Exception):
    """Something that the user can put right. The message names the place and the cure."""


class NewerFormat(UserError):
    """A later release wrote this. It is not damaged, and must not be made again."""


def last_line(error: BaseException) -> str:
    """The cause, where a library's message is a whole remote traceback."""
    lines = str(error).strip().splitlines() or [repr(error)]
    return lines[-1][:300]


def describe_error(error: BaseException) -> str:
    """An unforeseen error's kind and first line. PyTorch follows that with general advice."""
    first_line, _, _ = str(error).strip().partition("\n")
    return f"{type(error).__name__}: {first_line[:300]}"


def check_format(stored: Mapping[str, Any], known: int, where: object) -> None:
    """Refuse a stored document that a later release wrote."""
    version = stored.get("format_version") if isinstance(stored, Mapping) else None
    if not isinstance(version, int):
        raise UserError(f"{where} has no format_version, so raymt did not write it. Check the path.")
    if version > known:
        raise NewerFormat(f"{where} has format_version {version}, and this raymt reads up to {known}. Upgrade raymt.")


def migrate(stored: dict[str, Any], known: int, where: object, migrations: Sequence[Migration]) -> dict[str, Any]:
    """A stored document in today's shape, after `check_format`. The file stays as it is."""
    check_format(stored, known, where)
    for migration in migrations:
        stored = migration(stored)
    return stored
