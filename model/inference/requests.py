"""What to translate, and what comes back."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..text.content import Content, text_of
from ..text.glossary import Glossary
from .notices import Notice


@dataclass(frozen=True)
class Request:
    """In a `str`, tags such as <b> are elements. In `Content` only the marks are, and a tag is protected text."""

    content: str | Content
    source: str | None = None
    to: str | None = None
    glossary: Glossary | None = None  # Adds to the model's own, and wins where both have a term.
    protect: bool = True  # False gives the bare model, with no glossary. Marks still come back.
    split: bool = True  # False translates a line as one sentence.
    links: bool = False  # Fill in `Result.links`, which costs a further pass of the model.

    @property
    def text(self) -> str:
        """Without the marks."""
        return self.content if isinstance(self.content, str) else text_of(self.content)


class Link(NamedTuple):
    """A word of the request's text, and one of its translation. Words stand between spaces, and count from 0."""

    source: int
    target: int


@dataclass(frozen=True)
class Result:
    content: Content  # Each of the request's marks once, properly nested.
    score: float = 0.0  # The sum over the sentences.
    links: tuple[Link, ...] = ()
    notices: tuple[Notice, ...] = ()
    alternatives: tuple["Result", ...] = ()  # The rest of the n best, or of n samples.

    @property
    def text(self) -> str:
        """Without the marks."""
        return text_of(self.content)


def numbered_notices(results: Iterable[Result], first: int = 1) -> list[str]:
    """The notices of consecutive lines, as a user reads them."""
    return [f"Line {number}: {notice}." for number, result in enumerate(results, first) for notice in result.notices]
