"""Whether a new version becomes @champion, when others may be registered or promoted at the same moment.

The registry has no lock. So a version notes its claim, takes the alias, and then looks for other claims that were not
settled when it began. Of two that overlap, the later to take the alias sees the other, and leaves it with the better.
"""

from collections.abc import Callable

from mlflow.entities.model_registry import ModelVersion

from . import history, registry
from .registry import CLAIM_TAG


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
