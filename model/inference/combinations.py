"""The n best translations of a line, from the n best of each of its sentences."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeVar

from .search import SearchConfig


class Scored(Protocol):
    @property
    def score(self) -> float: ...


Option = TypeVar("Option", bound=Scored)


class _Choice(NamedTuple):
    """An option for each sentence so far. Linked, so that a long line takes linear time."""

    score: float
    last: int = 0
    before: "_Choice | None" = None

    def then(self, index: int, option: Scored) -> "_Choice":
        return _Choice(self.score + option.score, index, self)

    def indices(self) -> list[int]:
        choice, backwards = self, []
        while choice.before is not None:
            backwards.append(choice.last)
            choice = choice.before
        return backwards[::-1]


def best_combinations(found: Sequence[Sequence[Option]], config: SearchConfig) -> list[tuple[list[Option], float]]:
    """Each with its summed score, best first; or, of samples, the first with the first and so on."""
    if config.n_best == 1:
        return [([options[0] for options in found], sum((options[0].score for options in found), 0.0))]
    choices = [_Choice(0.0)] * (config.n_best if config.sampling else 1)
    for options in found:
        if config.sampling:
            choices = [choice.then(*each) for choice, each in zip(choices, enumerate(options), strict=False)]
        else:
            choices = [choice.then(*each) for choice in choices for each in enumerate(options)]
            choices = sorted(choices, key=lambda choice: -choice.score)[: config.n_best]
    return [
        ([options[index] for options, index in zip(found, choice.indices(), strict=True)], choice.score)
        for choice in choices
    ]
