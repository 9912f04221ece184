"""Running a sweep's variations one after another, each on the whole cluster, and printing the paper's table."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from model.errors import UserError
from pipeline.storage.folder import Folder

from ..recipes.schema import Recipe
from ..recipes.variations import load_sweep
from ..runs.folder import RunFolder, Sibling
from ..runs.ownership import VARIATIONS
from ..runs.records import Report
from ..runs.stage import Stage
from ..translating.text_io import write_lines
from .cluster import Cluster
from .compute import settle_compute
from .config import score_label
from .destination import checked_out
from .prepare import check_inputs
from .tracking import Tracking
from .workflow import run_in_order

log = logging.getLogger("raymt")

STAGES = (Stage.PREPARE, Stage.TRAIN, Stage.AVERAGE, Stage.EVALUATE)
TABLE = "table.md"


def run_sweep(name: str, overrides: Sequence[str], out: str | None, overwrite: bool) -> None:
    base, variations = load_sweep(name, overrides)
    folder = checked_out(base, out)
    for recipe in variations.values():
        check_inputs(recipe)
    reports, failures = {}, []
    with RunFolder.open(folder, base, overwrite, sweep=True) as parent:
        base = parent.with_own_defaults(base)
        with Tracking(parent, base) as tracking, Cluster(parent.out, base.train, will_train=True) as cluster:
            settle_compute(parent, base, cluster)
            for number, (title, recipe) in enumerate(variations.items(), 1):
                log.info(f"Variation {number} of {len(variations)}: {title}")
                try:
                    out_of_variation = folder / VARIATIONS / title
                    reports[title] = _run_variation(out_of_variation, recipe, Sibling(title, parent), tracking, cluster)
                except UserError as error:  # One that diverges must not cost the others their night.
                    log.warning(f"{title} failed: {error}")
                    failures.append(title)
            lines = table(reports, score_label(base))
            parent.out.write(TABLE, "".join(f"{line}\n" for line in lines).encode())
            tracking.start().log_text(TABLE, "\n".join(lines))
            cluster.leave()  # Until then, what is printed goes to Ray's log.
            write_lines(lines, None)
            if failures:
                raise UserError(
                    f"These variations failed, as said above: {', '.join(failures)}. Run again to retry them."
                    " --overwrite discards all; to restart one, rename it or delete its folder in"
                    f" {folder / VARIATIONS}."
                )


def _run_variation(out: Folder, recipe: Recipe, sibling: Sibling, parent: Tracking, cluster: Cluster) -> Report:
    with RunFolder.open(out, recipe, sibling=sibling) as run:
        recipe = run.with_own_defaults(recipe)
        with Tracking(run, recipe, parent) as tracking:
            run_in_order(STAGES, run, recipe, tracking, cluster)
        return run.report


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
