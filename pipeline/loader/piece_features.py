"""What the pieces of a vocabulary have in common: runs of letters, and translations."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, diags_array, hstack

from model.training.piece_sharing import PieceFeatures
from model.training.ragged import RaggedPairs
from pipeline.bitext.lexicon import incidence
from pipeline.shards import PreparedData

from .lanes import pairs_of
from .piece_links import expected_links

NGRAMS = (2, 3, 4)
SAMPLED_TOKENS = 750_000  # Of the target side.
COMMON = 1 / 600  # Of all tokens. A more frequent translation, such as a comma, says less about a piece.

_NO_TEXT = re.compile(r"<.+>|>>.+<<")  # A byte, a special token or a language's tag.


def piece_features(data: PreparedData, embedding_rows: int) -> PieceFeatures:
    """For one vocabulary of both sides. A piece's weights of each kind have a length of 1, if it has any."""
    pieces = data.tokenizer().vocabulary()
    kinds = spelling_features(pieces), translation_features(_sample(data), len(pieces))
    matrix = hstack([_with_unit_rows(kind) for kind in kinds]).tocoo()
    rows, columns = (axis.astype(np.int64) for axis in matrix.coords)
    return PieceFeatures(rows, columns, matrix.data.astype(np.float32), (embedding_rows, matrix.shape[1]))


def spelling_features(pieces: Sequence[str]) -> csr_array:
    """[pieces, n-grams]: the lower-cased character n-grams that are in several pieces."""
    ngrams = [_ngrams(piece) for piece in pieces]
    counts = Counter(ngram for some in ngrams for ngram in some)
    shared = {ngram: column for column, ngram in enumerate(sorted(each for each in counts if counts[each] > 1))}
    rows = ([shared[ngram] for ngram in some if ngram in shared] for some in ngrams)
    return incidence(rows, len(shared)).astype(np.float64)


def _ngrams(piece: str) -> list[str]:
    text = "" if _NO_TEXT.fullmatch(piece) else piece.lower()
    return sorted({text[start : start + n] for n in NGRAMS for start in range(len(text) - n + 1)})


def translation_features(pairs: RaggedPairs, vocab_size: int) -> csr_array:
    """[pieces, pieces]: how often a piece stands for a target piece, as its source or by being that piece."""
    links = expected_links(pairs, vocab_size)
    as_target = links.sum(axis=0)
    rarity = (1 + as_target / (COMMON * len(pairs.targets.flat()))) ** -0.5
    return (links + diags_array(as_target)) @ diags_array(rarity)


def _sample(data: PreparedData) -> RaggedPairs:
    """The first pairs, since the shards are shuffled."""
    manifest, tables = data.manifest, []
    missing = math.ceil(SAMPLED_TOKENS * manifest.kept / manifest.target_tokens)
    for shard, rows in enumerate(manifest.shard_rows):
        if taken := min(rows, missing):
            tables.append(data.row_groups(shard, range(math.ceil(taken / manifest.row_group))).slice(0, taken))
            missing -= taken
    pairs = pairs_of(pa.concat_tables(tables).combine_chunks())
    return pairs.take(np.flatnonzero(pairs.sources.lengths))


def _with_unit_rows(matrix: csr_array) -> csr_array:
    lengths = np.sqrt(matrix.power(2).sum(axis=1))
    return diags_array(1 / np.where(lengths, lengths, 1)) @ matrix
