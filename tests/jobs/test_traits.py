"""A model's length penalty, trained length and calibration are measured when it is made, and go wherever it does."""

import json
import random
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import mlflow
import pytest
from quick_runs import UNREGISTERED, stored
from small_corpora import grammar_pairs

from jobs.interop.models import load_engine, load_translator
from jobs.training.calibrating import LOWEST, calibrate, sentence_chrf
from jobs.training.traits import trained_length, validated_traits
from model.calibration import Calibration
from model.description import DamagedModel, read_traits
from model.search.engine import BATCH_TOKENS, Hypothesis, SearchConfig
from model.text.directions import Directions
from model.text.tokenizer import Tokenizer
from model.translate.confidence import rated
from model.translate.requests import Request, Result
from model.translate.translator import Translator
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.vocabulary import train_vocabulary
from pipeline.shards import Texts

EN_DE = ("en", "de")
LINES = [source for source, _ in grammar_pairs(200)]


class Copier:
    """Writes the source, cut short under a low penalty and twice under a high one."""

    max_length, batch_tokens = 256, BATCH_TOKENS

    def search(self, sources, keys, config, batch_tokens):
        share = config.length_penalty / 1.2
        return [[Hypothesis(0.0, (2 * ids)[: round(share * len(ids))], False)] for ids in sources]

    def evidence(self, pairs, batch_tokens):
        return []


def test_the_penalty_with_the_best_bleu_is_chosen_where_there_is_enough_text():
    tokenizer = Tokenizer(train_vocabulary(LINES, len(LINES), PrepareConfig(EN_DE, vocab_size=400))[0])
    translator = Translator(Copier(), tokenizer, Directions.one(EN_DE), length_penalty=0.9)
    assert validated_traits({EN_DE: Texts(LINES, LINES)}, None, translator).length_penalty == 1.2
    assert validated_traits({EN_DE: Texts(LINES[:50], LINES[:50])}, None, translator).length_penalty == 0.9


def test_the_trained_length_ignores_a_rare_outlier_and_counts_targets_that_were_sources():
    sources, targets = [0] * 100, [0] * 100
    sources[10], sources[20], sources[90], targets[40] = 9000, 999, 1, 10_000
    histograms = {"source": sources, "target": targets}
    assert trained_length(SimpleNamespace(length_histograms=histograms, serves={})) == 20
    assert trained_length(SimpleNamespace(length_histograms=histograms, serves={"a": [[0, 0], [1, 1]]})) == 40


def garbled(lines, cost):
    """Each with a random share of its letters wrong, and the log-probability that `cost` gives for that share."""
    draw = random.Random(1)
    shares = [draw.uniform(0, 0.4) for _ in lines]
    return [
        Result(("".join("#" if draw.random() < share else c for c in line),), log_probability=-cost(share) * len(line))
        for line, share in zip(lines, shares, strict=True)
    ]


@pytest.mark.parametrize("scale", [0.2, 10])
def test_confidence_is_the_expected_chrf_whether_a_model_is_bold_or_shy(scale):
    results = garbled(LINES, lambda share: scale * share)
    calibration = calibrate(results[:100], Texts(LINES[:100], LINES[:100]), Calibration())
    confidences = [rated(result, line, calibration).confidence for result, line in zip(results, LINES, strict=True)]
    held_out = sorted(zip(confidences[100:], sentence_chrf(results, Texts(LINES, LINES))[100:], strict=True))
    for half in (held_out[:50], held_out[50:]):
        confidence, chrf = map(fmean, zip(*half, strict=True))
        assert confidence == pytest.approx(chrf, abs=0.07)


def test_a_tiny_or_misleading_validation_set_leaves_a_sane_calibration():
    prior, lines = Calibration(), LINES[:50]
    results = garbled(lines, lambda share: 0.5 - share)  # The worse, the more probable.
    assert calibrate([], Texts([], []), prior) == calibrate(results, Texts(lines, [""] * 50), prior) == prior
    assert calibrate(results[:1], Texts(lines[:1], ["?"]), prior) == pytest.approx(prior, abs=0.5)
    for references in (lines, ["?"] * 50, [result.text for result in results]):
        calibration = calibrate(results, Texts(lines, references), prior)
        assert all(lowest <= weight < 6 for lowest, weight in zip(LOWEST, calibration, strict=True))
        unsure, sure = (rated(Result(("Ein Hund.",), log_probability=p), "A dog.", calibration) for p in (-9, -1))
        assert 0 < unsure.confidence < sure.confidence < 1


def test_the_models_traits_reach_whatever_uses_it(project):
    def score(translator, **search):
        return translator.translate_requests([Request(LINES[0])], SearchConfig(**search))[0].score

    stages = [*UNREGISTERED, "register"]
    project.run(stages=stages)
    project.run("search.length_penalty=3", stages=stages)
    assert stored("out/report.json")["model_version"] == 2

    traits = read_traits(Path("out/model"))
    histogram = stored("out/data/manifest.json")["length_histograms"]["source"]
    assert histogram[traits.trained_length] and not any(histogram[traits.trained_length + 1 :])
    assert traits.calibrations["en-de"].bias < Calibration().bias  # It has learned next to nothing.
    for translator in (load_translator("models:/toy/2"), load_engine(["out/model"], "ctranslate2", "fp32")):
        assert score(translator) == score(translator, length_penalty=3) != score(translator, length_penalty=0.6)
        assert (translator.trained_length, translator.calibrations) == (traits.trained_length, traits.calibrations)
    params = mlflow.models.get_model_info("models:/toy/2").signature.params
    assert {param.name: param.default for param in params}["length_penalty"] == 3
    [result] = load_translator("out/model").translate_requests([Request(LINES[0])])
    assert mlflow.pyfunc.load_model("models:/toy/2").predict(LINES[:1], {"details": True}) == [
        {"translation": result.text, "confidence": result.confidence, "notices": list(map(str, result.notices))}
    ]

    description = stored("out/model/config.json")
    Path("out/model/config.json").unlink()
    project.run("search.length_penalty=3", stages=["average"])
    assert stored("out/model/config.json") == description

    Path("out/model/config.json").write_text(json.dumps(description | {"trained_length": 99}))
    project.run("init_from=out/model", "model={}", "data.vocab_size=null", out="tuned")
    tuned = load_translator("tuned/model")
    assert (tuned.length_penalty, tuned.trained_length) == (3, 99)
    assert tuned.calibrations["en-de"].bias < traits.calibrations["en-de"].bias  # It went on from its parent's.

    for damage in ({"trained_length": 0}, {"calibrations": {"en-de": {"bias": "high"}}}):
        Path("out/model/config.json").write_text(json.dumps(description | damage))
        with pytest.raises(DamagedModel):
            read_traits(Path("out/model"))
    earlier = {key: value for key, value in description.items() if key not in traits._fields}
    Path("out/model/config.json").write_text(json.dumps(earlier))
    old = load_translator("out/model")
    assert (old.length_penalty, old.trained_length, old.calibration_of(EN_DE)) == (0.6, None, Calibration())
