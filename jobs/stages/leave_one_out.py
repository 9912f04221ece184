"""Which data helps: a variation without each corpus, alike in all else, and their scores against that with all."""

import logging
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

from tabulate import tabulate

from model.errors import UserError
from pipeline.prepare.held_out import SPLIT_TEST
from pipeline.shards import Manifest

from ..metrics.comparison import SIGNIFICANT, PairedSet, mean_bleu_p_value
from ..recipes.corpora import named_entries
from ..recipes.loading import name_from
from ..recipes.schema import CorpusEntry, GeneratedEntry, Recipe, Train
from ..runs.directions import set_name
from ..runs.records import Report
from .config import RunConfig, score_label
from .side_by_side import Variation

log = logging.getLogger("raymt")

ALL, OTHER_SEED = "all", "all-other-seed"
TEST_PAIRS = 1000


def with_a_test_set(recipe: Recipe) -> Recipe:
    """Also refuses a recipe that has nothing to leave out."""
    if len(corpora := named_entries(recipe)) < 2:
        raise UserError(f"--leave-one-out needs several corpora, and has only {min(corpora)}. List more in data.train.")
    if recipe.data.test or recipe.data.test_pairs:
        return recipe
    return recipe.model_copy(update={"data": recipe.data.model_copy(update={"test_pairs": TEST_PAIRS})})


def titles_of(recipe: Recipe) -> dict[str, str]:
    """Of the variation without each corpus, by the corpus's name. Each can name a folder."""
    titles: dict[str, str] = {}
    for name in named_entries(recipe):
        title = name_from(f"without-{name[:80]}")
        numbered = (title if number == 1 else f"{title}-{number}" for number in count(1))
        titles[name] = next(each for each in numbered if each.casefold() not in map(str.casefold, titles.values()))
    return titles


def variations_of(recipe: Recipe, config: RunConfig) -> dict[str, Recipe]:
    """`config` is the recipe's with all its corpora. Left open, the settings would shrink with the data."""
    if not config.data.manifest.tests:
        raise UserError("The corpora are too small to split a test set off them. Give data.test, and add --overwrite.")
    train = _with_equal_updates(config)
    whole = recipe.model_copy(update={"model": config.recipe.model, "train": train})
    other_seed = train.model_copy(update={"seed": train.seed + 1 if train.seed + 1 < 2**32 else 0})
    variations = {ALL: whole, OTHER_SEED: whole.model_copy(update={"train": other_seed})}
    for name, title in titles_of(recipe).items():
        if not _is_indispensable(name, recipe, config.data.manifest):
            variations[title] = _without(name, whole, config)
    if len(variations) == 2:
        raise UserError("No corpus can be left out: each is the only one of its direction. List more in data.train.")
    return variations


def _with_equal_updates(config: RunConfig) -> Train:
    """The clock and early stopping would end each variation at another step."""
    train = config.recipe.train
    steps = train.steps
    if train.minutes:
        tokens = config.circumstances.compute.flops(train.minutes) / config.train.model.flops_per_token
        steps = min(steps, max(1, round(tokens / train.tokens_per_update)))
    if train.minutes or train.patience:
        log.info(f"Each variation trains for {steps:,} steps, in place of train.minutes and train.patience.")
    return Train.model_validate(dict(train) | {"steps": steps, "minutes": None, "patience": None})


def _without(name: str, recipe: Recipe, config: RunConfig) -> Recipe:
    data, left_out = recipe.data, named_entries(recipe)[name]
    changes: dict[str, Any] = {
        key: [entry.model_copy(update={"weight": 0.0}) if entry is left_out else entry for entry in getattr(data, key)]
        for key in ("train", "back_translation", "distillation")
    }
    if not (data.vocab_size or data.tokenizer or recipe.init_from):
        changes["vocab_size"] = config.data.manifest.vocab_size
    return recipe.model_copy(update={"data": data.model_copy(update=changes)})


