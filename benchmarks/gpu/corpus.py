"""The text that is trained on: made-up words in sentences of news-like lengths, or the start of a real corpus."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from .workload import Sizes

LANGUAGES = ("en", "de")  # Only labels.
SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvwz" for vowel in "aeiou"]
DROPPED_WORDS = 0.05  # Of each side, so that their lengths differ.


def files_in(work: Path) -> list[Path]:
    return [work / f"corpus.{language}" for language in LANGUAGES]


def write(work: Path, sizes: Sizes, real: Sequence[Path] | None) -> None:
    if real:
        for original, path in zip(real, files_in(work), strict=True):
            with original.open("rb") as lines:
                path.write_bytes(b"".join(islice(lines, sizes.pairs)))
    else:
        for sentences, path in zip(_generate(sizes), files_in(work), strict=True):
            path.write_text("".join(f"{sentence}\n" for sentence in sentences))


def _generate(sizes: Sizes) -> list[list[str]]:
    """Both sides, which match word for word. Zipf's law gives them enough rare words to fill the vocabulary."""
    config, random = sizes.models["base"], np.random.default_rng(0)
    lengths = np.ceil(config.max_length / 11 * random.lognormal(0, 0.55, sizes.pairs)).astype(int)
    frequencies = 1 / np.arange(3, 3 + config.vocab_size)
    meanings = random.choice(config.vocab_size, lengths.sum(), p=frequencies / frequencies.sum())
    sides = []
    for _ in LANGUAGES:
        spellings = random.choice(SYLLABLES, (config.vocab_size, 3))
        words = np.array(["".join(syllables) for syllables in spellings], object)[meanings]
        words[random.random(len(words)) < DROPPED_WORDS] = ""
        sentences = np.split(words, lengths.cumsum()[:-1])
        sides.append([" ".join(filter(None, sentence)).capitalize() + "." for sentence in sentences])
    return sides
