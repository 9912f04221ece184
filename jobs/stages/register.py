"""Register: the model folder as a version in MLflow's registry, and as @champion if it has earned that."""

import json
import logging
from functools import cache, partial
from pathlib import Path

from model.errors import UserError
from model.folder import load_folder

from ..loading.models import load_translator, weights_digest
from ..metrics.scoring import Scores
from ..recipes.schema import Section
from ..runs.run import RECIPE, Run
from ..tracking import registry
from ..tracking.contest import contest
from ..tracking.store import mlflow_errors, outlasting_outages, without_secrets
from ..tracking.tracker import commit
from .evaluate import evaluate_directions, model_folder

log = logging.getLogger("raymt")

KEY_SETTINGS = ("tokens_per_update", "optimizer", "schedule", "learning_rate", "seed")


def register_stage(run: Run) -> None:
    with run.timed("register"), model_folder(run) as path:
        run_id = run.tracker.wait()
        with mlflow_errors(f"The model is safe in {run.out / 'model'}; run the same command again to register it."):
            version, aliases = outlasting_outages(partial(_register, run, path, run_id))
    run.add_to_report(run_id=run_id, model_version=version, aliases=aliases)
    run.tracker.log_text("report.json", json.dumps(run.report, indent=1, ensure_ascii=False))
    if run.out.exists(RECIPE):
        run.tracker.log_text(RECIPE, without_secrets(run.out.read(RECIPE).decode()))


def _register(run: Run, path: Path, run_id: str) -> tuple[int, list[str]]:
    """The version and its aliases. Repeated, it goes on with the version that it made."""
    name, report = run.recipe.name, run.report
    identity = {"raymt.weights": weights_digest(path), "raymt.run_id": run_id}
    version = registry.find_version(name, identity)
    if version is None or not registry.is_judged(version):
        load_folder(path)  # Damage is named before anything is registered.
        tags = identity | {"raymt.data_fingerprint": run.data.manifest.fingerprint}
        tags |= {"raymt.commit": sha} if (sha := commit()) else {}
        tags |= {f"raymt.{key}": value for key, value in run.state.get("lineage", {}).items()}
        examples = [source for source, _ in report["examples"]]
        bleu_of = cache(partial(_bleu_of, run))
        if champion := registry.champion_of(name):
            bleu_of(champion)  # One of other languages is refused before there is a version.
        version = version or registry.log_version(name, path, run_id, examples, tags, _card(run))
        registry.check_in_fresh_process(version, path)
        contest(version, report["valid"]["bleu"], bleu_of)
    return int(version.version), registry.aliases_of(version)


def _bleu_of(run: Run, version: str) -> float:
    """Another version is scored afresh, on this run's validation set and with this run's search."""
    name = run.recipe.name
    translator = load_translator(f"models:/{name}/{version}")
    if not (
        translator.directions.covers(run.directions.trained) and run.directions.covers(translator.directions.trained)
    ):
        raise UserError(
            f"The registered model {name} translates other languages, from {translator.directions}."
            " Register it with another name=NAME."
        )
    ours = run.report["valid"]["bleu"]
    theirs = evaluate_directions(translator, run.data.valid_sets(), run, "valid").scores["bleu"]
    log.info(f"Validation BLEU{run.score_label} is {ours:.2f}; the champion, version {version}, has {theirs:.2f}.")
    return theirs


def _card(run: Run) -> str:
    """Markdown for the version's description, within MLflow's 5,000 characters."""
    report, manifest, recipe = run.report, run.data.manifest, run.resolved
    sets = {"validation": report["valid"], **report["test"]}

    def code(text: object) -> str:
        """A code span, which a backtick or a blank line would end."""
        return f"`{' '.join(str(text).replace('`', chr(39)).split())}`"

    def settings(section: Section, *keys: str) -> str:
        return ", ".join(
            code(f"{key}={value}") for key, value in section if value is not None and key in (keys or [key])
        )

    def scored(name: str, scores: Scores) -> list[str]:
        overall = (
            f"- **{code(name)}**: BLEU {scores['bleu']:.2f}, chrF {scores['chrf']:.2f}, {code(scores['signature'])}"
        )
        each = scores.get("directions", {}).items()
        return [overall, *(f"  - {code(its)}: BLEU {s['bleu']:.2f}, chrF {s['chrf']:.2f}" for its, s in each)]

    directions = [" into ".join(map(code, direction)) for direction in run.directions.trained]
    corpora = [f"{code(name)} ({counts['kept']:,})" for name, counts in manifest.corpora.items()]
    lines = [
        f"Translates {', '.join(directions)}{run.score_label}.\n",
        *(line for name, scores in sets.items() for line in scored(name, scores)),
        f"- **Search**: {settings(recipe.search)}",
        f"- **Model**: {settings(recipe.model)}, {manifest.vocab_size:,} pieces",
        f"- **Training**: {settings(recipe.train, *KEY_SETTINGS)}. The run's recipe.yaml has the rest.",
        f"- **Cost**: {report.get('steps', 0):,} updates and {report.get('target_tokens', 0):,} target tokens,"
        f" in {report.get('training_seconds', 0):,.0f} s on {report.get('workers', 0)} × {report.get('hardware')}",
        *(f"- **{code(key)}**: {code(value)}" for key, value in run.state.get("lineage", {}).items()),
        f"- **Data**: {manifest.kept:,} pairs of {manifest.read:,} read, from {', '.join(corpora)}",
    ]
    return "\n".join(lines)[:5000]
