"""What a user should know about one translation. Each reads as the end of "Line 7: ..."."""

from dataclasses import dataclass

from ..text.glossary import Term
from .search import EXTRA_TOKENS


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
class InflectedTerm:
    term: Term
    written: str

    def __str__(self) -> str:
        return f'"{self.term.wording}" was not used for "{self.written}", as the glossary has only "{self.term.source}"'


Notice = TranslatedInParts | CutShort | LostPlaceholders | LeftOut | UnusedTerm | InflectedTerm
