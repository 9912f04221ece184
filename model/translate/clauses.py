"""Cutting a sentence into parts that a model can translate, between clauses where it has any."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from ..text.locales import conjunctions
from ..text.words import Span, is_unspaced, piece_spans
from .sentence import Sentence, Shown

# How good a place to cut is, by the mark before it. A conjunction after it adds 1.
STRENGTHS = {**dict.fromkeys(";:–—；：؛.!?。！？", 3), **dict.fromkeys(",，、،", 2)}
OFF_CENTRE = 4  # What a cut at the very edge would lose.
SMALLEST_SHARE, FEWEST_TOKENS = 0.15, 4  # Of a clause.


def tokens_before(shown: Shown) -> list[int]:
    """For each word, and for the end."""
    tokenizer, (text, spans) = shown.sentence.tokenizer, shown.words
    start = spans[0].start  # After the language's tag.
    [ids] = tokenizer.encode([text[start:]])
    pieces = sorted(start + piece.start for piece in piece_spans(text[start:], tokenizer.pieces(ids)))
    return [*(bisect_left(pieces, span.start) for span in spans), len(ids)]


def cut(shown: Shown, wanted: int, longest: int) -> list[Sentence]:
    """Parts of over `wanted` tokens are cut between clauses, and those of over `longest` between any words."""
    sentence, tokens = shown.sentence, tokens_before(shown)
    words, joining = sentence.words, conjunctions(sentence.languages[0])

    def strength(at: int) -> int:
        """Below 0 where the words have no space between them."""
        mark, form = sentence.forms[at - 1], sentence.forms[at]
        if not form[0].isalnum() and not words[at].gap:
            return -OFF_CENTRE * 2
        if not words[at].gap and not is_unspaced(mark + form):
            return -OFF_CENTRE
        return STRENGTHS.get(mark, 0) + (form.lower() in joining)

    def parts(first: int, last: int) -> Iterator[Span]:
        size = tokens[last] - tokens[first]
        places = range(first + 1, last) if size > wanted else range(0)
        smaller = {at: min(tokens[at] - tokens[first], tokens[last] - tokens[at]) for at in places}
        inner = [at for at in places if smaller[at] >= SMALLEST_SHARE * size]
        choices = [at for at in inner if strengths[at] > 0 and smaller[at] >= FEWEST_TOKENS]
        if not choices and size > longest:
            choices = inner or list(places)
        if not choices:
            yield Span(words[first].span.start, words[last - 1].span.end)
            return
        middle = max(choices, key=lambda at: strengths[at] + OFF_CENTRE * 2 * smaller[at] / size)
        yield from parts(first, middle)
        yield from parts(middle, last)

    strengths = [0, *map(strength, range(1, len(words)))]
    return [replace(sentence, span=span, whole=sentence.whole or sentence.span) for span in parts(0, len(words))]
