"""The monthly update: a fine-tuned model replays what its parent learned from, and meets a gate."""

import logging
import random
import shutil
from pathlib import Path

import mlflow
import pytest
from commands import client_in
from quick_runs import UNREGISTERED, Project, stored
from small_corpora import write_corpus

from jobs.interop.models import load_translator
from jobs.registry import judged_sets, registry
from jobs.registry.gate import SetResult, decide
from jobs.registry.promotion import promote
from jobs.stages.finetuning import finetuning_recipe
from jobs.stages.workflow import run_stages
from model.errors import UserError
from pipeline.prepare.training_sources import TrainingSources

ALL = (*UNREGISTERED, "register")
QUICK = ("train.tokens_per_update=400", "train.checkpoint_every=1000", "model.dropout=0", "scores.noisy_sentences=1")
LEARNING = (*QUICK, "train.learning_rate=0.02", "search.beam=1", "train.augment={}")
TUNING = (*LEARNING, "train.steps=100", "train.workers=1", "train.precision=fp32")
WORDS = {"red": "rot", "blue": "blau", "dog": "Hund", "cat": "Katze", "tree": "Baum", "house": "Haus", "old": "alt"}
# In the other domain, every sentence starts with "small", and the same words mean something else.
OTHER_WORDS = dict(zip(WORDS, [*list(WORDS.values())[1:], "rot"], strict=True))


def sentences(count, is_other=False):
    rng, words, pairs = random.Random(0), OTHER_WORDS if is_other else WORDS, {}
    while len(pairs) < count:
        chosen = rng.sample(list(WORDS), 4)
        source, target = " ".join(chosen), " ".join(map(words.get, chosen))
        pairs[f"small {source}" if is_other else source] = f"klein {target}" if is_other else target
    return list(pairs.items())


@pytest.fixture(scope="module")
def general(tmp_path_factory):
    """A project with a champion, which has a glossary."""
    with pytest.MonkeyPatch.context() as patch:
        project, pairs = Project(tmp_path_factory.mktemp("general"), patch), sentences(640)
        write_corpus(project.folder, "train", [*pairs[:600], *[(f"small {n}", f"klein {n}") for n in WORDS]])
        write_corpus(project.folder, "valid", pairs[600:])
        write_corpus(project.folder, "edits", sentences(600, is_other=True))
        Path("terms.csv").write_text("en,de\nowl,Eule\nfox,Fuchs\n")
        options = "train.steps=150", "data.vocab_size=340", "glossary=terms.csv"
        project.run(*LEARNING, *options, stages=ALL, out="runs/toy")
    return project.folder


@pytest.fixture
def project(project, general):
    shutil.copytree(general, project.folder, dirs_exist_ok=True)
    mlflow.tracking._tracking_service.utils._artifact_repos_cache.clear()  # A new command would start without it.
    return project


def finetune(*overrides, corpus="edits", model="models:/toy@champion", stages=ALL):
    recipe, out = finetuning_recipe(model, f"{corpus}.en", f"{corpus}.de", None, [*TUNING, *overrides])
    run_stages(stages, recipe, out, False)
    return Path(out)


def evidence_of(number):
    version = registry.open_client().get_model_version("toy", str(number))
    return mlflow.artifacts.load_dict(f"runs:/{version.run_id}/contests/version-{number}.json")


def terms(model):
    return {term.source: term.target for term in load_translator(model).glossaries["en", "de"].terms}


