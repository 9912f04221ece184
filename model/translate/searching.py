"""A sentence's searches. A hypothesis that passes the check is left alone, and only other sentences cost more.

For those, the whole beam is looked through, or the sentence is searched in parts. Next, what was lost gets a stand-in,
and if the model loses that too, the search is constrained to write it. The terms come last.

A search of a few sentences takes as many steps as one of a full batch. So the first search also gives the rest of its
beam, and the others share a search wherever one need not wait for another's result.
"""

from dataclasses import replace
from typing import NamedTuple

import regex

from ..search.engine import SearchConfig, leaves_untranslated
from ..text.numerals import NUMERAL
from ..text.passage import Slot, SlotRole
from ..text.words import Span
from . import clauses
from .checking import Item
from .context import Backend
from .draft import DraftTranslation
from .requests import Added, Copied, Notice, Repetition, TranslatedInParts, UnusualLength
from .sentence import Expected, Sentence
from .sentence_search import SentenceSearch, draft_all
from .terms import add_terms

SHORTEST_CUT = 16  # Tokens. No model needs a shorter sentence to be cut.
CONSTRAINED_BEAM = 8  # The banks share it. A search that is asked to be narrow gets less.

_SIGNED = regex.compile(
    rf"(?:(?<!\w)[-−+±])?\p{{Sc}}?(?:{NUMERAL.pattern})(?:[-–:/](?:{NUMERAL.pattern}))*+"
    r'(?: ?(?:[%‰℃℉]|°[CF]?|\p{Sc}(?!\d))|"(?<!["“„].+))?'
)


class Trial(NamedTuple):
    search: SentenceSearch
    other: SentenceSearch  # It takes the place of `search` if it has fewer faults.


def fitted(backend: Backend, search: SentenceSearch, notices: list[Notice]) -> list[SentenceSearch]:
    """Its parts, if it is longer than the model can take, or than any that it was trained on."""
    limit, sentence = search.limit(backend), search.shown.sentence
    trained = search.route.trained_length if sentence.protect and sentence.may_split else None
    wanted = min(limit, max(trained or limit, SHORTEST_CUT))
    if len(search.ids) <= wanted:
        return [search]
    tokens = clauses.tokens_before(search.shown)
    long = [word.span for word, a, b in zip(sentence.words, tokens, tokens[1:], strict=False) if b - a > limit]
    if long:
        notices += [Copied(span.of(sentence.passage.text)) for span in long]
        sentence = sentence.holding([Slot(span, "word") for span in long])
        search = search.of(backend, sentence.show(search.route.stand_ins))
    parts = _in_parts(backend, search, wanted, limit)
    if len(parts) != 1 or parts[0].shown.sentence.span != sentence.span:
        notices.append(TranslatedInParts(backend.engine.max_length if wanted == limit else wanted))
    return parts


def _in_parts(backend: Backend, search: SentenceSearch, wanted: int, longest: int) -> list[SentenceSearch]:
    """A part has other stand-ins than the whole, and its language's tag, so it may have to be cut once more."""
    found = []
    for sentence in clauses.cut(search.shown, wanted, longest):
        if sentence.has_words:
            part = search.of(backend, sentence.show(search.route.stand_ins))
            is_long = len(part.ids) > search.limit(backend) and len(sentence.words) > 1
            most = clauses.tokens_before(part.shown)[-1] - 1 if is_long else 0
            found += _in_parts(backend, part, most, most) if most > 0 else [part]
    return found


def search_all(backend: Backend, searches: list[SentenceSearch], config: SearchConfig) -> None:
    """Gives each its n best drafts, or parts that have them."""
    if config.sampling:
        draft_all(backend, searches, config)
        return
    whole_beam = replace(config, n_best=config.beam)
    draft_all(backend, [each for each in searches if not each.shown.expected], replace(config, runners_up=True))
    draft_all(backend, [each for each in searches if each.shown.expected], whole_beam)
    failed = [each for each in searches if each.shown.sentence.protect and each.best.faults]
    failed = [each for each in failed if not leaves_untranslated(each.best.fault)]
    held = _look_further(backend, failed, config)
    _take_with_stand_ins(backend, held, replace(config, runners_up=True))
    failed = [part for each in failed for part in each.parts or [each] if part.best.faults]
    add_terms(backend, [each for each in failed if not each.best.capped], _widened(whole_beam))
    for search in searches:
        for each in search.parts or [search]:
            del each.drafts[config.n_best :]


