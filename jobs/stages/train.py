"""Train: DDP workers under Ray Train, from the newest checkpoint."""

import logging
import uuid
from typing import TYPE_CHECKING, Any

import yaml

from model.config import ModelConfig
from model.description import CONFIG
from model.errors import UserError
from model.hardware import cpu_worker_bytes
from pipeline.storage.addresses import public

from ..console import progress_bar
from ..ray.capacity import NodeResources, request_for
from ..ray.session import is_private, usable_cores, worker_threads
from ..recipes.schema import Model, Recipe
from ..runs.folder import RECIPE, RunFolder
from ..runs.records import Pace, TrainingFacts
from ..runs.stage import Stage
from ..training.checkpoints import Checkpoints
from ..training.config import TrainConfig
from ..training.display import Display
from ..training.progress import Progress, Record, Samples, Started
from .cluster import Cluster
from .config import RunConfig, score_label
from .tracking import Tracking

if TYPE_CHECKING:
    from ..tracking.tracker import Tracker

log = logging.getLogger("raymt")

# Changing one of these would make the rest of a run a different experiment from its checkpoints.
FIXED = [
    *(f"model.{key}" for key in Model.model_fields if key != "preset"),
    *(f"train.{key}" for key in ("tokens_per_update", "lanes", "seed", "optimizer", "schedule", "learning_rate")),
    *(f"train.{key}" for key in ("warmup", "weight_decay", "clip_norm", "label_smoothing", "augment", "temperature")),
    "train.piece_sharing",
    "data.weights",
]
BYTES_A_WEIGHT = 12  # With its gradient and one moment, in fp32.


def _trained_with(run: RunFolder, recipe: Recipe) -> dict[str, Any]:
    stored = run.state.get("training", {})
    if stored and len(recipe.all_directions) == 1:  # One direction has all the weight at any temperature.
        return stored | {"train.temperature": recipe.train.temperature}
    return stored


def check_resume_config(run: RunFolder, config: RunConfig, checkpoints: Checkpoints) -> None:
    settings = config.settings
    if not checkpoints.steps():
        if (run.out / "model").exists(CONFIG):
            raise UserError(
                f"{run.out} has a model, but no checkpoints to go on from. `raymt register` still takes it;"
                " to train, choose another --out or add --overwrite."
            )
        fixed = {key: settings[key] for key in FIXED}
        # Nothing is lost by changing settings now, but the MLflow run holds the start of another curve.
        same_run = _trained_with(run, config.recipe) in ({}, fixed)
        run.remember(training=fixed, key=run.state["key"] if same_run else uuid.uuid4().hex)
    for key, before in _trained_with(run, config.recipe).items():
        if settings[key] != before:
            raise UserError(
                f"The checkpoints in {run.out} were trained with {key}={before}, not {settings[key]}."
                " Restore that, choose another --out, or add --overwrite to start again."
            )


def train_stage(run: RunFolder, config: RunConfig, tracking: Tracking, cluster: Cluster) -> None:
    train_config, checkpoints = config.train, Checkpoints(run.out)
    check_resume_config(run, config, checkpoints)
    progress = checkpoints.newest(lambda step: checkpoints.load(step).progress, log.warning) or Progress()
    steps = train_config.optimizer.steps
    if progress.step > steps:
        raise UserError(
            f"{run.out} has been trained for {progress.step} steps, more than train.steps={steps}."
            " Raise that, choose another --out, or add --overwrite to start again."
        )
    run.remember(derived_defaults=config.derived_defaults)
    run.out.write(
        RECIPE, yaml.safe_dump(_without_secrets(config.recipe.model_dump(mode="json")), sort_keys=False).encode()
    )
    run.activity.train(step=progress.step, steps=steps)
    run.activity.begin(Stage.TRAIN)
    tracker = tracking.start(config)
    initial = run.state["lineage"].get("lineage.init_from.model")
    tracker.describe(config.settings | {"data.fingerprint": config.data.manifest.fingerprint, "init_from": initial})
    tracker.log(checkpoints.records())
    tracking.report_data(config)

    if progress.ended_by(train_config):
        log.info(f"Training is finished, at step {progress.step:,}. Raise {progress.ended_by(train_config)} to go on.")
        resumed_from = run.report.get("resumed_from", progress.step)
    else:
        resumed_from = progress.step
        with run.timed("train"):
            progress = _launch(run, config, tracker, cluster)
        if (setting := progress.ended_by(train_config)) != "train.steps":
            log.info(f"Stopped at step {progress.step:,}, as {setting} asks.")
    run.activity.train(step=progress.step)
    run.add_to_report(**training_facts(progress, train_config.model), resumed_from=resumed_from)


def training_facts(progress: Progress, model: ModelConfig) -> TrainingFacts:
    return TrainingFacts(
        steps=progress.step,
        workers=progress.workers,
        nodes=progress.nodes,
        hardware=progress.hardware,
        target_tokens=progress.tokens,
        training_flops=progress.tokens * model.flops_per_token,
        skipped_updates=progress.skipped,
        training_seconds=round(progress.seconds, 1),
    )


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {_without_secrets(key): _without_secrets(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_without_secrets(each) for each in value]
    return public(value) if isinstance(value, str) else value


def require_memory(train_config: TrainConfig, nodes: list[NodeResources]) -> None:
    """A CPU worker that outgrows its machine is killed without a word, and would be at every restart."""
    needed = BYTES_A_WEIGHT * train_config.model.matrix_weights
    if needed > 2 * max(node.memory for node in nodes):  # Ray counts only what was free when it started.
        raise UserError(
            f"Training this model takes at least {needed / 1e9:,.0f} GB, more than any machine here has."
            " Choose a smaller one."
        )


def _pace(record: Record, seconds_left: float | None) -> Pace:
    pace = Pace(step=record.step) if seconds_left is None else Pace(step=record.step, seconds_left=seconds_left)
    for name in ("train_loss", "valid_bleu", "tokens_per_second"):
        if name in record.metrics:
            pace[name] = record.metrics[name]
    return pace


def _launch(run: RunFolder, config: RunConfig, tracker: "Tracker", cluster: Cluster) -> Progress:
    cluster.start()
    from ..ray.nodes import possible_nodes
    from ..training.launch import Launch

    train_config, train = config.train, config.recipe.train
    each = cpu_worker_bytes(train_config.model, train_config.lanes.batch_tokens)
    nodes = possible_nodes()
    request = cluster.share or request_for(
        train.workers, train.device, train_config.lanes.lanes, nodes, not is_private(), each, train.threads
    )
    if not request.gpu:
        require_memory(train_config, nodes)
    share = min(request.cpus_each, usable_cores() // request.most) if is_private() else request.cpus_each
    threads = train.threads or worker_threads(share)
    log.info(f"Starting {request}.")
    with progress_bar() as bar:
        display = Display(bar, train_config, score_label(config.recipe))

        def listen(event: object) -> None:
            display.show(event)
            if isinstance(event, Record):
                tracker.log([event])
                run.activity.train(**_pace(event, display.seconds_left))
            elif isinstance(event, Started) and event.step:  # A worker that died may not have sent its last points.
                tracker.log(Checkpoints(run.out).records())
            elif isinstance(event, Samples):
                lines = (f"source:      {s}\nreference:   {r}\ntranslation: {t}\n" for s, r, t in event.rows)
                tracker.log_text(f"samples/step-{event.step:08d}.txt", "\n".join(lines))

        launch = Launch(train_config, request, threads, train.max_restarts, train.wait_minutes)
        return launch.run(listen, run.check_lease)
