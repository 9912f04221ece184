"""Learning the vocabulary. The partitions are a seeded shuffle, so their first pairs are a seeded sample."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice

import numpy as np
import pyarrow as pa

from model.errors import UserError
from model.text.tokenizer import SOURCE_TOKENIZER, TOKENIZER, Tokenizer

from .cleaning import is_kept, where
from .settings import PrepareConfig
from .shuffle import Slice, deduplicate, gather
from .tokenizing import SIDES, HeldOutKeys, hold_out
from .vocabulary import train_vocabulary
from .work_folder import WorkFolder

MOST_SEARCHED = 20  # Times the sample.


@dataclass(frozen=True)
class Learned:
    files: dict[str, str]  # In hexadecimal, by name.
    warnings: list[str]

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.stored(lambda name: bytes.fromhex(self.files[name]), self.files.__contains__, "vocabulary")


def enough_partitions(partitions: Sequence[Sequence[Slice]], pairs: int) -> Sequence[Sequence[Slice]]:
    """The first ones, which hold that many distinct pairs even if all of a partition's slices are alike."""
    for number, slices in enumerate(partitions):
        if pairs <= 0:
            return partitions[:number]
        pairs -= max((each.rows for each in slices), default=0)
    return partitions


def learn_vocabulary(
    _: int,
    partitions: Sequence[Sequence[Slice]],
    work: WorkFolder,
    held_out: HeldOutKeys,
    pairs: int,
    config: PrepareConfig,
    languages: Sequence[tuple[str, str]] = (),
) -> Learned:
    """`languages` are those of each corpus, where there are several directions."""
    tables = (hold_out(deduplicate(gather(slices, work)), held_out) for slices in partitions)
    kept = (where(table, is_kept(table)) for table in tables)
    if not config.directions:
        return vocabulary_of(kept, pairs, config)
    return _learned({TOKENIZER: balanced_sample(kept, languages, config)}, pairs, config)


def pairs_to_sample(config: PrepareConfig, sizes: Collection[int]) -> int:
    """To find enough of the smallest pair of languages among the others. `sizes` are those of each."""
    return 2 * config.vocab_sample * min(MOST_SEARCHED, sum(sizes) // max(1, min(sizes)))


def balanced_sample(
    tables: Iterable[pa.Table], languages: Sequence[tuple[str, str]], config: PrepareConfig
) -> list[str]:
    """As many distinct sentences of each language, as far as it has them.

    One that has fewer is repeated only halfway there, on a log scale, or each of its rare words would get a piece.
    """
    quota = max(1, 2 * config.vocab_sample // len(config.all_languages))
    found: dict[str, dict[str, None]] = {language: {} for language in config.all_languages}
    for table in tables:
        corpora = table["corpus"].to_numpy()
        for corpus in np.unique(corpora).tolist():
            for side, language in zip(SIDES, languages[corpus], strict=True):
                wanted = quota - len(found[language])
                found[language] |= dict.fromkeys(table[side].filter(corpora == corpus)[:wanted].to_pylist())
    most = max(map(len, found.values()))
    repeated = (islice(cycle(sentences), math.isqrt(most * len(sentences))) for sentences in found.values())
    return list(chain(*repeated))


def vocabulary_of(tables: Iterable[pa.Table], pairs: int, config: PrepareConfig) -> Learned:
    """From their first rows."""
    sources: list[str] = []
    targets: list[str] = []
    for table in tables:
        wanted = config.vocab_sample - len(sources)
        sources += table["source"].slice(0, wanted).to_pylist()
        targets += table["target"].slice(0, wanted).to_pylist()
        if len(sources) == config.vocab_sample:
            break
    samples = {TOKENIZER: sources + targets} if config.shared_vocab else {SOURCE_TOKENIZER: sources, TOKENIZER: targets}
    return _learned(samples, pairs, config)


def _learned(samples: dict[str, list[str]], pairs: int, config: PrepareConfig) -> Learned:
    if not samples[TOKENIZER]:
        raise UserError("Every usable training pair is in the validation or test set. Add other pairs to data.train.")
    trained = {name: train_vocabulary(sentences, pairs, config) for name, sentences in samples.items()}
    return Learned(
        files={name: vocabulary.hex() for name, (vocabulary, _) in trained.items()},
        warnings=[warning for _, warnings in trained.values() for warning in warnings],
    )