def _look_further(backend: Backend, failed: list[SentenceSearch], config: SearchConfig) -> list[Trial]:
    """In the whole beam, and in the parts of a sentence whose translation broke off or ran on.

    Returns the searches with stand-ins for what is still lost.
    """
    whole_beam = replace(config, n_best=config.beam)
    settled, unsettled = list[SentenceSearch](), list[SentenceSearch]()
    wider, cut = list[Trial](), list[tuple[SentenceSearch, list[SentenceSearch]]]()
    for search in failed:
        has_whole_beam = search.shown.expected or max(config.n_best, len(search.drafts)) >= config.beam
        is_narrow = not has_whole_beam and not search.best.capped
        parts = _halves(backend, search) if _has_lost_its_way(search.best) else []
        if is_narrow:
            wider.append(Trial(search, replace(search)))
        if parts:
            cut.append((search, parts))
        (unsettled if parts or is_narrow else settled).append(search)
    held = _with_stand_ins(backend, settled)
    others = [trial.other for trial in (*wider, *held)]
    draft_all(backend, [*others, *(part for _, parts in cut for part in parts)], whole_beam)
    for search, other in wider:
        _take_if_better(search, other)
    for search, parts in cut:
        are_sound = not any(part.best.fault or _has_lost_its_way(part.best) for part in parts)
        if are_sound and _has_lost_its_way(search.best):
            search.parts = parts
    late = _with_stand_ins(backend, [part for each in unsettled for part in each.parts or [each] if part.best.faults])
    draft_all(backend, [trial.other for trial in late], whole_beam)
    return held + late


def _has_lost_its_way(draft: DraftTranslation) -> bool:
    return draft.capped or any(isinstance(flaw, UnusualLength | Repetition) for flaw in draft.verdict.flaws)


def _halves(backend: Backend, search: SentenceSearch) -> list[SentenceSearch]:
    """In a short sentence, the beam is cure enough for a repetition."""
    size, best = len(search.ids), search.best
    is_whole = not best.capped and not any(isinstance(flaw, UnusualLength) for flaw in best.verdict.flaws)
    if size <= (2 * SHORTEST_CUT if is_whole else SHORTEST_CUT // 2) or not search.shown.sentence.may_split:
        return []
    parts = _in_parts(backend, search, 2 * size // 3, max(SHORTEST_CUT, 2 * size // 3))
    return parts if len(parts) > 1 else []


def _take_if_better(search: SentenceSearch, other: SentenceSearch) -> None:
    if other.best.faults < search.best.faults and not leaves_untranslated(other.best.fault):
        search.shown, search.ids, search.drafts = other.shown, other.ids, other.drafts


def _with_stand_ins(backend: Backend, failed: list[SentenceSearch]) -> list[Trial]:
    """For those that have lost something."""
    trials = []
    for search in failed:
        sentence = _holding_lost(search.best)
        if sentence is not search.shown.sentence or any(each.is_stand_in for each in search.best.missing):
            other = search.of(backend, sentence.show(search.route.stand_ins, unlike=search.best.text))
            if len(other.ids) <= other.limit(backend) and sentence.has_words:
                trials.append(Trial(search, other))
    return trials


def _take_with_stand_ins(backend: Backend, trials: list[Trial], config: SearchConfig) -> None:
    """A number is never put back, so a translation that lacks a number's stand-in is of no use."""
    lacking = [other for _, other in trials if _lost_numbers(other.best)]
    for other in lacking:
        other.shown.forced = _lost_numbers(other.best)
    wanted = ([each for each in other.shown.expected if each.slot.role in ("number", "name")] for other in lacking)
    constraints = [other.constraints(backend, own) for other, own in zip(lacking, wanted, strict=True)]
    draft_all(backend, lacking, _widened(config), constraints)
    for search, other in trials:
        other.drafts = [draft for draft in other.drafts if not _lost_numbers(draft)]
        if other.drafts:
            _take_if_better(search, other)


def _lost_numbers(draft: DraftTranslation) -> list[Expected]:
    return [each for each in draft.missing if each.slot.role in ("number", "name")]


def _widened(config: SearchConfig) -> SearchConfig:
    return replace(config, beam=max(config.beam, min(4 * config.beam, CONSTRAINED_BEAM)))


def _holding_lost(draft: DraftTranslation) -> Sentence:
    """A number is held with its signs. Other signs are hidden, and come back between their neighbours' translations."""
    shown, verdict = draft.shown, draft.verdict
    sentence, items = shown.sentence, list(verdict.lost)
    if any(isinstance(flaw, Added) for flaw in verdict.flaws):
        items += [item for item in verdict.given if item.kind == "numbers"]
    if any(item.kind == "symbols" for item in items):  # A bracket's partner goes with it.
        items += [item for item in verdict.given if regex.match(r"[\p{Ps}\p{Pe}]", item.text)]
    numbers = [Span(*match.span()) for match in _SIGNED.finditer(shown.without_tag)] if items else []
    held, hidden = dict[Span, SlotRole](), set[Span]()
    for item in items:
        number = next((span for span in numbers if span.overlaps(item.span) and item.kind != "placeholders"), None)
        span = (number and shown.free_span(number)) or shown.free_span(item.span, item.kind == "placeholders")
        if span and item.kind == "symbols" and not number and not item.text.isalnum():
            hidden.add(span)
        elif span:
            held[span] = "number" if number else _role(item)
    return sentence.holding([Slot(*each) for each in held.items()], hidden) if held or hidden else sentence


def _role(item: Item) -> SlotRole:
    return "name" if any(map(str.isdigit, item.text)) else "word"
