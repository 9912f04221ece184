"""The reasons to drop a training pair, and the count of each with examples.

In a table, the column `problem` says why a row is dropped, or is null. A row keeps the first reason that it is given.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.corpus import Row
from pipeline.formats.identification import is_another_language
from pipeline.shards import Example

from .chunks import table_rows
from .scripts import is_in_other_script, named_script
from .settings import PrepareConfig

EXAMPLES, EXCERPT = 5, 200
LONGEST_TOKEN = 16  # SentencePiece's limit, in characters.
RATIO_SLACK = 5  # Tokens. Short pairs, such as "Hi" and "Guten Tag zusammen", have wild ratios.

NO_PROBLEM = pa.scalar(None, pa.string())


def example_of(row: Row) -> Example:
    return {"file": row.file, "line": row.line, "source": row.source[:EXCERPT], "target": row.target[:EXCERPT]}


@dataclass
class Drops:
    by_corpus: dict[int, Counter[str]] = field(default_factory=dict)  # The count of each reason.
    examples: dict[str, list[Example]] = field(default_factory=dict)  # By reason.

    @property
    def counts(self) -> Counter[str]:
        return sum(self.by_corpus.values(), Counter[str]())

    def merge(self, other: "Drops") -> None:
        for corpus, counts in other.by_corpus.items():
            self.by_corpus.setdefault(corpus, Counter()).update(counts)
        for reason, examples in other.examples.items():
            self.examples[reason] = (self.examples.get(reason, []) + examples)[:EXAMPLES]


def text_fault(source: str, target: str, config: PrepareConfig) -> str | None:
    """Why a normalized pair should be dropped, judged by its text alone."""
    if not source or not target:
        return "empty"
    if len(source) > LONGEST_TOKEN * config.max_length or len(target) > LONGEST_TOKEN * config.max_length:
        return "too_long"
    if config.drop_copies and len(source) == len(target) and source.casefold() == target.casefold():
        return "copy"
    if config.check_language and any(map(is_another_language, (source, target), config.languages)):
        return "wrong_language"
    if any(is_in_other_script((source, target)[side], config.languages[side]) for side in sides_of_one_script(config)):
        return "wrong_script"
    return None


@cache
def sides_of_one_script(config: PrepareConfig) -> list[int]:
    """Those in a language that the model writes, and whose script the recipe names. Sources may be in either."""
    if "scripts" in config.accept:
        return []
    return [side for side, each in enumerate(config.languages) if named_script(each) and each in config.all_targets]


def length_faults(
    source_lengths: NDArray[np.int64], target_lengths: NDArray[np.int64], config: PrepareConfig
) -> dict[str, NDArray[np.bool_]]:
    """Which pairs to drop for their lengths in tokens, which mean the same in every script."""
    longer, shorter = np.maximum(source_lengths, target_lengths), np.minimum(source_lengths, target_lengths)
    too_long = longer > config.max_length
    return {"too_long": too_long, "length_ratio": ~too_long & (longer > config.max_ratio * shorter + RATIO_SLACK)}


def marked(table: pa.Table, faults: Mapping[str, NDArray[np.bool_]]) -> pa.Table:
    problems = table["problem"] if "problem" in table.column_names else pa.nulls(len(table), pa.string())
    for reason, has_fault in faults.items():
        if has_fault.any():
            problems = pc.coalesce(problems, pc.if_else(has_fault, reason, NO_PROBLEM))
    return with_columns(table, problem=problems)


def with_columns(table: pa.Table, **columns: object) -> pa.Table:
    """Added, or in place of those of the same name."""
    return pa.table({name: table[name] for name in table.column_names} | columns)


def is_kept(table: pa.Table) -> NDArray[np.bool_]:
    return table["problem"].is_null().to_numpy()


def where(table: pa.Table, wanted: NDArray[np.bool_]) -> pa.Table:
    """Copies nothing if all rows are wanted."""
    return table if wanted.all() else table.filter(wanted)


def count_drops(table: pa.Table) -> Drops:
    drops, dropped = Drops(), table.filter(table["problem"].is_valid())
    for reason in dropped["problem"].unique().to_pylist():
        rows = dropped.filter(pc.equal(dropped["problem"], reason))
        drops.examples[reason] = list(map(example_of, table_rows(rows.slice(0, EXAMPLES))))
        for entry in rows["corpus"].value_counts().to_pylist():
            drops.by_corpus.setdefault(entry["values"], Counter())[reason] = entry["counts"]
    return drops
