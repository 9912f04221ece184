"""A corpus's own filters, applied in their order to some of its consecutive pairs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.corpus import Filters, Threshold
from pipeline.filters.foreign import foreign_sentences
from pipeline.filters.mojibake import is_beyond_repair, mended
from pipeline.filters.near_copies import near_copies
from pipeline.filters.pairs import Mask, Pairs
from pipeline.filters.shifted import find_shifted

from .cleaning import is_kept, marked, with_columns
from .scripts import hides_its_language, writes_han
from .settings import PrepareConfig


def mend(table: pa.Table) -> pa.Table:
    """Comes before normalizing. Fills the column `mended`."""
    sides = {side: mended(table[side]) for side in ("source", "target")}
    has_changed = pc.or_(*(pc.not_equal(texts, table[side]) for side, texts in sides.items()))
    is_lost = is_beyond_repair(sides["source"]) | is_beyond_repair(sides["target"])
    return marked(with_columns(table, **sides, mended=pc.and_not(has_changed, is_lost)), {"mojibake": is_lost})


def score_kind(filters: Filters, keep: Threshold | None) -> str:
    """What the column `score` holds after `apply_filters`."""
    if filters.similarity:
        return "similarity"
    return f"column {keep.column}" if keep else "lexical score"


def apply_filters(table: pa.Table, filters: Filters, keep: Threshold | None, config: PrepareConfig) -> pa.Table:
    """On a table with normalized sides. The filters that learn from the corpus learn from the pairs kept so far."""
    if keep:
        table = marked(table, _outside(table["score"], keep))
    if filters.near_copy or filters.wrong_language or filters.shifted:
        pairs = Pairs.of(table["normal_source"], table["normal_target"])
        if filters.near_copy and config.drop_copies and not all(map(writes_han, config.languages)):
            table = marked(table, {"near_copy": near_copies(pairs, is_kept(table))})
        for side, language in enumerate(config.languages):
            if filters.wrong_language and not hides_its_language(language):
                table = marked(table, {"wrong_language": foreign_sentences(pairs, side, language, is_kept(table))})
        if filters.shifted and "misaligned" not in config.accept:
            is_shifted, scores = find_shifted(pairs, is_kept(table))
            table = marked(table, {"shifted": is_shifted})
            if not keep:
                table = with_columns(table, score=pa.array(scores, mask=np.isnan(scores)))
    if filters.similarity:
        table = with_columns(table, score=table["similarity"])
        table = marked(table, {"low_similarity": table["score"].to_numpy() < filters.similarity})
    return table


def _outside(scores: pa.ChunkedArray, keep: Threshold) -> dict[str, Mask]:
    values, (least, most) = scores.to_numpy(), keep.bounds
    return {"no_score": np.isnan(values), "below_threshold": values < least, "above_threshold": values > most}
