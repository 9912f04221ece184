"""What the HTTP ingress asks of a replica, and what it gets back."""

from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True)
class TranslationRequest:
    texts: tuple[str, ...]
    source: str | None  # As the model spells it. None asks for detection.
    target: str
    html: bool = False
    alternatives: int = 0

    @property
    def characters(self) -> int:
        return sum(map(len, self.texts))


class Detection(NamedTuple):
    language: str
    confidence: float  # From 0 to 100.


@dataclass(frozen=True)
class Translated:
    text: str
    notices: list[str] = field(default_factory=list)
    alternatives: list[str] = field(default_factory=list)
    detected: Detection | None = None


class TranslationResponse(NamedTuple):
    texts: list[Translated]
    batch_sizes: list[int]  # The sentences in each batch that the replica has run since its last response.
