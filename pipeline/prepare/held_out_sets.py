"""The validation and test sets of each direction: those that the recipe gives, and those that are split off."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress

import pyarrow as pa

from model.errors import UserError
from model.text.directions import Direction, direction_name
from pipeline.corpus import Corpus
from pipeline.filters.mojibake import mended
from pipeline.shards import Texts

from . import held_out
from .held_out import SPLIT_TEST, HeldOutSplit
from .inputs import Inputs, listed
from .language_pairs import pair_of, pairs_of, reverse
from .near_leaks import SentenceSet
from .tokenizing import HeldOutKeys

TextsByDirection = dict[Direction, Texts]
HeldOutCandidate = tuple[int, str, str]  # The key of its source as read, its source and its target.


def _reversed(texts: Texts) -> Texts:
    return Texts(texts.references, texts.sources)


def _with_mended(texts: list[str]) -> list[str]:
    """A held-out sentence keeps its mojibake, where its twin in a training corpus is mended."""
    return list(dict.fromkeys(texts + mended(pa.chunked_array([texts], pa.string())).to_pylist()))


class HeldOutSets:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.config, self.directions = inputs, inputs.config, inputs.config.all_directions
        self.valid = self._given("data.valid", listed(inputs.valid))
        self.tests = {name: self._given(f"data.test.{name}", listed(each)) for name, each in inputs.tests.items()}
        self.splits: dict[Direction, HeldOutSplit] = {}
        self.split_valid: TextsByDirection = {}
        self._split_test: TextsByDirection = {}

    def _given(self, key: str, corpora: Sequence[Corpus]) -> TextsByDirection:
        """A corpus also serves the opposite direction, unless another is given for that."""
        given: TextsByDirection = {}
        for corpus in corpora:
            if (languages := self.inputs.languages_of(corpus)) in given:
                raise UserError(f"{key} has two corpora from {' to '.join(languages)}. Keep one, or join them.")
            given[languages] = self.inputs.texts(corpus)
        return self._both_ways(given)

    def _both_ways(self, sets: TextsByDirection) -> TextsByDirection:
        both = {reverse(languages): _reversed(texts) for languages, texts in sets.items()} | sets
        return {direction: both[direction] for direction in self.directions if direction in both}

    def plan_splits(self, read: Mapping[str, int]) -> list[HeldOutSplit]:
        """For each training corpus, given the pairs `read` by name."""
        pairs = [pair_of(self.inputs.languages_of(corpus), self.directions) for corpus in self.inputs.train]
        sizes = Counter[Direction]()
        for corpus, pair in zip(self.inputs.train, pairs, strict=True):
            sizes[pair] += read[corpus.name]
        for pair in pairs_of(self.directions):
            valid_pairs = 0 if pair in self.valid else self.config.valid_pairs
            self.splits[pair] = HeldOutSplit.of(max(1, sizes[pair]), valid_pairs, self.config.test_pairs)
        return [self.splits[pair] for pair in pairs]

    def split_off(self, offered: Iterable[tuple[int, Sequence[HeldOutCandidate]]]) -> None:
        """`offered` has the number of a training corpus with each list."""
        by_pair: dict[Direction, list[HeldOutCandidate]] = {pair: [] for pair in self.splits}
        for number, candidates in offered:
            languages = self.inputs.languages_of(self.inputs.train[number])
            if (pair := pair_of(languages, self.directions)) != languages:
                candidates = [(key, target, source) for key, source, target in candidates]
            by_pair[pair] += candidates
        for pair, candidates in by_pair.items():
            valid, test = self.splits[pair].sets(self._unseen(pair, candidates))
            if pair not in self.valid:
                self.split_valid[pair] = valid
            if test.sources:
                self._split_test[pair] = test
        self.valid = self._both_ways(self.valid | self.split_valid)
        if self._split_test:
            self.tests.setdefault(SPLIT_TEST, self._both_ways(self._split_test))

    def _unseen(self, pair: Direction, candidates: list[HeldOutCandidate]) -> list[HeldOutCandidate]:
        """A score on what the initial model was trained on would flatter it, before and after."""
        if not self.inputs.trained_on:
            return candidates
        unseen = list(compress(candidates, ~self.inputs.trained_on.contains([source for _, source, _ in candidates])))
        if candidates and not unseen and pair not in self.valid:
            raise UserError(
                f"The model to start from was trained on all {len(candidates):,} pairs that could be split off"
                f"{self.label(pair)}, so no score would mean anything. Set data.valid to text that it has not seen."
            )
        return unseen

    def keys(self) -> HeldOutKeys:
        """With several directions, a sentence that is held out on either side of any is trained on in none."""
        sets = [texts for each in (self.valid, *self.tests.values()) for texts in each.values()]
        sources = [source for texts in sets for source in texts.sources]
        targets = [target for texts in sets for target in texts.all_references()]
        if any(corpus.filters.mojibake for corpus in self.inputs.train):
            sources, targets = _with_mended(sources), _with_mended(targets)
        if self.config.directions:
            sources = targets = sources + targets
        return HeldOutKeys(
            split_off=held_out.raw_keys(self._as_read(self.split_valid)),
            split_test=held_out.raw_keys(self._as_read(self._split_test)),
            sources=held_out.raw_keys(sources),
            targets=held_out.raw_keys(targets),
            near_sources=SentenceSet.of(sources if self.config.drop_near_leaks else []),
            near_targets=SentenceSet.of(targets if self.config.drop_near_leaks else []),
        )

    def _as_read(self, split: TextsByDirection) -> Iterator[str]:
        """What may have been a source in the corpus."""
        for texts in split.values():
            yield from texts.sources
            if self.config.directions:
                yield from texts.references

    def label(self, pair: Direction) -> str:
        """For messages: nothing where there is only one."""
        return f" for {direction_name(pair)}" if len(self.splits) > 1 else ""
