"""From the training corpora to chunks. The driver lists the files, and tasks read them."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from pipeline.corpus import Corpus, Generated
from pipeline.formats import reading
from pipeline.formats.lines import text_lines
from pipeline.formats.pairing import Part
from pipeline.formats.quoting import is_quoted_column
from pipeline.sources.archives import OpenTar
from pipeline.sources.files import File, stamp_of

from .chunks import Unpacked, row_tables, write_chunks
from .inputs import Inputs
from .line_ranges import LineIndex, LineRange, cuts, line_ranges
from .runner import TaskScheduler
from .similarity import Scored, with_similarity
from .survey import FileSpan, Surveyed, digest_of, feeds_of, spans_of, stored_blocks, survey
from .unpacking import Parts, TsvRange, UnpackedParts, is_aligned_text, tsv_layout, unpack

log = logging.getLogger("raymt")

Chunk = Unpacked | LineRange | Scored

SMALL_BYTES = 2**22  # The driver reads this much itself, in less time than Ray takes to start.
TASK_BYTES = 2**24  # Of stored files, for a task that takes several.
TASK_FILES = 2000
ALIGNING_COST = 8  # A byte of a document to align counts as so many, so that tasks stay short.
ENCODING_COST = 128  # The same with a sentence encoder.


def _survey_all(_: int, spans: Sequence[FileSpan]) -> list[Surveyed]:
    return [survey(span) for span in spans]


def _task_numbers(sizes: Sequence[float]) -> list[int]:
    """Small neighbours share a task."""
    numbers = []
    task, total, count = 0, 0.0, 0
    for size in sizes:
        is_full = count > 0 and (total + size > TASK_BYTES or count == TASK_FILES)
        if is_full:
            task += 1
            total, count = 0.0, 0
        numbers.append(task)
        total += size
        count += 1
    return numbers


class Intake:
    def __init__(self, inputs: Inputs, schedule: TaskScheduler) -> None:
        self.inputs, self.work = inputs, schedule.work
        self._parts = [inputs.parts(corpus) for corpus in inputs.train]
        files = [file for parts in self._parts for part in parts for file in part]
        self._stored = {file.address: replace(file, member=None, zipped=None) for file in files}
        self._sizes = {address: stamp_of(file).size for address, file in self._stored.items()}
        self._sharers = Counter(file.address for file in files)  # The members of an archive.
        aligned = [number for number, corpus in enumerate(inputs.train) if corpus.align]
        work = sum(self._sizes.values()) + sum(sum(self._costs(self._parts[number], number)) for number in aligned)
        has_encoder = any(corpus.encoder for corpus in inputs.train)
        self.schedule = schedule.on_the_driver() if work <= SMALL_BYTES and not has_encoder else schedule
        self._addresses: dict[str, str] = {}  # Where tasks find each stored file.
        self._surveyed: dict[str, list[Surveyed]] = defaultdict(list)

    @property
    def digests(self) -> dict[str, str]:
        return {address: digest_of(spans) for address, spans in self._surveyed.items()}

    def read_corpora(self) -> list[Chunk]:
        self._place_files()
        self._survey()
        pieces = [piece for number in range(len(self._parts)) for piece in self._pieces(number)]
        unpacked = self._unpack([piece for piece in pieces if not isinstance(piece, LineRange)])
        for notice in dict.fromkeys(notice for receipt in unpacked for notice in receipt.notices):
            log.warning(notice)
        receipts, chunks = iter(unpacked), list[Unpacked | LineRange]()
        for piece in pieces:
            chunks += [piece] if isinstance(piece, LineRange) else next(receipts).chunks
        return with_similarity(chunks, self.inputs.train, self.schedule)

    def read_generated(self) -> list[Chunk]:
        """On the driver, which hands their text to the translating tasks."""

        def write(number: int, generated: Generated) -> UnpackedParts:
            corpus = len(self.inputs.train) + number
            tables = row_tables(generated.rows())
            return UnpackedParts(write_chunks(tables, corpus, self.work, f"generate/{number}"), notices=[])

        tasks = self.inputs.generated
        receipts = self.schedule.on_the_driver().map("Generating", "generate", write, tasks, UnpackedParts)
        return [chunk for receipt in receipts for chunk in receipt.chunks]

    def _unpack(self, tasks: Sequence[Parts | TsvRange]) -> list[UnpackedParts]:
        """Documents that an encoder aligns go to the processes that hold it."""
        languages, work = self.inputs.config.languages, self.work

        def run(schedule: TaskScheduler, label: str, step: str, numbers: list[int]) -> dict[int, UnpackedParts]:
            def function(index: int, task: Parts | TsvRange) -> UnpackedParts:
                return unpack(numbers[index], task, languages, work)

            receipts = schedule.map(label, step, function, [tasks[number] for number in numbers], UnpackedParts)
            return dict(zip(numbers, receipts, strict=True))

        corpora = [self.inputs.train[task.number] for task in tasks]
        encoded = [number for number, corpus in enumerate(corpora) if corpus.align and corpus.encoder]
        receipts = run(self.schedule, "Reading", "read", sorted(set(range(len(tasks))).difference(encoded)))
        receipts |= run(self.schedule.with_encoder(), "Aligning", "align", encoded)
        return [receipts[number] for number in range(len(tasks))]

    def _place_files(self) -> None:
        """A file that only the driver sees is copied into the work folder, byte for byte."""
        local = {address: os.path.abspath(address) for address in self._stored if "://" not in address}
        self._addresses = {address: local.get(address, address) for address in self._stored}
        unseen = self.schedule.runner.unseen(list(local.values())) if local else set()
        hidden = [(n, address) for n, address in enumerate(self._stored) if self._addresses[address] in unseen]
        copied = set(self.work.finished("copy")) if hidden else set()
        for done, (number, address) in enumerate(hidden):
            if number not in copied:
                self.schedule.progress("Copying for the workers", done, len(hidden))
                blocks = partial(stored_blocks, self._stored[address], 0, self._sizes[address])
                self.work.folder.write_from(f"copy/{number}", blocks)
                self.work.write_receipt("copy", number, self._sizes[address])
            self._addresses[address] = (self.work.folder / f"copy/{number}").uri

    def _for_a_task(self, file: File) -> File:
        return replace(file, address=self._addresses[file.address], zipped=None)

    def _may_split(self, part: Part, corpus: Corpus) -> bool:
        is_large = sum(self._sizes[file.address] for file in part) > SMALL_BYTES
        if not is_large or any(file.member for file in part):
            return False
        return is_aligned_text(part, corpus) or reading.format_of(part[0], part, corpus) == "tsv"

    def _survey(self) -> None:
        encodings = {
            file.address: corpus.encoding
            for corpus, parts in zip(self.inputs.train, self._parts, strict=True)
            for part in parts
            if self._may_split(part, corpus)
            for file in part
        }
        spans = [
            (address, span)
            for address, file in self._stored.items()
            for span in spans_of(
                self._for_a_task(file), self._sizes[address], address in encodings, encodings.get(address)
            )
        ]
        tasks: dict[int, list[FileSpan]] = defaultdict(list)
        for number, (_, span) in zip(_task_numbers([s.stop - s.start for _, s in spans]), spans, strict=True):
            tasks[number].append(span)
        receipts = self.schedule.map("Checking", "survey", _survey_all, [*tasks.values()], list[Surveyed])
        for (address, _), surveyed in zip(spans, (each for receipt in receipts for each in receipt), strict=True):
            self._surveyed[address].append(surveyed)

    def _index(self, file: File) -> LineIndex | None:
        spans = self._surveyed[file.address]
        if (feeds := feeds_of(spans)) is None:
            return None
        return LineIndex(self._for_a_task(file), self._sizes[file.address], feeds, spans[-1].ends_with_feed)

    def _ranges(self, part: Part, number: int) -> Sequence[LineRange | TsvRange]:
        """Empty unless its files can be split."""
        corpus = self.inputs.train[number]
        indexes = [index for index in map(self._index, part) if index]
        if len(indexes) < len(part) or not self._may_split(part, corpus):
            return []
        if len(indexes) == 2:
            if any(is_quoted_column(text_lines(file, corpus.encoding), corpus.accept) for file in part):
                return []
            return list(line_ranges(indexes[0], indexes[1], number))
        if (layout := tsv_layout(part, corpus, self.inputs.languages_of(corpus))) is None:
            return []
        return [TsvRange(layout, number, indexes[0].range_of(a, b), a, b - a) for a, b in cuts(indexes)]

    def _pieces(self, number: int) -> Iterator[Parts | LineRange | TsvRange]:
        """One corpus in its order: ranges of lines, and whole files."""
        ranged = [(part, self._ranges(part, number)) for part in self._parts[number]]
        for is_split, run in groupby(ranged, lambda entry: bool(entry[1])):
            if is_split:
                yield from (each for _, ranges in run for each in ranges)
            else:
                yield from self._unpacking_tasks([part for part, _ in run], number)

    def _costs(self, parts: Sequence[Part], number: int) -> list[float]:
        """Of reading each, in stored bytes."""
        sizes = (sum(self._sizes[file.address] / self._sharers[file.address] for file in part) for part in parts)
        corpus = self.inputs.train[number]
        cost = ENCODING_COST if corpus.encoder else ALIGNING_COST
        return [size * cost if corpus.align else size for size in sizes]

    def _unpacking_tasks(self, parts: Sequence[Part], number: int) -> Iterator[Parts]:
        numbers = _task_numbers(self._costs(parts, number))
        for index in range(1, len(parts)):  # Each task would read the whole of a tar archive.
            archive = parts[index][0].zipped
            if isinstance(archive, OpenTar) and archive is parts[index - 1][0].zipped:
                numbers[index] = numbers[index - 1]
        for _, run in groupby(zip(numbers, parts, strict=True), lambda entry: entry[0]):
            together = [part for _, part in run]
            in_large_zip = any(file.zipped for part in together for file in part)
            placed = [tuple(map(self._for_a_task, part)) for part in together]
            yield Parts(self.inputs.train[number], number, placed, in_large_zip)  # type: ignore[arg-type]
