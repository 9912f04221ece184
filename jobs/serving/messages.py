"""What the HTTP ingress asks of a replica, and what it gets back."""

from dataclasses import dataclass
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


class NamedFile(NamedTuple):
    name: str
    content: bytes


@dataclass(frozen=True)
class FileRequest:
    file: NamedFile
    source: str | None
    target: str
    format: str | None  # None goes by the file's name.
    most_characters: int  # To translate. Only the replica can count them, as it parses the file.

    @property
    def characters(self) -> int:
        """At most."""
        return min(len(self.file.content), self.most_characters)


class Detection(NamedTuple):
    language: str
    confidence: float  # From 0 to 100.
    instead: str | None = None  # The code of a language that was not on offer, and is likelier than all that were.


@dataclass(frozen=True)
class Translated:
    text: str
    confidence: float  # From 0 to 1. Of a page, its least sure segment's.
    notices: list[str]
    alternatives: list[str]
    detected: Detection


@dataclass(frozen=True)
class TranslatedFile:
    content: bytes
    characters: int  # Of the source's segments.
    confidence: float
    notices: list[str]
    detected: Detection
