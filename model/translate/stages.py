"""Requests through the stages: take apart, show, search, align, restore and assemble. Each is batched over them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..search.engine import SearchConfig
from ..text.content import Content, Mark, text_of
from ..text.inline_tags import parse_tags
from ..text.passage import ATOM, take_apart
from .alignment import WordPair, word_weights
from .assembly import assemble, content_of, links_of, own_boundaries
from .bare import best_combinations
from .context import Backend, Route
from .requests import (
    CutShort,
    InflectedTerm,
    LeftOut,
    ModelFault,
    Notice,
    Request,
    Result,
    TranslatedInParts,
    UnusedTerm,
)
from .restoring import DraftTranslation
from .sentence import Sentence, Shown


class Job:
    """A request on its way. `number` seeds its samples."""

    def __init__(self, request: Request, route: Route, number: int) -> None:
        self.request, self.route, self.number = request, route, number
        self.spellings: dict[Mark, str] = {}
        self.given: Content = (request.content,) if isinstance(request.content, str) else request.content
        content = self.given
        if isinstance(request.content, str) and request.content.strip(" "):
            content, self.spellings = parse_tags(request.content)
        elif isinstance(request.content, str):  # A line of spaces comes back empty.
            content = self.given = ()
        glossaries = [each for each in (request.glossary, route.glossary) if each and request.protect]
        self.passage = take_apart(content, route.languages[0], glossaries, request.protect, request.split)
        self.notices: list[Notice] = [UnusedTerm(term) for term in self.passage.unusable]
        self.searches: list[SentenceSearch] = []


@dataclass
class SentenceSearch:
    """Of one sentence."""

    job: Job
    shown: Shown
    ids: list[int]  # Without the language's tag.
    index: int = 0  # Among the job's.
    drafts: list[DraftTranslation] = field(default_factory=list)  # The best first.


def translate_jobs(backend: Backend, jobs: Sequence[Job], config: SearchConfig) -> list[Result]:
    searches = _prepare(backend, jobs)
    _search(backend, searches, config)
    _align(backend, searches)
    return [_result(job, config) for job in jobs]


def _prepare(backend: Backend, jobs: Sequence[Job]) -> list[SentenceSearch]:
    source, max_length = backend.tokenizer.source, backend.engine.max_length
    sentences = [
        (job, Sentence(job.passage, span, job.route.languages, source, job.request.protect, job.route.recase))
        for job in jobs
        for span in job.passage.sentences
    ]
    for whole in _encoded(backend, sentences):
        job, parts = whole.job, [whole]
        if len(whole.ids) > max_length:
            job.notices.append(TranslatedInParts(max_length))
            cut = whole.shown.sentence.parts(whole.shown, max_length)
            parts = _encoded(backend, [(job, part) for part in cut])
        for part in parts:
            part.index = len(job.searches)
            job.searches.append(part)
    return [search for job in jobs for search in job.searches]


def _encoded(backend: Backend, sentences: list[tuple[Job, Sentence]], again: bool = False) -> list[SentenceSearch]:
    shown = [sentence.show(job.route.stand_ins, again) for job, sentence in sentences]
    encoded = backend.tokenizer.source.encode([each.text for each in shown])
    return [SentenceSearch(job, each, ids) for (job, _), each, ids in zip(sentences, shown, encoded, strict=True)]


def _search(backend: Backend, searches: list[SentenceSearch], config: SearchConfig) -> None:
    """For a term or a stand-in, the whole beam is looked through. Damaged protected text earns one more search."""
    whole_beam = config if config.sampling else replace(config, n_best=config.beam)
    _draft(backend, [each for each in searches if not _needs_whole_beam(each)], config)
    _draft(backend, [each for each in searches if _needs_whole_beam(each)], whole_beam)
    failed = [each for each in searches if _has_damage(each) and not config.sampling]
    again = _encoded(backend, [(each.job, each.shown.sentence) for each in failed], again=True)
    _draft(backend, again, whole_beam)
    for search, other in zip(failed, again, strict=True):
        if not other.drafts[0].fault:
            search.drafts = min(search.drafts, other.drafts, key=lambda drafts: drafts[0].faults)
    for search in searches:
        del search.drafts[config.n_best :]


def _needs_whole_beam(search: SentenceSearch) -> bool:
    """A number does not: most models copy it, and much clean text has one."""
    return any(each.is_stand_in or each.slot.terms for each in search.shown.expected)


def _has_damage(search: SentenceSearch) -> bool:
    """A lost digit was spelled out, as "four", which leaves the sentence sound."""
    if not search.shown.expected:
        return False
    best = search.drafts[0]
    lost = (
        each.is_stand_in or (each.slot.role in ("number", "name") and len(each.forms[0]) > 1) for each in best.missing
    )
    return best.repeats_a_number or any(lost)


def _draft(backend: Backend, searches: list[SentenceSearch], config: SearchConfig) -> None:
    sources = [each.job.route.tag + each.ids for each in searches]
    keys = [(each.job.number, each.index) for each in searches]
    for search, hypotheses in zip(searches, backend.search(sources, keys, config), strict=True):
        search.drafts = [
            DraftTranslation(
                search.shown,
                backend.tokenizer.decode(each.ids),
                each.score,
                each.capped,
                each.fault,
                config.log_probability(each),
            )
            for each in hypotheses
        ]
        if search.shown.expected and not config.sampling:
            search.drafts.sort(key=lambda draft: draft.faults)


def _align(backend: Backend, searches: list[SentenceSearch]) -> None:
    """Only where something must be placed, or links are asked for."""
    drafts, pairs = [], []
    for search in searches:
        sentence = search.shown.sentence
        is_wanted = search.job.request.links or sentence.points or own_boundaries(sentence)
        for draft in search.drafts:
            if is_wanted or draft.needs_alignment:
                drafts.append(draft)
                pairs.append(WordPair(draft.shown.aligned_words[0], draft.words, search.job.route.tag))
    for draft, weights in zip(drafts, word_weights(backend, pairs), strict=True):
        draft.weights = np.add.reduceat(weights, draft.shown.aligned_words[1], axis=1).clip(max=1)


def _result(job: Job, config: SearchConfig) -> Result:
    best, *others = (
        _assembled(job, drafts, score)
        for drafts, score in best_combinations([search.drafts for search in job.searches], config)
    )
    return replace(best, alternatives=tuple(others)) if others else best


def _assembled(job: Job, drafts: list[DraftTranslation], score: float) -> Result:
    passage, wants_links = job.passage, job.request.links
    pieces = list(assemble(passage, drafts, wants_links))
    is_copy = not drafts and not any(slot.terms for slot in passage.slots) and not passage.language_code
    content = tuple(filter(None, job.given)) if is_copy else content_of(pieces, job.spellings)
    links = links_of(pieces, passage, job.request.text, job.spellings) if wants_links else ()
    notices = [*job.notices, *_notices(job, drafts), *_inflected_terms(job, content)]
    log_probability = sum(draft.log_probability for draft in drafts)
    return Result(content, score, links, tuple(dict.fromkeys(notices)), log_probability=log_probability)


def _notices(job: Job, drafts: list[DraftTranslation]) -> Iterator[Notice]:
    for draft in drafts:
        if draft.capped:
            yield CutShort()
        if draft.fault:
            yield ModelFault(draft.fault)
        for slot in draft.left_out:
            text = f'"{slot.terms[0].wording}"' if slot.terms else slot.span.of(job.passage.text)
            yield LeftOut("an element" if ATOM in text else text)


def _inflected_terms(job: Job, content: Content) -> Iterator[Notice]:
    """A term's own form would be wrong for "dogs", so it is not put in. The model may have used it all the same."""
    translation = text_of(content).lower() if job.passage.inflected else ""
    for written, terms in job.passage.inflected.items():
        if not any(term.wording.lower() in translation for term in terms):
            yield InflectedTerm(terms[0], written)
