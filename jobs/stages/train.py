"""Train: DDP workers under Ray Train, from the newest checkpoint."""

import logging
import uuid
from dataclasses import replace
from typing import Any

import yaml

from model.config import ModelConfig
from model.description import CONFIG
from model.errors import UserError
from model.hardware import cpu_worker_bytes
from model.learning.schedule import OptimizerConfig
from pipeline.addresses import public
from pipeline.augmentation import Augmentation
from pipeline.direction_sampling import uses_of
from pipeline.lanes import LaneConfig

from ..console import progress_bar
from ..recipes.corpora import named_entries
from ..recipes.defaults import model_config
from ..recipes.schema import Augment, Model
from ..runs.directions import tags_of
from ..runs.records import Pace, TrainingFacts
from ..runs.run import INITIAL, RECIPE, Run
from ..runtime.capacity import Node, request_for
from ..runtime.ray_session import is_private, threads_in_environment, usable_cores
from ..tracking.data_report import data_report
from ..tracking.datasets import datasets_of
from ..training.checkpoints import Checkpoints
from ..training.display import Display
from ..training.plan import CheckpointConfig, Plan, Progress, Record, Samples, Started
from . import Stage

log = logging.getLogger("raymt")

# Changing one of these would make the rest of a run a different experiment from its checkpoints.
FIXED = [
    *(f"model.{key}" for key in Model.model_fields if key != "preset"),
    *(f"train.{key}" for key in ("tokens_per_update", "lanes", "seed", "optimizer", "schedule", "learning_rate")),
    *(f"train.{key}" for key in ("warmup", "weight_decay", "clip_norm", "label_smoothing", "augment", "temperature")),
    "data.weights",
]
BYTES_A_WEIGHT = 12  # With its gradient and one moment, in fp32.


def plan_of(run: Run) -> Plan:
    recipe, manifest, tokenizer = run.resolved, run.data.manifest, run.data.tokenizer()
    train: Any = recipe.train  # Resolved, so nothing in it is None that may not be.
    model = model_config(recipe.model)
    if initial := run.initial:  # A learned table of positions keeps its size.
        longest = initial.max_length if initial.positions == "learned" else manifest.max_length
        model = replace(initial, dropout=model.dropout, word_dropout=model.word_dropout, max_length=longest)
    else:
        model = replace(
            model,
            vocab_size=tokenizer.vocab_size,
            source_vocab_size=None if tokenizer.source is tokenizer else tokenizer.source.vocab_size,
            start_id=tokenizer.start_id,
            end_id=tokenizer.end_id,
            max_length=manifest.max_length,
        )
    weights = {name: entry.weight for name, entry in named_entries(recipe).items()}
    spread_copies = run.state.get("spread_copies", "training" not in run.state)
    augmentation = Augmentation(**dict(train.augment))
    has_uses = run.directions.tagged or manifest.directions
    uses = uses_of(manifest, weights, train.temperature, tags_of(run.directions, tokenizer)) if has_uses else ()
    return Plan(
        run.out,
        model,
        OptimizerConfig(
            train.optimizer, train.learning_rate, train.warmup, train.schedule, train.steps, train.weight_decay,
            train.clip_norm,
        ),
        LaneConfig(
            train.lanes, train.tokens_per_update, train.seed, weights, spread_copies=spread_copies,
            augmentation=augmentation, uses=uses,
        ),
        CheckpointConfig(
            train.checkpoint_every, train.checkpoint_minutes, max(train.keep_last, recipe.average.last), train.keep_best
        ),
        label_smoothing=train.label_smoothing,
        precision=train.precision,
        compile=train.compile is True,
        micro_batch_tokens=train.micro_batch_tokens,
        patience=train.patience,
        minutes=train.minutes,
        recompute=train.recompute,
        bf16_all_reduce=train.all_reduce == "bf16",
        data=run.data_folder,
        initial=run.out / INITIAL if initial else None,
        step=train.step,
        directions=run.directions,
    )  # fmt: skip


def flattened(run: Run) -> dict[str, Any]:
    sections = run.resolved.model_dump(mode="json", include={"model", "train", "average", "search"})
    dotted = {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}
    return run.data_settings | dotted | {"data.weights": plan_of(run).lanes.weights}


def _trained_with(run: Run) -> dict[str, Any]:
    if not (stored := run.state.get("training")):
        return {}
    stored = stored | {"train.augment": Augment(**stored.get("train.augment", {})).model_dump()}  # Unnamed, none.
    stored.setdefault("model.word_dropout", 0.0)
    if not run.recipe.all_directions[1:]:  # One direction has all the weight at any temperature.
        stored["train.temperature"] = run.recipe.train.temperature
    return stored


