"""A run's model against the champion. Both translate this run's sets and the champion's, with this run's search."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from mlflow.entities.model_registry import ModelVersion

from model.description import read_directions
from model.errors import UserError
from model.text.directions import Direction, direction_name
from model.text.language import same_direction
from model.translate.translator import Translator
from pipeline.prepare.training_sources import TrainingSources
from pipeline.shards import Texts

from ..metrics.comparison import PairedSet, compare, mean_bleu_p_value
from ..registry import evidence, judged_sets, registry
from ..registry.gate import SetResult, decide
from ..registry.judged_sets import JudgedSet
from ..registry.version_files import DamagedVersion, checked_folder
from ..runs.folder import RunFolder
from .config import RunConfig, score_label
from .evaluate import Scorer
from .origin import data_behind

log = logging.getLogger("raymt")


def settings_of(run: RunFolder, config: RunConfig) -> evidence.Settings:
    """The recipe and the data, as one version is held against another. No corpus's address is among them."""
    manifest = config.data.manifest
    settings = config.settings | run.state["lineage"] | {"data.pairs": manifest.kept}
    settings |= {f"data.pairs.{name}": counts["kept"] for name, counts in manifest.corpora.items()}
    settings |= {"data.fingerprint": manifest.fingerprint, "updates": run.report.get("steps")}
    return {key: str(value) for key, value in settings.items() if value is not None}


def require_same_languages(name: str, folder: Path, config: RunConfig) -> None:
    """`folder` is that of a version of the registered model `name`."""
    theirs = read_directions(folder)
    if not theirs.is_same_as(config.directions):
        raise UserError(
            f"The registered model {name} translates other languages, from {theirs}."
            " Register it with another name=NAME."
        )


@dataclass(frozen=True)
class _Champion:
    version: ModelVersion
    translator: Translator
    sources: TrainingSources
    sets: list[JudgedSet] | None  # None if they cannot be found.


