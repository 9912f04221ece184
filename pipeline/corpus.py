"""What a recipe says about a corpus, and what reading one gives."""

import math
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

# What a corpus is refused for, or is mended of, unless the recipe accepts it.
Flaw = Literal["documents", "empty", "language", "misaligned", "quotes", "scripts", "swapped", "tokenized"]
FLAWS: tuple[Flaw, ...] = get_args(Flaw)
Align = Literal["sentences", "lines"]  # With "lines", each line is a sentence already.


def accepting(flaw: str, accepted: Collection[str], is_generated: bool = False) -> str:
    """The end of a refusal."""
    flaws = ", ".join([*accepted, flaw])
    if is_generated:
        return f"A model wrote one side: check that model and its `text`, or set 'data.accept=[{flaws}]'."
    return f"To take it as it is, give this corpus `accept: [{flaws}]`; or set 'data.accept=[{flaws}]' for all."


@dataclass(frozen=True)
class Filters:
    """How a training corpus is cleaned, beyond what holds for all. Earlier releases had none of these."""

    mojibake: bool = False
    near_copy: bool = False
    wrong_language: bool = False
    shifted: bool = False
    similarity: float = 0.0  # The least that is kept. With 0, no encoder runs.


@dataclass(frozen=True)
class Threshold:
    """The range in which a column's number must lie."""

    column: str | int  # A name, or a number from 1.
    min: float | None = None
    max: float | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.min is None else self.min, math.inf if self.max is None else self.max

    def holds(self, score: float | None) -> bool:
        return score is not None and self.bounds[0] <= score <= self.bounds[1]


@dataclass(frozen=True)
class Encoder:
    """A multilingual sentence encoder."""

    name: str  # On the hub, or a folder's absolute path.
    version: str  # The commit, or a digest of the folder's files.
    store: str = field(repr=False, compare=False)  # The address of the folder that keeps its results, for all nodes.

    @property
    def is_folder(self) -> bool:
        return os.path.isabs(self.name)


@dataclass(frozen=True)
class Corpus:
    """Either `path` (a file with both sides, a folder, a glob or an archive), or `source` and `target`."""

    name: str
    path: str | None = None
    source: str | None = None
    target: str | None = None
    format: str | None = None
    columns: tuple[str | int, str | int] | None = None  # Source and target: names, or numbers from 1.
    header: bool | None = None
    encoding: str | None = None
    weight: float = 1.0
    languages: tuple[str, str] | None = None  # Where they may differ from the recipe's.
    part_of: str | None = None  # The recipe's name for it, where that holds several pairs of languages.
    accept: tuple[Flaw, ...] = ()
    align: Align | None = None  # The two sides are documents, whose sentence pairs must be found.
    filters: Filters = Filters()
    keep: Threshold | None = None
    encoder: Encoder | None = None  # Only where `align` or `filters.similarity` uses it.


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str | None = None
    md5: str | None = None


class Row(NamedTuple):
    """One pair as the file has it. `problem` is why it is to be dropped, such as "undecodable" or "too_long"."""

    source: str
    target: str
    file: str
    line: int
    problem: str | None = None
    score: float | None = None  # From the column that the corpus's `keep` names.


class Reference(str):
    """A target of which the file has further translations. Only a validation or test set looks at those."""

    further: tuple[str | None, ...]  # None where a translator left this sentence out.

    @classmethod
    def of(cls, first: str, further: Sequence[str | None]) -> str:
        if not any(further):
            return first
        reference = cls(first)
        reference.further = tuple(further)
        return reference


def further_references(target: str) -> tuple[str | None, ...]:
    return target.further if isinstance(target, Reference) else ()


@dataclass(frozen=True)
class Generated:
    """Training pairs of which a model writes one side, when `rows` is called. None of them ever validates."""

    name: str
    fingerprint: str
    rows: Callable[[], Iterator[Row]]
    tag: str = ""  # Put before each source, once the pair has been cleaned.
    languages: tuple[str, str] | None = None  # The one direction that it serves, where there are several.
    accept: tuple[Flaw, ...] = ("misaligned",)  # Each line was written for its partner.
