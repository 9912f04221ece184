"""Average: the last scheduled checkpoints into the model folder."""

import logging
from collections import deque
from functools import partial
from itertools import chain

from model import folder
from model.errors import UserError
from model.inference.translator import Translator

from ..runs.run import Run
from ..training.averaging import Average, growing_averages
from ..training.checkpoints import Checkpoints
from ..training.plan import Progress, Validation
from ..training.team import Team
from ..training.validation import validate
from .train import hold_to_checkpoints, plan_of

log = logging.getLogger("raymt")


def average_stage(run: Run) -> None:
    plan, checkpoints, settings = plan_of(run), Checkpoints(run.out), run.recipe.average
    newest, stored = checkpoints.newest(checkpoints.progress, log.warning) or Progress(), checkpoints.steps()
    validations = [validation for validation in newest.validations if validation.step in stored]
    if not validations:
        raise UserError(f"{run.out} has no scheduled checkpoint to average. Run `raymt train` or `raymt run` first.")
    hold_to_checkpoints(run, checkpoints)
    steps = [validation.step for validation in newest.validations[-settings.last :] if validation.step in stored]
    origin = {"run": run.state["key"], "candidates": steps, "choose": settings.choose}
    out = run.out / "model"
    if out.exists(folder.CONFIG) and out.read_json(folder.CONFIG).get("origin") == origin:
        log.info(f"The model in {out} is up to date.")
        return
    if len(steps) < settings.last:
        log.info(f"Only {len(steps)} of the last {settings.last} scheduled checkpoints exist to be averaged.")

    tokenizer = run.data.tokenizer()
    known = {validation.step: validation for validation in validations}

    def merit(average: Average) -> tuple[float, float]:
        if len(average.steps) == 1:
            return known[average.steps[0]].merit
        translator = Translator(folder.build_model(plan.model, average.weights), tokenizer, run.recipe.languages)
        loss, bleu, _ = run.scoring_device.run(partial(validate, texts=run.data.valid(), team=Team()), translator)
        return Validation(0, bleu, loss).merit

    with run.timed("average"):
        averages = growing_averages(checkpoints, steps, log.warning)
        if settings.choose:
            best = max(validations, key=lambda validation: validation.merit).step
            best_alone = growing_averages(checkpoints, [best], log.warning)
            chosen = max(chain(averages, best_alone), key=merit, default=None)
        else:
            chosen = next(iter(deque(averages, maxlen=1)), None)
        if chosen is None:
            raise UserError(f"Every scheduled checkpoint in {run.out} is damaged. Raise train.steps to write another.")
        notes = {"languages": run.recipe.languages, "averaged_steps": chosen.steps, "origin": origin}
        out.delete(folder.CONFIG)
        for name, content in folder.folder_files(plan.model, chosen.weights, tokenizer, notes).items():
            out.write(name, content)
    run.add_to_report(averaged_steps=chosen.steps)
    which = (
        f"the average of steps {', '.join(map(str, chosen.steps))}" if chosen.steps[1:] else f"step {chosen.steps[0]}"
    )
    log.info(f"The model is {which}{', which validates best' if settings.choose else ''}.")
