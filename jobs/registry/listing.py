"""What `raymt models` shows: the registry's versions, and the history of @champion."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypedDict

from mlflow.entities.model_registry import ModelVersion
from tabulate import tabulate

from . import history, registry
from .evidence import TAG

TITLES = ("Name", "Version", "Aliases", "Created (UTC)", "Valid BLEU", "Contest")


class AliasPeriod(TypedDict):
    since: str | None  # Unknown for a move outside raymt that it has not yet noted.
    until: str | None
    how: str


class ComparisonSummary(TypedDict):
    result: str
    rival: int
    bleu: float
    rival_bleu: float
    p_value: float
    sentences: int


class VersionSummary(TypedDict):
    name: str
    version: int
    aliases: list[str]
    created: str
    run_id: str | None
    valid_bleu: float | None
    contest: ComparisonSummary | None
    champion: list[AliasPeriod]


def list_versions(name: str | None) -> tuple[list[VersionSummary], list[str]]:
    """Of one model, or of all; and their histories as lines of text."""
    listed, lines = list[VersionSummary](), list[str]()
    with registry.looking_up(name or "any registered model") as client:
        for each in [name] if name else registry.model_names():
            versions = registry.require_versions(each) if name else registry.versions_of(each)
            aliases = {alias: str(number) for alias, number in client.get_registered_model(each).aliases.items()}
            periods = _alias_periods(history.History.read(each).moves)
            listed += [
                _summary(version, aliases, periods) for version in sorted(versions, key=lambda v: int(v.version))
            ]
            if periods:
                lines += ["", f"Champions of {each}:"]
                lines += [f"  {_plain(its['since']):<19}  version {number} ({its['how']})" for number, its in periods]
    return listed, lines


def _alias_periods(moves: Sequence[history.Move]) -> list[tuple[int, AliasPeriod]]:
    times = [None if move.time == history.UNKNOWN else _iso(move.time) for move in moves]
    return [
        (move.version, AliasPeriod(since=since, until=until, how=move.how))
        for move, since, until in zip(moves, times, [*times[1:], None], strict=False)
    ]


def _summary(version: ModelVersion, aliases: dict[str, str], periods: list[tuple[int, AliasPeriod]]) -> VersionSummary:
    number, tags = int(version.version), version.tags
    contest = valid_bleu = None
    with suppress(KeyError, ValueError):
        valid_bleu = float(tags[registry.BLEU_TAG])
    with suppress(KeyError, ValueError):
        contest = ComparisonSummary(
            result=tags[f"{TAG}result"],
            rival=int(tags[f"{TAG}rival"]),
            bleu=float(tags[f"{TAG}bleu"]),
            rival_bleu=float(tags[f"{TAG}rival_bleu"]),
            p_value=float(tags[f"{TAG}p_value"]),
            sentences=int(tags[f"{TAG}sentences"]),
        )
    return VersionSummary(
        name=version.name,
        version=number,
        aliases=sorted(alias for alias, holder in aliases.items() if holder == str(number)),
        created=_iso(datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)),
        run_id=version.run_id,
        valid_bleu=valid_bleu,
        contest=contest,
        champion=[period for holder, period in periods if holder == number],
    )


def as_table(listed: Sequence[VersionSummary]) -> list[str]:
    return tabulate(map(_row, listed), TITLES, tablefmt="plain", disable_numparse=True).splitlines()


def _row(each: VersionSummary) -> tuple[str, ...]:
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
