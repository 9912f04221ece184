"""What MLflow shows of a run, besides its curves."""

import json
import os
import shutil
from types import SimpleNamespace

import pytest
from commands import RAYMT, client_in, environment
from playwright.sync_api import expect, sync_playwright
from quick_runs import Project, stored
from small_corpora import grammar_pairs, write_corpus

from benchmarks.services import free_port, serving
from jobs.interop.models import load_translator
from jobs.metrics.scoring import mean_scores
from jobs.ray.scoring_device import ScoringDevice
from jobs.recipes.loading import load_recipe
from jobs.stages.evaluate import Scorer
from jobs.training.system_metrics import Machine, SystemMetrics
from model.text.glossary import Glossary, Term
from pipeline.shards import Texts

TEST = [*grammar_pairs(103)[100:], ("<b>The cow</b> sees 12 geese.", "<b>Die Kuh</b> sieht 12 Gänse.")]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        project = Project(tmp_path_factory.mktemp("tracked"), monkeypatch)
        write_corpus(project.folder, "valid", TEST)
        project.run("train.steps=10", "train.checkpoint_every=10", "search.beam=1")
        project.run("train.steps=10", "train.checkpoint_every=10", "search.beam=2")
        project.run("init_from=out/model", "train.steps=1", "search.beam=1", out="tuned")
        yield project


def tracked(project, out):
    client, key = client_in(project.folder), stored(f"{out}/run.json")["key"]
    [run] = client.search_runs([client.get_experiment_by_name("toy").experiment_id], f"tags.`raymt.key` = '{key}'")
    return run


def datasets(run):
    return {each.dataset.name: (each.tags[0].value, each.dataset) for each in run.inputs.dataset_inputs}


def test_a_run_has_its_name_and_each_dataset_once(project):
    run, manifest = tracked(project, "out"), stored("out/data/manifest.json")
    assert run.info.run_name == "toy en-de width 32 (out)" and len(run.inputs.dataset_inputs) == 3
    uses = {name: context for name, (context, _) in datasets(run).items()}
    assert uses == {"train.en": "training", "valid": "validation", "news": "testing"}
    _, train = datasets(run)["train.en"]
    assert (
        manifest["fingerprint"].startswith(train.digest) and json.loads(train.profile)["num_rows"] == manifest["kept"]
    )
    assert json.loads(train.source) == {"uri": str(project.folder / "train.en")}


def test_scoring_again_replaces_the_table(project):
    run = tracked(project, "out")
    assert json.loads(run.data.tags["mlflow.loggedArtifacts"]) == [{"path": "tables/news.json", "type": "table"}]
    table = client_in(project.folder).load_table(run.info.experiment_id, "tables/news.json", [run.info.run_id])
    assert list(zip(table["source"], table["reference"], strict=True)) == TEST
    assert list(table["translation"]) == (project.folder / "out/translations/news.txt").read_text().splitlines()


def test_it_has_throughput_system_metrics_and_what_was_preserved(project):
    metrics, report = tracked(project, "out").data.metrics, stored("out/report.json")
    flops_per_token = report["training_flops"] / report["target_tokens"]
    assert metrics["tflops"] == pytest.approx(metrics["tokens_per_second"] * flops_per_token / 1e12)
    assert metrics["share_of_peak"] > 0 and 0 < metrics["system/system_memory_usage_percentage"] < 100
    kept = report["test"]["news"]["preservation"]
    assert set(kept) == {"tags", "numbers"} and metrics["test/news/preservation/tags"] == kept["tags"]


def test_a_tuned_run_names_its_model_and_the_same_test_set_has_the_same_digest(project):
    first, tuned = tracked(project, "out"), tracked(project, "tuned")
    assert tuned.data.params["init_from"] == str(project.folder / "out/model") and "init_from" not in first.data.params
    assert tuned.info.run_name == "toy en-de fine-tuned (tuned)"
    assert datasets(first)["news"][1].digest == datasets(tuned)["news"][1].digest
    assert datasets(first)["train.en"][1].digest != datasets(tuned)["train.en"][1].digest


