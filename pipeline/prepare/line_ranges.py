"""Chunks of two plain files, which tasks read in place as a byte range of each."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from model.errors import UserError
from pipeline.formats.aligned import check_surplus
from pipeline.formats.line_batches import line_tables, texts_of
from pipeline.sources.files import File

from . import chunks, survey
from .work_folder import WorkFolder


class ByteRange(NamedTuple):
    """Whole blocks. After `skip` line feeds, the wanted lines begin."""

    file: File
    start: int
    stop: int
    skip: int

    def lines(self, count: int) -> Iterator[pa.Table]:
        skip = self.skip
        for table in line_tables(self._from_a_line_start()):
            wanted = table.slice(min(skip, len(table)), count)
            skip = max(0, skip - len(table))
            count -= len(wanted)
            yield wanted
        if count:
            raise UserError(f"{self.file} changed while it was being read. Run again once it is complete.")

    def _from_a_line_start(self) -> Iterator[bytes]:
        """Without the end of the line before, whose cut character would look like damage."""
        blocks = survey.stored_blocks(self.file, self.start, self.stop)
        first = next(blocks, b"")
        yield first[first.find(b"\n") :] if self.skip else first.removeprefix(codecs.BOM_UTF8)
        yield from blocks


class LineIndex:
    def __init__(self, file: File, size: int, feeds: Sequence[int], ends_with_feed: bool) -> None:
        self.file, self.size = file, size
        self._feeds_before = np.concatenate([[0], np.cumsum(feeds)])  # Each block, and the end.
        self.lines = int(self._feeds_before[-1])
        if not ends_with_feed:
            self.lines += 1

    def _block_with_feed(self, number: int) -> int:
        """Feeds are numbered from 1. Before the first is the first block, and after the last is none."""
        return max(0, int(np.searchsorted(self._feeds_before, number)) - 1)

    def range_of(self, first: int, stop: int) -> ByteRange:
        """Lines `first` to `stop`, from 0."""
        low, high = self._block_with_feed(first), self._block_with_feed(stop) + 1
        skip = first - int(self._feeds_before[low])
        return ByteRange(self.file, low * survey.BLOCK_BYTES, min(self.size, high * survey.BLOCK_BYTES), skip)

    def reach(self, first: int, size: int) -> int:
        """The line before which `size` bytes from line `first` end."""
        high = self._block_with_feed(first) + size // survey.BLOCK_BYTES
        return int(self._feeds_before[high]) if high < len(self._feeds_before) - 1 else self.lines


@dataclass(frozen=True)
class LineRange:
    source: ByteRange
    target: ByteRange
    corpus: int
    first: int  # From 0.
    rows: int

    @property
    def text_bytes(self) -> int:
        return sum(side.stop - side.start for side in (self.source, self.target))

    def read(self, work: WorkFolder) -> pa.Table:
        sources, targets = (pa.concat_tables(side.lines(self.rows)) for side in (self.source, self.target))
        return chunks.paired_table(sources, targets, str(self.source.file), self.first + 1)


def line_ranges(source: LineIndex, target: LineIndex, corpus: int) -> Iterator[LineRange]:
    paired = min(source.lines, target.lines)
    for longer, side in enumerate((source, target)):
        if side.lines > paired:
            surplus = side.range_of(paired, side.lines).lines(side.lines - paired)
            check_surplus((source.file, target.file), longer, paired, texts_of(surplus))
    for first, stop in cuts([source, target]):
        yield LineRange(source.range_of(first, stop), target.range_of(first, stop), corpus, first, stop - first)


def cuts(files: Sequence[LineIndex]) -> Iterator[tuple[int, int]]:
    """The first line of each chunk, and the line after its last."""
    first, lines = 0, min(file.lines for file in files)
    while first < lines:
        reach = min(file.reach(first, chunks.CHUNK_CHARACTERS // len(files)) for file in files)
        stop = max(first + 1, min(first + chunks.CHUNK_ROWS, reach))
        yield first, stop
        first = stop
