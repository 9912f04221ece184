"""Word alignments of given pairs of lines, over the words between spaces."""

from collections.abc import Sequence

import regex

from .. import limits
from ..text.casing import Casing, casing_of, usual_form, with_initial_capital
from ..text.invisible import without_invisible
from ..text.tokenizer import Tokenizer, normalize
from ..text.words import WORD, WORD_CHARACTER, Span, Words, has_letters
from .alignment import WordPair, linked_words, word_weights
from .context import Backend, Route
from .requests import Link

CLINGING = {*".,;:!?)]", "'s"}  # Tokenized text has a space before these, which the model never saw there.
PART = regex.compile(rf"'s$|{WORD_CHARACTER}+(?:[-.,'’]{WORD_CHARACTER}+)*|{WORD.pattern}", regex.V1)


def align_lines(
    backend: Backend, route: Route, sources: Sequence[str], targets: Sequence[str], first: int
) -> list[tuple[Link, ...]]:
    tokenizer = backend.tokenizer
    source_language, target_language = route.languages
    lengths = zip(map(len, tokenizer.source.encode(sources)), map(len, tokenizer.encode(targets)), strict=True)
    limits.check_scored(map(max, lengths), "tokens", first)
    read = [_words(line, tokenizer.source, source_language) for line in sources]
    written = [_words(line, tokenizer, target_language) for line in targets]
    pairs = [WordPair(source, target, route.tag) for (source, _), (target, _) in zip(read, written, strict=True)]
    found = []
    for (_, rows), (_, columns), weights in zip(written, read, word_weights(backend, pairs), strict=True):
        linked = (
            (columns[source], row) for row, own in zip(rows, linked_words(weights), strict=True) for source in own
        )
        found.append(tuple(sorted({Link(i, j) for i, j in linked if i is not None and j is not None})))
    return found


def _words(line: str, tokenizer: Tokenizer, language: str) -> tuple[Words, list[int | None]]:
    """The line as the model knows text, its words and punctuation marks, and the spaced word that each speaks for.

    A full stop speaks for none: two words are not linked merely because each ends its sentence.
    """
    casing = casing_of(line, language)
    text, spans, numbers = "", list[Span](), list[int | None]()
    for number, chunk in enumerate(line.split()):
        chunk = normalize(without_invisible(chunk))
        if casing in (Casing.CAPITALS, Casing.TITLE):
            chunk = WORD.sub(lambda word: usual_form(word[0], casing, tokenizer, language), chunk)
            chunk = chunk if number else with_initial_capital(chunk, language)
        text += " " if text and chunk and chunk not in CLINGING and text[-1] not in "([" else ""
        parts = list(PART.finditer(chunk))
        has_word = has_letters(chunk)
        spans += [Span(len(text) + part.start(), len(text) + part.end()) for part in parts]
        numbers += [None if has_word and not has_letters(part[0]) else number for part in parts]
        text += chunk
    return Words(text, spans), numbers
