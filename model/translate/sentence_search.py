"""One sentence on its way through the model, and the two things that the model does for it: search and align."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ..search.engine import Constraint, Hypothesis, SearchConfig
from ..text.casing import with_initial_capital
from ..text.segmenting import sentence_gap
from ..text.tokenizer import Tokenizer
from .alignment import WordPair, word_weights
from .context import Backend, Route
from .draft import DraftTranslation, tidied
from .sentence import Expected, Shown


@dataclass
class SentenceSearch:
    shown: Shown
    ids: list[int]  # Without the language's tag.
    route: Route
    number: int  # The request's,
    index: int = 0  # and the sentence's in it. They seed its samples.
    drafts: list[DraftTranslation] = field(default_factory=list)  # The best first.
    parts: list["SentenceSearch"] = field(default_factory=list)  # They take its place.

    @property
    def best(self) -> DraftTranslation:
        return self.drafts[0]

    def of(self, backend: Backend, shown: Shown) -> "SentenceSearch":
        """Another search for the same request."""
        [ids] = backend.tokenizer.source.encode([shown.text])
        return SentenceSearch(shown, ids, self.route, self.number, self.index)

    def limit(self, backend: Backend) -> int:
        return max(1, backend.engine.max_length - len(self.route.tag))

    def constraints(self, backend: Backend, wanted: Sequence[Expected]) -> list[Constraint]:
        """Without those that the vocabulary cannot spell."""
        found = (self.constraint(backend.tokenizer, expected, expected.forms) for expected in wanted)
        return [constraint for constraint in found if constraint.phrases]

    def constraint(self, tokenizer: Tokenizer, expected: Expected, forms: Sequence[str]) -> Constraint:
        sentence = self.shown.sentence
        language = sentence.languages[1]
        if expected.slot.terms and not expected.word:
            forms = [*forms, *(with_initial_capital(form, language) for form in forms)]
        is_unspaced = not sentence_gap(language)
        is_joined = is_unspaced or (expected.word > 0 and not sentence.words[expected.word].gap)
        phrases = (tuple(ids) for form in forms for ids in _spellings(tokenizer, form, is_joined))
        writable = (phrase for phrase in phrases if phrase and not set(phrase) & set(tokenizer.never_written))
        may_inflect = not expected.is_stand_in and forms[0].islower()  # After a noun, a model invents compounds.
        return Constraint(tuple(dict.fromkeys(writable)), may_go_on=is_unspaced or may_inflect)


def _spellings(tokenizer: Tokenizer, form: str, is_joined: bool) -> Iterator[list[int]]:
    """After a space, and without one, as after a bracket or in Chinese."""
    spaced, bracket, joined = tokenizer.encode([form, "(", f"({form}"])
    yield spaced
    if is_joined and joined[: len(bracket)] == bracket:
        yield joined[len(bracket) :]


def draft_all(
    backend: Backend,
    searches: list[SentenceSearch],
    config: SearchConfig,
    constraints: Sequence[list[Constraint]] | None = None,
) -> None:
    """If the model's best fails the check, those with the fewest faults come first. Only then are runners-up read."""
    sources = [each.route.tag + each.ids for each in searches]
    keys = [(each.number, each.index) for each in searches]
    for search, hypotheses in zip(searches, backend.search(sources, keys, config, constraints), strict=True):
        drafts = (_draft(backend.tokenizer, search.shown, each, config) for each in hypotheses)
        search.drafts = list(islice(drafts, config.n_best))
        if len(hypotheses) > 1 and not config.sampling and search.shown.sentence.protect and search.best.faults:
            search.drafts = sorted([*search.drafts, *drafts], key=lambda draft: draft.faults)


def _draft(tokenizer: Tokenizer, shown: Shown, found: Hypothesis, config: SearchConfig) -> DraftTranslation:
    text = tidied(tokenizer.decode(found.ids), shown, tokenizer)
    return DraftTranslation(shown, text, found.score, found.capped, found.fault, config.log_probability(found))


def align_all(backend: Backend, drafts: list[tuple[DraftTranslation, Route]]) -> None:
    """Gives each its weights."""
    drafts = [(draft, route) for draft, route in drafts if draft.weights is None]
    pairs = [WordPair(draft.shown.aligned_words[0], draft.words, route.tag) for draft, route in drafts]
    for (draft, _), weights in zip(drafts, word_weights(backend, pairs), strict=True):
        draft.weights = np.add.reduceat(weights, draft.shown.aligned_words[1], axis=1).clip(max=1)
