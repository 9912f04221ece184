"""A test set as Python gives it: each side a file or a list of lines."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

from model.errors import UserError

if TYPE_CHECKING:
    from pipeline.shards import Texts

Location = str | os.PathLike[str]
Text = Location | Sequence[str]
References = Text | Sequence[Text]


def is_location(given: object) -> TypeGuard[Location]:
    return isinstance(given, str | os.PathLike)


def lines_of(text: Text, name: str, count: int | None = None) -> list[str]:
    """`count` is the number of references, if it must match them."""
    from pipeline.reading import read_lines

    if is_location(text):
        name, lines = os.fspath(text), list(read_lines(os.fspath(text)))
    else:
        lines = _listed(text, name)
    for number, line in enumerate(lines, 1):
        if not isinstance(line, str):
            raise UserError(f"{name}, line {number}: {line!r:.40} is not text. Drop or fill the missing lines.")
    if not lines:
        raise UserError(f"{name} has no lines. Give a test set of at least one.")
    if count not in (None, len(lines)):
        raise UserError(f"{name} has {len(lines):,} lines and the reference has {count:,}. Match them line for line.")
    return lines


def texts_of(source: Text | None, reference: References) -> "Texts":
    """Without a source, the first reference stands in for it."""
    from pipeline.held_out import further_of
    from pipeline.shards import Texts

    first, *others = _each_reference(reference)
    references = lines_of(first, "reference")
    further = further_of(references)
    for other in others:
        lines = lines_of(other, "A further reference", len(references))
        further += [list(lines), *further_of(lines)]
    return Texts(references if source is None else lines_of(source, "source", len(references)), references, further)


def _each_reference(reference: References) -> list[Text]:
    """A list holds several references if it holds lists, or files."""
    if is_location(reference):
        return [reference]
    items = _listed(reference, "reference")
    several = all(os.path.isfile(item) if isinstance(item, str) else _is_a_text(item) for item in items)
    return items if items and several else [items]


def _is_a_text(item: object) -> bool:
    return isinstance(item, os.PathLike | Iterable)


def _listed(given: object, name: str) -> list[Any]:
    if not isinstance(given, Iterable) or isinstance(given, bytes | Mapping | set):
        raise UserError(f"{name} should be a file or a list of lines, not a {type(given).__name__}.")
    return list(given)
