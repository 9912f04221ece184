"""The column `problem`: why a row is dropped, or null. A row keeps the first reason that it is given."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..cleaning import EXAMPLES, Drops
from .chunks import table_rows

NO_PROBLEM = pa.scalar(None, pa.string())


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
        for row in table_rows(rows.slice(0, EXAMPLES)):
            drops.add(reason, row)
        drops.counts[reason] = len(rows)
    return drops
