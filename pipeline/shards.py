"""Prepared data as it is stored: Parquet shards, the tokenizer, held-out text, and the manifest that commits them."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from itertools import compress
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

from model.errors import Migration, migrate
from model.text.directions import Direction
from model.text.tokenizer import Tokenizer

from .storage.folder import Folder, Outage, StorageError

FORMAT_VERSION = 1
MANIFEST, VALID = "manifest.json", "valid/00000.parquet"
FURTHER_TARGET = "further_target_"  # With a number, a column that only a held-out set of several references has.
ROW_GROUP = 2048
CHECKERS = 8
IDS = pa.list_(pa.int32())  # Without start or end token.


@dataclass(frozen=True)
class Texts:
    """A validation or test set, untouched."""

    sources: list[str]
    references: list[str]
    # Each is as long as `references`, with None for a sentence that its translator left out.
    further_references: Sequence[Sequence[str | None]] = field(default_factory=list)

    def first(self, count: int) -> "Texts":
        return Texts(self.sources[:count], self.references[:count], [each[:count] for each in self.further_references])

    def where(self, is_kept: Iterable[bool]) -> "Texts":
        marks = list(is_kept)
        further = [list(compress(each, marks)) for each in self.further_references]
        return Texts(list(compress(self.sources, marks)), list(compress(self.references, marks)), further)

    def all_references(self) -> list[str]:
        """Every translation of every source: what must not be trained on."""
        further = [text for reference in self.further_references for text in reference if text]
        return [*self.references, *further]


Example = dict[str, str | int]  # A pair's file, line, source and target.


class Band(TypedDict):
    """The pairs whose scores are from `low` up to `high`."""

    low: float
    high: float
    pairs: int
    dropped: int  # Of these, while cleaning. Duplicates, leaks and lengths in tokens are found later.
    examples: list[Example]


class CorpusCleaning(TypedDict):
    dropped: dict[str, int]  # By reason.
    mended: int  # Pairs that had mojibake.
    score: str  # What the bands are of.
    bands: list[Band]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    fingerprint: str  # Of the inputs' content and the settings.
    languages: list[str]
    vocab_size: int
    max_length: int
    corpora: dict[str, dict[str, int]]  # Pairs read and kept, by name.
    read: int
    kept: int
    dropped: dict[str, int]
    source_tokens: int  # End tokens included.
    target_tokens: int
    corpus_tokens: dict[str, int]  # The target tokens, by name. Empty in data of an earlier release.
    shard_rows: list[int]
    row_group: int
    valid_pairs: int  # Of the first direction.
    tests: list[str]
    tokens_per_word: dict[str, float]
    length_histograms: dict[str, list[int]]
    dropped_examples: dict[str, list[Example]]
    cleaning: dict[str, CorpusCleaning]  # By name. Empty in data of an earlier release.
    warnings: list[str]
    format_version: int = FORMAT_VERSION
    # The rest is empty unless corpora have languages of their own. A direction is named by its place in `directions`.
    directions: list[list[str]]
    serves: dict[str, list[list[int]]]  # By corpus: a direction, and 1 if backward.
    parts_of: dict[str, str]  # The recipe's name for a corpus, where it differs.
    test_directions: list[list[int]]  # Of each test set. Each has a file.

    @property
    def all_directions(self) -> list[Direction]:
        return [(source, target) for source, target in self.directions or [self.languages]]

    def served_by(self, corpus: str) -> list[list[int]]:
        return self.serves.get(corpus, [[0, 0]])

    @property
    def examples(self) -> dict[Direction, int]:
        """The pairs that each direction trains on."""
        directions = self.all_directions
        counts = dict.fromkeys(directions, 0)
        for corpus, pairs in self.corpora.items():
            for direction, _ in self.served_by(corpus):
                counts[directions[direction]] += pairs["kept"]
        return counts

    @property
    def test_files(self) -> list[tuple[str, Direction]]:
        """The set and the direction of each file, in their order."""
        numbers = self.test_directions or [[0]] * len(self.tests)
        return [(name, self.all_directions[n]) for name, its in zip(self.tests, numbers, strict=True) for n in its]


def _add_directions(manifest: dict[str, Any]) -> dict[str, Any]:
    """The first release prepared one direction: that of `languages`."""
    return {"directions": [], "serves": {}, "parts_of": {}, "test_directions": [], **manifest}


def _add_figures_by_corpus(manifest: dict[str, Any]) -> dict[str, Any]:
    return {"corpus_tokens": {}, "cleaning": {}, **manifest}


MIGRATIONS: list[Migration] = [_add_directions, _add_figures_by_corpus]


def shard_name(index: int) -> str:
    return f"train/{index:05d}.parquet"


def write_table(folder: Folder, name: str, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=ROW_GROUP, write_page_checksum=True, write_statistics=False)
    folder.write(name, sink.getvalue())


@dataclass(frozen=True)
class PreparedData:
    folder: Folder
    manifest: Manifest

    @classmethod
    def open(cls, folder: Folder) -> "PreparedData | None":
        """None unless a preparation has finished here."""
        if not folder.exists(MANIFEST):
            return None
        stored = migrate(folder.read_json(MANIFEST), FORMAT_VERSION, folder / MANIFEST, MIGRATIONS)
        try:
            return cls(folder, Manifest(**stored))
        except TypeError as error:
            raise StorageError(f"{folder / MANIFEST} is damaged. `raymt prepare` makes it again.") from error

    def commit(self) -> None:
        self.folder.write_json(MANIFEST, asdict(self.manifest))

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.stored(self.folder.read, self.folder.exists, self.folder)

    def valid(self) -> Texts:
        return self._texts(VALID)

    def valid_sets(self) -> dict[Direction, Texts]:
        return {each: self._texts(valid_set_name(n)) for n, each in enumerate(self.manifest.all_directions)}

    def test_sets(self, name: str) -> dict[Direction, Texts]:
        files = enumerate(self.manifest.test_files)
        return {direction: self._texts(test_set_name(n)) for n, (its, direction) in files if its == name}

    def shards(self) -> Iterator[pa.Table]:
        return (self._read(shard_name(index), None) for index in range(len(self.manifest.shard_rows)))

    def row_groups(self, shard: int, groups: Sequence[int]) -> pa.Table:
        return self._read(shard_name(shard), groups)

    def damage(self) -> str | None:
        """Reads every table, whose pages carry checksums, and says what is wrong with the first that is not whole."""
        manifest = self.manifest
        rows: dict[str, int | None] = {shard_name(index): count for index, count in enumerate(manifest.shard_rows)}
        rows |= dict.fromkeys(map(valid_set_name, range(len(manifest.all_directions)))) | {VALID: manifest.valid_pairs}
        rows |= dict.fromkeys(map(test_set_name, range(len(manifest.test_files))))

        def check(name: str) -> str | None:
            try:
                if rows[name] in (len(self._read(name, None)), None):
                    return None
            except Outage:
                raise
            except (StorageError, pa.ArrowException):
                pass
            return f"{self.folder / name} is {'damaged' if self.folder.exists(name) else 'missing'}"

        with ThreadPoolExecutor(CHECKERS) as checkers:
            return next(filter(None, checkers.map(check, rows)), None)

    def _texts(self, name: str) -> Texts:
        table = self._read(name, None)
        further = [table[column].to_pylist() for column in table.column_names if column.startswith(FURTHER_TARGET)]
        return Texts(table["source"].to_pylist(), table["target"].to_pylist(), further)

    def _read(self, name: str, groups: Sequence[int] | None) -> pa.Table:
        def read(file: pa.NativeFile) -> pa.Table:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            return parquet.read_row_groups(groups or range(parquet.num_row_groups), use_threads=False)

        return self.folder.read_with(name, read)


def valid_set_name(index: int) -> str:
    return f"valid/{index:05d}.parquet"


def test_set_name(index: int) -> str:
    return f"test/{index:05d}.parquet"
