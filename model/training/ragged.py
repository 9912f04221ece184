"""Many sentences as places in one flat array, so that batching them takes no Python for each."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int32]
Integers = NDArray[np.int64]


class Ragged(NamedTuple):
    ids: Tokens
    starts: Integers
    lengths: Integers  # Without the end token.

    @classmethod
    def end_to_end(cls, ids: Tokens, lengths: Integers) -> "Ragged":
        return cls(ids, lengths.cumsum() - lengths, lengths)

    @classmethod
    def of(cls, sentences: Sequence[Any]) -> "Ragged":
        ids = np.concatenate(sentences, dtype=np.int32, casting="unsafe")
        return cls.end_to_end(ids, np.array([len(sentence) for sentence in sentences], np.int64))

    @classmethod
    def joined(cls, parts: Sequence["Ragged"]) -> "Ragged":
        ids = np.concatenate([part.flat() for part in parts])
        return cls.end_to_end(ids, np.concatenate([part.lengths for part in parts]))

    def take(self, rows: Integers | slice) -> "Ragged":
        """No id is copied."""
        return Ragged(self.ids, self.starts[rows], self.lengths[rows])

    def flat(self) -> Tokens:
        """The ids of its sentences, end to end."""
        shifts = self.starts + self.lengths - self.lengths.cumsum()
        if len(shifts) and (shifts == shifts[0]).all():  # They lie so already.
            return self.ids[shifts[0] : self.starts[-1] + self.lengths[-1]]
        places = shifts.repeat(self.lengths)
        places += np.arange(len(places))
        return self.ids.take(places, mode="clip")  # The fastest mode. No place is out of range.

    def sentences(self) -> list[Tokens]:
        spans = zip(self.starts.tolist(), (self.starts + self.lengths).tolist(), strict=True)
        return [self.ids[start:stop] for start, stop in spans]


class RaggedPairs(Sequence[tuple[Tokens, Tokens]]):
    def __init__(self, sources: Ragged, targets: Ragged) -> None:
        self.sources, self.targets = sources, targets

    @classmethod
    def of(cls, pairs: Sequence[tuple[Any, Any]]) -> "RaggedPairs":
        """There must be at least one."""
        return pairs if isinstance(pairs, cls) else cls(*map(Ragged.of, zip(*pairs, strict=True)))

    @classmethod
    def joined(cls, groups: Sequence[Sequence[tuple[Any, Any]]]) -> "RaggedPairs":
        parts = [cls.of(group) for group in groups if group]
        return cls(Ragged.joined([part.sources for part in parts]), Ragged.joined([part.targets for part in parts]))

    @property
    def lengths(self) -> Integers:
        """[2, pairs]: of the sources and of the targets, each with its end token."""
        return np.array([self.sources.lengths, self.targets.lengths]) + 1

    def take(self, rows: Integers | slice) -> "RaggedPairs":
        return RaggedPairs(self.sources.take(rows), self.targets.take(rows))

    def __len__(self) -> int:
        return len(self.sources.lengths)

    def __iter__(self) -> Iterator[tuple[Tokens, Tokens]]:
        return zip(self.sources.sentences(), self.targets.sentences(), strict=True)

    def __getitem__(self, index: Any) -> Any:
        return self.take(index) if isinstance(index, slice) else next(iter(self.take(np.array([index]))))
