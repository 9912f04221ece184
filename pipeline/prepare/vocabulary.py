"""Training a SentencePiece vocabulary."""

import io
from collections import Counter

import numpy as np
import sentencepiece

from model.text.directions import Directions, tag_of
from model.text.tokenizer import Tokenizer

from .settings import RESERVED_PIECES, PrepareConfig

ALPHABET_SHARE = 0.8  # Of the pieces that are free; the rest are left for merges.
SMALLEST_USUAL, LARGEST_USUAL = 1000, 64_000
USUAL_PIECES, USUAL_BYTES = 6000, 4e6  # As suits Multi30k.
COUNTED_AT_ONCE = 2000  # Sentences.
THREADS = 4  # Fixed: unigram's sums, and with them its pieces, depend on it.


def size_by_text(text_bytes: float) -> int:
    """Distinct words grow with about the root of a text (Heaps' law), and useful pieces more slowly."""
    return max(SMALLEST_USUAL, int(float(f"{USUAL_PIECES * (text_bytes / USUAL_BYTES) ** (1 / 3):.2g}")))


def size_by_pairs(pairs: int) -> int:
    """The rule of earlier releases, by which their runs' data can be prepared again."""
    if pairs < 5_000:
        return 2000
    if pairs < 100_000:
        return 6000
    if pairs < 1_000_000:
        return 8000
    return 32_000


def usual_size(pairs: int, text_bytes: float, config: PrepareConfig) -> int:
    """`text_bytes` are those of both sides. It grows with the number of languages."""
    size = min(size_by_text(text_bytes), config.vocab_limit) if config.vocab_limit else size_by_pairs(pairs)
    return min(LARGEST_USUAL, size * max(2, len(config.all_languages)) // 2)


def tags_of(config: PrepareConfig) -> list[str]:
    targets = Directions(config.all_directions).targets
    return list(map(tag_of, targets)) if len(targets) > 1 else []


def _alphabet(sentences: list[str]) -> Counter[str]:
    """In the order of first appearance, which breaks ties. NumPy counts ten times as fast as a `Counter`."""
    alphabet = Counter(" ")
    for start in range(0, len(sentences), COUNTED_AT_ONCE):
        text = "".join(sentences[start : start + COUNTED_AT_ONCE])
        counts = np.bincount(np.frombuffer(text.encode("utf-32-le"), np.uint32))
        found = {chr(point): int(counts[point]) for point in np.flatnonzero(counts).tolist()}
        alphabet.update(dict.fromkeys(sorted(found.keys() - alphabet.keys(), key=text.index), 0))
        alphabet.update(found)
    return alphabet


def train_vocabulary(sentences: list[str], pairs: int, config: PrepareConfig) -> tuple[bytes, list[str]]:
    """A serialized model for normalized `sentences`, sampled from a corpus of `pairs`, and any warnings.

    It changes no character and falls back on bytes, so all text survives encoding and decoding.
    """
    warnings = []
    alphabet = _alphabet(sentences)
    sentence_bytes = sum(len(character.encode()) * count for character, count in alphabet.items()) / len(sentences)
    usual = usual_size(pairs, 2 * pairs * sentence_bytes, config)
    size = config.vocab_size or max(usual, min(32_000, RESERVED_PIECES + 2 * len(alphabet)))

    reserved = RESERVED_PIECES + len(tags_of(config))
    if len(alphabet) > size - reserved:
        room = int((size - reserved) * ALPHABET_SHARE)
        del alphabet[" "]
        rare = {ord(character): " " for character, _ in alphabet.most_common()[room:]}
        sentences = [sentence.translate(rare) for sentence in sentences]
        warnings.append(
            f"A vocabulary of {size:,} is too small for an alphabet of {len(alphabet):,} characters: the rarest"
            f" {len(rare):,} are spelled in bytes. Raise data.vocab_size to give them pieces."
        )

    written = io.BytesIO()
    sentencepiece.set_random_generator_seed(config.seed)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences),
        model_writer=written,
        model_type=config.vocab_type,
        vocab_size=size,
        hard_vocab_limit=False,
        byte_fallback=True,
        character_coverage=1.0,
        normalization_rule_name="identity",
        max_sentence_length=2**20,
        num_threads=THREADS,
        minloglevel=2,
        control_symbols=tags_of(config),
    )
    found = Tokenizer(written.getvalue()).vocab_size
    if config.vocab_size and found < size:
        warnings.append(f"The corpus cannot fill data.vocab_size={size}, so the vocabulary has {found:,} pieces.")
    return written.getvalue(), warnings
