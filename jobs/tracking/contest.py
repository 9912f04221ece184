"""Whether a new version becomes @champion, when others may be registered at the same moment.

The registry has no lock. So a version notes its claim, takes the alias, and then looks for other claims that were not
settled when it began. Of two that overlap, the later to take the alias sees the other, and leaves it with the better.
"""

from collections.abc import Callable

from mlflow.entities.model_registry import ModelVersion

from . import registry

CLAIM_TAG = "raymt.claims"


def contest(version: ModelVersion, bleu: float, bleu_of: Callable[[str], float]) -> None:
    """`bleu_of` scores another version as this one was scored. Of equals, the earlier version wins."""
    name, own, client = version.name, str(version.version), registry.open_client()
    settled = {str(each.version) for each in registry.versions_of(name) if registry.is_judged(each)}
    champion = registry.champion_of(name)
    if champion and champion != own and bleu <= bleu_of(champion):
        registry.give_alias(version, "challenger")
        return
    client.set_model_version_tag(name, own, CLAIM_TAG, "champion")
    client.set_registered_model_alias(name, "champion", own)
    claims = {str(each.version) for each in registry.versions_of(name) if CLAIM_TAG in each.tags}
    scores = {rival: bleu_of(rival) for rival in claims - settled - {own}} | {own: bleu}
    best = max(scores, key=lambda number: (scores[number], -int(number)))
    if best == own:
        client.set_model_version_tag(name, own, registry.JUDGED_TAG, "champion")
    else:
        client.set_registered_model_alias(name, "champion", best)
        registry.give_alias(version, "challenger")
