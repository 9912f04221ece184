"""Contests, their evidence, and the commands of the registry."""

import json
import random
from types import SimpleNamespace

import mlflow
import pytest
from commands import RAYMT, environment
from playwright.sync_api import expect
from quick_runs import UNREGISTERED, Project, alias_history, stored
from small_corpora import grammar_pairs, write_corpus

from benchmarks.services import free_port, serving
from jobs.cli.main import app
from jobs.metrics.comparison import PairedSet, compare, mean_bleu_p_value
from jobs.registry import evidence, registry
from jobs.registry.gate import SetResult
from jobs.registry.history import History
from jobs.registry.listing import list_versions
from jobs.registry.promotion import promote, rollback
from pipeline.shards import Texts

ALL = (*UNREGISTERED, "register")
HOSTILE = "<img src=x onerror=alert(1)> `|"
LEARNING = (
    *("train.steps=120", "train.checkpoint_every=120", "train.tokens_per_update=500", "train.warmup=5"),
    *("train.learning_rate=0.01", "model.dropout=0", "data.vocab_size=1000"),
)


@pytest.fixture(scope="module")
def contested(tmp_path_factory):
    """Version 1 has learned nothing. Version 2, from more updates and another corpus, has taken its place."""
    with pytest.MonkeyPatch.context() as patch:
        project, pairs = Project(tmp_path_factory.mktemp("contest"), patch), grammar_pairs(520)
        write_corpus(project.folder, "valid", [(f"{source} {HOSTILE}", target) for source, target in pairs[500:]])
        project.run(stages=ALL, out="first")
        write_corpus(project.folder, "train", pairs[:500])
        project.run(*LEARNING, stages=ALL, out="second")
        version = registry.open_client().get_model_version("toy", "2")
        file = mlflow.artifacts.load_dict(f"runs:/{version.run_id}/contests/version-2.json")
    return SimpleNamespace(folder=project.folder, version=version, evidence=file)


def test_the_evidence_is_what_raymt_compare_finds(contested):
    outputs = [
        (contested.folder / out / "translations/news.txt").read_text().splitlines() for out in ("first", "second")
    ]
    sources, references = ((contested.folder / f"valid.{side}").read_text().splitlines() for side in ("en", "de"))
    expected, found = compare("AB", outputs, sources, references, "de", 20), contested.evidence
    assert found["bleu"] == pytest.approx([expected["bleu"][side]["score"] for side in "ab"])
    assert found["p_value"] == expected["bleu"]["p_value"] < 0.05
    assert found["changed_most"] == expected["examples"]
    assert (found["won"], found["rival"], found["sentences"]) == (True, 1, 20)
    assert found["differences"]["train.steps"] == ["6", "120"] and found["differences"]["data.pairs"] == ["100", "500"]
    assert "model.d_model" not in found["differences"]


def test_a_browser_finds_the_evidence_on_the_version(contested, page):
    port, found = free_port(), contested.evidence
    site = f"http://127.0.0.1:{port}"
    with serving([*RAYMT, "ui", "--port", str(port)], f"{site}/health", contested.folder / "ui.log", environment()):
        page.route(lambda url: url.startswith("http") and not url.startswith(site), lambda route: route.abort())
        page.goto(f"{site}/#/models/toy/versions/2")
        expect(page.get_by_role("heading", name="Contest with version 1")).to_be_visible(timeout=90_000)
        scores = page.get_by_role("row").filter(has=page.get_by_role("cell", name="valid of version 2", exact=True))
        expect(scores.get_by_role("cell")).to_contain_text([f"{bleu:.2f}" for bleu in found["bleu"]])
        changed = found["changed_most"][0]["b"].partition(" <img")[0]
        for text in (f"{found['p_value']:.3f}", "train.steps: 6 → 120", "data.pairs: 100 → 500", changed[:60]):
            expect(page.get_by_text(text).first).to_be_visible()
        expect(page.get_by_text("<img src=x onerror=alert(1)>").first).to_be_visible()
        expect(page.locator("img[src=x]")).to_have_count(0)


