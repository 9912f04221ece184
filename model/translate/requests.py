"""What a translator is asked, and what it answers: a result, with notices of anything cut or lost."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..search.engine import EXTRA_TOKENS, Fault, leaves_untranslated
from ..text.content import Content, text_of
from ..text.glossary import Glossary, Term

QUOTED_CHARACTERS = 60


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


@dataclass(frozen=True)
class TranslatedInParts:
    max_length: int

    def __str__(self) -> str:
        return f"a sentence of over {self.max_length} tokens was translated in parts"


@dataclass(frozen=True)
class CutShort:
    def __str__(self) -> str:
        return f"the translation was cut {EXTRA_TOKENS} tokens past the source's length"


@dataclass(frozen=True)
class Missing:
    """A number, a sign, a bracket or protected text of the source."""

    text: str

    def __str__(self) -> str:
        return f"the translation lacks {_quoted(self.text)}"


@dataclass(frozen=True)
class Added:
    """A number or a sign."""

    text: str

    def __str__(self) -> str:
        return f"the translation has {_quoted(self.text)}, which the source lacks"


@dataclass(frozen=True)
class UnusualLength:
    ratio: float  # Of the translation's length to the source's. 0 if the translation has no word.

    def __str__(self) -> str:
        if not self.ratio:
            return "a sentence's translation is empty"
        return f"a sentence's translation is much {'shorter' if self.ratio < 1 else 'longer'} than its source"


@dataclass(frozen=True)
class Repetition:
    text: str

    def __str__(self) -> str:
        return f"the translation repeats {_quoted(self.text)}"


@dataclass(frozen=True)
class Untranslated:
    def __str__(self) -> str:
        return "the model copied a sentence instead of translating it"


@dataclass(frozen=True)
class Copied:
    """Words in a script that the model never saw, or a word that is too long for it."""

    text: str

    def __str__(self) -> str:
        return f"{_quoted(self.text)} was copied, as the model cannot read it"


@dataclass(frozen=True)
class LostPlaceholders:
    """Only the bare model loses any."""

    placeholders: tuple[str, ...]

    def __str__(self) -> str:
        return f"the translation lost {', '.join(self.placeholders)}"


@dataclass(frozen=True)
class LeftOut:
    """Protected text or a term for which the model wrote no word."""

    text: str

    def __str__(self) -> str:
        return f"the model left out {self.text}, which was put back and may stand in the wrong place"


@dataclass(frozen=True)
class UnusedTerm:
    term: Term

    def __str__(self) -> str:
        return f'"{self.term.wording}" was not used for "{self.term.source}", as it would change protected text'


@dataclass(frozen=True)
class UnlikelyTerm:
    """The sentence would be far less probable with it, as when a noun's term is given for a verb."""

    term: Term

    def __str__(self) -> str:
        return f'"{self.term.wording}" was not used for "{self.term.source}", as the model finds no place for it'


@dataclass(frozen=True)
class InsertedTerm:
    """The model would not write it, so it replaced the model's own word."""

    term: Term

    def __str__(self) -> str:
        return f'"{self.term.wording}" was put in as the glossary spells it, and the words around it may not agree'


@dataclass(frozen=True)
class InflectedTerm:
    term: Term
    written: str

    def __str__(self) -> str:
        return f'"{self.term.wording}" was not used for "{self.written}", as the glossary has only "{self.term.source}"'


_WHY_UNTRANSLATED: dict[Fault, str] = {
    "refused": "the model refused it",
    "truncated": "the model's answer was cut off",
    "chatter": "the model's answer was not just a translation",
    "empty": "the model's answer was empty",
    "failed": "the server failed on it",
    "unreadable": "it is too long for the model, or spells one of its control tokens",
}


@dataclass(frozen=True)
class ModelFault:
    """Only an outside model has any."""

    reason: Fault

    def __str__(self) -> str:
        if self.reason == "unknown_characters":
            return "the model's vocabulary lacks some characters, which may be missing from the translation"
        return f"a sentence was left untranslated, as {_WHY_UNTRANSLATED[self.reason]}"


@dataclass(frozen=True)
class DocumentNotice:
    """What a document's format has to say about a segment."""

    text: str

    def __str__(self) -> str:
        return self.text


def _quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= QUOTED_CHARACTERS else f'"{text[:QUOTED_CHARACTERS]}…"'


Flaw = Missing | Added | UnusualLength | Repetition | Untranslated  # What the check finds.
_OfTerms = UnusedTerm | InflectedTerm | UnlikelyTerm | InsertedTerm
_OfSearch = TranslatedInParts | CutShort | ModelFault
Notice = Flaw | _OfTerms | _OfSearch | LostPlaceholders | LeftOut | Copied | DocumentNotice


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
    confidence: float = 1.0  # From 0 to 1.
    log_probability: float = 0.0  # Of what the model wrote, without the length penalty. The sum over the sentences.

    @property
    def text(self) -> str:
        """Without the marks."""
        return text_of(self.content)


def numbered_notices(results: Iterable[Result], first: int = 1) -> list[str]:
    """The notices of consecutive lines, as a user reads them."""
    return [f"Line {number}: {notice}." for number, result in enumerate(results, first) for notice in result.notices]


def count_untranslated(results: Iterable[Result]) -> int:
    """Those in which an outside model left a sentence in the source language."""
    return sum(
        any(isinstance(notice, ModelFault) and leaves_untranslated(notice.reason) for notice in result.notices)
        for result in results
    )
