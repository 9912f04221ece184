"""The bare model: each sentence of a line goes in as it is, and their n best are joined into those of the line."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

from ..search.engine import Hypothesis, SearchConfig
from ..text.segmenting import LANGUAGE_CODE, cut_to_length, join_sentences, lost_placeholders, split_sentences
from ..text.tokenizer import Tokenizer, normalize
from .context import Backend, Route
from .requests import CutShort, LostPlaceholders, ModelFault, Notice, Result, TranslatedInParts


class _Scored(Protocol):
    @property
    def score(self) -> float: ...


ScoredOption = TypeVar("ScoredOption", bound=_Scored)


class BareLine:
    """`number` seeds its samples."""

    def __init__(self, backend: Backend, line: str, route: Route, number: int, split: bool) -> None:
        self.backend, self.route, self.number = backend, route, number
        self.text = normalize(line)
        sentences = split_sentences(self.text, route.languages[0], rejoin=False) if split else [self.text]
        tokenizer, max_length = backend.tokenizer.source, backend.engine.max_length
        encoded = list(zip(sentences, tokenizer.encode(sentences), strict=True))
        self.is_cut = any(len(ids) > max_length for _, ids in encoded)
        self.parts = [part for sentence, ids in encoded for part in _cut(sentence, ids, tokenizer, max_length)]

    def result(self, found: list[list[Hypothesis]], config: SearchConfig) -> Result:
        decode, language = self.backend.tokenizer.decode, self.route.languages[1]
        best, *others = (
            Result(
                (join_sentences([decode(each.ids) for each in hypotheses], language),),
                score,
                log_probability=sum(map(config.log_probability, hypotheses)),
            )
            for hypotheses, score in best_combinations(found, config)
        )
        notices: list[Notice] = [TranslatedInParts(self.backend.engine.max_length)] if self.is_cut else []
        if any(hypotheses[0].capped for hypotheses in found):
            notices.append(CutShort())
        faults = dict.fromkeys(hypotheses[0].fault for hypotheses in found)
        notices += [ModelFault(fault) for fault in faults if fault]
        if lost := lost_placeholders(self.text, best.text):
            notices.append(LostPlaceholders(tuple(lost)))
        return replace(best, notices=tuple(notices), alternatives=tuple(others))


def translate_bare(backend: Backend, lines: Sequence[BareLine], config: SearchConfig) -> list[Result]:
    sources = [line.route.tag + part for line in lines for part in line.parts]
    keys = [(line.number, index) for line in lines for index in range(len(line.parts))]
    found = iter(backend.search(sources, keys, config))
    return [line.result(list(islice(found, len(line.parts))), config) for line in lines]


def _cut(sentence: str, ids: list[int], tokenizer: Tokenizer, max_length: int) -> list[list[int]]:
    """Each part begins with the sentence's language tag, if it has one."""
    tag: list[int] = []
    if len(ids) > max_length and (code := LANGUAGE_CODE.match(sentence)):
        [tag] = tokenizer.encode([code[0]])
    if ids[: len(tag)] != tag or len(tag) >= max_length:
        tag = []
    return [tag + part for part in cut_to_length(ids[len(tag) :], max_length - len(tag), tokenizer)]


class _Choice(NamedTuple):
    """An option for each sentence so far. Linked, so that a long line takes linear time."""

    score: float
    last: int = 0
    before: "_Choice | None" = None

    def then(self, index: int, option: _Scored) -> "_Choice":
        return _Choice(self.score + option.score, index, self)

    def indices(self) -> list[int]:
        choice, backwards = self, []
        while choice.before is not None:
            backwards.append(choice.last)
            choice = choice.before
        return backwards[::-1]


def best_combinations(
    found: Sequence[Sequence[ScoredOption]], config: SearchConfig
) -> list[tuple[list[ScoredOption], float]]:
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
