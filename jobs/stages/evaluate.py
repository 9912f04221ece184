"""Evaluate: the model folder on the validation and test sets, with the recipe's search."""

import json
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from model.description import CONFIG
from model.errors import UserError
from model.inference.search import SearchConfig
from model.inference.translator import Translator
from model.text.tokenizer import normalize
from pipeline.shards import Texts

from ..loading.models import local_copy, weights_digest
from ..metrics.bleu_tokenizers import DEFAULT_TOKENIZER, bleu_tokenizer
from ..metrics.scoring import Scores, score
from ..metrics.tokenized_bleu import KINDS
from ..runs.records import TrainingFacts
from ..runs.run import ATTENTION, INITIAL, Run
from ..training.checkpoints import Checkpoints, Damaged
from ..training.validation import summed_loss
from ..translating.attention_page import attention_page
from .train import plan_of, training_facts

log = logging.getLogger("raymt")

EXAMPLES, DRAWN_TOKENS = 3, 24


@contextmanager
def model_folder(run: Run) -> Iterator[Path]:
    if not (run.out / "model").exists(CONFIG):
        raise UserError(f"{run.out} has no model yet. Run `raymt average` or `raymt run` first.")
    with local_copy(run.out / "model") as path:
        yield path


def _translate(lines: list[str], search: SearchConfig, translator: Translator) -> tuple[list[str], list[str]]:
    """The translations, and the notices."""
    notices: list[str] = []
    return list(translator.stream(lines, search, notify=notices.append)), notices


def evaluate(translator: Translator, texts: Texts, run: Run, name: str) -> tuple[Scores, list[str]]:
    search = SearchConfig(run.recipe.search.beam, run.recipe.search.length_penalty)
    translations, cuts = run.scoring_device.run(partial(_translate, texts.sources, search), translator)
    if cuts:
        log.warning(f"{name}: {cuts[0]}" + f" {len(cuts) - 1:,} more such notices." * (len(cuts) > 1))
    extra = [kind for kind in KINDS if getattr(run.recipe.scores, kind)]
    return score(translations, texts.references, run.recipe.languages[1], extra, texts.further_references), translations


def facts_at(run: Run, step: int) -> TrainingFacts:
    """Of the training up to that checkpoint, if it is still there."""
    checkpoints = Checkpoints(run.out)
    with suppress(Damaged):
        if step in checkpoints.steps():
            return training_facts(checkpoints.progress(step), plan_of(run).model)
    return TrainingFacts()


def evaluate_stage(run: Run) -> None:
    with model_folder(run) as path:
        scored = {"weights": weights_digest(path), **run.recipe.search.model_dump(), **run.recipe.scores.model_dump()}
        if (tokenizer := bleu_tokenizer(run.recipe.languages[1])) != DEFAULT_TOKENIZER:
            scored["bleu_tokenizer"] = tokenizer  # Scores by another tokenizer could not be held against a champion's.
        files = [ATTENTION, *(f"translations/{name}.txt" for name in run.data.manifest.tests)]
        if run.report.get("scored") != scored or not all(map(run.out.exists, files)):
            translator = Translator.load(path)
            run.add_to_report(scored=None)  # Until all its files and scores are written, none of them counts.
            with run.timed("evaluate"):
                _score_all(run, translator)
            run.add_to_report(scored=scored)
        step = json.loads((path / CONFIG).read_bytes())["origin"]["candidates"][-1]
    if run.report.get("steps", 0) < step:  # Training was interrupted, or the report was lost.
        run.add_to_report(**facts_at(run, step))
    report = run.report
    sets = {"final/valid": report["valid"]} | {f"test/{name}": scores for name, scores in report["test"].items()}
    if before := report.get("before"):
        sets |= {"before/valid": before["valid"]} | {f"before/test/{n}": each for n, each in before["test"].items()}
    metrics = {
        f"{name}/{key}": value
        for name, scores in sets.items()
        for key, value in scores.items()
        if isinstance(value, float)
    }
    run.tracker.log_results(metrics, step)
    for name in files:
        run.tracker.log_text(name, run.out.read(name).decode())


def _score_all(run: Run, translator: Translator) -> None:
    sets = [("valid", run.data.valid())] + [(name, run.data.test(name)) for name in run.data.manifest.tests]
    results = [evaluate(translator, texts, run, name) for name, texts in sets]
    for (name, _), (_, translations) in zip(sets[1:], results[1:], strict=True):
        run.out.write(f"translations/{name}.txt", "".join(f"{line}\n" for line in translations).encode())
    tokenizer, sentence = (
        translator.tokenizer.source,
        next(source for source in sets[0][1].sources if normalize(source)),
    )
    sentence = tokenizer.decode(tokenizer.encode([sentence])[0][:DRAWN_TOKENS])
    run.out.write(ATTENTION, attention_page(translator, sentence, run.score_label).encode())
    if run.recipe.init_from:
        with local_copy(run.out / INITIAL) as path:
            untouched = Translator.load(path)
        valid, *tests = (evaluate(untouched, texts, run, f"{name}, before training")[0] for name, texts in sets)
        run.add_to_report(before={"valid": valid, "test": dict(zip(run.data.manifest.tests, tests, strict=True))})
    loss, tokens = run.scoring_device.run(partial(summed_loss, texts=sets[0][1]), translator)
    run.add_to_report(
        parameters=sum(parameter.numel() for parameter in translator.model.parameters()),
        valid_perplexity=math.exp(min(loss / max(tokens, 1), 50)),
        valid=results[0][0],
        test={name: scores for (name, _), (scores, _) in zip(sets[1:], results[1:], strict=True)},
        examples=list(zip(sets[-1][1].sources, results[-1][1][:EXAMPLES], strict=False)),
    )
