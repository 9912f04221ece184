"""A random sample of a corpus in any format, and its size: counted if time allows, or scaled from the bytes read."""

import io
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.corpus import Corpus, Row
from pipeline.formats import reading
from pipeline.formats.pairing import Part
from pipeline.prepare.inputs import Inputs
from pipeline.rows import read_part
from pipeline.sources.files import File, stamp_of

BLOCK_ROWS = 1024
LONG_PAIR = 500  # Characters. A sample of longer pairs has fewer of them.
THINNING = 0.8
LOADED_WHOLE = ("xlsx",)  # So the place in the file says nothing of the rows that are left.


class Sample(NamedTuple):
    rows: list[Row]
    repeated: list[bool]  # Whether each row had been read before, in the sample or not.
    pairs: int  # In the whole corpus.
    counted: bool  # Or else `pairs` is an estimate.
    reading_seconds: float  # For the whole corpus, on one core.

    @property
    def is_whole(self) -> bool:
        return self.counted and len(self.rows) == self.pairs


@dataclass(frozen=True)
class _MeteredFile(File):
    """It knows how far its reader has come."""

    streams: list[IO[bytes]] = field(default_factory=list, compare=False, repr=False)

    @contextmanager
    def stored(self) -> Iterator[IO[bytes]]:
        with super().stored() as stream:
            if not self.member:
                self.streams.append(stream)
            yield stream

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with super().open() as stream:
            if self.member:
                self.streams.append(stream)
            yield stream

    def share_read(self) -> float:
        """Ends the reading."""
        stream = next((each for each in reversed(self.streams) if not each.closed), None)
        with self.explained():
            return max(1, stream.tell()) / max(1, stream.seek(0, io.SEEK_END)) if stream else 1.0


class _Reservoir:
    """Every row has the same chance to be kept. Of the others, only a hash stays."""

    def __init__(self, most: int) -> None:
        self.most, self.read = most, 0
        self._random, self._chance = np.random.default_rng(0), 1.0
        self._kept: list[tuple[float, int, Row]] = []
        self._characters = 0
        self._hashes: list[NDArray[np.int64]] = [np.empty(0, np.int64)]

    def add(self, rows: list[Row]) -> None:
        draws = self._random.random(len(rows))
        drawn = [(draws[n], self.read + n, rows[n]) for n in np.flatnonzero(draws < self._chance).tolist()]
        self._hashes.append(np.array([hash(row[:2]) for row in rows], np.int64))
        self.read += len(rows)
        self._kept += drawn
        self._characters += _characters(drawn)
        while self._is_too_large():
            self._chance *= THINNING
            self._kept = [each for each in self._kept if each[0] < self._chance]
            self._characters = _characters(self._kept)

    def _is_too_large(self) -> bool:
        has_too_much_text = self._characters > self.most * LONG_PAIR and len(self._kept) > BLOCK_ROWS
        return len(self._kept) > self.most or has_too_much_text

    def rows(self) -> list[Row]:
        return [row for _, _, row in self._kept]

    def repeated(self) -> list[bool]:
        is_repeated = np.ones(self.read, bool)
        is_repeated[np.unique(np.concatenate(self._hashes), return_index=True)[1]] = False
        return is_repeated[[number for _, number, _ in self._kept]].tolist()


def _characters(drawn: list[tuple[float, int, Row]]) -> int:
    return sum(len(row.source) + len(row.target) for _, _, row in drawn)


def _stored_sizes(parts: Sequence[Part]) -> list[float]:
    """The members of an archive count as equal parts of it."""
    files = [file for part in parts for file in part]
    sharers = Counter(file.address for file in files)
    sizes = {address: stamp_of(file).size for address, file in {file.address: file for file in files}.items()}
    return [sum(max(1, sizes[file.address]) / sharers[file.address] for file in part) for part in parts]


def sample_corpora(inputs: Inputs, most: int, seconds: float) -> dict[Corpus, Sample]:
    """At most `most` rows in all, in about `seconds`. What a small corpus leaves of both goes to the larger ones."""
    by_size = sorted(inputs.train, key=lambda corpus: sum(_stored_sizes(inputs.parts(corpus))))
    deadline, samples = time.monotonic() + seconds, {}
    for done, corpus in enumerate(by_size):
        left = len(by_size) - done
        samples[corpus] = _sample(inputs, corpus, max(BLOCK_ROWS, most // left), (deadline - time.monotonic()) / left)
        most -= len(samples[corpus].rows)
    return {corpus: samples[corpus] for corpus in inputs.train}


def _sample(inputs: Inputs, corpus: Corpus, most: int, seconds: float) -> Sample:
    """The files are read in a random order, so that the first ones stand for the rest."""
    parts = random.Random(0).sample(inputs.parts(corpus), len(inputs.parts(corpus)))
    sizes, reservoir = _stored_sizes(parts), _Reservoir(most)
    deadline, began = time.monotonic() + seconds, time.process_time()

    def is_enough() -> bool:
        return reservoir.read > most and time.monotonic() > deadline

    share, counted = 1.0, True
    for number, part in enumerate(parts):
        metered = [_MeteredFile(**vars(replace(file, checked=True))) for file in part]  # Or it reads on to check.
        may_stop = len(part) == 2 or reading.format_of(part[0], part, corpus) not in LOADED_WHOLE
        rows = read_part(tuple(metered), corpus, inputs.languages_of(corpus))  # type: ignore[arg-type]
        while counted and (block := list(islice(rows, BLOCK_ROWS))):
            reservoir.add(block)
            counted = not (may_stop and is_enough())
        if not counted:
            share = (sum(sizes[:number]) + sizes[number] * metered[0].share_read()) / sum(sizes)
            break
    reading_seconds = (time.process_time() - began) / share
    return Sample(reservoir.rows(), reservoir.repeated(), round(reservoir.read / share), counted, reading_seconds)
