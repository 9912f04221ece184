"""Evaluate: the model folder on the validation and test sets, with the recipe's search."""

import json
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from model.description import CONFIG, read_length_penalty
from model.errors import UserError
from model.fingerprints import glossary_digest, weights_digest
from model.search.engine import SearchConfig
from model.text.directions import Direction, direction_name
from model.text.glossary import Glossary
from model.text.tokenizer import normalize
from model.translate.requests import Request, numbered_notices
from model.translate.translator import Translator
from pipeline.shards import PreparedData, Texts

from ..interop.models import local_copy
from ..metrics.bleu_tokenizers import DEFAULT_TOKENIZER, bleu_tokenizer
from ..metrics.preservation import preservation
from ..metrics.robustness import Robustness, robustness
from ..metrics.scoring import Scores, mean_scores, score
from ..metrics.tokenized_bleu import KINDS
from ..metrics.untagged import untagged_lines
from ..ray.scoring_device import ScoringDevice
from ..recipes.schema import Recipe
from ..runs.directions import set_name
from ..runs.folder import ATTENTION, INITIAL, RunFolder
from ..runs.records import Report, TrainingFacts
from ..training.checkpoints import Checkpoints, Damaged
from ..training.validation import summed_loss
from ..translating.attention_page import attention_page
from .config import RunConfig, score_label
from .tracking import Tracking
from .train import training_facts

if TYPE_CHECKING:
    from ..tracking.tracker import Tracker

log = logging.getLogger("raymt")

EXAMPLES, DRAWN_TOKENS = 3, 24
TABLE_ROWS = 5000  # A browser loads the whole table of each run that it compares.

Sets = Mapping[Direction, Texts]


class Evaluated(NamedTuple):
    scores: Scores
    translations: dict[Direction, list[str]]


def require_model(run: RunFolder) -> None:
    if not (run.out / "model").exists(CONFIG):
        raise UserError(f"{run.out} has no model yet. Run `raymt average` or `raymt run` first.")


@contextmanager
def model_folder(run: RunFolder) -> Iterator[Path]:
    require_model(run)
    with local_copy(run.out / "model") as path:
        yield path


def _directed(translator: Translator, direction: Direction) -> Translator:
    return translator.towards(*direction) if len(translator.directions.trained) > 1 else translator


def _own_glossary(translator: Translator, direction: Direction) -> Glossary | None:
    return translator.glossaries.get(_directed(translator, direction).languages)


def _translate(
    lines: list[str], search: SearchConfig, direction: Direction, translator: Translator
) -> tuple[list[str], list[str]]:
    """The translations, each on one line even if its source has several; and the notices."""
    results = _directed(translator, direction).translate_requests(map(Request, lines), search)
    return [" ".join(result.text.splitlines()) for result in results], numbered_notices(results)


@dataclass(frozen=True)
class Scorer:
    """Translates with the recipe's search, and gives the scores that the recipe asks for."""

    recipe: Recipe
    device: ScoringDevice

    def translate(self, translator: Translator, direction: Direction, lines: list[str]) -> tuple[list[str], list[str]]:
        search = SearchConfig(self.recipe.search.beam, self.recipe.search.length_penalty)
        return self.device.run(partial(_translate, lines, search, direction), translator)

    def evaluate(self, translator: Translator, sets: Sets, name: str) -> Evaluated:
        scores, translations = {}, {}
        for direction, texts in sets.items():
            lines, notices = self.translate(translator, direction, texts.sources)
            if notices:
                more = f" {len(notices) - 1:,} more such notices." if len(notices) > 1 else ""
                log.warning(f"{set_name(name, direction, self.recipe.all_directions)}: {notices[0]}{more}")
            translations[direction] = lines
            scores[direction_name(direction)] = self._scores(translator, direction, texts, lines)
        overall = mean_scores(scores) if len(self.recipe.all_directions) > 1 else next(iter(scores.values()))
        return Evaluated(overall, translations)

    def _scores(self, translator: Translator, direction: Direction, texts: Texts, translations: list[str]) -> Scores:
        extra = [kind for kind in KINDS if getattr(self.recipe.scores, kind)]
        scores = score(translations, texts.references, direction[1], extra, texts.further_references, texts.sources)
        if kept := preservation(texts.sources, translations, direction, _own_glossary(translator, direction)):
            scores["preservation"] = kept
        return scores


