"""Runs that draw on another model: fine-tuning, back-translation and distillation."""

import json
import shutil
from dataclasses import replace

import pyarrow.parquet as pq
import pytest
import safetensors.torch
from circumstances import given
from commands import client_in, raymt
from marian_models import write_marian
from small_corpora import grammar_pairs, prepared, write_corpus
from torch.testing import assert_close
from toy_training import final_weights, toy_train_config, train_alone

from jobs.recipes.defaults import resolve
from jobs.recipes.loading import load_recipe
from jobs.registry.registry import version_uri
from jobs.runs.folder import RunFolder
from model import Translator
from model.config import BASE
from model.errors import UserError
from model.folder import folder_files
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder

PAIRS = grammar_pairs(900)
RECIPE = "languages: [en, de]\ndata:\n  train: {source: train.en, target: train.de}\n  vocab_size: 600\n"


def toy_model(folder, pairs, languages):
    data = prepared(folder / "run", pairs)
    config = toy_train_config(folder / "run", data, steps=80, every=80, lanes=1, tokens=400)
    train_alone(config, data)
    for name, content in folder_files(config.model, final_weights(config), data.tokenizer(), languages).items():
        (folder / name).write_bytes(content)
    return config, data


def version_in(folder, uri):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        return version_uri(uri)


def recipe_in(folder, text=""):
    write_corpus(folder, "train", PAIRS[:300])
    (folder / "mine.yaml").write_text(RECIPE + text, encoding="utf-8")
    return str(folder / "mine.yaml")


def test_training_starts_from_the_initial_weights(tmp_path):
    config, data = toy_model(tmp_path / "old", PAIRS[:300], {"languages": ["en", "de"]})
    still = replace(config.optimizer, steps=1, learning_rate=1e-9)
    again = replace(config, out=Folder.at(tmp_path / "new"), optimizer=still, initial=Folder.at(tmp_path / "old"))
    train_alone(again, data)
    assert_close(final_weights(again), final_weights(config))


def test_the_initial_model_decides_the_shape_and_gentler_defaults(tmp_path):
    path, tuning = recipe_in(tmp_path, "init_from: old\n"), given(3000, 80_000, replace(BASE, d_k=16))
    resolved = resolve(load_recipe(path, ["model.dropout=0.3"]), tuning)
    assert resolved.init_from == str(tmp_path / "old") and resolve(resolved, tuning) == resolved
    assert (resolved.model.d_model, resolved.model.d_k, resolved.model.dropout) == (512, 16, 0.3)
    assert resolved.train.learning_rate == pytest.approx(1e-4, rel=0.1) and resolved.train.steps == 200
    for override in ("model.heads=2", "model.preset=tiny"):
        with pytest.raises(UserError, match="set nothing but dropout"):
            resolve(load_recipe(path, [override]), tuning)


