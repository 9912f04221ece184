"""A passage's translation, put together from its translated sentences and all that is copied around them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import regex

from ..text.casing import Casing, in_capitals
from ..text.content import Close, Content, Mark, Open, text_of
from ..text.invisible import without_invisible
from ..text.mnemonics import Mnemonic, with_mnemonic
from ..text.passage import Boundary, Passage
from ..text.segmenting import sentence_gap
from ..text.words import SPACED_WORD, Span, has_letters, is_spaced_letter
from .alignment import linked_words
from .draft import DraftTranslation
from .projection import ProjectedItem, project
from .requests import Link
from .restoring import TargetWord, restore
from .sentence import Sentence


class Piece(NamedTuple):
    value: str | Mark
    origins: Sequence[Span] = ()  # What it translates, in the passage.
    is_translated: bool = False  # Otherwise it is copied.


SPACE = Piece(" ")
_MORE_ON_LINE = regex.compile(r"[ \t]*+\S")


def own_boundaries(sentence: Sentence) -> range:
    """Of the passage's, those to project. An element around the whole sentence simply stays around it."""
    boundaries, (start, end) = sentence.passage.boundaries, sentence.span
    if not boundaries:
        return range(0)
    outer, first, last, beyond = (
        search(boundaries, offset, key=lambda boundary: boundary.offset)
        for offset in (start, end)
        for search in (bisect_left, bisect_right)
    )
    inner = {boundary.mark.key for boundary in boundaries[first:last]}
    opened = (at for at in range(outer, first) if boundaries[at].mark.key in inner)
    closed = (at + 1 for at in range(last, beyond) if boundaries[at].mark.key in inner)
    return range(min(opened, default=first), max(closed, default=last))


def assemble(passage: Passage, drafts: Sequence[DraftTranslation], links: bool) -> Iterator[Piece]:
    pieces = _unfolded(_joined(passage, drafts, links), passage)
    return _with_mnemonic(list(pieces), passage.mnemonic) if passage.mnemonic else pieces


def _unfolded(pieces: Iterable[Piece], passage: Passage) -> Iterator[Piece]:
    """Each mark that was made in taking the passage apart becomes what it stands for."""
    for piece in pieces:
        if isinstance(piece.value, str) or piece.value not in passage.spellings:
            yield piece
        else:
            yield from _unfolded((Piece(part, piece.origins) for part in passage.spellings[piece.value]), passage)


def _with_mnemonic(pieces: list[Piece], mnemonic: Mnemonic) -> Iterator[Piece]:
    """It goes into a translated word, since it would break a placeholder."""
    texts = {index: str(piece.value) for index, piece in enumerate(pieces) if piece.is_translated}
    texts = texts or {len(pieces): ""}
    marked = dict(zip(texts, with_mnemonic(list(texts.values()), mnemonic), strict=True))
    for index, piece in enumerate([*pieces, Piece("")]):
        yield piece._replace(value=marked.get(index, piece.value))


def _joined(passage: Passage, drafts: Sequence[DraftTranslation], links: bool) -> Iterator[Piece]:
    done, next_boundary, previous = len(passage.language_code), 0, None
    if passage.language_code and passage.text[done : done + 1] == " ":
        done += 1
    for draft in drafts:
        sentence = draft.shown.sentence
        own, between = own_boundaries(sentence), Span(done, sentence.span.start)
        if passage.boundaries or previous or between.start < between.end:
            pieces = _copied_around(passage, between, passage.boundaries[next_boundary : own.start])
            yield from _between_sentences(pieces, between.of(passage.text), sentence) if previous else pieces
        translation = _sentence(draft, passage.boundaries[own.start : own.stop], links)
        yield from _without_full_stop(list(translation)) if _goes_on(sentence) else translation
        done, next_boundary, previous = sentence.span.end, own.stop, sentence
    if passage.boundaries or done < len(passage.text):
        yield from _copied_around(passage, Span(done, len(passage.text)), passage.boundaries[next_boundary:])