def test_with_replay_a_fine_tuned_model_takes_its_parents_place_and_keeps_its_terms_and_sets(project):
    Path("more.csv").write_text("en,de\nowl,Uhu\nbee,Biene\n")
    out = finetune("glossary=more.csv", "data.replay=0.5")
    report, manifest = stored(out / "report.json"), stored(out / "data/manifest.json")
    assert (out.name, report["model_version"], report["aliases"]) == ("edits-en-de", 2, ["champion"])
    assert terms("models:/toy@champion") == {"owl": "Uhu", "bee": "Biene", "fox": "Fuchs"}
    assert terms(str(out / "init")) == {"owl": "Eule", "fox": "Fuchs"}

    weights, tokens = stored(out / "run.json")["training"]["data.weights"], manifest["corpus_tokens"]
    assert weights["replay: train.en"] * tokens["replay: train.en"] == pytest.approx(tokens["edits.en"], rel=0.2)
    rows = [(each["name"], each["version"]) for each in evidence_of(2)["sets"]]
    assert rows == [("valid", 2), ("held-out", 2), ("valid", 1)]  # The set `news` has the same sentences.
    kept = judged_sets.kept_by(registry.open_client().get_model_version("toy", "2"))
    assert [(each.name, each.version) for each in kept] == rows
    assert TrainingSources.load(out / "model").contains([pair[0].upper() for pair in sentences(600)]).all()

    # The next month replays both, and may not overwrite the first.
    recipe, _ = finetuning_recipe("models:/toy@champion", "edits.en", "edits.de", None, TUNING)
    with pytest.raises(UserError, match="is the run that made models:/toy@champion"):
        run_stages(ALL, recipe, str(out), overwrite=True)
    write_corpus(project.folder, "later", [(f"big {a}", f"groß {b}") for a, b in sentences(100)])
    later = finetune("train.steps=2", "inherit_glossary=false", corpus="later", stages=UNREGISTERED[:3])
    assert set(stored(later / "data/manifest.json")["corpora"]) == {"later.en", "replay: train.en", "replay: edits.en"}
    assert not (later / "model/glossary.json").exists()


@pytest.mark.parametrize("champion", ["of this release", "of an earlier release"])
def test_without_replay_it_forgets_and_one_line_says_what_fell(project, caplog, champion):
    if champion == "of an earlier release":
        sets, *digests = *Path("mlruns").rglob("version-1-sets.json"), *Path().rglob("training_sources.safetensors")
        for path in (sets, *digests):
            path.unlink()
    caplog.set_level(logging.INFO, "raymt")
    out = finetune("data.replay=0")
    assert stored(out / "report.json")["aliases"] == ["challenger"] and not (out / "init/replay.parquet").exists()
    valid, _, old = evidence_of(2)["sets"]
    assert valid["bleu"][1] > valid["bleu"][0] + 30
    assert "its BLEU fell on valid of version 1 from {:.2f} to {:.2f}".format(*old["bleu"]) in caplog.text


def test_a_champion_whose_sets_are_lost_is_replaced_only_by_hand(project, general, caplog):
    next(Path("mlruns").rglob("version-1-sets.json")).unlink()
    client = registry.open_client()
    client.set_tag(client.get_model_version("toy", "1").run_id, "raymt.out", str(project.folder / "runs/toy"))
    shutil.rmtree("runs/toy")
    assert stored(finetune() / "report.json")["aliases"] == ["challenger"]
    assert "cannot be found, so none of it is mixed in" in caplog.text and "are lost" in evidence_of(2)["reason"]


def test_what_the_parent_was_trained_on_is_not_split_off_and_does_not_count(project):
    with pytest.raises(UserError, match=r"was trained on all .* Set data\.valid"):
        finetune(corpus="train", stages=["prepare"])
    known = sentences(600)
    write_corpus(project.folder, "mixed", [(f"{a.upper()}!", b) for a, b in known] + sentences(600, is_other=True))
    write_corpus(project.folder, "known", known[:30])
    out = finetune("train.steps=2", "data.test={known: {source: known.en, target: known.de}}", corpus="mixed")
    split_off = judged_sets.kept_by(registry.open_client().get_model_version("toy", "2"))
    sources = [source for each in split_off if each.version == 2 and each.name != "known" for source, _ in each.pairs()]
    assert len(sources) > 20 and all(source.startswith("small") for source in sources)
    [row] = [each for each in evidence_of(2)["sets"] if each["name"] == "known"]
    assert (row["sentences"], row["trained_on"]) == (0, 30) and (out / "model").exists()