def facts_at(run: RunFolder, config: RunConfig, step: int) -> TrainingFacts:
    """Of the training up to that checkpoint, if it is still there."""
    checkpoints = Checkpoints(run.out)
    with suppress(Damaged):
        if step in checkpoints.steps():
            return training_facts(checkpoints.progress(step), config.train.model)
    return TrainingFacts()


def evaluate_stage(run: RunFolder, config: RunConfig, tracking: Tracking, device: ScoringDevice) -> None:
    with model_folder(run) as path:
        scored = {"weights": weights_digest(path), **config.recipe.search.model_dump()}
        if scored["length_penalty"] is None:
            scored["length_penalty"] = read_length_penalty(path)
        scored |= {kind: getattr(config.recipe.scores, kind) for kind in KINDS}
        # A later setting counts only where it is used.
        scored |= config.recipe.scores.model_dump(exclude_defaults=True)
        if glossary := glossary_digest(path):
            scored["glossary"] = glossary
        tokenizer = ", ".join(dict.fromkeys(bleu_tokenizer(target) for _, target in config.recipe.all_directions))
        if tokenizer != DEFAULT_TOKENIZER:
            scored["bleu_tokenizer"] = tokenizer  # Scores by another tokenizer could not be held against a champion's.
        if _has_tags(config.data):
            scored["tags"] = "removed"  # Earlier releases counted them.
        files = [ATTENTION, *(_translation_file(config.recipe, *each) for each in config.data.manifest.test_files)]
        if run.report.get("scored") != scored or not all(map(run.out.exists, files)):
            translator = Translator.load(path)
            run.add_to_report(scored=None)  # Until all its files and scores are written, none of them counts.
            with run.timed("evaluate"):
                _score_all(run, config, Scorer(config.recipe, device), translator)
            run.add_to_report(scored=scored)
        step = json.loads((path / CONFIG).read_bytes())["origin"]["candidates"][-1]
    if run.report.get("steps", 0) < step:  # Training was interrupted, or the report was lost.
        run.add_to_report(**facts_at(run, config, step))
    tracker = tracking.start(config)
    tracker.log_results(_metrics(run.report), step)
    for name in files:
        tracker.log_text(name, run.out.read(name).decode())
    _log_tables(run, config, tracker)


def _has_tags(data: PreparedData) -> bool:
    sets = [data.valid_sets(), *map(data.test_sets, data.manifest.tests)]
    return any(untagged_lines(texts.references) != texts.references for each in sets for texts in each.values())


def _log_tables(run: RunFolder, config: RunConfig, tracker: "Tracker") -> None:
    """The UI groups rows by the first column, and compares the second."""
    for name in config.data.manifest.tests:
        for direction, texts in config.data.test_sets(name).items():
            lines = run.out.read(_translation_file(config.recipe, name, direction)).decode().split("\n")
            columns = {"source": texts.sources, "translation": lines[:TABLE_ROWS], "reference": texts.references}
            tracker.log_table(f"tables/{set_name(name, direction, config.recipe.all_directions)}.json", columns)


def _metrics(report: Report) -> dict[str, float]:
    sets: dict[str, Any] = {"final/valid": report["valid"], "robustness": report.get("robustness", {})}
    sets |= {f"test/{name}": scores for name, scores in report["test"].items()}
    if before := report.get("before"):
        sets |= {"before/valid": before["valid"]} | {f"before/test/{n}": each for n, each in before["test"].items()}
    sets |= {f"{name}/{its}": each for name in sets for its, each in sets[name].get("directions", {}).items()}
    sets |= {f"{name}/preservation": sets[name].get("preservation", {}) for name in sets}
    return {f"{name}/{key}": value for name in sets for key, value in sets[name].items() if isinstance(value, float)}


