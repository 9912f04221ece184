"""One small model of four directions, from the recipe to the registry."""

import json
from dataclasses import replace

import mlflow
import pytest
from commands import RAYMT, client_in, environment, raymt
from quick_runs import UNREGISTERED, Project, stored
from three_languages import DIRECTIONS, triples, write_tmx, write_tsv
from torch.testing import assert_close
from toy_training import Workers, final_weights, train_alone

from benchmarks.services import kill_tree, start, wait_until
from jobs.cli import using
from jobs.interop.models import load_engine, load_translator
from jobs.recipes.loading import load_recipe
from jobs.runs.folder import RunFolder
from jobs.stages.config import configure
from jobs.stages.finetuning import finetuning_recipe
from jobs.stages.prepare import check_inputs
from jobs.stages.workflow import run_stages
from jobs.training.checkpoints import Checkpoints
from model.errors import UserError
from pipeline.storage.folder import Folder

ROWS = triples(306)
NAMES = ["-".join(direction) for direction in DIRECTIONS]
RECIPE = """
directions: [[en, de], [de, en], [en, fr], [fr, en]]
data:
  train: [memory.tmx, {path: more.tsv, languages: [fr, en]}]
  valid: [{path: dev.de.tsv, languages: [en, de]}, {path: dev.fr.tsv, languages: [en, fr]}]
  test: {news: test.tmx}
  vocab_size: 900
model: {preset: tiny, encoder_layers: 1, decoder_layers: 1, d_model: 32, d_ff: 48, dropout: 0, norm: post,
  positions: sinusoidal}
train:
  {steps: 120, checkpoint_every: 60, tokens_per_update: 400, lanes: 2, precision: fp32, workers: 1, optimizer: adam,
   schedule: linear, learning_rate: 0.015, warmup: 10, augment: {typos: 0.2, rare_strings: 0.02, subword_dropout: 0.05}}
average: {last: 1}
"""
SENTENCES = [row["en"] for row in ROWS[:8]]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multilingual")
    with pytest.MonkeyPatch.context() as monkeypatch:
        project = Project(folder, monkeypatch)
        write_tmx(folder / "memory.tmx", ROWS[:200], "en", "de", "fr")
        write_tmx(folder / "test.tmx", ROWS[303:], "en", "de", "fr")
        write_tsv(folder / "more.tsv", ROWS[200:300], "fr", "en")
        for language in ("de", "fr"):
            write_tsv(folder / f"dev.{language}.tsv", ROWS[300:303], "en", language)
        (folder / "many.yaml").write_text(RECIPE)
        run_stages([*UNREGISTERED, "register"], load_recipe("many.yaml"), "many", False)
        yield project


def is_french(text):
    return bool(set(text) & set("âéîôù"))


def test_the_report_the_curves_and_the_card_have_each_direction_and_their_mean(project):
    report, client = stored("many/report.json"), client_in(project.folder)
    for scores in (report["valid"], report["test"]["news"]):
        assert list(scores["directions"]) == NAMES
        assert scores["chrf"] == pytest.approx(sum(each["chrf"] for each in scores["directions"].values()) / 4)
    metrics = client.get_run(report["run_id"]).data.metrics
    assert metrics["valid_loss"] == pytest.approx(sum(metrics[f"valid_loss/{name}"] for name in NAMES) / 4)
    assert metrics["test/news/fr-en/bleu"] == report["test"]["news"]["directions"]["fr-en"]["bleu"]
    assert metrics["robustness/typos"] == report["robustness"]["typos"]
    assert sorted(path.name for path in (project.folder / "many/translations").iterdir()) == sorted(
        f"news.{name}.txt" for name in NAMES
    )
    assert all(f"`{name}`: BLEU" in client.get_model_version("many", "1").description for name in NAMES)


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_the_model_writes_the_language_asked_for(project, engine):
    translator = load_engine(["many/model"], engine, "fp32")
    assert all(map(is_french, translator.translate(SENTENCES, to="French")))
    assert not any(map(is_french, translator.translate(SENTENCES, source="en-GB", to="de")))


