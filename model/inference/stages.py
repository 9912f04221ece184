"""Requests through the stages: take apart, show, search, align, restore and assemble. Each is batched over them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ..text.content import Content, Mark
from ..text.inline_tags import parse_tags
from ..text.passage import ATOM, take_apart
from .alignment import WordPair, word_weights
from .assembly import assemble, content_of, links_of, own_boundaries
from .combinations import best_combinations
from .notices import CutShort, LeftOut, Notice, TranslatedInParts, UnusedTerm
from .requests import Request, Result
from .restoring import Draft
from .search import SearchConfig
from .sentence import Sentence, Shown

if TYPE_CHECKING:
    from .text_translator import TextTranslator

ATTEMPTS = 3  # Searches for a sentence whose protected text the model keeps losing.


class Job:
    """A request on its way. `translator` has its direction, and `number` seeds its samples."""

    def __init__(self, request: Request, translator: "TextTranslator", number: int) -> None:
        self.request, self.translator, self.number = request, translator, number
        self.spellings: dict[Mark, str] = {}
        self.given: Content = (request.content,) if isinstance(request.content, str) else request.content
        content = self.given
        if isinstance(request.content, str) and request.content.strip(" "):
            content, self.spellings = parse_tags(request.content)
        elif isinstance(request.content, str):  # A line of spaces comes back empty.
            content = self.given = ()
        own = translator.glossaries.get(translator.languages)
        glossaries = [each for each in (request.glossary, own) if each and request.protect]
        self.passage = take_apart(content, translator.languages[0], glossaries, request.protect, request.split)
        self.notices: list[Notice] = [UnusedTerm(term) for term in self.passage.unusable]
        self.searches: list[Search] = []


@dataclass
class Search:
    """Of one sentence."""

    job: Job
    shown: Shown
    ids: list[int]  # Without the language's tag.
    index: int = 0  # Among the job's.
    drafts: list[Draft] = field(default_factory=list)  # The best first.


def translate_jobs(
    translator: "TextTranslator", jobs: Sequence[Job], config: SearchConfig, batch_tokens: int
) -> list[Result]:
    searches = _prepare(translator, jobs)
    _search(translator, searches, config, batch_tokens)
    _align(translator, searches, batch_tokens)
    return [_result(job, config) for job in jobs]


def _prepare(translator: "TextTranslator", jobs: Sequence[Job]) -> list[Search]:
    source = translator.tokenizer.source
    sentences = [
        (job, Sentence(job.passage, span, job.translator.languages, source, job.request.protect))
        for job in jobs
        for span in job.passage.sentences
    ]
    for whole in _encoded(translator, sentences):
        job, parts = whole.job, [whole]
        if len(whole.ids) > translator.max_length:
            job.notices.append(TranslatedInParts(translator.max_length))
            cut = whole.shown.sentence.parts(whole.shown, translator.max_length)
            parts = _encoded(translator, [(job, part) for part in cut])
        for part in parts:
            part.index = len(job.searches)
            job.searches.append(part)
    return [search for job in jobs for search in job.searches]


def _encoded(translator: "TextTranslator", sentences: list[tuple[Job, Sentence]], attempt: int = 0) -> list[Search]:
    shown = [sentence.show(job.translator.stand_ins, attempt) for job, sentence in sentences]
    encoded = translator.tokenizer.source.encode([each.text for each in shown])
    return [Search(job, each, ids) for (job, _), each, ids in zip(sentences, shown, encoded, strict=True)]


def _search(translator: "TextTranslator", searches: list[Search], config: SearchConfig, batch_tokens: int) -> None:
    """Where slots must be filled, the whole beam is looked through, and other stand-ins are tried."""
    _draft(translator, [each for each in searches if not each.shown.expected], config, batch_tokens)
    pending = [each for each in searches if each.shown.expected]
    whole_beam = config if config.sampling else replace(config, n_best=config.beam)
    _draft(translator, pending, whole_beam, batch_tokens)
    for attempt in range(1, 1 if config.sampling else ATTEMPTS):
        pending = [each for each in pending if _may_do_better(each)]
        again = _encoded(translator, [(each.job, each.shown.sentence) for each in pending], attempt)
        _draft(translator, again, whole_beam, batch_tokens)
        for search, other in zip(pending, again, strict=True):
            search.drafts = min(search.drafts, other.drafts, key=lambda drafts: len(drafts[0].missing))
    for search in searches:
        del search.drafts[config.n_best :]


def _may_do_better(search: Search) -> bool:
    return any(each.slot.role not in ("term", "character") for each in search.drafts[0].missing)


def _draft(translator: "TextTranslator", searches: list[Search], config: SearchConfig, batch_tokens: int) -> None:
    sources = [each.job.translator.tag + each.ids for each in searches]
    keys = [(each.job.number, each.index) for each in searches]
    for search, hypotheses in zip(
        searches, translator.checked_search(sources, keys, config, batch_tokens), strict=True
    ):
        search.drafts = [
            Draft(search.shown, translator.tokenizer.decode(ids), score, capped) for score, ids, capped in hypotheses
        ]
        if search.shown.expected and not config.sampling:
            search.drafts.sort(key=lambda draft: len(draft.missing))


def _align(translator: "TextTranslator", searches: list[Search], batch_tokens: int) -> None:
    """Only where something must be placed, or links are asked for."""
    drafts, pairs = [], []
    for search in searches:
        sentence = search.shown.sentence
        is_wanted = search.job.request.links or sentence.points or own_boundaries(sentence)
        for draft in search.drafts:
            if is_wanted or draft.needs_alignment:
                drafts.append(draft)
                pairs.append(WordPair(draft.shown.words, draft.words, search.job.translator.tag))
    for draft, weights in zip(drafts, word_weights(translator, pairs, batch_tokens), strict=True):
        draft.weights = weights


def _result(job: Job, config: SearchConfig) -> Result:
    best, *others = (
        _assembled(job, drafts, score)
        for drafts, score in best_combinations([search.drafts for search in job.searches], config)
    )
    return replace(best, alternatives=tuple(others)) if others else best


def _assembled(job: Job, drafts: list[Draft], score: float) -> Result:
    passage, wants_links = job.passage, job.request.links
    pieces = list(assemble(passage, drafts, wants_links))
    is_copy = not drafts and not any(slot.terms for slot in passage.slots) and not passage.language_code
    content = tuple(filter(None, job.given)) if is_copy else content_of(pieces, job.spellings)
    links = links_of(pieces, passage, job.request.text, job.spellings) if wants_links else ()
    return Result(content, score, links, tuple(dict.fromkeys([*job.notices, *_notices(job, drafts)])))


def _notices(job: Job, drafts: list[Draft]) -> Iterator[Notice]:
    for draft in drafts:
        if draft.capped:
            yield CutShort()
        for slot in draft.left_out:
            text = f'"{slot.terms[0].wording}"' if slot.terms else slot.span.of(job.passage.text)
            yield LeftOut("an element" if ATOM in text else text)