@pytest.mark.slow
def test_a_browser_finds_the_name_datasets_system_metrics_and_table(project):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs Chromium on the PATH")
    port, run = free_port(), tracked(project, "out")
    site = f"http://127.0.0.1:{port}"
    with (
        serving([*RAYMT, "ui", "--port", str(port)], f"{site}/health", project.folder / "ui.log", environment()),
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page(viewport={"width": 1800, "height": 1000})
        page.route(lambda url: url.startswith("http") and not url.startswith(site), lambda route: route.abort())
        expect.set_options(timeout=90_000)
        runs = f"{site}/#/experiments/{run.info.experiment_id}/runs"

        page.goto(f"{runs}/{run.info.run_id}")
        expect(page.get_by_role("heading", name="toy en-de width 32 (out)")).to_be_visible()
        expect(page.get_by_text(f"train.en ({datasets(run)['train.en'][1].digest})").first).to_be_visible()

        page.goto(f"{runs}/{run.info.run_id}/system-metrics")
        expect(page.get_by_text("system/cpu_utilization_percentage").first).to_be_visible()
        expect(page.locator(".js-plotly-plot").first).to_be_visible()

        page.goto(f"{runs}?compareRunsMode=ARTIFACT")
        expect(page.get_by_text(TEST[-1][0])).to_be_visible()  # Its tags stay text.
        for out in ("out", "tuned"):
            translation = (project.folder / out / "translations/news.txt").read_text().splitlines()[0]
            expect(page.get_by_role("gridcell").filter(has_text=translation[:40]).first).to_be_visible()
        browser.close()


def test_terms_are_counted_by_the_models_own_glossary(project):
    translator = load_translator("out/model")
    translator.glossaries = {("en", "de"): Glossary([Term("cow", "Kuh")])}
    scorer = Scorer(load_recipe("toy.yaml", ["search.beam=1"]), ScoringDevice(join_ray=None))
    scores, _ = scorer.evaluate(translator, {("en", "de"): Texts(["The cow sleeps."], ["Die Kuh schläft."])}, "valid")
    assert scores["preservation"] == {"terms": 1.0}


def test_a_kind_is_averaged_over_the_directions_that_have_it():
    each = {
        "en-de": {"bleu": 1.0},
        "de-en": {"bleu": 2.0, "preservation": {"tags": 1.0}},
        "en-fr": {"bleu": 6.0, "preservation": {"tags": 0.5, "numbers": 0.25}},
    }
    assert mean_scores(each) == {"bleu": 3.0, "preservation": {"tags": 0.75, "numbers": 0.25}, "directions": each}


def test_each_node_is_read_by_one_worker():
    nodes, readings = ["a", "a", "b"], []

    def metrics(rank, gather):
        return SystemMetrics(SimpleNamespace(rank=rank, gather=gather), nodes, False, 0).gather(5)

    for rank in (1, 2):
        metrics(rank, lambda reading: readings.append(reading) or [{}])
    names = metrics(0, lambda reading: [reading, *readings])
    assert readings[0] is None and [name for name in names if "cpu" in name] == [
        "system/node0/cpu_utilization_percentage",
        "system/node1/cpu_utilization_percentage",
    ]


def test_a_gpu_gives_the_figures_that_it_has(monkeypatch):
    pynvml = pytest.importorskip("pynvml")
    assert "cpu_utilization_percentage" in Machine(has_gpus=True).read()  # With or without a driver.

    def refuse(_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    answers = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetUtilizationRates": lambda card: pynvml.c_nvmlUtilization_t(gpu=40 + card),
        "nvmlDeviceGetMemoryInfo": lambda _: pynvml.c_nvmlMemory_t(used=5_000_000),
        "nvmlDeviceGetPowerUsage": refuse,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)
    assert {name: value for name, value in Machine(has_gpus=True).read().items() if name.startswith("gpu_1")} == {
        "gpu_1_utilization_percentage": 41,
        "gpu_1_memory_usage_megabytes": 5,
    }
