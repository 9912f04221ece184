"""A model's length penalty is chosen on the validation set, and goes wherever the model does."""

import json
from pathlib import Path

import mlflow
from quick_runs import UNREGISTERED, stored
from small_corpora import grammar_pairs

from jobs.interop.models import load_engine, load_translator
from jobs.training.length_penalty import best_length_penalty
from model.search.engine import BATCH_TOKENS, Hypothesis, SearchConfig
from model.text.directions import Directions
from model.text.tokenizer import Tokenizer
from model.translate.requests import Request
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
    assert best_length_penalty({EN_DE: Texts(LINES, LINES)}, translator) == 1.2
    assert best_length_penalty({EN_DE: Texts(LINES[:50], LINES[:50])}, translator) == 0.9


def test_the_models_penalty_is_the_default_of_whatever_uses_it(project):
    def score(translator, **search):
        return translator.translate_requests([Request(LINES[0])], SearchConfig(**search))[0].score

    stages = [*UNREGISTERED, "register"]
    project.run(stages=stages)
    project.run("search.length_penalty=3", stages=stages)
    assert stored("out/report.json")["model_version"] == 2

    for translator in (load_translator("models:/toy/2"), load_engine(["out/model"], "ctranslate2", "fp32")):
        assert score(translator) == score(translator, length_penalty=3) != score(translator, length_penalty=0.6)
    params = mlflow.models.get_model_info("models:/toy/2").signature.params
    assert {param.name: param.default for param in params}["length_penalty"] == 3

    project.run("init_from=out/model", "model={}", "data.vocab_size=null", out="tuned")
    assert load_translator("tuned/model").length_penalty == 3

    description = stored("out/model/config.json")
    del description["length_penalty"]
    Path("out/model/config.json").write_text(json.dumps(description))
    assert load_translator("out/model").length_penalty == 0.6
