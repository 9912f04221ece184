"""Running a sweep: preparing each variation's data, training them, scoring them, and printing their table."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tabulate import tabulate

from model.errors import UserError
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder

from ..recipes.schema import Recipe
from ..recipes.variations import load_sweep, load_without_variations
from ..runs.folder import RunFolder, Sibling
from ..runs.ownership import STATE, VARIATIONS, json_object
from ..runs.stage import Stage
from ..translating.text_io import write_lines
from . import leave_one_out, prepare
from .cluster import Cluster
from .compute import settle_compute
from .config import configure, score_label
from .destination import checked_out, runs_folder
from .leave_one_out import ALL, Scored
from .shared_split import asks_for_same_split, prepares_same_data, require_same_alignment, with_split_of
from .side_by_side import Variation, plan_for, train_side_by_side
from .tracking import Tracking
from .workflow import run_in_order

log = logging.getLogger("raymt")

AFTER_PREPARING = (Stage.TRAIN, Stage.AVERAGE, Stage.EVALUATE)
TABLE = "table.md"


def run_sweep(
    name: str,
    overrides: Sequence[str],
    out: str | None,
    overwrite: bool,
    leaves_one_out: bool = False,
    parallel: int | None = None,
) -> None:
    """`parallel` limits how many variations train at once."""
    if leaves_one_out:
        base = leave_one_out.with_a_test_set(load_without_variations(name, overrides))
        recipes, folder = {ALL: base}, checked_out(base, out)
        folder = folder if out else runs_folder() / f"{base.name}-leave-one-out"  # The recipe's own run keeps its own.
    else:
        base, recipes = load_sweep(name, overrides)
        folder = checked_out(base, out)
    require_same_alignment(recipes.values())
    for recipe in recipes.values():
        prepare.check_inputs(recipe)
    with RunFolder.open(folder, base, overwrite, sweep=True) as parent:
        base = parent.with_own_defaults(base)
        with Tracking(parent, base) as tracking, Cluster(parent.out, base.train, will_train=True) as cluster:
            settle_compute(parent, base, cluster)
            sweep = _Sweep(parent, tracking, cluster)
            results = sweep.run(sweep.leaving_one_out(base) if leaves_one_out else recipes, parallel)
            if leaves_one_out:
                lines = leave_one_out.table(base, results)
            else:
                lines = table({title: result.report for title, result in results.items()}, score_label(base))
            parent.out.write(TABLE, "".join(f"{line}\n" for line in lines).encode())
            tracking.start().log_text(TABLE, "\n".join(lines))
            cluster.leave()  # Until then, what is printed goes to Ray's log.
            write_lines(lines, None)
            if sweep.failures:
                raise UserError(
                    f"These variations failed, as said above: {', '.join(sweep.failures)}. Run again to retry them."
                    " --overwrite discards all; to restart one, rename it or delete its folder in"
                    f" {folder / VARIATIONS}."
                )


class _Split(NamedTuple):
    """Where a prepared variation has its held-out sets from, as the names of folders under data/."""

    recipe: Recipe
    taken: str | None
    own: str


@dataclass
class _Sweep:
    parent: RunFolder
    tracking: Tracking
    cluster: Cluster
    failures: list[str] = field(default_factory=list)
    _splits: list[_Split] = field(default_factory=list)

    def leaving_one_out(self, recipe: Recipe) -> dict[str, Recipe]:
        """The sweep stores the defaults that suit all the corpora, since each variation is given them as its own."""
        log.info("Preparing all corpora, to find the settings that every variation gets.")
        with self._open(ALL, recipe) as run:
            recipe = run.with_own_defaults(recipe)
            self._prepare_data(run, recipe)
            stored = self.parent.state.get("derived_defaults")
            config = configure(replace(run, state=run.state | {"derived_defaults": stored}), recipe)
        if not stored:
            self.parent.remember(derived_defaults=config.derived_defaults)
        return leave_one_out.variations_of(recipe, config)

    def run(self, recipes: Mapping[str, Recipe], parallel: int | None) -> dict[str, Scored]:
        """Only training is done side by side. Preparing has work for all cores, and variations share what it writes.

        Scoring waits for the end of that training, since it would take its memory on a GPU.
        """
        variations = {}
        for number, title in enumerate(sorted(recipes, key=self._turn_to_prepare), 1):
            log.info(f"Preparing {number} of {len(recipes)}: {title}")
            with self._outliving_failure(title):
                variations[title] = self._prepare(title, recipes[title])

        untrained = {title: each for title, each in variations.items() if not _is_trained(each)}
        plan = plan_for(untrained, self.cluster, parallel)
        if plan.shares:
            log.info(f"Training side by side: {', '.join(plan.shares)}.")
            self.failures += train_side_by_side(plan, untrained, self.parent, self.tracking)

        results = {}
        for number, title in enumerate(recipes, 1):
            if title not in self.failures:
                log.info(f"Variation {number} of {len(recipes)}: {title}")
                with self._outliving_failure(title):
                    results[title] = self._finish(title, variations[title])
        return results

    def _out(self, title: str) -> Folder:
        return self.parent.out / VARIATIONS / title

    def _open(self, title: str, recipe: Recipe) -> AbstractContextManager[RunFolder]:
        return RunFolder.open(self._out(title), recipe, sibling=Sibling(title, self.parent))

    @contextmanager
    def _outliving_failure(self, title: str) -> Iterator[None]:
        try:
            yield
        except UserError as error:  # One that diverges must not cost the others their night.
            log.warning(f"{title} failed: {error}")
            self.failures.append(title)

    def _turn_to_prepare(self, title: str) -> tuple[bool, bool]:
        """Those that have made a split come before those that take it, wherever the file lists a new variation."""
        state = json_object(self._out(title), STATE)
        return "data" not in state, bool(state.get("split_of"))

    def _prepare(self, title: str, recipe: Recipe) -> Variation:
        with self._open(title, recipe) as run:
            recipe = as_written = run.with_own_defaults(recipe)
            if "data" not in run.state:
                run.remember(split_of=self._earlier_split(recipe))
            if split_of := run.state.get("split_of"):
                if (data := PreparedData.open(self.parent.data_folder / split_of)) is None:
                    raise UserError(f"Its held-out sets were in {self.parent.data_folder / split_of}. Restore that.")
                recipe = with_split_of(recipe, data)
            self._prepare_data(run, recipe)
            self._splits.append(_Split(as_written, split_of, run.data_folder.resolved().rpartition("/")[2]))
            return Variation(run.out, recipe, configure(run, recipe))

    def _earlier_split(self, recipe: Recipe) -> str | None:
        """The folder under data/ whose split a new variation takes. None where it would make the same one itself."""
        for earlier, taken, own in self._splits:
            if asks_for_same_split(recipe, earlier):
                return taken or (None if prepares_same_data(recipe, earlier) else own)
        return None

    def _prepare_data(self, run: RunFolder, recipe: Recipe) -> None:
        settle_compute(run, recipe, self.cluster)
        prepare.prepare_stage(run, recipe, self.cluster)

    def _finish(self, title: str, variation: Variation) -> Scored:
        recipe = variation.recipe
        with self._open(title, recipe) as run:
            with Tracking(run, recipe, self.tracking) as tracking:
                run_in_order(AFTER_PREPARING, run, recipe, tracking, self.cluster)
            return Scored(variation, run.report)


def _is_trained(variation: Variation) -> bool:
    from ..training.checkpoints import Checkpoints

    checkpoints = Checkpoints(variation.out)
    progress = checkpoints.newest(checkpoints.progress, log.warning)
    return bool(progress and progress.ended_by(variation.config.train))


def table(reports: Mapping[str, Mapping[str, Any]], label: str) -> list[str]:
    """As in the paper's Table 3, the scores are those of the validation set."""
    has_paper_bleu = any("paper_bleu" in report["valid"] for report in reports.values())
    rows = []
    for title, report in reports.items():
        row = {
            "Variation": title,
            "Parameters": f"{report['parameters']:,}",
            "Perplexity": f"{report['valid_perplexity']:.2f}",
            f"BLEU{label}": f"{report['valid']['bleu']:.1f}",
        }
        if has_paper_bleu:
            row["The paper's BLEU"] = f"{report['valid'].get('paper_bleu', float('nan')):.1f}"
        row["Training FLOPs"] = f"{report['training_flops']:.1e}"
        rows.append(row)
    return tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True).splitlines()
