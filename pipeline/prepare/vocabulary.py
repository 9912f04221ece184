"""Training a SentencePiece vocabulary."""

import io
from collections import Counter

import sentencepiece

from model.text.directions import Directions, tag_of
from model.text.tokenizer import Tokenizer

from .settings import RESERVED_PIECES, PrepareConfig

ALPHABET_SHARE = 0.8  # Of the pieces that are free; the rest are left for merges.
LARGEST_USUAL = 64_000
THREADS = 4  # Fixed: unigram's sums, and with them its pieces, depend on it.


def suitable_size(pairs: int) -> int:
    if pairs < 5_000:
        return 2000
    if pairs < 100_000:
        return 6000
    if pairs < 1_000_000:
        return 8000
    return 32_000


def usual_size(pairs: int, config: PrepareConfig) -> int:
    """It grows with the number of languages."""
    return min(LARGEST_USUAL, suitable_size(pairs) * max(2, len(config.all_languages)) // 2)


def tags_of(config: PrepareConfig) -> list[str]:
    targets = Directions(config.all_directions).targets
    return list(map(tag_of, targets)) if len(targets) > 1 else []


def train_vocabulary(sentences: list[str], pairs: int, config: PrepareConfig) -> tuple[bytes, list[str]]:
    """A serialized model for normalized `sentences`, sampled from a corpus of `pairs`, and any warnings.

    It changes no character and falls back on bytes, so all text survives encoding and decoding.
    """
    warnings = []
    alphabet = Counter(" ")
    for start in range(0, len(sentences), 10_000):
        alphabet.update("".join(sentences[start : start + 10_000]))
    size = config.vocab_size or max(usual_size(pairs, config), min(32_000, RESERVED_PIECES + 2 * len(alphabet)))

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
