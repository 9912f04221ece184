"""Which directions a corpus serves. A pair of sentences is stored once, as it was read, and serves both ways."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from model.errors import UserError
from model.text.directions import Direction, Directions, direction_name, spelled_as
from pipeline.corpus import Corpus
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import StorageError

from .unpacking import collected_notices

log = logging.getLogger("raymt")


def reverse(direction: Direction) -> Direction:
    return direction[1], direction[0]


def pair_of(languages: Direction, directions: Sequence[Direction]) -> Direction:
    """The first direction between those two languages, which stands for both."""
    return next(each for each in directions if each in (languages, reverse(languages)))


def pairs_of(directions: Sequence[Direction]) -> list[Direction]:
    return list(dict.fromkeys(pair_of(each, directions) for each in directions))


def own_spelling(languages: Direction, directions: Sequence[Direction], corpus: str) -> Direction:
    """A corpus's languages as the directions spell them."""
    own = [language for direction in directions for language in direction]
    source, target = (spelled_as(language, own) or language for language in languages)
    if (source, target) not in directions and (target, source) not in directions:
        raise UserError(
            f"The corpus {corpus} is in {' and '.join(languages)}, and the recipe translates only from"
            f" {Directions(tuple(directions))}. Correct its `languages`, or add a direction."
        )
    return source, target


def by_language_pair(corpus: Corpus, directions: Sequence[Direction], fetcher: Fetcher) -> list[Corpus]:
    """The corpus with its `languages`. One that states none is looked into, and counts once for each pair in it."""
    if corpus.languages:
        return [replace(corpus, languages=own_spelling(corpus.languages, directions, corpus.name))]
    pairs = pairs_of(directions)
    held = _pairs_held(corpus, pairs, fetcher) if len(pairs) > 1 else pairs
    if len(held) == 1:
        return [replace(corpus, languages=held[0])]
    names = (f"{corpus.name} ({direction_name(pair)})" for pair in held)
    return [
        replace(corpus, name=name, languages=pair, part_of=corpus.name) for name, pair in zip(names, held, strict=True)
    ]


def _pairs_held(corpus: Corpus, pairs: Sequence[Direction], fetcher: Fetcher) -> list[Direction]:
    if corpus.align:  # Its rows depend on the languages that it is read in, so they show nothing.
        raise _unstated(corpus, pairs)
    firsts: dict[Direction, tuple[str, int, str, str]] = {}
    refusals = []
    # Also without `keep`, or a file that lacks the score would pass for one that lacks the languages.
    for pair, variant in product(pairs, dict.fromkeys([replace(corpus, keep=None), corpus])):
        try:
            with collected_notices():  # Reading it in earnest repeats those that matter.
                rows = (row for row in read_rows(variant, pair, fetcher) if not row.problem)
                if row := next((row for row in rows if row.source.strip() != row.target.strip()), None):
                    firsts[pair] = row.file, row.line, *sorted((row.source, row.target))  # type: ignore[assignment]
        except StorageError:
            raise
        except UserError as refusal:
            refusals.append(refusal)
    if not firsts:
        raise refusals[0] if refusals else UserError(f"The corpus {corpus.name} has no pair of the recipe's languages.")
    if len(set(firsts.values())) < len(firsts):  # The same text would pass for two pairs of languages.
        raise _unstated(corpus, pairs)
    log.info(f"The corpus {corpus.name} gives {', '.join(map(direction_name, firsts))}.")
    return list(firsts)


def _unstated(corpus: Corpus, pairs: Sequence[Direction]) -> UserError:
    return UserError(
        f"The corpus {corpus.name} does not say which languages it is in."
        f" Add them to its entry, as in languages: [{', '.join(pairs[0])}]."
    )
