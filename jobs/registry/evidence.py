"""What a contest found, left on the version: in its description and tags, and in full as a file of its run."""

import json
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from mlflow.entities.model_registry import ModelVersion

from . import registry
from .markdown import DESCRIPTION_CHARACTERS, code, fitted

TAG = "raymt.contest."
HEADING = "### Contest"
MOST_CHARACTERS, SHOWN_DIFFERENCES, SHOWN_SENTENCES, SHOWN_TEXT = 3300, 10, 3, 130

Settings = dict[str, str]


@dataclass(frozen=True)
class Evidence:
    """Each pair is the rival's, and then this version's."""

    rival: int
    rule: str  # The recipe's register.promote.
    won: bool
    reason: str
    sentences: int
    bleu: tuple[float, float]
    chrf: tuple[float, float]
    p_value: float  # Of the difference in BLEU.
    signature: str
    differences: dict[str, tuple[str | None, str | None]]
    changed_most: list[dict[str, Any]]  # As `raymt compare --json` has its examples; a is the rival.
    directions: dict[str, dict[str, Any]]  # What `raymt compare --json` gives for each.


class _Row(NamedTuple):
    title: str
    rival: float
    own: float


def differences(rival: Settings, own: Settings) -> dict[str, tuple[str | None, str | None]]:
    keys = dict.fromkeys([*own, *rival])
    return {key: (rival.get(key), own.get(key)) for key in keys if rival.get(key) != own.get(key)}


def attach(version: ModelVersion, card: list[str], evidence: Evidence) -> None:
    """Safe to repeat."""
    client, file = registry.open_client(), f"contests/version-{version.version}.json"
    client.log_text(str(version.run_id), json.dumps(asdict(evidence), indent=1, ensure_ascii=False), file)
    section = fitted(_section(evidence, file), MOST_CHARACTERS)
    description = f"{fitted(card, DESCRIPTION_CHARACTERS - len(section) - 2)}\n\n{section}"
    client.update_model_version(version.name, version.version, description)
    tags = {
        "result": "won" if evidence.won else "lost",
        "rival": evidence.rival,
        "bleu": f"{evidence.bleu[1]:.2f}",
        "rival_bleu": f"{evidence.bleu[0]:.2f}",
        "p_value": f"{evidence.p_value:.3f}",
        "sentences": evidence.sentences,
    }
    for key, value in tags.items():
        client.set_model_version_tag(version.name, version.version, TAG + key, str(value))


def _section(evidence: Evidence, file: str) -> list[str]:
    """The most important first, since the end may not fit."""
    rival, changed = f"Version {evidence.rival}", evidence.differences
    rows = [_Row("BLEU", *evidence.bleu), _Row("chrF", *evidence.chrf)]
    if len(evidence.directions) > 1:
        for name, each in list(evidence.directions.items())[:12]:
            rows.append(_Row(f"BLEU, {code(name, 30)}", each["bleu"]["a"]["score"], each["bleu"]["b"]["score"]))
    lines = [
        f"{HEADING} with version {evidence.rival}\n",
        f"**{'Became' if evidence.won else 'Did not become'} the champion**: {evidence.reason}."
        f" Both translated the same {evidence.sentences:,} validation sentences with the same search."
        f" A paired bootstrap of BLEU gives p = {evidence.p_value:.3f}. The run's {code(file)} has everything.\n",
        f"| Score | {rival} | This version | Change |\n| --- | --- | --- | --- |",
        *(f"| {row.title} | {row.rival:.2f} | {row.own:.2f} | {row.own - row.rival:+.2f} |" for row in rows),
        "\n**What differs in recipe and data**" + ("\n" if changed else ": nothing."),
    ]
    for key, values in list(changed.items())[:SHOWN_DIFFERENCES]:
        before, after = ("not set" if value is None else code(value, 40) for value in values)
        lines.append(f"- {code(key, 60)}: {before} → {after}")
    if len(changed) > SHOWN_DIFFERENCES:
        lines.append(f"- and {len(changed) - SHOWN_DIFFERENCES} more")
    lines.append("\n**Sentences that changed most**" + ("\n" if evidence.changed_most else ": none changed."))
    for example in evidence.changed_most[:SHOWN_SENTENCES]:
        sides = {"Reference": example["reference"], rival: example["a"], "This version": example["b"]}
        lines.append(
            f"- {code(example['source'], SHOWN_TEXT)}, chrF {example['chrf_gain']:+.0f}"
            + "".join(f"\n    - {title}: {code(text, SHOWN_TEXT)}" for title, text in sides.items())
        )
    return lines
