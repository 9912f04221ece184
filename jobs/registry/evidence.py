"""What a contest found, left on the version: in its description and tags, and in full as a file of its run."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from . import registry
from .gate import SetResult, Verdict
from .markdown import DESCRIPTION_CHARACTERS, code, fitted

TAG = "raymt.contest."
HEADING = "### Contest"
MOST_CHARACTERS, SHOWN_DIFFERENCES, SHOWN_SENTENCES, SHOWN_TEXT = 3600, 10, 3, 130
KEPT_SENTENCES, SHOWN_DIRECTIONS = 20, 12

Settings = dict[str, str]
Differences = dict[str, tuple[str | None, str | None]]


@dataclass(frozen=True)
class Evidence:
    """Each pair is the rival's, and then this version's. The scores are on its validation set."""

    rival: int
    rule: str  # The recipe's register.promote.
    won: bool
    reason: str
    sentences: int
    bleu: tuple[float, float]
    chrf: tuple[float, float]
    p_value: float  # Of the difference in BLEU.
    signature: str
    differences: Differences
    changed_most: list[dict[str, Any]]  # As `raymt compare --json` has its examples; a is the rival.
    directions: dict[str, dict[str, Any]]  # What `raymt compare --json` gives for each.
    sets: list[SetResult]

    @classmethod
    def of(
        cls, rival: int, rule: str, verdict: Verdict, sets: Sequence[SetResult], differences: Differences
    ) -> "Evidence":
        valid, directions = sets[0], sets[0].directions or {}
        examples = [example for each in directions.values() for example in each["examples"]]
        return cls(
            rival,
            rule,
            *verdict,
            valid.sentences,
            valid.bleu,
            valid.chrf,
            valid.p_value,
            signature=" ".join(dict.fromkeys(each["bleu"]["signature"] for each in directions.values())),
            differences=differences,
            changed_most=sorted(examples, key=lambda each: -abs(each["chrf_gain"]))[:KEPT_SENTENCES],
            directions=directions,
            sets=list(sets),
        )


def differences(rival: Settings, own: Settings) -> Differences:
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
    lines = [
        f"{HEADING} with version {evidence.rival}\n",
        f"**{'Became' if evidence.won else 'Did not become'} the champion**: {code(evidence.reason, 600)}."
        " Both translated the same sentences with the same search, and p is from a paired bootstrap of BLEU."
        f" Sentences that either was trained on do not count. The run's {code(file)} has everything.\n",
        f"| Set | Sentences | BLEU, version {evidence.rival} | BLEU, this version | p | chrF | BLEU of copying |"
        "\n| --- | --- | --- | --- | --- | --- | --- |",
        *(row for each in evidence.sets for row in _rows(each)),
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


def _rows(result: SetResult) -> list[str]:
    def row(title: str, *cells: str) -> str:
        return f"| {code(title.replace('|', '/'), 60)} | {' | '.join(cells)} |"

    sentences = f"{result.sentences:,}" + (f" of {result.sentences + result.trained_on:,}" if result.trained_on else "")
    if not result.sentences:
        return [row(result.title, sentences)]
    bleu, chrf = (f"{each:.2f}" for each in result.bleu), "{:.2f} → {:.2f}".format(*result.chrf)
    rows = [row(result.title, sentences, *bleu, f"{result.p_value:.3f}", chrf, f"{result.copy_bleu:.2f}")]
    if len(directions := result.directions or {}) > 1:
        for name, each in list(directions.items())[:SHOWN_DIRECTIONS]:
            scores = (f"{each['bleu'][side]['score']:.2f}" for side in "ab")
            rows.append(row(name, f"{each['sentences']:,}", *scores, f"{each['bleu']['p_value']:.3f}"))
    return rows
