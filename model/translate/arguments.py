"""What a Python caller hands to a translator, as the types that the stages expect, or a `UserError`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import UserError
from ..text.content import Mark
from ..text.directions import Direction
from ..text.glossary import Glossary, Term
from .requests import Request

GivenGlossary = Glossary | Mapping[str, str | None] | str | os.PathLike[str]
ReadGlossary = Callable[[str, Direction], Glossary]


def items_of(given: Any, name: str, expected: str = "a list of lines") -> Iterable[Any]:
    """Of a table of one column, its cells: to iterate over a DataFrame gives the columns' names."""
    if getattr(given, "ndim", None) == 2:
        if given.shape[1] != 1:
            raise UserError(f'{name} is a table of {given.shape[1]} columns. Give one of them, as in table["text"].')
        return np.asarray(given, dtype=object)[:, 0].tolist()
    if isinstance(given, str):
        raise UserError(f"{name} should be {expected}. Put the one sentence in a list.")
    if not isinstance(given, Iterable) or isinstance(given, bytes | Mapping | set | frozenset):
        raise UserError(f"{name} should be {expected}, not a {type(given).__name__}.")
    return given


def checked_lines(given: object, name: str) -> Iterator[str]:
    for number, line in enumerate(items_of(given, name), 1):
        if not isinstance(line, str):
            raise UserError(f"{name}, line {number}: {line!r:.40} is not text. Drop or fill the missing lines.")
        yield line


def checked_pairs(sources: object, targets: object) -> tuple[list[str], list[str]]:
    left, right = list(checked_lines(sources, "sources")), list(checked_lines(targets, "targets"))
    if len(left) != len(right):
        raise UserError(f"There are {len(left):,} sources and {len(right):,} targets. Give one for each.")
    return left, right


def checked_requests(given: object, first: int) -> Iterator[Request]:
    if isinstance(given, Request | str):
        raise UserError('translate_requests takes a list of requests, such as [Request("A dog runs.")].')
    for number, request in enumerate(items_of(given, "requests", "a list of Request"), first):
        if not isinstance(request, Request):
            raise UserError(f"Request {number} is a {type(request).__name__}. Make a Request of it, or use translate.")
        parts = request.content if isinstance(request.content, tuple) else (request.content,)
        if not all(isinstance(part, str | Mark) for part in parts):
            raise UserError(f"Request {number}: {request.content!r:.40} is not text. Drop or fill the missing lines.")
        if not isinstance(request.glossary, Glossary | None):
            raise UserError(f"Request {number} needs a Glossary. raymt.read_glossary makes one of a file or a dict.")
        check_language_names(request.source, request.to)
        yield request


def check_language_names(*languages: object) -> None:
    for language in languages:
        if not isinstance(language, str | None):
            raise UserError(f'{language!r:.40} is no language. Name one, such as "de".')


def check_batch_tokens(batch_tokens: object) -> None:
    if batch_tokens is not None and not (isinstance(batch_tokens, Integral) and int(batch_tokens) >= 1):
        raise UserError(f"batch_tokens should be a whole number of 1 or more, not {batch_tokens!r:.40}.")


def is_given(glossary: object) -> bool:
    """Not by its truth, which a table refuses to tell."""
    return glossary is not None and not (isinstance(glossary, str) and not glossary)


def glossary_of(given: object, languages: Direction, read: ReadGlossary | None) -> Glossary:
    """In a dict, None leaves a term untranslated."""
    if isinstance(given, Glossary):
        return given
    if isinstance(given, Mapping):
        return Glossary([_term(source, target) for source, target in given.items()])
    if not isinstance(given, str | os.PathLike):
        raise UserError(f"glossary should be a file, a dict of terms or a Glossary, not a {type(given).__name__}.")
    if read is None:
        raise UserError("A translator from Translator.load reads no glossary file. Use raymt.load, or give a dict.")
    return read(os.fspath(given), languages)


def _term(source: object, target: object) -> Term:
    if isinstance(source, str) and source.strip() and target is None:
        return Term(source.strip(), None)
    if isinstance(source, str) and source.strip() and isinstance(target, str) and target.strip():
        return Term(source.strip(), target.strip())
    raise UserError(
        f"The glossary's entry {source!r:.40}: {target!r:.40} is no term."
        " Give each term its translation, or None to leave it untranslated."
    )
