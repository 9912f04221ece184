"""Running a sweep's variations one after another, each on the whole cluster, and printing the paper's table."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from model.errors import UserError

from ..recipes.variations import load_sweep
from ..runs.run import VARIATIONS, Run, Sibling
from ..translating.text_io import write_lines
from . import Stage
from .destination import checked_out
from .prepare import check_inputs
from .workflow import run_stage

log = logging.getLogger("raymt")

STAGES = (Stage.PREPARE, Stage.TRAIN, Stage.AVERAGE, Stage.EVALUATE)
TABLE = "table.md"


def run_sweep(name: str, overrides: Sequence[str], out: str | None, overwrite: bool) -> None:
    base, variations = load_sweep(name, overrides)
    folder = checked_out(base, out)
    for recipe in variations.values():
        check_inputs(recipe)
    reports, failures = {}, []
    with Run(base, folder, overwrite, will_train=True, sweep=True) as parent:
        for number, (title, recipe) in enumerate(variations.items(), 1):
            log.info(f"Variation {number} of {len(variations)}: {title}")
            try:
                with Run(recipe, folder / VARIATIONS / title, sibling=Sibling(title, parent)) as run:
                    for stage in STAGES:
                        run_stage(stage, run)
                    reports[title] = run.report
            except UserError as error:  # One that diverges must not cost the others their night.
                log.warning(f"{title} failed: {error}")
                failures.append(title)
        lines = table(reports, parent.score_label)
        parent.out.write(TABLE, "".join(f"{line}\n" for line in lines).encode())
        parent.tracker.log_text(TABLE, "\n".join(lines))
        parent.stop_ray()
        write_lines(lines, None)
        if failures:
            raise UserError(
                f"These variations failed, as said above: {', '.join(failures)}. Run again to retry them."
                f" --overwrite discards all; to restart one, rename it or delete its folder in {folder / VARIATIONS}."
            )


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