def test_a_model_for_the_wrong_direction_does_not_replace_the_champion(project):
    write_corpus(project.folder, "train", [pair[::-1] for pair in sentences(600)])
    write_corpus(project.folder, "valid", [pair[::-1] for pair in sentences(640)[600:]])
    project.run(*LEARNING, "train.steps=100", "data.vocab_size=340", "data.accept=swapped", stages=ALL)
    assert stored("out/report.json")["aliases"] == ["challenger"]
    assert evidence_of(2)["bleu"][1] > 30 and "fell on valid of version 1" in evidence_of(2)["reason"]


def test_the_same_weights_from_another_run_are_the_same_version_and_new_terms_are_not(project):
    options = *LEARNING, "train.steps=150", "data.vocab_size=340"
    shutil.copytree("runs/toy", "copy")
    project.run(*options, stages=["evaluate", "register"], out="copy")
    assert stored("copy/report.json")["model_version"] == 1
    Path("new.csv").write_text("en,de\nbee,Biene\n")
    project.run(*options, "glossary=new.csv", stages=["evaluate", "register"], out="copy")
    assert terms("models:/toy/2") == {"bee": "Biene"}
    project.run(*options, "glossary=[]", stages=["evaluate", "register"], out="copy")
    assert load_translator("models:/toy/3").glossaries == {}


def test_a_damaged_champion_does_not_block_registering(project, caplog):
    next(Path("mlruns").rglob("model.safetensors")).write_bytes(b"")
    project.run(stages=ALL)
    assert stored("out/report.json")["aliases"] == ["challenger"] and "models:/toy/1 is damaged" in caplog.text
    assert promote("toy", 2) == 1


def test_a_deleted_champion_does_not_let_just_any_version_in(project):
    project.run(stages=ALL)
    promote("toy", 2)
    registry.open_client().delete_model_version("toy", "2")
    project.run("train.seed=2", stages=ALL, out="other")
    assert stored("other/report.json")["aliases"] == ["challenger"] and evidence_of(3)["rival"] == 1


def test_each_direction_is_replayed(project):
    both = "directions=[[en, de], [de, en]]"
    project.run(both, out="both")
    corpus = "data.train={source: edits.en, target: edits.de}"
    project.run(both, corpus, "init_from=both/model", "data.vocab_size=null", stages=["prepare"])
    corpora = stored("out/data/manifest.json")["corpora"]
    assert all(corpora[f"replay: train.en {direction}"]["kept"] > 290 for direction in ("en-de", "de-en"))


def test_a_deleted_experiment_stays_deleted(project):
    client = client_in(project.folder)
    client.delete_experiment(client.get_experiment_by_name("toy").experiment_id)
    project.run(stages=ALL)
    assert client.get_experiment_by_name("toy").lifecycle_stage == "deleted"
    [run] = client.search_runs([client.get_experiment_by_name("toy (2)").experiment_id])
    assert run.info.run_id == stored("out/report.json")["run_id"]
    assert "its BLEU fell on valid of version 2" in evidence_of(2)["reason"]


def result(before, after, p_value=0.01, name="valid", **others):
    return SetResult(
        name, 1, **{"sentences": 500, "trained_on": 0, "changed": 400} | others, bleu=(before, after), p_value=p_value
    )


def directions(*scores):
    return {
        f"en-{number}": {"bleu": {"a": {"score": a}, "b": {"score": b}, "p_value": 0.001}, "examples": [{}] * 20}
        for number, (a, b) in enumerate(scores)
    }


@pytest.mark.parametrize(
    ("results", "winning_rules"),
    [
        ([result(20, 22), result(30, 31)], {"safe", "significant", "better"}),
        ([result(20, 22), result(30, 29.8, 0.3)], {"safe", "significant", "better"}),
        ([result(20, 22), result(15.2, 14.0, 0.014, "news")], {"significant", "better"}),
        ([result(20, 22, directions=directions((20, 26), (20, 18)))], {"significant", "better"}),
        ([result(20, 20.3, 0.2)], {"better"}),
        ([result(20, 22, changed=5)], {"better"}),
        ([result(20, 20, 1), result(30, 35)], set()),
        ([result(0, 0, 1, sentences=0)], set()),
    ],
)
def test_each_rule(results, winning_rules):
    assert {
        rule for rule in ("safe", "significant", "better", "never") if decide(rule, results, True).won
    } == winning_rules
