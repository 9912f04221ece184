"""Moving @champion: by hand, back to the champion before, or to a new version that is better.

Others may be registered or promoted at the same moment, and the registry has no lock. So a new version notes its claim,
takes the alias, and then looks for other claims that were not settled when it began. Of two that overlap, the later to
take the alias sees the other, and leaves it with the better.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

from mlflow.entities.model_registry import ModelVersion

from model.errors import UserError

from ..ray.job import require_lasting
from ..tracking.store import local_files
from . import history, registry
from .registry import CLAIM_TAG


def promote(name: str, version: int) -> int | None:
    """Returns the champion before it. A version whose registration did not finish is checked first."""
    require_lasting(stores=local_files())
    with registry.looking_up(name):
        versions = registry.require_versions(name)
        chosen = next((each for each in versions if int(each.version) == version), None)
        if chosen is None:
            known = ", ".join(str(number) for number in sorted(int(each.version) for each in versions)[-20:])
            raise UserError(f"{name} has no version {version}. Choose one of {known}.")
        if not registry.is_decided(chosen):
            with tempfile.TemporaryDirectory() as scratch:
                registry.check_in_fresh_process(chosen, registry.download(f"models:/{name}/{version}", Path(scratch)))
        before = registry.champion_of(name)
        if before != str(version):
            _set_champion(chosen, before, history.PROMOTE)
        return int(before) if before else None


def rollback(name: str) -> tuple[int | None, int]:
    """The champion before, and the one now. A second rollback goes further back. Deleted versions are passed over."""
    require_lasting(stores=local_files())
    with registry.looking_up(name):
        versions = {str(each.version): each for each in registry.require_versions(name)}
        before = registry.champion_of(name)
        if not (earlier := history.predecessor(name, before)):
            state = f"no champion before version {before}" if before else "never had a champion"
            raise UserError(f"{name} has {state}. Choose one with `raymt promote {name} VERSION`.")
        _set_champion(versions[earlier], before, history.ROLLBACK)
        return int(before) if before else None, int(earlier)


def _set_champion(version: ModelVersion, before: str | None, how: str) -> None:
    name, number, client = version.name, str(version.version), registry.open_client()
    history.record_outside_move(name, before)
    client.set_registered_model_alias(name, "champion", number)
    history.record(name, number, how)
    if "challenger" in registry.aliases_of(version):
        client.delete_registered_model_alias(name, "challenger")


def promote_if_better(
    version: ModelVersion,
    bleu: float,
    bleu_of: Callable[[str], float],
    may_replace: Callable[[str | None], bool] = lambda _: True,
    leave_evidence: Callable[[str | None, bool], None] = lambda *_: None,
) -> None:
    """`bleu_of` scores another version as this one was scored. Of equals, the earlier version wins.

    Beside a higher score, it needs the consent of `may_replace`, which is given the champion. `leave_evidence` is
    given the rival that decided the matter, and whether this version won. Only then does it count as judged.
    """
    name, own, client = version.name, str(version.version), registry.open_client()
    settled = {str(each.version) for each in registry.versions_of(name) if registry.is_decided(each)}
    champion = registry.champion_of(name)
    while True:
        if champion == own:
            wins = True
        else:
            is_better = not champion or bleu > bleu_of(champion)
            wins = is_better and may_replace(champion)
        compared_with = champion
        champion = registry.champion_of(name)
        if champion == compared_with:  # Scoring takes time, in which the alias may move.
            break
    rival = history.predecessor(name, own) if champion == own else champion  # It was interrupted, or promoted.
    if wins:
        history.record_outside_move(name, champion)
        client.set_model_version_tag(name, own, CLAIM_TAG, "champion")
        client.set_registered_model_alias(name, "champion", own)
        claims = {str(each.version) for each in registry.versions_of(name) if CLAIM_TAG in each.tags}
        scores = {other: bleu_of(other) for other in claims - settled - {own}} | {own: bleu}
        best, *others = sorted(scores, key=lambda number: (-scores[number], int(number)))
        wins = best == own
        if wins:
            rival = rival or next(iter(others), None)
            history.record(name, own, history.CONTEST)
        else:
            rival = best
            client.set_registered_model_alias(name, "champion", best)
    leave_evidence(rival, wins)
    if wins:
        client.set_model_version_tag(name, own, registry.JUDGED_TAG, "champion")
    else:
        registry.give_alias(version, "challenger")
