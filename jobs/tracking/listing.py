"""What `raymt models` shows: the registry's versions, and who was champion when."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypedDict

from mlflow.entities.model_registry import ModelVersion
from tabulate import tabulate

from . import history, registry
from .evidence import TAG

TITLES = ("Name", "Version", "Aliases", "Created (UTC)", "Valid BLEU", "Contest")


class Reign(TypedDict):
    since: str | None  # Unknown for a move outside raymt that it has not yet noted.
    until: str | None
    how: str


class Contest(TypedDict):
    result: str
    rival: int
    bleu: float
    rival_bleu: float
    p_value: float
    sentences: int


class Listed(TypedDict):
    name: str
    version: int
    aliases: list[str]
    created: str
    run_id: str | None
    valid_bleu: float | None
    contest: Contest | None
    champion: list[Reign]


def list_versions(name: str | None) -> tuple[list[Listed], list[str]]:
    """Of one model, or of all; and their histories as lines of text."""
    listed, lines = list[Listed](), list[str]()
    with registry.looking_up(name or "any registered model") as client:
        for each in [name] if name else registry.model_names():
            versions = registry.require_versions(each) if name else registry.versions_of(each)
            aliases = {alias: str(number) for alias, number in client.get_registered_model(each).aliases.items()}
            reigns = _reigns(history.moves(versions, aliases.get("champion")))
            listed += [_listed(version, aliases, reigns) for version in sorted(versions, key=lambda v: int(v.version))]
            if reigns:
                lines += ["", f"Champions of {each}:"]
                lines += [f"  {_plain(its['since']):<19}  version {number} ({its['how']})" for number, its in reigns]
    return listed, lines


def _reigns(moves: Sequence[history.Move]) -> list[tuple[int, Reign]]:
    times = [None if move.time == history.UNKNOWN else _iso(move.time) for move in moves]
    return [
        (move.version, Reign(since=since, until=until, how=move.how))
        for move, since, until in zip(moves, times, [*times[1:], None], strict=False)
    ]


def _listed(version: ModelVersion, aliases: dict[str, str], reigns: list[tuple[int, Reign]]) -> Listed:
    number, tags = int(version.version), version.tags
    contest = valid_bleu = None
    with suppress(KeyError, ValueError):
        valid_bleu = float(tags[registry.BLEU_TAG])
    with suppress(KeyError, ValueError):
        contest = Contest(
            result=tags[f"{TAG}result"],
            rival=int(tags[f"{TAG}rival"]),
            bleu=float(tags[f"{TAG}bleu"]),
            rival_bleu=float(tags[f"{TAG}rival_bleu"]),
            p_value=float(tags[f"{TAG}p_value"]),
            sentences=int(tags[f"{TAG}sentences"]),
        )
    return Listed(
        name=version.name,
        version=number,
        aliases=sorted(alias for alias, holder in aliases.items() if holder == str(number)),
        created=_iso(datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)),
        run_id=version.run_id,
        valid_bleu=valid_bleu,
        contest=contest,
        champion=[reign for holder, reign in reigns if holder == number],
    )


def as_table(listed: Sequence[Listed]) -> list[str]:
    return tabulate(map(_row, listed), TITLES, tablefmt="plain", disable_numparse=True).splitlines()


def _row(each: Listed) -> tuple[str, ...]:
    contest, bleu, outcome = each["contest"], each["valid_bleu"], ""
    if contest:
        outcome = (
            f"{contest['result']} against version {contest['rival']}:"
            f" {contest['bleu'] - contest['rival_bleu']:+.2f} BLEU, p = {contest['p_value']:.3f}"
        )
    aliases = " ".join(f"@{alias}" for alias in each["aliases"])
    return (
        each["name"],
        str(each["version"]),
        aliases,
        _plain(each["created"]),
        "" if bleu is None else f"{bleu:.2f}",
        outcome,
    )


def _iso(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")


def _plain(time: str | None) -> str:
    return time[:19].replace("T", " ") if time else "later"
