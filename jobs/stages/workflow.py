"""Running a recipe's stages, and saying what came of them."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack

from pipeline.shards import MANIFEST

from ..metrics.scoring import describe
from ..recipes.schema import Recipe
from ..runs.records import Report, SetScores
from ..runs.run import Run
from ..runtime.ray_session import in_ray_job, is_private, usable_cores
from ..tracking import fresh_process
from ..tracking.store import database, require_registry, tracking_uri, without_secrets
from ..translating.text_io import write_lines
from . import Stage
from .destination import checked_out
from .prepare import check_inputs, has_whole_data


def run_stage(stage: Stage, run: Run) -> None:
    if stage in (Stage.AVERAGE, Stage.EVALUATE):
        _leave_private_ray(run)
        _use_all_cores()
    Stage(stage).load()(run)


def _leave_private_ray(run: Run) -> None:
    """After training, it would only take the cores."""
    if is_private():
        run.stop_ray()


def run_stages(stages: Sequence[Stage], recipe: Recipe, out: str | None, overwrite: bool) -> Report:
    folder = checked_out(recipe, out)
    if stages[0] == Stage.TRAIN and (overwrite or not (folder / "data").exists(MANIFEST)):
        stages = [Stage.PREPARE, *stages]
    if Stage.PREPARE in stages:
        check_inputs(recipe)
    if Stage.REGISTER in stages:
        require_registry()
    with Run(recipe, folder, overwrite, will_train=Stage.TRAIN in stages) as run:
        if stages[0] == Stage.TRAIN and not has_whole_data(run):
            stages = [Stage.PREPARE, *stages]
        with ExitStack() as overlapping:
            for stage in stages:
                if stage == Stage.AVERAGE and Stage.REGISTER in stages:
                    overlapping.enter_context(fresh_process.warming_up())
                run_stage(stage, run)
        if stages[-1] == Stage.PREPARE:
            from .train import report_data

            report_data(run)
    if Stage.REGISTER in stages:
        write_lines(_summary(run), None)
    return run.report


def _use_all_cores() -> None:
    import torch

    if in_ray_job():  # Ray holds a job's driver to one thread.
        torch.set_num_threads(usable_cores())


def _summary(run: Run) -> list[str]:
    report, name = run.report, run.recipe.name
    lines = [line for source, translation in report["examples"] for line in ("", f"  {source}", f"  → {translation}")]
    lines.append("")
    stages: dict[str, SetScores | Report]
    stages = {", before": report["before"], ", after": report} if "before" in report else {"": report}
    for title in report["test"] or ["validation"]:
        for when, results in stages.items():
            lines.append(f"{title}{when}: {describe(results['test'].get(title) or results['valid'], run.score_label)}")
    aliases = "".join(f" @{alias}" for alias in report["aliases"])
    command = _command()
    direction = shlex.join(["--from", run.recipe.languages[0], "--to", run.recipe.languages[1]])
    direction = f" {direction}" if run.recipe.all_directions[1:] else ""
    return [
        *lines,
        f"Registered {name} version {report['model_version']}{aliases}. Everything else is in {run.out}",
        "",
        f"Translate:       {command} translate {shlex.quote(str(run.out / 'model'))}{direction}",
        f"Open MLflow UI:  {f'{command} ui' if database() else without_secrets(tracking_uri())}",
    ]


def _command() -> str:
    """How to call this program again from here; ./run does not put it on the PATH."""
    script = os.path.join(os.path.dirname(sys.executable), "raymt")
    if not os.path.exists(script):
        return "python -m jobs"
    on_path = os.path.dirname(script) in os.environ.get("PATH", "").split(os.pathsep)
    return "raymt" if on_path else shlex.quote(min(script, os.path.relpath(script), key=len))
