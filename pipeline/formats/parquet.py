"""Parquet, with plain columns or Hugging Face's `translation` struct."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from model.errors import UserError
from pipeline.corpus import Corpus, Row
from pipeline.formats import columns
from pipeline.formats.directions import RowDirections
from pipeline.formats.lines import decode_line, problem_of
from pipeline.formats.scores import ScoreColumn
from pipeline.sources.files import File

_BATCH_ROWS = 1024


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    with file.open() as stream:
        try:
            parquet = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            if parquet.metadata.num_rows:
                yield from _rows(parquet, *_choose(parquet, file, corpus, languages), file)
        except pa.ArrowException as error:
            reason = " ".join(str(error).split()).rstrip(".")
            raise UserError(f"{file} is not a whole Parquet file ({reason}). Copy or download it again.") from error


def _choose(
    parquet: pq.ParquetFile, file: File, corpus: Corpus, languages: tuple[str, str]
) -> tuple[list[str], RowDirections | None, ScoreColumn | None]:
    """The names of the source, the target, any columns that give a row's direction, and any score."""
    first = _flat(next(parquet.iter_batches(batch_size=32, use_threads=False)))
    cells = [[""] * len(first) if pa.types.is_nested(column.type) else _texts(column) for column in first.columns]
    sample = list(zip(*cells, strict=True))
    lines = range(1, len(sample) + 1)
    score = columns.score_column(first.column_names, sample, lines, file, corpus.keep) if corpus.keep else None
    if score and pa.types.is_nested((field := first.field(score.position)).type):
        raise UserError(f"{file}: column {field.name} holds {field.type}, not numbers. Give `keep` another.")
    source, target, directions = columns.layout(first.column_names, sample, file, corpus, languages)
    chosen = [source, target, *(directions.positions if directions else ())]
    for field in map(first.field, chosen):
        if pa.types.is_nested(field.type):
            raise UserError(f"{file}: column {field.name} holds {field.type}, not text. Pick others with `columns`.")
    if score:
        chosen.append(score.position)
    return [first.column_names[index] for index in chosen], directions, score


def _rows(
    parquet: pq.ParquetFile, names: list[str], directions: RowDirections | None, score: ScoreColumn | None, file: File
) -> Iterator[Row]:
    name, number = str(file), 0
    for batch in parquet.iter_batches(batch_size=_BATCH_ROWS, columns=names, use_threads=False):
        table = _flat(batch)
        for source, target, *tags in zip(*(_texts(table[column]) for column in names), strict=True):
            number += 1
            value = score.in_cell(tags.pop(), number) if score else None
            row = Row(str(source), str(target), name, number, problem_of(source, target), value)
            yield directions.orient(row, tags) if directions else row
    if directions:
        directions.check()


def _texts(column: pa.ChunkedArray) -> list[str]:
    """Through bytes, since Parquet does not guarantee that its strings are UTF-8."""
    try:
        column = column.cast(pa.large_binary())
    except pa.ArrowNotImplementedError:  # Numbers and dates.
        column = column.cast(pa.large_string()).cast(pa.large_binary())
    return [decode_line(value or b"") for value in column.to_pylist()]


def _flat(batch: pa.RecordBatch) -> pa.Table:
    """The fields of structs become columns with dotted names."""
    table = pa.Table.from_batches([batch])
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table
