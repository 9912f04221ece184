"""Terms that the beam lacks. The search is constrained to write each, so that the words around it are the model's.

A word that the model has hardly written costs much, and gets a notice. The model may then inflect the words around it.
If it rewrites them, the term is left to be put in by the word alignment. One that does not fit is only reported.
"""

from dataclasses import replace
from difflib import SequenceMatcher

from ..search.engine import Constraint, SearchConfig
from ..text.tokenizer import Tokenizer
from ..text.words import WORD, Span, piece_spans
from .alignment import ANY_WORD, SAME_WORD
from .context import Backend
from .draft import LONGEST_ENDING, DraftTranslation
from .sentence import Expected
from .sentence_search import SentenceSearch, align_all, draft_all

MOST_SEARCHED = 4  # Of a sentence's missing terms. Each takes a search.
TERM_COST = 12.0  # The log-probability that a term may cost without a notice.
CHANGED_WORDS = 3  # Those that may change with it, such as its article and adjectives.
SURE = 0.8  # The weight of a link between two words.
STEM = 3  # Letters.


def add_terms(backend: Backend, searches: list[SentenceSearch], config: SearchConfig) -> None:
    """One by one, so that it is known what each costs. An engine that cannot constrain leaves them missing."""
    wanted = [(search, [each for each in search.best.missing if each.slot.terms]) for search in searches]
    for turn in range(MOST_SEARCHED):
        trials = [(search, own[turn]) for search, own in wanted if own[turn:] and own[turn] in search.best.missing]
        align_all(backend, [(search.best, search.route) for search, _ in trials])
        others = [replace(search) for search, _ in trials]
        draft_all(backend, others, config, [_constraints(backend.tokenizer, *trial) for trial in trials])
        for (search, term), other in zip(trials, others, strict=True):
            _choose(backend.tokenizer, search, term, other.drafts)


def _constraints(tokenizer: Tokenizer, search: SentenceSearch, term: Expected) -> list[Constraint]:
    """What the best draft has must stay, also in the form that it has there."""
    draft = search.best
    text, spans = draft.words
    found = [search.constraint(tokenizer, term, term.forms)._replace(replaced=_own_tokens(tokenizer, draft, term))]
    for expected, runs in zip(search.shown.expected, draft.found, strict=True):
        if expected not in draft.missing and expected.slot.role != "character":
            written = (text[spans[run[0]].start : spans[run[-1]].end] for run in runs)
            found.append(search.constraint(tokenizer, expected, (*expected.forms, *written)))
    return [constraint for constraint in found if constraint.phrases]


def _own_words(draft: DraftTranslation, term: Expected) -> list[Span]:
    """The model's own translation of the term."""
    text, spans = draft.words
    weights = [0.0] * len(spans) if draft.weights is None else draft.weights[:, term.word].tolist()
    least = max(ANY_WORD, min(SAME_WORD, max(weights, default=0)))
    return [span for span, weight in zip(spans, weights, strict=True) if weight >= least and text[span.start].isalpha()]


def _own_tokens(tokenizer: Tokenizer, draft: DraftTranslation, term: Expected) -> tuple[int, ...]:
    """Those that start its own words, unless it needs them elsewhere in the sentence."""
    own, [ids] = _own_words(draft, term), tokenizer.encode([draft.text])
    starts, others = set[int](), set[int]()
    for token, piece in zip(ids, piece_spans(draft.text, tokenizer.pieces(ids)), strict=True):
        if any(piece.start == span.start for span in own):
            starts.add(token)
        elif not any(piece.overlaps(span) for span in own):
            others.add(token)
    return tuple(sorted(starts - others))


def _choose(tokenizer: Tokenizer, search: SentenceSearch, term: Expected, drafts: list[DraftTranslation]) -> None:
    first = search.best
    having = [draft for draft in drafts if len(draft.missing) < len(first.missing) and not draft.fault]
    cheap = [draft for draft in having if first.log_probability - draft.log_probability <= TERM_COST]
    near = [draft for draft in cheap if draft.faults < first.faults and _is_local(term, first, draft)]
    is_added = bool(near) and len(near[0].words.spans) >= len(first.words.spans) + len(WORD.findall(term.forms[0]))
    if having and (is_added or not near) and _is_other_kind_of_word(tokenizer, term, first, having[0]):
        search.shown.unlikely.append(term)
        return
    if not near:
        near = [draft for draft in having if draft.faults < first.faults and _only_agrees(term, first, draft)]
        search.shown.costly += [term] if near else []
    if near:
        search.drafts = near + [draft for draft in (*having, *search.drafts) if not any(draft is each for each in near)]


def _only_agrees(term: Expected, first: DraftTranslation, forced: DraftTranslation) -> bool:
    """Whether the term took the place of the model's own word, and each other word at most took another form."""
    own = [first.words.spans.index(span) for span in _own_words(first, term)]
    runs = forced.found[forced.shown.expected.index(term)]
    run = next((run for run in runs if own and run.start == own[0]), None)
    if run is None or len(own) != own[-1] - own[0] + 1:
        return False
    before, after = ([span.of(draft.text) for span in draft.words.spans] for draft in (first, forced))
    del before[own[0] : own[-1] + 1], after[run.start : run.stop]
    return len(before) == len(after) and all(map(_is_form_of, before, after))


def _is_form_of(word: str, other: str) -> bool:
    """As "großer" is of "große", and "der" of "die"."""
    stem = max(1, max(len(word), len(other)) - LONGEST_ENDING)
    return word[:stem] == other[:stem]


def _is_local(term: Expected, first: DraftTranslation, forced: DraftTranslation) -> bool:
    """Whether the term stands where the model's own word stood, and few other words have changed."""
    own = [first.words.spans.index(span) for span in _own_words(first, term)]
    if not own:
        return True
    before, after = ([span.of(draft.text) for span in draft.words.spans] for draft in (first, forced))
    edits = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    changes = [(range(a, b), range(c, d)) for kind, a, b, c, d in edits if kind != "equal"]
    places = [at for run in forced.found[forced.shown.expected.index(term)] for at in run]
    is_in_place = any(set(old) & set(own) and set(new) & set(places) for old, new in changes)
    changed = sum(max(len(old), len(new)) for old, new in changes)
    return is_in_place and changed <= CHANGED_WORDS + max(len(own), len(WORD.findall(term.forms[0])))


def _is_other_kind_of_word(
    tokenizer: Tokenizer, term: Expected, first: DraftTranslation, forced: DraftTranslation
) -> bool:
    """As a noun is for a verb: only the term has a capital, or the model writes its own word beside it all the same."""
    own = [span.of(first.text) for span in _own_words(first, term)]
    if len(own) != 1 or not own[0].islower() or first.weights is None or first.weights[:, term.word].max() < SURE:
        return False
    text, spans = forced.words
    runs = forced.found[forced.shown.expected.index(term)]
    beside = (spans[at].of(text) for run in runs for at in (run.start - 1, run.stop) if 0 <= at < len(spans))
    is_noun = term.forms[0].istitle() and term.slot.terms[0].source.islower()
    is_known = len(tokenizer.encode(own)[0]) == 1
    return is_known and (is_noun or any(word[:STEM] == own[0][:STEM] for word in beside))
