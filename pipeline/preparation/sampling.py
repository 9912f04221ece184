"""Learning the vocabulary. The partitions are a seeded shuffle, so their first pairs are a seeded sample."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from model.errors import UserError
from model.text.tokenizer import SOURCE_TOKENIZER, TOKENIZER, Tokenizer

from ..settings import PrepareConfig
from ..vocabulary import train_vocabulary
from .problems import is_kept, where
from .shuffle import Slice, deduplicate, gather
from .tokenizing import HeldOutKeys, hold_out
from .work import Work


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
    _: int, partitions: Sequence[Sequence[Slice]], work: Work, held_out: HeldOutKeys, pairs: int, config: PrepareConfig
) -> Learned:
    tables = (hold_out(deduplicate(gather(slices, work)), held_out) for slices in partitions)
    return vocabulary_of((where(table, is_kept(table)) for table in tables), pairs, config)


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
    if not sources:
        raise UserError("Every usable training pair is in the validation or test set. Add other pairs to data.train.")
    samples = {TOKENIZER: sources + targets} if config.shared_vocab else {SOURCE_TOKENIZER: sources, TOKENIZER: targets}
    trained = {name: train_vocabulary(sentences, pairs, config) for name, sentences in samples.items()}
    return Learned(
        files={name: vocabulary.hex() for name, (vocabulary, _) in trained.items()},
        warnings=[warning for _, warnings in trained.values() for warning in warnings],
    )
