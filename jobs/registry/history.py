"""The history of @champion, and the one way in which raymt moves it.

MLflow keeps no history, so each move is a tag of the registered model, where it outlives any version. MLflow has no
compare-and-set either. So a move is first announced by its tag, and made only if a second look shows nobody else's.
"""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from mlflow.entities.model_registry import ModelVersion
from tenacity import Retrying, retry_if_not_result, wait_random

from model.errors import UserError

from . import registry

PREFIX, TIME = "raymt.champion.", "%Y%m%dT%H%M%S.%fZ"
CONTEST, PROMOTE, ROLLBACK, OUTSIDE = "contest", "promote", "rollback", "outside raymt"
UNKNOWN = datetime.max.replace(tzinfo=UTC)
ABANDONED_SECONDS = 20.0  # A move takes three requests. One that stays announced this long was killed.


class Conflict(UserError):
    """Someone else moved the alias first. Nothing was changed."""


class Move(NamedTuple):
    time: datetime  # Of a move made outside raymt, when raymt next moved the alias; until then, UNKNOWN.
    version: int
    how: str
    before: int | None = None
    announced: bool = False  # And not yet confirmed.

    @property
    def key(self) -> str:
        return self.time.strftime(PREFIX + TIME)


@dataclass(frozen=True)
class History:
    """As one look at the registry found it."""

    name: str
    champion: int | None
    versions: Mapping[int, ModelVersion]
    stored: Sequence[Move]  # The registered model's tags.
    read_at: datetime

    @classmethod
    def read(cls, name: str) -> "History":
        read_at, model = datetime.now(UTC), registry.open_client().get_registered_model(name)
        champion = int(model.aliases["champion"]) if "champion" in model.aliases else None
        versions = {int(each.version): each for each in registry.versions_of(name)}
        return cls(name, champion, versions, list(_stored_moves(model.tags)), read_at)

    def was_made(self, move: Move) -> bool:
        """An announced move was, if the alias is on its version, or has been deleted with it."""
        went_with_it = move.version not in self.versions and self.champion != move.before
        return not move.announced or self.champion == move.version or went_with_it

    @property
    def moves(self) -> list[Move]:
        """The earliest first. The last is to the present champion, if there is one."""
        on_versions = [move for version in self.versions.values() for move in _migrated_moves(version)]
        made = {move.time: move for move in [*on_versions, *filter(self.was_made, self.stored)]}
        found: list[Move] = []
        for _, move in sorted(made.items()):
            if not found or move.version != found[-1].version:
                found.append(move._replace(announced=False))
        if self.champion and (not found or found[-1].version != self.champion):
            found.append(Move(UNKNOWN, self.champion, OUTSIDE))
        return found

    @property
    def rival(self) -> ModelVersion | None:
        """Whom a new version must beat: the champion, or, if that has been deleted, the one before it."""
        return self.versions.get(self.champion or self.predecessor or 0)

    @property
    def predecessor(self) -> int | None:
        """Where a rollback goes: the latest earlier champion that exists, and that no rollback has undone."""
        stack: list[int] = []
        for move in self.moves:
            if move.how == ROLLBACK and move.version in stack:
                del stack[stack.index(move.version) + 1 :]
            else:
                stack = [*(each for each in stack if each != move.version), move.version]
        return next((each for each in reversed(stack) if each != self.champion and each in self.versions), None)


def _times(tags: Mapping[str, str]) -> Iterator[tuple[datetime, str]]:
    for key, value in tags.items():
        with suppress(ValueError):  # The tag is not a move.
            yield datetime.strptime(key, PREFIX + TIME).replace(tzinfo=UTC), value


def _stored_moves(tags: Mapping[str, str]) -> Iterator[Move]:
    for when, value in _times(tags):
        with suppress(ValueError, TypeError):
            yield Move(when, **json.loads(value))


def _migrated_moves(version: ModelVersion) -> list[Move]:
    """Earlier releases tagged the version that got the alias. The first recorded nothing, and promoted at once."""
    moves = [Move(when, int(version.version), how) for when, how in _times(version.tags)]
    if version.tags.get(registry.JUDGED_TAG) == "champion" and not any(move.how == CONTEST for move in moves):
        created = datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)
        moves.append(Move(created, int(version.version), CONTEST))
    return moves


def move_champion(seen: History, version: int, how: str) -> None:
    """Raises Conflict unless the history is still as it was `seen`."""
    first_met: dict[str, float] = {}

    def attempt() -> bool:
        now = History.read(seen.name)
        _require_unmoved(seen, now)
        if others := [move for move in now.stored if not now.was_made(move)]:
            for move in others:
                if time.monotonic() - first_met.setdefault(move.key, time.monotonic()) >= ABANDONED_SECONDS:
                    _withdraw(seen.name, move)
            return False
        return _announce_and_move(_completed(now), version, how)

    Retrying(retry=retry_if_not_result(bool), wait=wait_random(0.05, 0.5))(attempt)


def _require_unmoved(seen: History, now: History) -> None:
    def course(history: History) -> list[int | None]:
        return [*(move.version for move in history.moves), history.champion]

    if course(now) != course(seen):
        holder = f"is now version {now.champion}" if now.champion else "has been removed"
        raise Conflict(
            f"Someone else moved {seen.name}@champion at the same time, and it {holder}. Nothing was changed."
            f" Look at `raymt models {seen.name}`, and repeat the command if you still want it."
        )


def _completed(history: History) -> History:
    """Stores the moves that only the alias or a version shows, since those may go."""
    moves = history.moves
    if moves and moves[-1].time == UNKNOWN:
        moves[-1] = moves[-1]._replace(time=_next_time(history))
    for move in moves:
        if move not in history.stored:
            _store(history.name, move)
    return replace(history, stored=list({move.time: move for move in [*history.stored, *moves]}.values()))


def _next_time(history: History) -> datetime:
    """After all the others, even where another machine's clock is ahead."""
    known = [move.time for move in (*history.stored, *history.moves) if move.time != UNKNOWN]
    return max([history.read_at, *(each + timedelta(microseconds=1) for each in known)])


def _announce_and_move(history: History, version: int, how: str) -> bool:
    """False if another was announced at the same moment. Both are then withdrawn."""
    name, move = history.name, Move(_next_time(history), version, how, history.champion, announced=True)
    try:
        _store(name, move)
        now = History.read(name)
        is_alone = now.champion == history.champion and set(now.stored) == {*history.stored, move}
        if is_alone:
            registry.open_client().set_registered_model_alias(name, "champion", str(version))
    except BaseException:
        with suppress(Exception):  # The next move settles it then.
            _settle(name, move, is_made=History.read(name).was_made(move))
        raise
    _settle(name, move, is_made=is_alone)
    return is_alone


def _settle(name: str, move: Move, is_made: bool) -> None:
    if is_made:
        _store(name, move._replace(announced=False))
    else:
        _withdraw(name, move)


def _store(name: str, move: Move) -> None:
    facts = {key: value for key, value in move._asdict().items() if value and key != "time"}
    registry.open_client().set_registered_model_tag(name, move.key, json.dumps(facts))


def _withdraw(name: str, move: Move) -> None:
    registry.open_client().delete_registered_model_tag(name, move.key)