class Challenger:
    """The model in `folder`. `card` is its description, to which a contest adds its evidence."""

    def __init__(
        self, config: RunConfig, scorer: Scorer, folder: Path, settings: evidence.Settings, card: list[str]
    ) -> None:
        self._config, self._scorer, self._folder = config, scorer, folder
        self._settings, self._card = settings, card
        self._rule = config.recipe.registering.promote
        self._champions: dict[str, _Champion | DamagedVersion] = {}

    def check_languages(self, champion: ModelVersion) -> None:
        """Before there is a version."""
        self._opened(champion)

    def beats(self, version: ModelVersion, holder: ModelVersion | None) -> bool:
        """Leaves the evidence on `version`, with the sets that it was judged on."""
        own_sets = judged_sets.sets_of(self._config.data, int(version.version))
        by_hand = f"To promote it: raymt promote {version.name} {version.version}"
        champion = self._opened(holder) if holder else None
        if not isinstance(champion, _Champion):
            theirs = judged_sets.kept_by(holder) if holder else None
            judged_sets.keep(version, own_sets + self._inherited(own_sets, theirs))
            if champion:
                log.warning(f"Version {version.version} cannot be compared with the champion. {champion} {by_hand}")
            elif self._rule == "never":
                log.info(f"register.promote is never. {by_hand}")
            return champion is None and self._rule != "never"

        sets = own_sets + self._inherited(own_sets, champion.sets)
        judged_sets.keep(version, sets)
        translator, sources = Translator.load(self._folder), self._own_sources.union(champion.sources)
        results = [self._result(each, sources, champion.translator, translator) for each in sets]
        verdict, valid = decide(self._rule, results, champion.sets is not None), results[0]
        rival = int(champion.version.version)
        found = evidence.Evidence.of(rival, self._rule, verdict, results, self._differences(champion.version))
        evidence.attach(version, self._card, found)
        if valid.sentences:
            log.info(
                f"Validation BLEU{score_label(self._config.recipe)} is {valid.bleu[1]:.2f}; the champion, version"
                f" {rival}, has {valid.bleu[0]:.2f} (p = {valid.p_value:.3f} on {valid.sentences:,} sentences)."
            )
        outcome = "takes" if verdict.won else "does not take"
        log.info(f"Version {version.version} {outcome} its place: {verdict.reason}.")
        return verdict.won

    @cached_property
    def _own_sources(self) -> TrainingSources:
        return TrainingSources.load(self._folder) or TrainingSources.of(self._config.data)

    def _opened(self, version: ModelVersion) -> _Champion | DamagedVersion:
        if (uri := registry.uri_of(version)) not in self._champions:
            try:
                with checked_folder(version) as folder:
                    self._champions[uri] = self._champion(version, folder)
            except DamagedVersion as damage:
                self._champions[uri] = damage
        return self._champions[uri]

    def _champion(self, version: ModelVersion, folder: Path) -> _Champion:
        config = self._config
        require_same_languages(version.name, folder, config)
        sets, sources = judged_sets.kept_by(version), TrainingSources.load(folder)
        if sets is None or sources is None:  # Its prepared data has both.
            has_our_data = version.tags.get(registry.DATA_TAG) == config.data.manifest.fingerprint
            if data := config.data if has_our_data else data_behind(registry.uri_of(version), folder):
                sets = sets or judged_sets.sets_of(data, int(version.version))
                sources = sources or TrainingSources.of(data)
        return _Champion(version, Translator.load(folder), sources or TrainingSources.none(), sets)

    def _inherited(self, own: Sequence[JudgedSet], theirs: Sequence[JudgedSet] | None) -> list[JudgedSet]:
        """Those of `theirs` that have something to add, with their languages spelled as this run spells them."""
        if not theirs:
            return []
        sources, directions = self._own_sources, self._config.data.manifest.all_directions
        known, inherited = [each.pairs() for each in own], []
        for judged in theirs:
            spelled = {_spelled(its, directions): texts for its, texts in judged.texts.items()}
            judged = judged._replace(texts={its: texts for its, texts in spelled.items() if its in directions})
            unseen = _unseen(judged, sources).pairs()
            if unseen and not any(unseen <= pairs for pairs in known):
                inherited.append(judged)
                known.append(unseen)
        return inherited

    def _result(self, whole: JudgedSet, sources: TrainingSources, theirs: Translator, ours: Translator) -> SetResult:
        """Of several directions, it is the mean BLEU that is tested."""
        judged = _unseen(whole, sources)
        counts = judged.sentences, whole.sentences - judged.sentences
        if not judged.sentences:
            return SetResult(judged.name, judged.version, *counts)
        paired = {direction_name(its): self._paired(its, texts, theirs, ours) for its, texts in judged.texts.items()}
        compared = {name: _compared(each) for name, each in paired.items()}

        def means(metric: str) -> tuple[float, float]:
            before, after = (fmean(each[metric][side]["score"] for each in compared.values()) for side in "ab")
            return before, after

        p_value = next(iter(compared.values()))["bleu"]["p_value"]
        return SetResult(
            judged.name,
            judged.version,
            *counts,
            changed=sum(a != b for each in paired.values() for a, b in zip(each.a, each.b, strict=True)),
            bleu=means("bleu"),
            chrf=means("chrf"),
            copy_bleu=fmean(each["bleu"]["copy"] for each in compared.values()),
            p_value=mean_bleu_p_value(list(paired.values())) if len(paired) > 1 else p_value,
            directions=compared,
        )

    def _paired(self, direction: Direction, texts: Texts, theirs: Translator, ours: Translator) -> PairedSet:
        a, b = (self._scorer.translate(each, direction, texts.sources)[0] for each in (theirs, ours))
        return PairedSet(texts, direction[1], a, b)

    def _differences(self, rival: ModelVersion) -> dict[str, tuple[str | None, str | None]]:
        ours, theirs = self._settings, registry.settings_of(rival)
        if theirs is None:  # Its run knows less than a version does, so only what both know is compared.
            known = run.data.params if (run := registry.run_of(rival)) else {}
            theirs = ours | {key: value for key, value in known.items() if key in ours}
        return evidence.differences(theirs, ours)


def _spelled(direction: Direction, own: Sequence[Direction]) -> Direction:
    return direction if direction in own else next((its for its in own if same_direction(its, direction)), direction)


def _unseen(judged: JudgedSet, sources: TrainingSources) -> JudgedSet:
    parts = {its: texts.where(~sources.contains(texts.sources)) for its, texts in judged.texts.items()}
    return judged._replace(texts={its: texts for its, texts in parts.items() if texts.sources})


def _compared(paired: PairedSet) -> dict[str, Any]:
    texts, names = paired.texts, ["the champion", "this version"]
    outputs, further = [paired.a, paired.b], texts.further_references
    return compare(names, outputs, texts.sources, texts.references, paired.language, evidence.KEPT_SENTENCES, further)
