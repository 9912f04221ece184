"""A run's model beside other versions: each translates this run's validation set, with this run's search."""

import logging
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from mlflow.entities.model_registry import ModelVersion

from model.errors import UserError
from model.text.directions import direction_name
from model.translate.translator import Translator

from ..interop.models import load_translator
from ..metrics.comparison import SIGNIFICANT, PairedSet, compare, mean_bleu_p_value
from ..ray.scoring_device import ScoringDevice
from ..registry import evidence, registry
from ..runs.folder import RunFolder
from .config import RunConfig, score_label
from .evaluate import Evaluated, Scorer

log = logging.getLogger("raymt")

CHANGED_SENTENCES = 20
FEWEST_CHANGED = 6  # Five sentences all go one way by chance 6% of the time, whatever a bootstrap of them says.


class PairedTest(NamedTuple):
    p_value: float
    directions: dict[str, dict[str, Any]]

    @property
    def changed_most(self) -> list[dict[str, Any]]:
        examples = [example for each in self.directions.values() for example in each["examples"]]
        return sorted(examples, key=lambda each: -abs(each["chrf_gain"]))[:CHANGED_SENTENCES]

    @property
    def is_significant(self) -> bool:
        return self.p_value < SIGNIFICANT and len(self.changed_most) >= FEWEST_CHANGED


def settings_of(run: RunFolder, config: RunConfig) -> evidence.Settings:
    """The recipe and the data, as one version is held against another. No corpus's address is among them."""
    manifest = config.data.manifest
    settings = config.settings | run.state["lineage"] | {"data.pairs": manifest.kept}
    settings |= {f"data.pairs.{name}": counts["kept"] for name, counts in manifest.corpora.items()}
    settings |= {"data.fingerprint": manifest.fingerprint, "updates": run.report.get("steps")}
    return {key: str(value) for key, value in settings.items() if value is not None}


class ChampionComparison:
    def __init__(self, config: RunConfig, device: ScoringDevice, folder: Path, settings: evidence.Settings) -> None:
        self._config, self._folder, self._settings = config, folder, settings
        self._scorer = Scorer(config.recipe, device)
        self._rule = config.recipe.registering.promote
        self._rival, self._test = cache(self._evaluate_rival), cache(self._paired_test)

    @cached_property
    def own(self) -> Evaluated:
        return self._scorer.evaluate(Translator.load(self._folder), self._config.data.valid_sets(), "valid")

    def bleu_of(self, version: str) -> float:
        return self._rival(version).scores["bleu"]

    def may_replace(self, champion: str | None) -> bool:
        if self._rule == "significant" and champion:
            return self._test(champion).is_significant
        return self._rule != "never"

    def leave_evidence(self, version: ModelVersion, card: list[str], rival: str | None, won: bool) -> None:
        if rival is None:
            if not won:
                log.info(f"register.promote is never. To promote it: raymt promote {version.name} {version.version}")
            return
        theirs, ours, test = self._rival(rival).scores, self.own.scores, self._test(rival)
        found = evidence.Evidence(
            rival=int(rival),
            rule=self._rule,
            won=won,
            reason=self._reason(won, ours["bleu"] > theirs["bleu"], test),
            sentences=sum(each["sentences"] for each in test.directions.values()),
            bleu=(theirs["bleu"], ours["bleu"]),
            chrf=(theirs["chrf"], ours["chrf"]),
            p_value=test.p_value,
            signature=ours["signature"],
            differences=self._differences(rival),
            changed_most=test.changed_most,
            directions=test.directions,
        )
        evidence.attach(version, card, found)
        label = score_label(self._config.recipe)
        log.info(
            f"Validation BLEU{label} is {ours['bleu']:.2f}; the champion, version {rival}, has"
            f" {theirs['bleu']:.2f} (p = {test.p_value:.3f} on {found.sentences:,} sentences)."
            f" Version {version.version} {'takes' if won else 'does not take'} its place: {found.reason}."
        )

    def _reason(self, won: bool, higher: bool, test: PairedTest) -> str:
        if not higher:
            return "it held the alias already" if won else "its BLEU is no higher"
        if not won and self._rule == "never":
            return "its BLEU is higher, but register.promote is never"
        if test.is_significant:
            return "its BLEU is significantly higher"
        doubt = "on too few sentences to be sure" if test.p_value < SIGNIFICANT else "not significantly"
        return f"its BLEU is higher, {'though' if won else 'but'} {doubt}"

    def _evaluate_rival(self, version: str) -> Evaluated:
        config, name = self._config, self._config.recipe.name
        translator = load_translator(f"models:/{name}/{version}")
        theirs = translator.directions
        if not (theirs.covers(config.directions.trained) and config.directions.covers(theirs.trained)):
            raise UserError(
                f"The registered model {name} translates other languages, from {theirs}."
                " Register it with another name=NAME."
            )
        return self._scorer.evaluate(translator, config.data.valid_sets(), "valid")

    def _paired_test(self, version: str) -> PairedTest:
        """Of several directions, it is the mean BLEU that decides, so that is what is tested."""
        theirs, ours = self._rival(version).translations, self.own.translations
        sets = {
            direction_name(direction): PairedSet(texts, direction[1], theirs[direction], ours[direction])
            for direction, texts in self._config.data.valid_sets().items()
        }
        names = [f"version {version}", "this version"]
        directions = {
            name: compare(
                names, [a, b], texts.sources, texts.references, language, CHANGED_SENTENCES, texts.further_references
            )
            for name, (texts, language, a, b) in sets.items()
        }
        if len(directions) > 1:
            return PairedTest(mean_bleu_p_value(list(sets.values())), directions)
        [only] = directions.values()
        return PairedTest(only["bleu"]["p_value"], directions)

    def _differences(self, rival: str) -> dict[str, tuple[str | None, str | None]]:
        name, ours = self._config.recipe.name, self._settings
        theirs = registry.settings_of(name, rival)
        if theirs is None:  # Its run knows less than a version does, so only what both know is compared.
            known = registry.run_settings_of(name, rival)
            theirs = ours | {key: value for key, value in known.items() if key in ours}
        return evidence.differences(theirs, ours)