def _translation_file(recipe: Recipe, name: str, direction: Direction) -> str:
    return f"translations/{set_name(name, direction, recipe.all_directions)}.txt"


def _score_all(run: RunFolder, config: RunConfig, scorer: Scorer, translator: Translator) -> None:
    names = config.data.manifest.tests
    sets = [("valid", config.data.valid_sets())] + [(name, config.data.test_sets(name)) for name in names]
    results = [scorer.evaluate(translator, each, name) for name, each in sets]
    for name, result in zip(names, results[1:], strict=True):
        for direction, lines in result.translations.items():
            run.out.write(
                _translation_file(config.recipe, name, direction), "".join(f"{line}\n" for line in lines).encode()
            )
    _draw_attention(run, config, translator.towards(*config.recipe.languages))
    if config.recipe.init_from:
        _score_initial(run, config, scorer, sets)
    losses = scorer.device.run(partial(_losses, sets[0][1]), translator)
    shown = next(iter(sets[-1][1].values()))
    translations = next(iter(results[-1].translations.values()))
    first_test = 1 if names else 0
    run.add_to_report(
        parameters=sum(parameter.numel() for parameter in translator.model.parameters()),
        valid_perplexity=math.exp(min(fmean(losses), 50)),
        valid=results[0].scores,
        test={name: result.scores for name, result in zip(names, results[1:], strict=True)},
        robustness=_robustness(scorer, translator, sets[first_test][1], results[first_test]),
        examples=list(zip(shown.sources, translations[:EXAMPLES], strict=False)),
    )


def _losses(sets: Sets, translator: Translator) -> list[float]:
    """Per token, of each direction."""
    sums = (summed_loss(translator.towards(*direction), texts) for direction, texts in sets.items())
    return [loss / max(tokens, 1) for loss, tokens in sums]


def _draw_attention(run: RunFolder, config: RunConfig, translator: Translator) -> None:
    tokenizer = translator.tokenizer.source
    sentence = next(source for source in config.data.valid().sources if normalize(source))
    sentence = tokenizer.decode(tokenizer.encode([sentence])[0][:DRAWN_TOKENS])
    run.out.write(ATTENTION, attention_page(translator, sentence, score_label(config.recipe)).encode())


def _score_initial(run: RunFolder, config: RunConfig, scorer: Scorer, sets: Sequence[tuple[str, Sets]]) -> None:
    """A model of several directions cannot be asked for a language that it does not know."""
    with local_copy(run.out / INITIAL) as path:
        untouched = Translator.load(path)
    is_one_to_one = len(untouched.directions.trained) == 1 and len(config.recipe.all_directions) == 1
    if is_one_to_one or untouched.directions.covers(config.directions.trained):
        valid, *tests = (scorer.evaluate(untouched, each, f"{name}, before training").scores for name, each in sets)
        run.add_to_report(before={"valid": valid, "test": dict(zip(config.data.manifest.tests, tests, strict=True))})


def _robustness(scorer: Scorer, translator: Translator, sets: Sets, clean: Evaluated) -> Robustness:
    """The mean over the directions, on the first sentences of each."""
    count = math.ceil(scorer.recipe.scores.noisy_sentences / len(sets))

    def table(direction: Direction, texts: Texts) -> Robustness:
        def translate(lines: list[str]) -> list[str]:
            return scorer.translate(translator, direction, lines)[0]

        return robustness(translate, texts.first(count), clean.translations[direction][:count], direction[1])

    tables = [table(direction, texts) for direction, texts in sets.items()]
    return {change: fmean(each[change] for each in tables) for change in tables[0]}