def test_the_transformers_export_takes_marians_tags(project):
    from transformers import MarianMTModel, MarianTokenizer

    using.export("many/model", "transformers", project.folder / "exported")
    tokenizer, model = (each.from_pretrained("exported") for each in (MarianTokenizer, MarianMTModel))
    for language in ("de", "fr"):
        pair = tokenizer([f">>{language}<< {SENTENCES[0]}"], text_target=[ROWS[0]["fr"]], return_tensors="pt")
        [(ours, tokens)] = (
            load_translator("many/model", "fp32").towards(to=language).score(SENTENCES[:1], [ROWS[0]["fr"]])
        )
        assert -model(**pair).loss.item() * tokens == pytest.approx(ours, rel=1e-4)


def test_the_registered_model_takes_its_direction_as_parameters(project):
    model = mlflow.pyfunc.load_model("models:/many@champion")
    assert model.predict(SENTENCES, {"target": "fr"}) == load_translator("many/model").translate(SENTENCES, to="fr")
    with pytest.raises(mlflow.MlflowException, match="en to de, de to en, en to fr, fr to en"):
        model.predict(SENTENCES)
    for nested in ([SENTENCES, SENTENCES], [SENTENCES, SENTENCES[:1]]):
        with pytest.raises(mlflow.MlflowException, match="a flat list"):
            model.predict(nested, {"target": "fr"})


@pytest.mark.parametrize("direction", [{}, {"from_language": "en"}, {"to": "ja"}, {"from_language": "ja", "to": "de"}])
def test_a_missing_or_unknown_direction_gets_the_models_own(project, direction):
    files = {"source": "valid.en", "reference": ["valid.de"]}
    commands = [
        lambda: using.translate("many/model", "valid.en", **direction),
        lambda: using.score("many/model", "valid.en", "valid.de", **direction),
        lambda: using.evaluate("many/model", **files, **direction),
        lambda: using.compare("many/model", "valid.de", **files, **direction),
        lambda: using.attention("many/model", "A dog.", **direction),
        lambda: finetuning_recipe(
            "many/model", "more.tsv", None, None, [], towards=(direction.get("from_language"), direction.get("to"))
        ),
    ]
    for command in commands:
        with pytest.raises(UserError, match="en to de, de to en, en to fr, fr to en"):
            command()


def test_a_pair_scores_best_in_its_own_direction(project):
    translator, targets = load_translator("many/model"), [row["fr"] for row in ROWS[:8]]
    right, wrong = (translator.towards(to=each).score(SENTENCES, targets) for each in ("fr", "de"))
    assert all(one > other for (one, _), (other, _) in zip(right, wrong, strict=True))


def test_a_direction_that_was_not_trained_goes_through_english(project):
    translator, german = load_translator("many/model"), [row["de"] for row in ROWS[:8]]
    french = translator.translate(translator.translate(german, source="de", to="en"), source="en", to="fr")
    assert translator.translate(german, source="de", to="fr") == french
    assert mlflow.pyfunc.load_model("models:/many@champion").predict(german, {"source": "de", "target": "fr"}) == french


def test_fine_tuning_one_direction_keeps_its_tag_and_needs_no_option(project):
    overrides = ["train.steps=2", "train.learning_rate=0.0001", "data.valid=dev.fr.tsv", "data.test_pairs=0"]
    write_tsv(project.folder / "tune.tsv", ROWS[:60], "en", "fr")
    recipe, _ = finetuning_recipe("many/model", "tune.tsv", None, ("English", "French"), overrides)
    run_stages(UNREGISTERED, recipe, "tuned", False)
    tuned = load_translator("tuned/model")
    assert tuned.languages == ("en", "fr") and all(map(is_french, tuned.translate(SENTENCES)))
    assert stored("tuned/report.json")["before"]["valid"] == stored("many/report.json")["valid"]["directions"]["en-fr"]


def test_back_translation_asks_the_model_for_the_reverse_and_teaches_one_direction(project, monkeypatch):
    from jobs.translating.generated_corpora import Generation

    class InProcess:
        def translate(self, lines, translate, first):
            return translate(load_translator("many/model"), list(lines), first)

    monkeypatch.setattr(Generation, "_on_ray", InProcess())
    monkeypatch.setenv("RAYMT_CACHE", str(project.folder / "cache"))
    (project.folder / "mono.en").write_text("\n".join(row["en"] for row in ROWS[200:220]))
    entry = {"model": "many/model", "text": "mono.en", "name": "back"}
    with pytest.raises(UserError, match="the `languages` of the direction"):
        check_inputs(load_recipe("many.yaml", [f"data.back_translation={json.dumps(entry)}"]))
    recipe = load_recipe("many.yaml", [f"data.back_translation={json.dumps(entry | {'languages': ['fr', 'en']})}"])
    run_stages(["prepare"], recipe, "back", False)
    assert stored("back/data/manifest.json")["serves"]["back"] == [[NAMES.index("fr-en"), 0]]
    [cached] = (project.folder / "cache").rglob("0.json")
    assert all(map(is_french, stored(cached)))


