"""From corpora to prepared data. The driver plans the passes; tasks touch all the text."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from model.errors import UserError
from model.text.directions import Direction
from model.text.tokenizer import Tokenizer
from pipeline.formats.identification import unchecked_notices
from pipeline.shards import (
    MANIFEST,
    ROW_GROUP,
    Manifest,
    PreparedData,
    Texts,
    test_set_name,
    valid_set_name,
    write_table,
)
from pipeline.storage.folder import Folder, StorageError

from . import held_out
from .batch_cleaning import ChunkToClean, Cleaned, CorpusRole, cleaning_pass, summary_of
from .chunks import packed
from .cleaning import Drops
from .diagnostics import refuse_unaccepted
from .held_out_sets import HeldOutSets
from .inputs import Inputs
from .intake import Chunk, Intake
from .language_pairs import pair_of, reverse
from .listing import Listing
from .runner import Mapper, ProgressCallback, TaskRunner, TaskScheduler
from .shuffle import Partitioning, Scatter, Scattered, Slice, merging_pass, merging_tasks, partition_tasks
from .tokenizing import SIDES, HeldOutKeys, ShardWriter, Tokenized, tokenizing_pass
from .vocabulary_fitting import PieceCounts, count_pieces, fitted_vocabulary
from .vocabulary_sample import Learned, enough_partitions, learn_vocabulary, pairs_to_sample
from .work_folder import WORK, DamagedWork, WorkFolder

log = logging.getLogger("raymt")

SHARD_ROWS = 100_000
FEW_VALID_PAIRS = 50


def prepare(inputs: Inputs, out: Folder, mapper: Mapper, progress: ProgressCallback = lambda *_: None) -> PreparedData:
    """Replace whatever `out` holds, and leave nothing if that fails."""
    _clear(out)
    try:
        return prepare_resuming(inputs, out, TaskRunner(mapper), progress)
    except BaseException:
        with suppress(StorageError):
            replace(out, patient=False).delete("")
        raise


def prepare_resuming(
    inputs: Inputs,
    out: Folder,
    runner: TaskRunner,
    progress: ProgressCallback = lambda *_: None,
    fingerprint: str | None = None,
) -> PreparedData:
    """Go on with what `out` holds of an unfinished preparation of these inputs, or else replace it.

    The manifest comes last, so an unfinished folder never passes for data. It gets `fingerprint`, if that is known.
    """
    stamp, work = inputs.stamp(), WorkFolder(out / WORK)

    def finish(resumed: bool) -> PreparedData:
        data = _Preparation(inputs, out, TaskScheduler(work, runner, progress, resumed), stamp).run(fingerprint)
        if resumed and (damage := data.damage()):
            raise DamagedWork(damage)
        data.commit()
        out.delete(WORK)
        return data

    if work.is_for(stamp) and not out.exists(MANIFEST):
        log.info(f"Going on with the unfinished preparation in {out}")
        try:
            return finish(resumed=True)
        except DamagedWork:
            log.warning(f"Part of the unfinished work in {out} is damaged or missing, so preparing starts again.")
    _clear(out)
    work.begin(stamp)
    return finish(resumed=False)


def _clear(out: Folder) -> None:
    out.delete(MANIFEST)
    out.delete("")


class _Preparation:
    def __init__(self, inputs: Inputs, out: Folder, schedule: TaskScheduler, stamp: str) -> None:
        self.inputs, self.config, self.out, self.stamp = inputs, inputs.config, out, stamp
        self.schedule, self.work = schedule, schedule.work
        self.roles = [
            CorpusRole(
                each.name,
                replaced=inputs.generated_only,
                languages=each.languages,
                accept=each.accept,
                filters=each.filters,
                keep=each.keep,
            )
            for each in inputs.train
        ]
        self.roles += [
            CorpusRole(each.name, True, each.tag, languages=each.languages, accept=each.accept)
            for each in inputs.generated
        ]
        self.languages = [role.languages or self.config.languages for role in self.roles]
        self.listing = Listing(out, [role.name for role in self.roles]) if inputs.is_listed else None
        self.drops = Drops()
        self.read: Counter[str] = Counter()
        self.warnings: dict[object, str] = {}

    def run(self, fingerprint: str | None) -> PreparedData:
        inputs, config = self.inputs, self.config
        sets = HeldOutSets(inputs)
        if config.check_language:
            for notice in unchecked_notices(config.all_languages if config.directions else config.languages):
                self._warn(notice, notice)

        intake = Intake(inputs, self.schedule)
        chunks = self._counted(intake.read_corpora(), self.roles[: len(inputs.train)])
        self._require_pairs()
        splits = sets.plan_splits(self.read)
        chunks += self._counted(intake.read_generated(), self.roles)
        fingerprint = fingerprint or inputs.fingerprint_given(intake.digests)

        partitioning = Partitioning.of(self.read.total(), sum(chunk.text_bytes for chunk in chunks), SHARD_ROWS)
        cleaned = self._clean(chunks, partitioning, splits)
        sets.split_off(offered for receipt in cleaned for offered in receipt.candidates.items())
        if config.valid_pairs:
            for pair, valid in sets.split_valid.items():
                self._check_split(valid, sets.label(pair))
        keys = sets.keys()

        partitions = self._shuffle([each for receipt in cleaned for each in receipt.slices], partitioning)
        tokenizer = inputs.tokenizer or self._learn_vocabulary(partitions, keys)
        if tokenizer.tags_both_sides:
            tokenizer = self._fit_vocabulary(tokenizer, partitions, keys)
        writer = ShardWriter(
            self.out, partitioning, [role.name for role in self.roles], config.max_length, self.listing
        )
        step = tokenizing_pass(self.work, keys, tokenizer, config, writer)
        written = self.schedule.run("Tokenizing", step, partitions, Tokenized)
        for receipt in written:
            self.drops.merge(receipt.drops)
        self._require_pairs()

        for name, content in tokenizer.all_files.items():
            self.out.write(name, content)
        for index, texts in enumerate(sets.valid.values()):
            write_table(self.out, valid_set_name(index), held_out.held_out_table(texts, tokenizer, "valid"))
        tests = [(name, texts) for name, each in sets.tests.items() for texts in each.values()]
        for index, (name, texts) in enumerate(tests):
            write_table(self.out, test_set_name(index), held_out.held_out_table(texts, tokenizer, name))
        manifest = self._manifest(fingerprint, cleaned, written, tokenizer, sets)
        return PreparedData(self.out, self._with_directions(manifest, sets) if config.directions else manifest)

    def _counted(self, chunks: list[Chunk], roles: Sequence[CorpusRole]) -> list[Chunk]:
        self.read.update({role.name: 0 for role in roles})
        for chunk in chunks:
            self.read[self.roles[chunk.corpus].name] += chunk.rows
        return chunks

    def _clean(
        self, chunks: list[Chunk], partitioning: Partitioning, splits: list[held_out.HeldOutSplit]
    ) -> list[Cleaned]:
        firsts = {chunk.corpus: chunk for chunk in reversed(chunks)}
        tasks = packed(ChunkToClean(chunk, chunk is firsts[chunk.corpus]) for chunk in chunks)
        scatter = Scatter(self.work, "clean", partitioning, partitioning.widths[0], self.listing)
        cleaned = self.schedule.run("Cleaning", cleaning_pass(scatter, self.roles, self.config, splits), tasks, Cleaned)
        if self.inputs.stamp() != self.stamp:
            raise UserError("A corpus changed while it was being read. Run again once its files are complete.")
        self.work.folder.delete("read")
        self.work.folder.delete("generate")

        for receipt in cleaned:
            self.drops.merge(receipt.drops)
            for suspicion in receipt.suspicions:
                self._refuse_or_warn(*suspicion)
        for corpus, place in (each for receipt in cleaned for each in receipt.first_shifted.items()):
            self._warn(
                (corpus, "shifted"),
                f"The corpus {self.roles[corpus].name} has {self.drops.by_corpus[corpus]['shifted']:,} pairs in blocks"
                f" whose sides do not belong together, the first at {place}. They are dropped. To get them back, look"
                " for a missing or extra line where each block begins.",
            )
        self._require_pairs()
        readable = {corpus for receipt in cleaned for corpus in receipt.readable}
        for number in range(len(self.roles)):
            if number not in readable:
                self._refuse_or_warn(number, "empty", "has no usable pair. Check its files, or remove it.")
        return cleaned

    def _refuse_or_warn(self, corpus: int, kind: str, text: str) -> None:
        role = self.roles[corpus]
        message = f"The corpus {role.name} {text}"
        if kind not in role.accept:
            own = () if role.generated else role.accept
            refuse_unaccepted(kind, message, dict.fromkeys([*self.config.accept, *own]), role.generated)
        self._warn((corpus, kind), message)

    def _check_split(self, valid: Texts, label: str) -> None:
        if not valid.sources:
            raise UserError(
                f"No pair of data.train is fit to validate{label}, and generated ones never do. Give data.valid."
            )
        if len(valid.sources) < min(FEW_VALID_PAIRS, self.config.valid_pairs / 4):
            message = f"Only {len(valid.sources)} pairs were split off for validation{label}. Give data.valid."
            self._warn(message, message)

    def _shuffle(self, slices: list[Slice], partitioning: Partitioning) -> list[Sequence[Slice]]:
        """The rounds after cleaning's own."""
        before = "clean"
        for number, width in enumerate(partitioning.widths[1:], 1):
            step = merging_pass(Scatter(self.work, f"shuffle{number}", partitioning, width, self.listing))
            receipts = self.schedule.run(f"Shuffling, round {number}", step, merging_tasks(slices), Scattered)
            self.work.folder.delete(before)
            before, slices = step.name, [each for receipt in receipts for each in receipt.slices]
            for receipt in receipts:
                self.drops.merge(receipt.drops)
        return partition_tasks(slices, partitioning)

    def _learn_vocabulary(self, partitions: list[Sequence[Slice]], keys: HeldOutKeys) -> Tokenizer:
        config, sizes = self.config, Counter[Direction]()
        for role, languages in zip(self.roles, self.languages, strict=True):
            sizes[pair_of(languages, config.all_directions)] += self.read[role.name]
        learn = partial(
            learn_vocabulary,
            work=self.work,
            held_out=keys,
            pairs=sizes.total(),
            config=config,
            languages=self.languages,
        )
        wanted = pairs_to_sample(config, sizes.values())
        sampled = enough_partitions(partitions, wanted + len(keys.sources) + len(keys.targets))
        [learned] = self.schedule.map("Learning the vocabulary", "vocabulary", learn, [sampled], Learned)
        for warning in learned.warnings:
            self._warn(warning, warning)
        return learned.tokenizer

    def _fit_vocabulary(self, tokenizer: Tokenizer, partitions: list[Sequence[Slice]], keys: HeldOutKeys) -> Tokenizer:
        count = partial(count_pieces, work=self.work, held_out=keys, tokenizer=tokenizer)
        counts = self.schedule.map("Fitting the vocabulary", "vocabulary", count, partitions, PieceCounts)
        return fitted_vocabulary(tokenizer, counts, self.config)

    def _warn(self, key: object, message: str) -> None:
        if key not in self.warnings:
            self.warnings[key] = message
            log.warning(message)

    def _require_pairs(self) -> None:
        if self.read.total() == self.drops.counts.total():
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.drops.counts.most_common())
            raise UserError(
                f"No training pair is left of the {self.read.total():,} in {', '.join(self.read)}"
                f" (dropped: {reasons or 'none'}). Check the files, and the recipe's `languages` and `data` settings."
            )

    def _with_directions(self, manifest: Manifest, sets: HeldOutSets) -> Manifest:
        directions, serves = self.config.directions, {}
        for role, languages in zip(self.roles, self.languages, strict=True):
            ways = [languages] if role.generated else list(dict.fromkeys([languages, reverse(languages)]))
            serves[role.name] = [[directions.index(way), n] for n, way in enumerate(ways) if way in directions]
        manifest = replace(
            manifest,
            directions=list(map(list, directions)),
            serves=serves,
            parts_of={corpus.name: corpus.part_of for corpus in self.inputs.train if corpus.part_of},
            test_directions=[list(map(directions.index, each)) for each in sets.tests.values()],
        )
        for direction, examples in manifest.examples.items():
            if not examples and not self.listing:  # A listing leaves out generated pairs.
                raise UserError(
                    f"No training pair is left from {' to '.join(direction)}. Add some, or drop the direction."
                )
        return manifest

    def _manifest(
        self,
        fingerprint: str,
        cleaned: list[Cleaned],
        written: list[Tokenized],
        tokenizer: Tokenizer,
        sets: HeldOutSets,
    ) -> Manifest:
        histograms = np.sum([receipt.histograms for receipt in written], axis=0)
        words = np.sum([receipt.words for receipt in written], axis=0)
        tokens = histograms @ np.arange(histograms.shape[1])
        kept = sum((Counter(receipt.corpora) for receipt in written), Counter[str]())
        return Manifest(
            fingerprint=fingerprint,
            languages=list(self.config.languages),
            vocab_size=tokenizer.vocab_size,
            max_length=self.config.max_length,
            corpora={name: {"read": read, "kept": kept[name]} for name, read in self.read.items()},
            read=self.read.total(),
            kept=kept.total(),
            dropped=dict(self.drops.counts.most_common()),
            source_tokens=int(tokens[0]) + kept.total(),
            target_tokens=int(tokens[1]) + kept.total(),
            corpus_tokens={name: sum(receipt.corpus_tokens[name] for receipt in written) for name in self.read},
            shard_rows=[rows for receipt in written for rows in receipt.shard_rows],
            row_group=ROW_GROUP,
            valid_pairs=len(next(iter(sets.valid.values())).sources),
            tests=list(sets.tests),
            tokens_per_word=dict(zip(SIDES, (tokens / words).round(3).tolist(), strict=True)),
            length_histograms=dict(zip(SIDES, histograms.tolist(), strict=True)),
            dropped_examples=dict(self.drops.examples),
            cleaning={role.name: summary_of(n, role, cleaned, self.drops) for n, role in enumerate(self.roles)},
            warnings=list(self.warnings.values()),
            directions=[],
            serves={},
            parts_of={},
            test_directions=[],
        )
