"""Register: the model folder as a version in MLflow's registry, and as @champion if it has earned that."""

import json
from functools import partial
from pathlib import Path

from model.folder import load_folder

from ..interop.models import glossary_digest, weights_digest
from ..ray.scoring_device import ScoringDevice
from ..registry import fresh_process, registry
from ..registry.markdown import DESCRIPTION_CHARACTERS, fitted
from ..registry.promotion import promote_if_better
from ..runs.folder import RECIPE, RunFolder
from ..tracking.provenance import provenance_tags
from ..tracking.store import mlflow_errors, retry_mlflow, without_secrets
from .comparison import ChampionComparison, settings_of
from .config import RunConfig
from .evaluate import model_folder
from .model_card import model_card
from .tracking import Tracking


def register_stage(run: RunFolder, config: RunConfig, tracking: Tracking, device: ScoringDevice) -> None:
    with run.timed("register"), fresh_process.warming_up(), model_folder(run) as path:
        tracker = tracking.start(config)
        run_id = tracker.wait()
        with mlflow_errors(f"The model is safe in {run.out / 'model'}; run the same command again to register it."):
            version, aliases = retry_mlflow(partial(_register, run, config, device, path, run_id))
    run.add_to_report(run_id=run_id, model_version=version, aliases=aliases)
    tracker.log_text("report.json", json.dumps(run.report, indent=1, ensure_ascii=False))
    if run.out.exists(RECIPE):
        tracker.log_text(RECIPE, without_secrets(run.out.read(RECIPE).decode()))


def _register(
    run: RunFolder, config: RunConfig, device: ScoringDevice, path: Path, run_id: str
) -> tuple[int, list[str]]:
    """The version and its aliases. Repeated, it goes on with the version that it made."""
    name, report = config.recipe.name, run.report
    identity = {"raymt.weights": weights_digest(path), "raymt.run_id": run_id}
    identity["raymt.glossary"] = glossary_digest(path) or ""
    version = registry.find_version(name, identity)
    if version is None or not registry.is_decided(version):
        load_folder(path)  # Damage is named before anything is registered.
        tags = {key: value for key, value in identity.items() if value}
        tags |= {"raymt.data_fingerprint": config.data.manifest.fingerprint}
        tags |= {registry.BLEU_TAG: f"{report['valid']['bleu']:.2f}"}
        tags |= provenance_tags("raymt.commit")
        tags |= {f"raymt.{key}": value for key, value in run.state["lineage"].items()}
        examples = [source for source, _ in report["examples"]]
        settings = settings_of(run, config)
        comparison = ChampionComparison(config, device, path, settings)
        card = model_card(run, config)
        if champion := registry.champion_of(name):
            comparison.bleu_of(champion)  # One of other languages is refused before there is a version.
        description = fitted(card, DESCRIPTION_CHARACTERS)
        version = version or registry.log_version(name, path, run_id, examples, tags, description, settings)
        registry.check_in_fresh_process(version, path)
        bleu = comparison.own.scores["bleu"] if champion else report["valid"]["bleu"]
        leave_evidence = partial(comparison.leave_evidence, version, card)
        promote_if_better(version, bleu, comparison.bleu_of, comparison.may_replace, leave_evidence)
    return int(version.version), registry.aliases_of(version)