def _is_indispensable(name: str, recipe: Recipe, manifest: Manifest) -> bool:
    """Whether it is all of data.train, or all that some direction has. Distilled sources go with their corpus."""
    entries = named_entries(recipe)
    if [other for other, entry in entries.items() if isinstance(entry, CorpusEntry)] == [name]:
        return True
    distilled = {other for other, entry in entries.items() if isinstance(entry, GeneratedEntry) and not entry.text}
    read = [part for part, pairs in manifest.corpora.items() if pairs["read"] and part not in distilled]
    others = [part for part in read if manifest.parts_of.get(part, part) != name]
    served = {direction for part in others for direction, _ in manifest.served_by(part)}
    return len(served) < len(manifest.all_directions)


class Scored(NamedTuple):
    variation: Variation
    report: Report

    def bleu(self, test: str) -> float:
        return self.report["test"][test]["bleu"]

    def translations(self, test: str) -> Iterator[list[str]]:
        """Of each of the set's directions."""
        out, recipe, config = self.variation
        for direction in config.data.test_sets(test):
            text = out.read(f"translations/{set_name(test, direction, recipe.all_directions)}.txt").decode()
            yield text.split("\n")[:-1]


def table(recipe: Recipe, results: Mapping[str, Scored]) -> list[str]:
    """Nothing, if the variation with all corpora has failed."""
    if (whole := results.get(ALL)) is None:
        return []
    manifest, titles = whole.variation.config.data.manifest, titles_of(recipe)
    seeds = results.get(OTHER_SEED)
    noise = {test: abs(seeds.bleu(test) - whole.bleu(test)) for test in manifest.tests} if seeds else {}
    rows = [[ALL, f"{manifest.kept:,}", *(f"{whole.bleu(test):.1f}" for test in manifest.tests)]]
    for name, title in titles.items():
        if result := results.get(title):
            cells = [_cell(whole, result, test, noise.get(test)) for test in manifest.tests]
            rows.append([f"without {name}", f"{result.variation.config.data.manifest.kept:,}", *cells])
    rows = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    lines = tabulate(rows, ["Corpora", "Pairs", *manifest.tests], "github", disable_numparse=True).splitlines()

    lines += [
        "",
        f"BLEU{score_label(recipe)} after {whole.report['steps']:,} updates. A loss means that a corpus helps.",
    ]
    if noise:
        moves = ", ".join(f"{moved:.1f} on {test}" for test, moved in noise.items())
        lines.append(f"With all corpora, another seed moves BLEU by {moves}.")
        lines.append(
            f"A * marks a difference of over twice that, which also has p < {SIGNIFICANT} in a paired bootstrap."
        )
    if SPLIT_TEST in manifest.tests and SPLIT_TEST not in recipe.data.test:
        lines.append(
            f"{SPLIT_TEST} is split off the corpora, so it favours the large ones, good or bad. Give data.test."
        )
    if needed := [name for name in titles if _is_indispensable(name, recipe, manifest)]:
        lines.append(f"Not left out, since a direction or data.train would have nothing else: {', '.join(needed)}.")
    return lines


def _cell(whole: Scored, other: Scored, test: str, noise: float | None) -> str:
    """The bootstrap knows only of the chance in the choice of sentences. `noise` shows that in training.

    It is a single draw, which a difference of pure chance would exceed half the time. Hence the margin.
    """
    difference = other.bleu(test) - whole.bleu(test)
    is_real = noise is not None and abs(difference) > 2 * noise and _p_value(whole, other, test) < SIGNIFICANT
    return f"{other.bleu(test):.1f} ({difference:+.1f}){' *' if is_real else ''}"


def _p_value(whole: Scored, other: Scored, test: str) -> float:
    sets = whole.variation.config.data.test_sets(test).items()
    paired = zip(sets, whole.translations(test), other.translations(test), strict=True)
    return mean_bleu_p_value([PairedSet(texts, direction[1], a, b) for (direction, texts), a, b in paired])