def check_resume_config(run: Run, checkpoints: Checkpoints) -> None:
    settings = flattened(run)
    if not checkpoints.steps():
        if (run.out / "model").exists(CONFIG):
            raise UserError(
                f"{run.out} has a model, but no checkpoints to go on from. `raymt register` still takes it;"
                " to train, choose another --out or add --overwrite."
            )
        fixed = {key: settings[key] for key in FIXED}
        # Nothing is lost by changing settings now, but the MLflow run holds the start of another curve.
        same_run = _trained_with(run) in ({}, fixed)
        run.remember(training=fixed, spread_copies=True, key=run.state["key"] if same_run else uuid.uuid4().hex)
    for key, before in _trained_with(run).items():
        if settings[key] != before:
            raise UserError(
                f"The checkpoints in {run.out} were trained with {key}={before}, not {settings[key]}."
                " Restore that, choose another --out, or add --overwrite to start again."
            )


def report_data(run: Run) -> None:
    run.tracker.describe(run.state.get("lineage", {}))
    run.tracker.log_datasets(datasets_of(run.recipe, run.data))
    metrics, files = data_report(run.data, plan_of(run).lanes)
    run.tracker.log_results(metrics, step=0)
    for name, text in files.items():
        run.tracker.log_text(name, text)


def train_stage(run: Run) -> None:
    plan, checkpoints = plan_of(run), Checkpoints(run.out)
    check_resume_config(run, checkpoints)
    progress = checkpoints.newest(lambda step: checkpoints.load(step).progress, log.warning) or Progress()
    if progress.step > plan.optimizer.steps:
        raise UserError(
            f"{run.out} has been trained for {progress.step} steps, more than train.steps={plan.optimizer.steps}."
            " Raise that, choose another --out, or add --overwrite to start again."
        )
    run.out.write(
        RECIPE, yaml.safe_dump(_without_secrets(run.resolved.model_dump(mode="json")), sort_keys=False).encode()
    )
    run.activity.train(step=progress.step, steps=plan.optimizer.steps)
    run.activity.begin(Stage.TRAIN)
    initial = run.state.get("lineage", {}).get("lineage.init_from.model")
    run.tracker.describe(flattened(run) | {"data.fingerprint": run.data.manifest.fingerprint, "init_from": initial})
    run.tracker.log(checkpoints.records())
    report_data(run)

    if progress.ended_by(plan):
        log.info(f"Training is finished, at step {progress.step:,}. Raise {progress.ended_by(plan)} to go on.")
        resumed_from = run.report.get("resumed_from", progress.step)
    else:
        with run.timed("train"):
            resumed_from, progress = progress.step, _launch(run, plan)
        if (setting := progress.ended_by(plan)) != "train.steps":
            log.info(f"Stopped at step {progress.step:,}, as {setting} asks.")
    run.activity.train(step=progress.step)
    run.add_to_report(**training_facts(progress, plan.model), resumed_from=resumed_from)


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


def require_memory(plan: Plan, nodes: list[Node]) -> None:
    """A CPU worker that outgrows its machine is killed without a word, and would be at every restart."""
    needed = BYTES_A_WEIGHT * plan.model.matrix_weights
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


def _launch(run: Run, plan: Plan) -> Progress:
    run.start_ray()
    from ..runtime.nodes import possible_nodes
    from ..training.launch import Launch

    train = run.resolved.train
    each = cpu_worker_bytes(plan.model, plan.lanes.batch_tokens)
    nodes = possible_nodes()
    request = request_for(train.workers, train.device, plan.lanes.lanes, nodes, not is_private(), each, train.threads)
    if not request.gpu:
        require_memory(plan, nodes)
    share = min(request.cpus_each, usable_cores() // request.most) if is_private() else request.cpus_each
    threads = train.threads or max(1, min(share, threads_in_environment() or share))
    log.info(f"Starting {request}.")
    with progress_bar() as bar:
        display = Display(bar, plan, run.score_label)

        def listen(event: object) -> None:
            display.show(event)
            if isinstance(event, Record):
                run.tracker.log([event])
                run.activity.train(**_pace(event, display.seconds_left))
            elif isinstance(event, Started) and event.step:  # A worker that died may not have sent its last points.
                run.tracker.log(Checkpoints(run.out).records())
            elif isinstance(event, Samples):
                lines = (f"source:      {s}\nreference:   {r}\ntranslation: {t}\n" for s, r, t in event.rows)
                run.tracker.log_text(f"samples/step-{event.step:08d}.txt", "\n".join(lines))

        return Launch(plan, request, threads, train.max_restarts, train.wait_minutes).run(listen, run.check_lease)
