"""Running a recipe's stages, and saying what came of them."""

import os
import shlex
import sys
from collections.abc import Sequence
from contextlib import closing, nullcontext

from pipeline.shards import MANIFEST

from ..metrics.scoring import describe
from ..ray.session import in_ray_job, is_private, usable_cores
from ..recipes.schema import Recipe
from ..registry import fresh_process
from ..runs.folder import RunFolder
from ..runs.glossary import store_glossary
from ..runs.records import Report, SetScores
from ..runs.stage import Stage
from ..tracking.store import database, require_registry, tracking_uri, without_secrets
from ..translating.text_io import write_lines
from . import prepare
from .cluster import Cluster
from .compute import settle_compute
from .config import RunConfig, configure, score_label
from .destination import checked_out
from .origin import check_overwriting
from .tracking import Tracking


def run_stages(stages: Sequence[Stage], recipe: Recipe, out: str | None, overwrite: bool) -> Report:
    folder = checked_out(recipe, out)
    if stages[0] == Stage.TRAIN and (overwrite or not (folder / "data").exists(MANIFEST)):
        stages = [Stage.PREPARE, *stages]
    if Stage.PREPARE in stages:
        prepare.check_inputs(recipe)
    if Stage.REGISTER in stages:
        require_registry()
    if overwrite:
        check_overwriting(recipe, folder)
    with RunFolder.open(folder, recipe, overwrite) as run:
        recipe = run.with_own_defaults(recipe)
        if stages[0] == Stage.TRAIN and not prepare.has_whole_data(run):
            stages = [Stage.PREPARE, *stages]
        with Tracking(run, recipe) as tracking, Cluster(run.out, recipe.train, Stage.TRAIN in stages) as cluster:
            run_in_order(stages, run, recipe, tracking, cluster)
    if Stage.REGISTER in stages:
        write_lines(_summary(run, recipe), None)
    return run.report


def run_in_order(stages: Sequence[Stage], run: RunFolder, recipe: Recipe, tracking: Tracking, cluster: Cluster) -> None:
    """A stage is imported only when its turn comes, so that a mistake is reported before torch and MLflow load."""
    if Stage.PREPARE in stages:
        settle_compute(run, recipe, cluster)
        prepare.prepare_stage(run, recipe, cluster)
    if Stage.TRAIN in stages:  # Machines may have joined meanwhile.
        settle_compute(run, recipe, cluster)
    if stages[0] in (Stage.EVALUATE, Stage.REGISTER):
        from .evaluate import require_model

        require_model(run)
    config = configure(run, recipe)
    if stages[-1] == Stage.PREPARE:
        tracking.report_data(config)
        return
    if Stage.TRAIN in stages:
        from .train import train_stage

        train_stage(run, config, tracking, cluster)
    if stages[-1] == Stage.TRAIN:
        return
    if is_private() and not run.sibling:  # It would only take the cores now. A sweep's next variation needs it.
        cluster.leave()
    if Stage.AVERAGE not in stages and {"glossary", "inherit_glossary"} & recipe.model_fields_set:
        store_glossary(recipe, config.directions, run.out)  # A recipe that is silent leaves the model its terms.
    will_wait_to_register = Stage.AVERAGE in stages and Stage.REGISTER in stages
    with fresh_process.warming_up() if will_wait_to_register else nullcontext():
        _run_after_training(stages, run, config, tracking, cluster)


def _run_after_training(
    stages: Sequence[Stage], run: RunFolder, config: RunConfig, tracking: Tracking, cluster: Cluster
) -> None:
    from ..ray.scoring_device import ScoringDevice

    _use_all_cores()
    with closing(ScoringDevice(cluster.join)) as device:
        if Stage.AVERAGE in stages:
            from .average import average_stage

            average_stage(run, config, device)
        if Stage.EVALUATE in stages:
            from .evaluate import evaluate_stage

            evaluate_stage(run, config, tracking, device)
        if Stage.REGISTER in stages:
            from .register import register_stage

            register_stage(run, config, tracking, device)


def _use_all_cores() -> None:
    import torch

    if in_ray_job():  # Ray holds a job's driver to one thread.
        torch.set_num_threads(usable_cores())


def _summary(run: RunFolder, recipe: Recipe) -> list[str]:
    report, name = run.report, recipe.name
    lines = [line for source, translation in report["examples"] for line in ("", f"  {source}", f"  → {translation}")]
    lines.append("")
    stages: dict[str, SetScores | Report]
    stages = {", before": report["before"], ", after": report} if "before" in report else {"": report}
    for title in report["test"] or ["validation"]:
        for when, results in stages.items():
            scores = results["test"].get(title) or results["valid"]
            lines.append(f"{title}{when}: {describe(scores, score_label(recipe))}")
    aliases = "".join(f" @{alias}" for alias in report["aliases"])
    command = _command()
    direction = shlex.join(["--from", recipe.languages[0], "--to", recipe.languages[1]])
    direction = f" {direction}" if len(recipe.all_directions) > 1 else ""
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
