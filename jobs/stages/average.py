"""Average: the last scheduled checkpoints into the model folder."""

import json
import logging
from collections import deque
from functools import partial
from itertools import chain
from typing import Any

from model import folder
from model.description import CONFIG, Traits, migrate_description
from model.errors import NewerFormat, UserError
from model.search.torch_engine import TorchEngine
from model.translate.translator import Translator
from pipeline.prepare.training_sources import TRAINING_SOURCES, TrainingSources
from pipeline.storage.folder import Outage

from ..interop.models import local_copy
from ..ray.scoring_device import ScoringDevice
from ..recipes.editions import REPLAY_EDITION
from ..runs.folder import RunFolder
from ..runs.glossary import store_glossary
from ..training.averaging import AveragedWeights, growing_averages
from ..training.checkpoints import Checkpoints
from ..training.progress import Progress, Validation
from ..training.traits import trained_length, validated_traits
from ..training.validation import mean_of, validate_directions
from ..training.worker_group import WorkerGroup
from .config import RunConfig
from .finetuning import initial_sources
from .train import check_resume_config

log = logging.getLogger("raymt")

FEWEST_FOR_BLEU = 500


def _origin(run: RunFolder) -> dict[str, Any] | None:
    """What the run's model was made from, if there is one and it is whole."""
    if not (run.out / "model").exists(CONFIG):
        return None
    try:
        with local_copy(run.out / "model") as path:
            folder.load_folder(path)
            TrainingSources.load(path)
            return json.loads((path / CONFIG).read_bytes()).get("origin")
    except (Outage, NewerFormat):
        raise
    except UserError:
        log.warning(f"The model in {run.out / 'model'} is damaged, and is made again from the checkpoints.")
        return None


def _starting_traits(config: RunConfig) -> Traits:
    """Before the validation set has its say. A fine-tuned model keeps its parent's, and what that has seen."""
    length = trained_length(config.data.manifest)
    if not (initial := config.train.initial):
        return Traits(trained_length=length)
    parent = Traits.stored(migrate_description(initial.read_json(CONFIG), initial / CONFIG))
    if parent.trained_length is None:  # It may have seen any length.
        return parent
    return parent._replace(trained_length=max(parent.trained_length, length))


def _training_sources(run: RunFolder, config: RunConfig) -> TrainingSources:
    own, inherited = TrainingSources.of(config.data), initial_sources(run, config.recipe)
    return own.union(inherited) if inherited else own


def _chooses_by_loss(run: RunFolder, config: RunConfig) -> bool:
    """On so few sentences, BLEU picks by chance. A checkpoint from the middle of a fine-tuning has forgotten more."""
    is_tuning = bool(config.recipe.init_from) and run.state["edition"] >= REPLAY_EDITION
    return is_tuning and config.data.manifest.valid_pairs < FEWEST_FOR_BLEU


def average_stage(run: RunFolder, config: RunConfig, device: ScoringDevice) -> None:
    checkpoints, settings = Checkpoints(run.out), config.recipe.average
    newest = checkpoints.newest(checkpoints.progress, log.warning) or Progress()
    stored = checkpoints.steps()
    validations = [validation for validation in newest.validations if validation.step in stored]
    if not validations:
        raise UserError(f"{run.out} has no scheduled checkpoint to average. Run `raymt train` or `raymt run` first.")
    check_resume_config(run, config, checkpoints)
    steps = [validation.step for validation in newest.validations[-settings.last :] if validation.step in stored]
    origin: dict[str, Any] = {"run": run.state["key"], "candidates": steps, "choose": settings.choose}
    origin["length_penalty"] = config.recipe.search.length_penalty
    out = run.out / "model"
    # A copied run has a new key, and a model of an earlier release does not say what length penalty was asked for.
    if (made_from := _origin(run)) and {**origin, **made_from, "run": origin["run"]} == origin:
        log.info(f"The model in {out} is up to date.")
        store_glossary(config.recipe, config.directions, run.out)
        if "averaged_steps" not in run.report:
            run.add_to_report(averaged_steps=out.read_json(CONFIG)["averaged_steps"])
        return
    if len(steps) < settings.last:
        log.info(f"Only {len(steps)} of the last {settings.last} scheduled checkpoints exist to be averaged.")

    tokenizer, starting_traits = config.data.tokenizer(), _starting_traits(config)
    known = {validation.step: validation for validation in validations}

    def translator_of(average: AveragedWeights) -> Translator:
        engine = TorchEngine([folder.build_model(config.train.model, average.weights)], tokenizer)
        return Translator(engine, tokenizer, config.directions, **starting_traits._asdict())

    def merit_of(validation: Validation) -> tuple[float, float]:
        return (-validation.loss, validation.bleu) if _chooses_by_loss(run, config) else validation.merit

    def merit(average: AveragedWeights) -> tuple[float, float]:
        if len(average.steps) == 1:
            validation = known[average.steps[0]]
        else:
            validate = partial(validate_directions, sets=config.data.valid_sets(), group=WorkerGroup())
            loss, bleu = mean_of(device.run(validate, translator_of(average)))
            validation = Validation(0, bleu, loss)
        return merit_of(validation)

    with run.timed("average"):
        averages = growing_averages(checkpoints, steps, log.warning)
        if settings.choose:
            best = max(validations, key=merit_of).step
            best_alone = growing_averages(checkpoints, [best], log.warning)
            chosen = max(chain(averages, best_alone), key=merit, default=None)
        else:
            chosen = next(iter(deque(averages, maxlen=1)), None)
        if chosen is None:
            raise UserError(f"Every scheduled checkpoint in {run.out} is damaged. Raise train.steps to write another.")
        measure = partial(validated_traits, config.data.valid_sets(), config.recipe.search.length_penalty)
        traits = device.run(measure, translator_of(chosen))
        notes = traits.description() | {"averaged_steps": chosen.steps, "origin": origin}
        notes |= config.directions.description()
        if licence := run.state["lineage"].get("lineage.init_from.licence"):
            notes["licence"] = licence
        out.delete(CONFIG)
        store_glossary(config.recipe, config.directions, run.out)
        out.write(TRAINING_SOURCES, _training_sources(run, config).serialized())
        for name, content in folder.folder_files(config.train.model, chosen.weights, tokenizer, notes).items():
            out.write(name, content)
    run.add_to_report(averaged_steps=chosen.steps)
    if len(chosen.steps) > 1:
        which = f"the average of steps {', '.join(map(str, chosen.steps))}"
    else:
        which = f"step {chosen.steps[0]}"
    log.info(f"The model is {which}{', which validates best' if settings.choose else ''}.")
    log.info(f"Its length penalty is {traits.length_penalty:g}.")
