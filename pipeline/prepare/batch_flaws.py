"""The flaws that a corpus is refused for, as one cleaning task sees them in its table."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .chunks import RAW, table_rows
from .cleaning import is_kept, where
from .diagnostics import SAMPLE, first_misaligned, flaws_of, misalignment, mostly_shifted, sampled, unrelated_blocks

FILE_HEAD = 100  # Lines, within which a file has its first pair.
MOST_SHIFTED = 2 / 3  # Of the pairs of one task. More is likelier one lost line than noise, and can be mended.
MOSTLY_ALIGNED = 0.2  # A lasting shift starts after the last stretch that has a smaller share of shifted pairs.
FEWEST_TO_REFUSE = 10_000  # Pairs, in a task after the first. A corpus's last task may be small.


def flaws_in(
    table: pa.Table, languages: tuple[str, str], written: Collection[str], is_filtered: bool
) -> dict[str, str]:
    """Of cleaned, consecutive rows of one corpus: a message for each kind."""
    readable = where(table, table["readable"].to_numpy())
    if len(readable) == 0:
        return {}
    found, misaligned = _suspicions(readable, languages, written), _misalignment(readable, is_filtered)
    return found | {"misaligned": misaligned} if misaligned else found


def shifted_rows(table: pa.Table) -> NDArray[np.bool_]:
    return pc.equal(table["problem"], "shifted").fill_null(False).to_numpy()


def _lengths(table: pa.Table) -> list[NDArray[np.int32]]:
    return [pc.utf8_length(table[side]).to_numpy() for side in ("source", "target")]


def _misalignment(table: pa.Table, is_filtered: bool) -> str | None:
    """Of readable rows. Noise that the filters have removed is no reason to refuse the rest."""
    if is_filtered:
        if lasting := _lasting_shift(where(table, is_kept(table) | shifted_rows(table))):
            return lasting
        table = where(table, is_kept(table))
    start = first_misaligned(*_lengths(table))
    return None if start is None else misalignment(*table_rows(table.slice(start, 1)))


def _lasting_shift(table: pa.Table) -> str | None:
    is_shifted, most = shifted_rows(table), MOST_SHIFTED * len(table)
    if not is_shifted.any() or not (table["first_of_corpus"][0].as_py() or len(table) >= FEWEST_TO_REFUSE):
        return None
    if is_shifted.sum() > most:
        start = np.cumsum(np.append(0, MOSTLY_ALIGNED - is_shifted[:-1])).argmax()
        return mostly_shifted(*table_rows(table.slice(start, 1)))
    blocks = unrelated_blocks(*_lengths(table))  # Where few pairs are right, the filter learns little and misses much.
    return misalignment(*table_rows(table.slice(min(blocks), 1))) if sum(blocks.values()) > most else None


def _suspicions(table: pa.Table, languages: tuple[str, str], written: Collection[str]) -> dict[str, str]:
    """Of consecutive readable rows of one corpus. Its start is judged, and that of each file that is large enough."""
    found: dict[str, str] = {}
    edges = [0, *pc.run_end_encode(table["file"].combine_chunks()).run_ends.to_pylist()]
    files = (table.slice(start, stop - start) for start, stop in pairwise(edges) if stop - start >= SAMPLE)
    judged = [rows for rows in files if rows["line"][0].as_py() <= FILE_HEAD]
    if table["first_of_corpus"][0].as_py() and [len(table)] != list(map(len, judged)):
        judged.append(table)
    for rows in judged:
        sample = table_rows(rows.select(RAW.names).take(sampled(len(rows))))
        found = flaws_of(sample, languages, written) | found
    return found
