"""Average: the last scheduled checkpoints into the model folder."""

import json
import logging
from collections import deque
from functools import partial
from itertools import chain
from typing import Any

from model import folder
from model.description import CONFIG
from model.errors import NewerFormat, UserError
from model.search.torch_engine import TorchEngine
from model.translate.translator import Translator
from pipeline.storage.folder import Outage

from ..interop.models import local_copy
from ..ray.scoring_device import ScoringDevice
from ..runs.folder import RunFolder
from ..runs.glossary import store_glossary
from ..training.averaging import AveragedWeights, growing_averages
from ..training.checkpoints import Checkpoints
from ..training.progress import Progress, Validation
from ..training.validation import mean_of, validate_directions
from ..training.worker_group import WorkerGroup
from .config import RunConfig
from .train import check_resume_config

log = logging.getLogger("raymt")


def _origin(run: RunFolder) -> dict[str, Any] | None:
    """What the run's model was made from, if there is one and it is whole."""
    if not (run.out / "model").exists(CONFIG):
        return None
    try:
        with local_copy(run.out / "model") as path:
            folder.load_folder(path)
            return json.loads((path / CONFIG).read_bytes()).get("origin")
    except (Outage, NewerFormat):
        raise
    except UserError:
        log.warning(f"The model in {run.out / 'model'} is damaged, and is made again from the checkpoints.")
        return None


def average_stage(run: RunFolder, config: RunConfig, device: ScoringDevice) -> None:
    checkpoints, settings = Checkpoints(run.out), config.recipe.average
    newest = checkpoints.newest(checkpoints.progress, log.warning) or Progress()
    stored = checkpoints.steps()
    validations = [validation for validation in newest.validations if validation.step in stored]
    if not validations:
        raise UserError(f"{run.out} has no scheduled checkpoint to average. Run `raymt train` or `raymt run` first.")
    check_resume_config(run, config, checkpoints)
    steps = [validation.step for validation in newest.validations[-settings.last :] if validation.step in stored]
    origin = {"run": run.state["key"], "candidates": steps, "choose": settings.choose}
    out = run.out / "model"
    if (made_from := _origin(run)) and {**made_from, "run": origin["run"]} == origin:  # A copied run has a new key.
        log.info(f"The model in {out} is up to date.")
        store_glossary(config.recipe, config.directions, out)
        if "averaged_steps" not in run.report:
            run.add_to_report(averaged_steps=out.read_json(CONFIG)["averaged_steps"])
        return
    if len(steps) < settings.last:
        log.info(f"Only {len(steps)} of the last {settings.last} scheduled checkpoints exist to be averaged.")

    tokenizer = config.data.tokenizer()
    known = {validation.step: validation for validation in validations}

    def merit(average: AveragedWeights) -> tuple[float, float]:
        if len(average.steps) == 1:
            return known[average.steps[0]].merit
        engine = TorchEngine([folder.build_model(config.train.model, average.weights)], tokenizer)
        translator = Translator(engine, tokenizer, config.directions)
        validate = partial(validate_directions, sets=config.data.valid_sets(), group=WorkerGroup())
        loss, bleu = mean_of(device.run(validate, translator))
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
        notes = {**config.directions.description(), "averaged_steps": chosen.steps, "origin": origin}
        out.delete(CONFIG)
        store_glossary(config.recipe, config.directions, out)
        for name, content in folder.folder_files(config.train.model, chosen.weights, tokenizer, notes).items():
            out.write(name, content)
    run.add_to_report(averaged_steps=chosen.steps)
    if len(chosen.steps) > 1:
        which = f"the average of steps {', '.join(map(str, chosen.steps))}"
    else:
        which = f"step {chosen.steps[0]}"
    log.info(f"The model is {which}{', which validates best' if settings.choose else ''}.")