def _goes_on(sentence: Sentence) -> bool:
    """Whether it has no punctuation of its own at its end, and something follows on its line: `::`, `…`, `]`, `♪`."""
    text, end = sentence.passage.text, sentence.span.end
    return sentence.masked[-1].isalnum() and bool(_MORE_ON_LINE.match(text, end))


def _without_full_stop(pieces: list[Piece]) -> list[Piece]:
    """Models that have seen only whole sentences end everything with one."""
    last = max((index for index, piece in enumerate(pieces) if isinstance(piece.value, str)), default=None)
    if last is not None and pieces[last].is_translated:
        pieces[last] = pieces[last]._replace(value=str(pieces[last].value).rstrip(".。"))
    return pieces


def _between_sentences(pieces: Iterator[Piece], text: str, sentence: Sentence) -> Iterable[Piece]:
    """Chinese has no space there, and English needs one."""
    gap = sentence_gap(sentence.languages[1])
    if not text and gap:
        return _spaces_outside([SPACE, *pieces])
    return pieces if gap or text != " " else (piece for piece in pieces if piece.value != " ")


def _copied(passage: Passage, span: Span) -> Iterator[Piece]:
    """With its atoms, and word by word for the links."""
    done = span.start
    for word in SPACED_WORD.finditer(passage.text, *span):
        yield Piece(passage.text[done : word.start()])
        done = word.start()
        for is_atom, characters in groupby(range(*word.span()), passage.atoms.__contains__):
            offsets = list(characters)
            run = Span(done, done + len(offsets))
            if is_atom:
                yield from (Piece(passage.atoms[at], [run]) for at in offsets)
            else:
                yield Piece(run.of(passage.text), [run])
            done = run.end
    yield Piece(passage.text[done : span.end])


def _copied_around(passage: Passage, span: Span, boundaries: Sequence[Boundary]) -> Iterator[Piece]:
    """What no model translates. A term that stands there alone is replaced."""
    terms = [(slot.span.start, slot) for slot in passage.slots_in(span) if slot.terms]
    done = span.start
    for offset, event in sorted([*boundaries, *terms], key=lambda event: event[0]):
        yield from _copied(passage, Span(done, max(done, offset)))
        done = max(done, offset)
        if isinstance(event, Open | Close):
            yield Piece(event)
            continue
        written, term = event.span.of(passage.text), event.terms[0]
        yield Piece(_cased_like(term.wording, written, term.source), [event.span], is_translated=True)
        yield from (Piece(passage.atoms[at]) for at in range(*event.span) if at in passage.atoms)
        done = event.span.end
    yield from _copied(passage, Span(done, span.end))


def _cased_like(wording: str, written: str, term: str) -> str:
    if written.isupper() and not term.isupper() and len(written) > 1:
        return in_capitals(wording, "und")
    if written[0].isupper() and term[0].islower() and wording.islower():
        return wording[:1].upper() + wording[1:]
    return wording


def _sentence(draft: DraftTranslation, boundaries: Sequence[Boundary], links: bool) -> Iterator[Piece]:
    sentence = draft.shown.sentence
    if not (draft.shown.expected or sentence.points or boundaries or links or sentence.all_caps_words):
        is_all_caps = sentence.casing is Casing.CAPITALS
        yield Piece(in_capitals(draft.text, sentence.languages[1]) if is_all_caps else draft.text, is_translated=True)
        return
    words = restore(draft)
    linked = iter(_origins(words, sentence) if links else [[]] * len(words))
    pending: list[ProjectedItem] = []
    is_first = True
    for item in project(sentence.words, boundaries, sentence.points, words):
        if not isinstance(item, TargetWord):
            pending.append(item)
            continue
        yield from _gap(sentence.passage, pending, item.gap, not is_first, True)
        origins = next(linked)
        yield from _copied(sentence.passage, item.copied) if item.copied else [Piece(item.text, origins, True)]
        pending, is_first = [], False
    yield from _gap(sentence.passage, pending, "", not is_first, False)


def _origins(words: list[TargetWord], sentence: Sentence) -> Iterator[list[Span]]:
    """A punctuation mark that clings to a word is not linked, as it would speak for that word."""
    sources = sentence.words
    for word, linked in zip(words, linked_words([word.weights for word in words]), strict=True):
        own = [sources[index] for index in linked] if word.gap or has_letters(word.text) else []
        yield [span for span, gap, _ in own if gap or has_letters(span.of(sentence.passage.masked))]


