"""Every pair that is kept or dropped, as Parquet, for people and other tools to read."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from pipeline.shards import write_table
from pipeline.storage.folder import Folder

from .cleaning import is_kept, with_columns

KEPT, DROPPED = "kept", "dropped"
COLUMNS = ["source", "target", "corpus", "file", "line", "score"]


@dataclass(frozen=True)
class Listing:
    out: Folder
    corpora: Sequence[str]

    def write_dropped(self, step: str, task: int, table: pa.Table) -> None:
        dropped = table.filter(~is_kept(table))
        if len(dropped) > 0 or task == 0:  # An empty file still shows the columns.
            listed = with_columns(self._listed(dropped), reason=dropped["problem"])
            write_table(self.out, f"{DROPPED}/{step}-{task:05d}.parquet", listed)

    def write_kept(self, task: int, table: pa.Table) -> None:
        write_table(self.out, f"{KEPT}/{task:05d}.parquet", self._listed(table.filter(is_kept(table))))

    def _listed(self, table: pa.Table) -> pa.Table:
        return with_columns(table.select(COLUMNS), corpus=pa.array(self.corpora, pa.string()).take(table["corpus"]))
