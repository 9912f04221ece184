"""Requests through the stages: take apart, show, search, check, align, restore and assemble.

Each is batched over them all.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..search.engine import SearchConfig
from ..text.content import Content, Mark, text_of
from ..text.directions import Direction
from ..text.glossary import Term
from ..text.inline_tags import parse_tags
from ..text.marked import ATOM
from ..text.numerals import localized
from ..text.passage import Passage, Slot, take_apart
from ..text.tokenizer import Tokenizer
from .assembly import assemble, content_of, links_of, own_boundaries
from .bare import best_combinations
from .context import Backend, Route
from .draft import DraftTranslation
from .requests import (
    Copied,
    CutShort,
    InflectedTerm,
    InsertedTerm,
    LeftOut,
    ModelFault,
    Notice,
    Request,
    Result,
    TranslatedInParts,
    UnlikelyTerm,
    UnusedTerm,
)
from .searching import fitted, search_all
from .sentence import Sentence
from .sentence_search import SentenceSearch, align_all


class Job:
    """A request on its way. `number` seeds its samples."""

    def __init__(self, request: Request, route: Route, number: int, language_tags: frozenset[str]) -> None:
        self.request, self.route, self.number = request, route, number
        self.spellings: dict[Mark, str] = {}
        self.given: Content = (request.content,) if isinstance(request.content, str) else request.content
        content = self.given
        if isinstance(request.content, str) and request.content.strip(" "):
            content, self.spellings = parse_tags(request.content)
        elif isinstance(request.content, str):  # A line of spaces comes back empty.
            content = self.given = ()
        glossaries = [each for each in (request.glossary, route.glossary) if each and request.protect]
        self.passage = take_apart(
            content, route.languages[0], glossaries, request.protect, request.split, language_tags
        )
        self.notices: list[Notice] = [UnusedTerm(term) for term in self.passage.unusable]
        self.searches: list[SentenceSearch] = []
        _localize_lone_numbers(self.passage, route.languages)


def _localize_lone_numbers(passage: Passage, languages: Direction) -> None:
    """No model sees a table cell's 1,250. Where it would be misread, it is replaced as a lone term is."""
    for index, (span, role, _) in enumerate(passage.slots):
        written = span.of(passage.text)
        if role == "number" and not written.isdecimal() and (own := localized(written, written, languages)) != written:
            before = bisect_right(passage.sentences, span.start, key=lambda sentence: sentence.start)
            if not before or not passage.sentences[before - 1].overlaps(span):
                passage.slots[index] = Slot(span, "term", (Term(written, own),))


def translate_jobs(backend: Backend, jobs: Sequence[Job], config: SearchConfig) -> list[Result]:
    _prepare(backend, jobs)
    search_all(backend, [search for job in jobs for search in job.searches], config)
    for job in jobs:
        if cut := [search for search in job.searches if search.parts]:
            job.notices.append(TranslatedInParts(len(cut[0].ids) - 1))
            job.searches = [part for search in job.searches for part in search.parts or [search]]
    _align(backend, jobs)
    return [_result(job, config) for job in jobs]


def _prepare(backend: Backend, jobs: Sequence[Job]) -> None:
    source = backend.tokenizer.source
    shown = [(job, sentence.show(job.route.stand_ins)) for job in jobs for sentence in _sentences(job, source)]
    for (job, each), ids in zip(shown, source.encode([each.text for _, each in shown]), strict=True):
        for part in fitted(backend, SentenceSearch(each, ids, job.route, job.number), job.notices):
            part.index = len(job.searches)
            job.searches.append(part)


def _sentences(job: Job, tokenizer: Tokenizer) -> Iterator[Sentence]:
    """Words in a script that the model never saw are copied."""
    request, route = job.request, job.route
    for span in job.passage.sentences:
        sentence = Sentence(job.passage, span, route.languages, tokenizer, request.protect, route.recase, request.split)
        if request.protect and (unseen := sentence.unseen_words()):
            job.notices += [Copied(run.of(job.passage.text)) for run in unseen if run.end - run.start > 1]
            sentence = sentence.holding(Slot(run, "word") for run in unseen)
            if not sentence.has_words:
                job.notices += [Copied(run.of(job.passage.text)) for run in unseen]
                continue
        yield sentence


def _align(backend: Backend, jobs: Sequence[Job]) -> None:
    """Only where something must be placed, or links are asked for."""
    wanted = []
    for job in jobs:
        for draft in (draft for search in job.searches for draft in search.drafts):
            sentence = draft.shown.sentence
            if job.request.links or sentence.points or own_boundaries(sentence) or draft.needs_alignment:
                wanted.append((draft, job.route))
    align_all(backend, wanted)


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
        for slot in (*draft.left_out, *(each.slot for each in draft.shown.forced)):
            text = f'"{slot.terms[0].wording}"' if slot.terms else slot.span.of(job.passage.text)
            yield LeftOut("an element" if ATOM in text else text)
        if hidden := draft.shown.sentence.hidden:
            yield LeftOut(" ".join(dict.fromkeys(span.of(job.passage.text) for span in sorted(hidden))))
        yield from (UnlikelyTerm(each.slot.terms[0]) for each in draft.shown.unlikely if each in draft.missing)
        inserted = (each.slot for each in draft.missing if each.slot.terms and each not in draft.shown.unlikely)
        yield from (InsertedTerm(slot.terms[0]) for slot in inserted if slot not in draft.left_out)
        yield from (InsertedTerm(each.slot.terms[0]) for each in draft.shown.costly)
        yield from draft.flaws


def _inflected_terms(job: Job, content: Content) -> Iterator[Notice]:
    """A term's own form would be wrong for "dogs", so it is not put in. The model may have used it all the same."""
    translation = text_of(content).lower() if job.passage.inflected else ""
    for written, terms in job.passage.inflected.items():
        if not any(term.wording.lower() in translation for term in terms):
            yield InflectedTerm(terms[0], written)