@pytest.mark.slow
def test_with_augmentation_it_resumes_exactly_and_follows_one_curve_on_one_and_two_workers(project, tmp_path):
    recipe = load_recipe("many.yaml", ["train.steps=50"])
    with RunFolder.open(Folder.at("many"), recipe) as run:
        config = configure(run, recipe)
    data, train_config = config.data, config.train
    whole, stopped, shared = (replace(train_config, out=Folder.at(tmp_path / name)) for name in ("a", "b", "c"))
    curve = train_alone(whole, data).curve()
    assert train_alone(stopped, data, stop_at=17).progress.step < 50 == train_alone(stopped, data).progress.step
    assert_close(final_weights(stopped), final_weights(whole), rtol=0, atol=0)
    workers = Workers(tmp_path)
    try:
        assert workers.train(2, shared, data).curve() == pytest.approx(curve, rel=1e-3)
    finally:
        workers.close()


@pytest.mark.slow
def test_a_command_that_is_killed_ends_with_the_weights_of_one_that_is_not(project):
    settings = ["many.yaml", "model.dropout=0.1", "train.workers=2", "train.steps=400", "train.checkpoint_every=100"]
    driver = start([*RAYMT, "train", *settings, "--out", "killed"], project.folder / "killed.log", environment())
    try:
        wait_until(lambda: driver.poll() is not None or Checkpoints(Folder.at("killed")).steps())
    finally:
        kill_tree(driver)
    for out in ("killed", "spared"):
        raymt("train", *settings, "--out", out, cwd=project.folder)
    assert 0 < stored("killed/report.json")["resumed_from"] < 400
    killed, spared = (Checkpoints(Folder.at(out)).load(400).weights for out in ("killed", "spared"))
    assert_close(killed, spared, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("directions=[en, de]", "`directions` should be pairs of languages"),
        ("directions=[[en, de], [en, de]]", "should list each direction once"),
        ("directions=[[en, de], [German, en]]", "should spell each language in one way"),
        ("data.train.1.languages=[fr, de]", "more.tsv is in fr and de"),
        ("data.valid.1.langages=[en, fr]", "Did you mean `data.valid.1.languages`"),
        ("data.shared_vocab=false", "Several directions share one vocabulary"),
        ("register.promote=always", "`register.promote` should be"),
    ],
)
def test_a_wrong_recipe_is_refused_before_anything_starts(project, override, message):
    with pytest.raises(UserError, match=message):
        check_inputs(load_recipe("many.yaml", [override]))


def test_a_glossary_joins_the_model_and_its_registered_version_without_training(project):
    (project.folder / "terms.tsv").write_text("dog\tWauwau\n")
    with pytest.raises(UserError, match=r"Give the glossary .*terms\.tsv the `languages`"):
        check_inputs(load_recipe("many.yaml", ["glossary=terms.tsv"]))
    recipe = load_recipe("many.yaml", ["glossary={path: terms.tsv, languages: [en, de]}"])
    assert run_stages([*UNREGISTERED, "register"], recipe, "many", False)["model_version"] == 2
    for translator in (load_translator("models:/many/2"), load_engine(["many/model"], "ctranslate2", "fp32")):
        assert ["Wauwau" in translator.translate(["The dog."], to=each)[0] for each in ("de", "fr")] == [True, False]
    assert run_stages([*UNREGISTERED, "register"], load_recipe("many.yaml"), "many", False)["model_version"] == 1
    assert not (project.folder / "many/model/glossary.json").exists()


def test_a_test_sentence_of_several_lines_takes_one_line_of_the_translations(project):
    rows = [{"en": "A dog.\nA cat.", "de": "Ein Hund.\nEine Katze."}, {"en": "A cow.", "de": "Eine Kuh."}]
    (project.folder / "lines.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    project.run("data.test={lines: lines.jsonl}", out="lines")
    assert (project.folder / "lines/translations/lines.txt").read_text().count("\n") == 2
