"""Register: the model folder as a version in MLflow's registry, and as @champion if it has earned that."""

import json
from functools import partial
from pathlib import Path

from model.description import read_length_penalty
from model.fingerprints import glossary_digest, weights_digest
from model.folder import load_folder
from model.search.engine import LENGTH_PENALTY

from ..ray.scoring_device import ScoringDevice
from ..registry import fresh_process, registry
from ..registry.history import History
from ..registry.markdown import DESCRIPTION_CHARACTERS, fitted
from ..registry.promotion import contest
from ..registry.version_files import checked_folder
from ..runs.folder import RECIPE, RunFolder
from ..tracking.provenance import provenance_tags
from ..tracking.store import mlflow_errors, retry_mlflow, without_secrets
from .comparison import Challenger, require_same_languages, settings_of
from .config import RunConfig
from .evaluate import Scorer, model_folder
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
    """The version and its aliases. A model that is registered already, from any run, gets no second version."""
    name, report = config.recipe.name, run.report
    identity = {registry.WEIGHTS_TAG: weights_digest(path), registry.GLOSSARY_TAG: glossary_digest(path) or ""}
    length_penalty = read_length_penalty(path)
    identity["raymt.length_penalty"] = "" if length_penalty == LENGTH_PENALTY else str(length_penalty)
    version = registry.find_version(name, identity)
    if version and version.run_id != run_id:  # The same corpus gives the same weights under any languages' names.
        with checked_folder(version) as theirs:
            require_same_languages(name, theirs, config)
    if version is None or not registry.is_decided(version):
        load_folder(path)  # Damage is named before anything is registered.
        tags = {key: value for key, value in identity.items() if value}
        tags |= {"raymt.run_id": run_id, registry.DATA_TAG: config.data.manifest.fingerprint}
        tags |= {registry.BLEU_TAG: f"{report['valid']['bleu']:.2f}"}
        tags |= provenance_tags("raymt.commit")
        tags |= {f"raymt.{key}": value for key, value in run.state["lineage"].items()}
        examples = [source for source, _ in report["examples"]]
        settings, card = settings_of(run, config), model_card(run, config)
        challenger = Challenger(config, Scorer(config.recipe, device), path, settings, card)
        if registry.versions_of(name) and (rival := History.read(name).rival):
            challenger.check_languages(rival)
        description = fitted(card, DESCRIPTION_CHARACTERS)
        version = version or registry.log_version(name, path, run_id, examples, tags, description, settings)
        registry.check_in_fresh_process(version, path)
        contest(version, partial(challenger.beats, version))
    return int(version.version), registry.aliases_of(version)
