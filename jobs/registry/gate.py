"""Whether a challenger replaces the champion, given how the two score on each set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..metrics.comparison import SIGNIFICANT

FEWEST_CHANGED = 6  # Five sentences all go one way by chance 6% of the time, whatever a bootstrap of them says.
NAMED_FALLS = 3


@dataclass(frozen=True)
class SetResult:
    """Each pair is the champion's, and then the challenger's."""

    name: str
    version: int  # Whose run had the set.
    sentences: int  # Those that count: neither model was trained on them.
    trained_on: int  # The others.
    changed: int = 0  # Sentences that the two translate differently.
    bleu: tuple[float, float] = (0.0, 0.0)
    chrf: tuple[float, float] = (0.0, 0.0)
    copy_bleu: float = 0.0
    p_value: float = 1.0  # Of the difference in BLEU.
    directions: dict[str, dict[str, Any]] | None = None  # What `raymt compare --json` gives for each.

    @property
    def is_higher(self) -> bool:
        return self.bleu[1] > self.bleu[0]

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANT and self.changed >= FEWEST_CHANGED

    @property
    def title(self) -> str:
        return f"{self.name} of version {self.version}"

    def falls(self) -> list[str]:
        """A direction that is clearly worse counts, even where the others make up for it."""
        if self.is_significant and not self.is_higher:
            return [_fall(self.title, *self.bleu, self.p_value)]
        directions, falls = self.directions or {}, []
        for name, compared in directions.items():
            before, after = (compared["bleu"][side]["score"] for side in "ab")
            p_value = compared["bleu"]["p_value"]
            is_clear = p_value < SIGNIFICANT / len(directions) and len(compared["examples"]) >= FEWEST_CHANGED
            if is_clear and after < before:
                falls.append(_fall(f"{self.title}, {name},", before, after, p_value))
        return falls


class Verdict(NamedTuple):
    won: bool
    reason: str


def _fall(title: str, before: float, after: float, p_value: float) -> str:
    return f"on {title} from {before:.2f} to {after:.2f} (p = {p_value:.3f})"


def decide(rule: str, results: Sequence[SetResult], has_champions_sets: bool) -> Verdict:
    """`rule` is register.promote. The first of the `results` is on the challenger's own validation set."""
    valid = results[0]
    if rule == "safe" and (falls := [fall for each in results for fall in each.falls()]):
        more = f", and on {len(falls) - NAMED_FALLS} more" if len(falls) > NAMED_FALLS else ""
        return Verdict(False, f"its BLEU fell {', and '.join(falls[:NAMED_FALLS])}{more}")
    if not valid.sentences:
        return Verdict(False, "the champion was trained on its whole validation set, so nothing shows which is better")
    if not valid.is_higher:
        return Verdict(False, "its BLEU is no higher")
    if rule == "never":
        return Verdict(False, "its BLEU is higher, but register.promote is never")
    if not valid.is_significant:
        doubt = "on too few sentences to be sure" if valid.p_value < SIGNIFICANT else "not significantly"
        won = rule == "better"
        return Verdict(won, f"its BLEU is higher, {'though' if won else 'but'} {doubt}")
    if rule != "safe":
        return Verdict(True, "its BLEU is significantly higher")
    if not has_champions_sets:
        return Verdict(False, "its BLEU is higher, but the champion's own sets, where it may be worse, are lost")
    return Verdict(True, "its BLEU is significantly higher, and not clearly lower on any other set")