def test_the_commands_list_roll_back_and_promote(contested, monkeypatch, capfd):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{contested.folder}/mlflow.db")

    def run(*arguments):
        app(arguments, standalone_mode=False)
        return capfd.readouterr().out

    assert run("rollback", "toy") == "toy version 1 is @champion, in place of version 2.\n"
    first, second = json.loads(run("models", "--json"))
    assert (first["name"], first["version"], first["aliases"], second["aliases"]) == ("toy", 1, ["champion"], [])
    assert second["champion"][0]["until"] == first["champion"][1]["since"] and first["champion"][1]["until"] is None
    assert run("promote", "toy", "2") == "toy version 2 is @champion, in place of version 1.\n"
    table = run("models", "toy")
    assert "won against version 1" in table and table.endswith("version 2 (promote)\n")


def test_an_alias_moves_during_a_run_that_started_from_it(project):
    for seed in (1, 2):
        project.run(f"train.seed={seed}", "register.promote=never", stages=ALL, out=f"seed{seed}")
    assert History.read("toy").champion is None and stored("seed2/report.json")["aliases"] == ["challenger"]
    promote("toy", 1)
    project.stop_at, options = 3, ("init_from=models:/toy@champion", "register.promote=significant")
    with pytest.raises(SystemExit):
        project.run(*options)
    promote("toy", 2)
    project.stop_at = None
    project.run(*options, stages=ALL)
    first, _, third = (registry.open_client().get_model_version("toy", number) for number in "123")
    assert third.tags["raymt.lineage.init_from.weights"] == first.tags["raymt.weights"]
    assert (third.tags["raymt.contest.rival"], third.aliases) == ("2", ["challenger"])
    assert rollback("toy") == (2, 1) and alias_history() == [(1, "promote"), (2, "promote"), (1, "rollback")]


def test_a_gain_on_three_sentences_is_enough_only_for_the_rule_better(contested, project):
    write_corpus(project.folder, "valid", grammar_pairs(523)[520:])
    project.run(stages=ALL)
    learned = f"init_from={contested.folder}/second/model", "data.vocab_size=null", "train.steps=2"
    for seed, rule in enumerate(["never", "safe", "better"]):
        project.run(*learned, f"train.seed={seed}", f"register.promote={rule}", stages=ALL, out=rule)
        assert stored(f"{rule}/report.json")["aliases"] == ["champion" if rule == "better" else "challenger"]
    contests = [each["contest"] for each in list_versions("toy")[0][1:]]
    assert [each["bleu"] > each["rival_bleu"] for each in contests] == [True] * 3


def test_the_test_of_a_mean_agrees_with_sacrebleu_and_sees_directions_cancel():
    rng, references = random.Random(1), [target for _, target in grammar_pairs(60)]
    texts = Texts(references, references)
    good, fair, bad = ([line if rng.random() < share else "Nein ." for line in references] for share in (0.8, 0.7, 0.3))
    for a, b in ((good, fair), (good, bad), (good, good)):
        expected = compare("AB", [a, b], None, references, "de", 0)["bleu"]["p_value"]
        assert mean_bleu_p_value([PairedSet(texts, "de", a, b)]) == pytest.approx(expected, abs=0.003)
    assert mean_bleu_p_value([PairedSet(texts, "de", good, bad), PairedSet(texts, "de", bad, good)]) > 0.5


def test_a_long_card_and_long_evidence_fit_and_leave_no_code_span_open(project):
    client, long = registry.open_client(), "word `<b>\n\n" * 500
    run_id = client.create_run(client.create_experiment("toy")).info.run_id
    example = {"source": long, "reference": long, "a": long, "b": long, "chrf_gain": 1.0}
    changed = {f"{number}{long}": (long, None) for number in range(50)}
    sets = [SetResult(f"a|{long}", 1, 9, 1)]
    found = evidence.Evidence(1, "safe", True, long, 9, (1, 2), (1, 2), 0.5, "", changed, [example] * 20, {}, sets)
    client.create_registered_model("toy")
    version = client.create_model_version("toy", "s3://nowhere", run_id)
    evidence.attach(version, ["- `a card's line`"] * 1000, found)
    description = client.get_model_version("toy", version.version).description
    assert len(description) <= 5000 and "- This version: `word" in description
    assert all(line.count("`") % 2 == 0 for line in description.splitlines())