def _gap(passage: Passage, items: list[ProjectedItem], gap: str, after_word: bool, before_word: bool) -> list[Piece]:
    """What stands between two words. A point has the spaces that it had in the source."""
    text, pieces, is_break = passage.text, list[Piece](), False
    last = max((index for index, item in enumerate(items) if isinstance(item, Span)), default=-1)
    for index, item in enumerate(items):
        if isinstance(item, Open | Close):
            pieces.append(Piece(item))
        elif isinstance(item, Span):
            before, after = text[item.start - 1 : item.start], text[item.end : item.end + 1]
            if before.isspace() and after_word:
                pieces.append(SPACE)
            pieces += _copied(passage, item)
            needs_space = after.isspace() and (gap or not after_word) and index == last
            if needs_space and before_word:
                pieces.append(SPACE)
            is_break = is_break or (is_spaced_letter(after) and not before.isspace()) or item.of(text).isspace()
            after_word = True
    if gap and not is_break and SPACE not in pieces:
        pieces = [*pieces, Piece(gap)] if last >= 0 else [Piece(gap), *pieces]
    return _spaces_outside(pieces) if items else pieces


def _spaces_outside(pieces: list[Piece]) -> list[Piece]:
    """`a<b> dog </b>runs` becomes `a <b>dog</b> runs`."""
    result: list[Piece] = []
    for piece in (piece for piece in pieces if piece.value):
        at = len(result)
        while at and piece == SPACE and isinstance(result[at - 1].value, Open):
            at -= 1
        if at and isinstance(piece.value, Close) and result[at - 1] == SPACE:
            at -= 1
        result.insert(at, piece)
    return result


def content_of(pieces: Iterable[Piece], spellings: Mapping[Mark, str]) -> Content:
    """A mark that has a spelling becomes text again."""
    values = (
        piece.value if isinstance(piece.value, str) else spellings.get(piece.value, piece.value) for piece in pieces
    )
    content: list[str | Mark] = []
    for is_text, run in groupby(filter(None, values), lambda value: isinstance(value, str)):
        parts = list(run)
        content += ["".join(map(str, parts))] if is_text else parts
    return tuple(content)


def links_of(pieces: Sequence[Piece], passage: Passage, source: str, spellings: Mapping[Mark, str]) -> tuple[Link, ...]:
    """Between the words of `source`, which is the request's text, and those of the result's."""
    whole = list(_unfolded(_as_written(passage), passage))
    cleaned = [without_invisible(word) for word in source.split()]
    has_lost_words = len(text_of(content_of(whole, spellings)).split()) < len(cleaned)
    numbers = [number for number, word in enumerate(cleaned) if word or not has_lost_words]
    word_at: dict[int, int] = {}
    for piece, words in _numbered(whole, spellings):
        if not words or words[0] >= len(numbers):
            continue
        for origin in piece.origins:
            word_at |= dict.fromkeys(range(*origin), numbers[words[0]])
    links = {
        Link(word_at[offset], word)
        for piece, words in _numbered(pieces, spellings)
        for origin in piece.origins
        for offset in range(*origin)
        for word in words
        if offset in word_at
    }
    return tuple(sorted(links))


def _as_written(passage: Passage) -> Iterator[Piece]:
    done = 0
    for offset, mark in passage.boundaries:
        yield from [*_copied(passage, Span(done, offset)), Piece(mark)]
        done = offset
    yield from _copied(passage, Span(done, len(passage.text)))


def _numbered(pieces: Iterable[Piece], spellings: Mapping[Mark, str]) -> Iterator[tuple[Piece, range]]:
    """Each piece with the numbers of the words that it is part of."""
    count, is_in_word = 0, False
    for piece in pieces:
        text = piece.value if isinstance(piece.value, str) else spellings.get(piece.value, "")
        first = count - 1 if is_in_word and text[:1].strip() else count
        count = first + len(text.split())
        is_in_word = bool(text[-1].strip()) if text else is_in_word
        yield piece, range(first, count)
