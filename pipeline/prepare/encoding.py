"""Normalized text to token ids, an Arrow column at a time."""

from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from model.text.tokenizer import Tokenizer
from pipeline.shards import IDS

ENCODED_AT_ONCE = 2000
SPLIT_AT_ONCE = 100_000  # Sentences that share the work on their words.


def encodes_word_by_word(tokenizer: Tokenizer) -> bool:
    """Whether a sentence's pieces are its words' pieces, joined. Unigram's sums could round otherwise."""
    return _encodes_word_by_word(tokenizer.serialized)


@lru_cache(maxsize=4)  # Lanes ask at every window, and this loop holds the lock that a GPU's launches need.
def _encodes_word_by_word(serialized: bytes) -> bool:
    model = ModelProto.FromString(serialized)
    trainer, normalizer = model.trainer_spec, model.normalizer_spec
    return (
        trainer.model_type == trainer.BPE
        and trainer.byte_fallback
        and not trainer.treat_whitespace_as_suffix
        and normalizer.add_dummy_prefix
        and normalizer.escape_whitespaces
        and normalizer.remove_extra_whitespaces
        and not normalizer.precompiled_charsmap
        and not any("\u2581" in piece.piece[1:] or " " in piece.piece for piece in model.pieces)
    )


def encode(texts: pa.ChunkedArray, tokenizer: Tokenizer) -> pa.ChunkedArray:
    if not encodes_word_by_word(tokenizer):
        return _one_by_one(texts, tokenizer)
    blocks = (texts[start : start + SPLIT_AT_ONCE].combine_chunks() for start in range(0, len(texts), SPLIT_AT_ONCE))
    return pa.chunked_array([_by_distinct_words(block, tokenizer) for block in blocks], IDS)


def _one_by_one(texts: pa.Array | pa.ChunkedArray, tokenizer: Tokenizer) -> pa.ChunkedArray:
    blocks = (texts[start : start + ENCODED_AT_ONCE] for start in range(0, len(texts), ENCODED_AT_ONCE))
    return pa.chunked_array([pa.array(tokenizer.encode_normalized(block.to_pylist()), IDS) for block in blocks], IDS)


def _by_distinct_words(texts: pa.Array, tokenizer: Tokenizer) -> pa.Array:
    """Most words are repeats, so SentencePiece has a small part of the text to encode."""
    sentences = pc.split_pattern(texts, " ")
    words = sentences.values.dictionary_encode()
    pieces = _one_by_one(words.dictionary, tokenizer).combine_chunks().take(words.indices)
    return pa.ListArray.from_arrays(pieces.offsets.take(sentences.offsets), pieces.values, IDS)
