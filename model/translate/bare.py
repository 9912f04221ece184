"""The bare model: each sentence of a line goes in as it is, and their n best are joined into those of the line."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, islice
from typing import NamedTuple, Protocol, TypeVar

from ..search.engine import Hypothesis, SearchConfig, leaves_untranslated
from ..text.segmenting import cut_to_length, join_sentences, split_sentences
from ..text.tokenizer import Tokenizer, normalize
from .checking import check
from .context import Backend, Route
from .requests import CutShort, LostPlaceholders, Missing, ModelFault, Notice, Result, TranslatedInParts


class _Scored(Protocol):
    @property
    def score(self) -> float: ...


ScoredOption = TypeVar("ScoredOption", bound=_Scored)


class BareLine:
    """`number` seeds its samples."""

    def __init__(self, backend: Backend, line: str, route: Route, number: int, split: bool) -> None:
        self.backend, self.route, self.number = backend, route, number
        self.text = normalize(line)
        tokenizer, limit = backend.tokenizer.source, max(1, backend.engine.max_length - len(route.tag))
        sentences = [self.text]
        if split:
            sentences = split_sentences(
                self.text, route.languages[0], rejoin=False, language_tags=tokenizer.language_tags
            )
        self.is_cut, self.parts, self.sources = False, list[list[int]](), list[str]()
        for sentence, ids in zip(sentences, tokenizer.encode(sentences), strict=True):
            parts = _cut(sentence, ids, tokenizer, limit)
            self.is_cut |= len(parts) > 1
            self.parts += parts
            texts = [sentence] if len(parts) == 1 else map(tokenizer.decode, parts)
            self.sources += [text.removeprefix(tokenizer.language_tag_of(text)) for text in texts]

    def result(self, found: list[list[Hypothesis]], config: SearchConfig) -> Result:
        combinations = best_combinations(found, config)
        texts = [[self.backend.tokenizer.decode(each.ids) for each in hypotheses] for hypotheses, _ in combinations]
        best, *others = (
            Result(
                (join_sentences(sentences, self.route.languages[1]),),
                score,
                log_probability=sum(map(config.log_probability, hypotheses)),
            )
            for sentences, (hypotheses, score) in zip(texts, combinations, strict=True)
        )
        notices: list[Notice] = [TranslatedInParts(self.backend.engine.max_length)] if self.is_cut else []
        if any(hypotheses[0].capped for hypotheses in found):
            notices.append(CutShort())
        faults = dict.fromkeys(hypotheses[0].fault for hypotheses in found)
        notices += [ModelFault(fault) for fault in faults if fault]
        notices += self._flaws(combinations[0][0], texts[0])
        return replace(best, notices=tuple(dict.fromkeys(notices)), alternatives=tuple(others))

    def _flaws(self, found: list[Hypothesis], texts: list[str]) -> list[Notice]:
        verdicts = [
            check(source, text, self.route.languages)
            for source, text, each in zip(self.sources, texts, found, strict=True)
            if not leaves_untranslated(each.fault)
        ]
        lost = [item.text for each in verdicts for item in each.lost if item.kind in ("placeholders", "tags")]
        named = set(map(Missing, lost))
        flaws: list[Notice] = [flaw for each in verdicts for flaw in each.flaws if flaw not in named]
        return [LostPlaceholders(tuple(dict.fromkeys(lost))), *flaws] if lost else flaws


def translate_bare(backend: Backend, lines: Sequence[BareLine], config: SearchConfig) -> list[Result]:
    sources = [line.route.tag + part for line in lines for part in line.parts]
    keys = [(line.number, index) for line in lines for index in range(len(line.parts))]
    found = iter(backend.search(sources, keys, config))
    return [line.result(list(islice(found, len(line.parts))), config) for line in lines]


def _cut(sentence: str, ids: list[int], tokenizer: Tokenizer, max_length: int) -> list[list[int]]:
    """Each part begins with the sentence's language tag, if it has one."""
    tag: list[int] = []
    if len(ids) > max_length and (code := tokenizer.language_tag_of(sentence)):
        [tag] = tokenizer.encode([code])
    if ids[: len(tag)] != tag or len(tag) >= max_length:
        tag = []
    return [tag + part for part in cut_to_length(ids[len(tag) :], max_length - len(tag), tokenizer)]


class _Choice(NamedTuple):
    """An option for each sentence so far. Linked, so that a long line takes linear time."""

    score: float
    rank: float = 0.0  # The score, were each option no better than those before it.
    last: int = 0
    before: "_Choice | None" = None

    def then(self, index: int, option: _Scored, rank: float = 0.0) -> "_Choice":
        return _Choice(self.score + option.score, self.rank + rank, index, self)

    def indices(self) -> list[int]:
        choice, backwards = self, []
        while choice.before is not None:
            backwards.append(choice.last)
            choice = choice.before
        return backwards[::-1]


def best_combinations(
    found: Sequence[Sequence[ScoredOption]], config: SearchConfig
) -> list[tuple[list[ScoredOption], float]]:
    """Each with its summed score, best first; or, of samples, the first with the first and so on.

    A sentence's options keep their order, as the check may have put one with a lower score first.
    """
    if config.n_best == 1:
        return [([options[0] for options in found], sum((options[0].score for options in found), 0.0))]
    choices = [_Choice(0.0)] * (config.n_best if config.sampling else 1)
    for options in found:
        if config.sampling:
            choices = [choice.then(*each) for choice, each in zip(choices, enumerate(options), strict=False)]
        else:
            ranks = list(accumulate((option.score for option in options), min))
            choices = [choice.then(at, option, ranks[at]) for choice in choices for at, option in enumerate(options)]
            choices = sorted(choices, key=lambda choice: -choice.rank)[: config.n_best]
    return [
        ([options[index] for options, index in zip(found, choice.indices(), strict=True)], choice.score)
        for choice in choices
    ]
