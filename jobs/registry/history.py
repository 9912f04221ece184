"""The alias history of @champion. MLflow keeps none, so each move leaves a tag on the version that got it.

A tag's key holds the time, so two moves never overwrite each other.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from mlflow.entities.model_registry import ModelVersion

from . import registry

PREFIX, TIME = "raymt.champion.", "%Y%m%dT%H%M%S.%fZ"
CONTEST, PROMOTE, ROLLBACK, OUTSIDE = "contest", "promote", "rollback", "outside raymt"
UNKNOWN = datetime.max.replace(tzinfo=UTC)


class Move(NamedTuple):
    time: datetime  # Of a move made outside raymt, when raymt next moved the alias; until then, UNKNOWN.
    version: int
    how: str


def moves(versions: Sequence[ModelVersion], champion: str | None) -> list[Move]:
    """The earliest first. The last is to the present champion, if there is one."""
    found: list[Move] = []
    for move in _recorded(versions):
        if not found or move.version != found[-1].version:
            found.append(move)
    if champion and (not found or found[-1].version != int(champion)):
        found.append(Move(UNKNOWN, int(champion), OUTSIDE))
    return found


def _migrated_tags(version: ModelVersion) -> dict[str, str]:
    """The one migration of a version's tags. The first release recorded no move, and promoted as it registered."""
    tags = dict(version.tags)
    has_move = any(key.startswith(PREFIX) and how == CONTEST for key, how in tags.items())
    if tags.get(registry.JUDGED_TAG) == "champion" and not has_move:
        created = datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)
        tags[created.strftime(PREFIX + TIME)] = CONTEST
    return tags


def _recorded(versions: Sequence[ModelVersion]) -> list[Move]:
    found = []
    for version in versions:
        for key, how in _migrated_tags(version).items():
            with suppress(ValueError):  # The tag is not a move.
                time = datetime.strptime(key, PREFIX + TIME).replace(tzinfo=UTC)
                found.append(Move(time, int(version.version), how))
    return sorted(found)


def _next_time(earlier: Sequence[Move]) -> datetime:
    """After all the others, even where another machine's clock is ahead."""
    return max([datetime.now(UTC), *(move.time + timedelta(microseconds=1) for move in earlier)])


def record(name: str, version: str, how: str) -> None:
    time = _next_time(_recorded(registry.versions_of(name)))
    registry.open_client().set_model_version_tag(name, version, time.strftime(PREFIX + TIME), how)


def record_outside_move(name: str, champion: str | None) -> None:
    """Before the alias moves again, after which nothing would show who had it."""
    versions = registry.versions_of(name)
    recorded = _recorded(versions)
    if champion and (not recorded or recorded[-1].version != int(champion)):
        [holder] = (each for each in versions if str(each.version) == champion)
        if registry.is_decided(holder) or registry.CLAIM_TAG not in holder.tags:  # Else its contest is still going on.
            record(name, champion, OUTSIDE)


def _rollback_stack(history: Sequence[Move]) -> list[int]:
    """The champions that no rollback has undone, ending with the present one."""
    stack: list[int] = []
    for move in history:
        if move.how == ROLLBACK and move.version in stack:
            while stack[-1] != move.version:
                stack.pop()
        else:
            stack.append(move.version)
    return stack


def predecessor(name: str, champion: str | None) -> str | None:
    """Where a rollback would go."""
    stack = _rollback_stack(moves(registry.versions_of(name), champion))
    return next((str(number) for number in reversed(stack) if str(number) != champion), None)