def test_fine_tuning_keeps_the_models_word_dropout_unless_it_is_set(tmp_path):
    path, initial = recipe_in(tmp_path, "init_from: old\n"), replace(BASE, word_dropout=0.1)
    for overrides, rate in (([], 0.1), (["model.word_dropout=0"], 0)):
        assert resolve(load_recipe(path, overrides), given(3000, 80_000, initial)).model.word_dropout == rate


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("  back_translation: {model: m}\n", "`data.back_translation.0.text` is missing"),
        ("  distillation: {model: m, bean: 2}\n", "line 5: unknown key .* Did you mean `data.distillation.0.beam`"),
        ("  distillation: [{model: m, tag: a b}]\n", "should hold no spaces"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load_recipe(recipe_in(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("init_from: ./out/model\n", "would replace"),
        ("  distillation: {model: ./out/model}\n", "would replace"),
        ("init_from: ./mistyped\n", "is no folder"),
    ],
)
def test_overwriting_spares_a_run_whose_model_would_be_missing(tmp_path, text, message):
    out = Folder.at(tmp_path / "out")
    with RunFolder.open(out, load_recipe(recipe_in(tmp_path))):
        (out / "model").write("config.json", b"{}")
    recipe = load_recipe(recipe_in(tmp_path, text))
    with pytest.raises(UserError, match=message), RunFolder.open(out, recipe, overwrite=True):
        pass
    assert (out / "model").exists("config.json")


@pytest.mark.slow
def test_one_command_fine_tunes_a_marian_model_on_a_memory(tmp_path):
    write_marian(tmp_path / "opus")
    unit = '<tu><tuv xml:lang="en-US"><seg>{}</seg></tuv><tuv xml:lang="de-DE"><seg>{}</seg></tuv></tu>\n'
    units = "".join(unit.format(*pair) for pair in PAIRS)
    (tmp_path / "my memory.tmx").write_text(f'<tmx version="1.4"><body>{units}</body></tmx>', encoding="utf-8")
    command = [
        "finetune",
        "opus",
        "my memory.tmx",
        "train.optimizer=muon",
        "train.learning_rate=0.01",
        "train.workers=2",
        "train.steps=50",
        "train.checkpoint_every=50",
    ]
    result, out = raymt(*command, cwd=tmp_path), tmp_path / "runs/my-memory-en-de"
    report = json.loads((out / "report.json").read_text())
    before, after = report["before"]["test"]["held-out"], report["test"]["held-out"]
    assert after["chrf"] != before["chrf"] and report["valid_perplexity"] < 100  # It began above 200.
    assert f"held-out, before: BLEU {before['bleu']:.2f}" in result.stdout and "held-out, after" in result.stdout
    for name in ("tokenizer.model", "source_tokenizer.model"):
        assert (out / "model" / name).read_bytes() == (out / "init" / name).read_bytes()
    assert_close(
        *(safetensors.torch.load_file(out / f"{m}/model.safetensors")["output_bias"] for m in ("init", "model"))
    )
    version = client_in(tmp_path).get_model_version_by_alias("my-memory-en-de", "champion")
    assert version.tags["raymt.lineage.init_from.model"] == str(tmp_path / "opus")

    shutil.move(tmp_path / "opus", tmp_path / "moved")
    assert "Training is finished" in raymt("finetune", "moved", *command[2:], cwd=tmp_path).stderr
    other = raymt("finetune", "models:/my-memory-en-de@champion", *command[2:], cwd=tmp_path, status=1)
    assert "was prepared with init_from" in other.stderr
    assert version_in(tmp_path, "models:/my-memory-en-de@champion") == "models:/my-memory-en-de/1"


@pytest.mark.slow
def test_back_translation_and_distillation_are_mixed_in_cached_and_traced(tmp_path):
    toy_model(tmp_path / "teacher", PAIRS[:300], {"languages": ["en", "de"]})
    toy_model(tmp_path / "reverse", [pair[::-1] for pair in PAIRS[:300]], {"languages": ["de", "en"]})
    german = [target for _, target in PAIRS[300:]]
    (tmp_path / "mono.de").write_bytes("\r\n".join(["", *german]).encode("utf-16"))
    entries = "  back_translation: {model: reverse, text: mono.de, beam: 1}\n  distillation: {model: teacher}\n"
    recipe, options = recipe_in(tmp_path, entries), {"cwd": tmp_path, "RAYMT_CACHE": str(tmp_path / "cache")}
    raymt("prepare", recipe, "data.max_ratio=50", **options)

    data = PreparedData.open(Folder.at(tmp_path / "runs/mine/data"))
    decode, by_corpus = data.tokenizer().decode, {}
    for row in pq.read_table(f"{data.folder}/train").to_pylist():
        by_corpus.setdefault(row["corpus"], set()).add((decode(row["source_ids"]), decode(row["target_ids"])))
    english = [source for source, _ in PAIRS[:300]]
    written = [f"↩ {line}" for line in Translator.load(tmp_path / "reverse").translate(german, beam=1, protect=False)]
    assert len(by_corpus["back-translated mono.de"] & set(zip(written, german, strict=True))) > 0.9 * len(german)
    taught = Translator.load(tmp_path / "teacher").translate(english, protect=False)
    assert len(by_corpus["distilled sources"] & set(zip(english, taught, strict=True))) > 0.8 * len(english)
    assert set(zip(data.valid().sources, data.valid().references, strict=True)) < set(PAIRS[:300])

    client = client_in(tmp_path)
    [run] = client.search_runs([client.get_experiment_by_name("mine").experiment_id])
    assert run.data.params["lineage.back_translation.0.model"] == str(tmp_path / "reverse")
    assert len(run.data.params["lineage.distillation.1.weights"]) == 64

    again = raymt("prepare", recipe, "data.distillation.replace=true", "--out", "again", **options)
    assert "Translating" not in again.stderr and "300 replaced" in again.stderr
    wrong = raymt("prepare", recipe, "data.back_translation.model=teacher", "--out", "wrong", status=1, **options)
    assert "needs a model from de to en" in wrong.stderr
