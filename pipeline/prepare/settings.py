"""Everything, besides the text itself, that decides what prepared data holds."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from typing import Any, Literal

from pipeline.corpus import FLAWS, Flaw

VocabType = Literal["bpe", "unigram"]

RESERVED_PIECES = 256 + 3  # Every byte, and the unknown, start and end tokens.
SMALLEST_VOCABULARY = RESERVED_PIECES + 16


@dataclass(frozen=True)
class PrepareConfig:
    languages: tuple[str, str]
    vocab_size: int | None = None  # None suits it to the corpus.
    vocab_type: VocabType = "bpe"
    vocab_sample: int = 250_000
    max_length: int = 256
    max_ratio: float = 3.0
    drop_copies: bool = True
    check_language: bool = False
    valid_pairs: int = 1000
    seed: int = 1
    test_pairs: int = 0
    shared_vocab: bool = True
    trim_vocab: bool = True  # Of M2M-100 and NLLB.
    directions: tuple[tuple[str, str], ...] = ()  # If given, each corpus has its own languages.
    vocab_limit: int | None = None  # The most pieces that the compute suits. Earlier releases prepared without one.
    # These two are as earlier releases prepared. A recipe's defaults differ.
    drop_near_leaks: bool = False
    accept: tuple[Flaw, ...] = FLAWS

    @property
    def all_directions(self) -> tuple[tuple[str, str], ...]:
        return self.directions or (self.languages,)

    @property
    def all_targets(self) -> set[str]:
        return {target for _, target in self.all_directions}

    @property
    def all_languages(self) -> list[str]:
        return list(dict.fromkeys(language for direction in self.all_directions for language in direction))


# Any other setting joins the fingerprint only when it is changed. Editing this list would outdate all prepared data.
ALWAYS_FINGERPRINTED = (
    *("languages", "vocab_size", "vocab_type", "vocab_sample", "max_length", "max_ratio", "drop_copies"),
    *("check_language", "valid_pairs", "seed", "test_pairs", "shared_vocab"),
)


def significant(settings: Any, always: Collection[str]) -> dict[str, Any]:
    """A dataclass's fields that `always` names, and any other that differs from its default."""
    counted = {}
    for field in fields(settings):
        value = getattr(settings, field.name)
        if field.name in always or value != field.default:
            counted[field.name] = value
    return counted
