import gzip
import json
import random
import tarfile
import zipfile
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import TOY_MODEL, raymt
from quick_runs import contents, stored
from small_corpora import grammar_pairs, inputs_for
from three_languages import triples, write_tsv

from jobs.planning import estimate, preparing, projection, workers
from jobs.planning.forecast import describe
from jobs.planning.rehearsal import Timings
from jobs.planning.sampling import sample_corpora
from jobs.recipes.loading import load_recipe
from model.config import BASE, BIG
from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.prepare.passes import prepare
from pipeline.prepare.runner import map_in_process
from pipeline.storage.folder import Folder

TIMINGS = Timings("a CPU", 1.0, 1.0, 0.5, 0.1, 1e-5, 1e-5, 1e-4, 1e-3, 10**8, 0)


@pytest.fixture
def rehearsals(monkeypatch):
    """What was asked for. The arithmetic is tested on timings that do not vary."""
    asked = []
    monkeypatch.setattr(workers, "rehearse", lambda rehearsal: asked.append(rehearsal) or [TIMINGS] * rehearsal.workers)
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    return asked


def forecast(*overrides):
    return estimate.forecast(load_recipe("toy.yaml", overrides))


@pytest.mark.slow
def test_the_command_foretells_the_run_and_needs_neither_ray_nor_mlflow(project):
    before = contents(".")
    arguments = ["plan", "toy.yaml", *TOY_MODEL, "train.workers=2", "train.augment.typos=0.5", "--out", "out", "--json"]
    result = raymt(*arguments, cwd=project.folder, PYTHONPROFILEIMPORTTIME="1")
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "torch" in packages and not {"ray", "mlflow"} & packages
    assert contents(".") == before and not Path("out").exists()

    project.run()
    plan, report, manifest = json.loads(result.stdout), stored("out/report.json"), stored("out/data/manifest.json")
    assert (plan["pairs"], plan["dropped"]) == (manifest["kept"], manifest["dropped"])
    assert (plan["parameters"], plan["steps"], plan["workers"]) == (report["parameters"], report["steps"], 2)
    assert plan["seconds"] > 0 and plan["memory_bytes"] > 0 and not plan["projected"]
    Path("out/attention.html").unlink()  # Larger than a toy model, and nothing beside a real one.
    assert plan["disk_bytes"] == pytest.approx(sum(map(len, contents("out").values())), rel=0.2)


@pytest.fixture(scope="module")
def many():
    rng = random.Random(0)
    return [(f"{rng.randbytes(40).hex()} a", f"{rng.randbytes(40).hex()} b") for _ in range(120_000)]


@pytest.mark.parametrize("name", ["a.tsv", "a.tsv.gz", "a.zip", "a.tgz", "a.parquet", "a.jsonl", "parts", "utf16.tsv"])
def test_a_corpus_that_time_cuts_short_is_sized_by_the_bytes_read(tmp_path, many, name):
    text, path = "".join(f"{source}\t{target}\n" for source, target in many), tmp_path / name
    (tmp_path / "a.tsv").write_text(text)
    if name == "a.tsv.gz":
        path.write_bytes(gzip.compress(text.encode(), 1))
    elif name == "a.zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(tmp_path / "a.tsv", "a.tsv")
    elif name == "a.tgz":
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            archive.add(tmp_path / "a.tsv", "a.tsv")
    elif name == "a.parquet":
        pq.write_table(pa.table(list(zip(*many, strict=True)), names=["en", "de"]), path, row_group_size=4000)
    elif name == "a.jsonl":
        path.write_text("".join(json.dumps({"en": source, "de": target}) + "\n" for source, target in many))
    elif name == "parts":
        path.mkdir()
        for start in range(0, len(many), 500):
            (path / f"{start}.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in many[start : start + 500]))
    elif name == "utf16.tsv":
        path.write_text(text, encoding="utf-16")
    inputs = replace(inputs_for(tmp_path, many[:1]), train=[Corpus("a", str(path))])
    [sample] = sample_corpora(inputs, most=50_000, seconds=0).values()
    assert not sample.counted and sample.pairs == pytest.approx(len(many), rel=0.15)


def test_a_samples_drops_are_scaled_to_each_corpus(tmp_path, monkeypatch):
    pairs = grammar_pairs(8100)
    copies, lopsided = [(en, en) for en, _ in pairs[:1500]], [(en * 8, de) for en, de in pairs[:1000]]
    corpora = {"large": [*pairs[:8000], *pairs[:2000], *copies, *lopsided], "small": [*pairs[8000:], ("", "leer")]}
    inputs = inputs_for(tmp_path, corpora, valid=None, valid_pairs=50)
    real = prepare(inputs, Folder.at(tmp_path / "real"), map_in_process).manifest
    monkeypatch.setattr(preparing, "SAMPLED_PAIRS", 3000)
    found = preparing.prepare_sample(inputs, Folder.at(tmp_path / "samples"), Folder.at(tmp_path / "data"))
    assert found.counted and found.sampled <= 3000 and found.manifest.read == real.read
    assert found.manifest.kept == pytest.approx(real.kept, rel=0.05)
    assert found.manifest.target_tokens == pytest.approx(real.target_tokens, rel=0.05)
    assert found.manifest.corpora["small"]["kept"] == pytest.approx(100, abs=5)
    for reason in ("duplicate", "copy", "length_ratio", "empty"):
        assert found.manifest.dropped[reason] == pytest.approx(real.dropped[reason], rel=0.25)


def test_several_directions_and_a_model_to_start_from(project, rehearsals, monkeypatch):
    rows = triples(3000)
    write_tsv(Path("de.tsv"), rows, "en", "de")
    write_tsv(Path("fr.tsv"), rows[:200], "fr", "en")
    Path("toy.yaml").write_text(
        "directions: [[en, de], [de, en], [en, fr]]\ntrain: {steps: 2, tokens_per_update: 200}\n"
        "data: {train: [{path: de.tsv, languages: [en, de]}, {path: fr.tsv, languages: [fr, en]}],"
        " vocab_size: 600, valid_pairs: 3}"
    )
    project.run(stages=["prepare", "train", "average"])
    monkeypatch.setattr(preparing, "SAMPLED_PAIRS", 1000)
    fresh, tuned = forecast(*TOY_MODEL), forecast("init_from=out/model")
    assert fresh.examples == pytest.approx({"en-de": 3000, "de-en": 3000, "en-fr": 200}, rel=0.05)
    assert fresh.parameters == tuned.parameters and all(each.config.lanes.uses for each in rehearsals)
    assert any(line.startswith("Pairs       about") for line in describe(fresh))


def test_time_follows_the_steps_and_the_limit_of_minutes(project, rehearsals):
    short, long = (forecast(*TOY_MODEL, f"train.steps={n}", f"train.checkpoint_every={n}") for n in (100, 1100))
    assert long.stage_seconds["train"] - short.stage_seconds["train"] == pytest.approx(1000 * 0.6, rel=0.01)
    limited = forecast(*TOY_MODEL, "train.steps=1100", "train.minutes=1")
    assert limited.steps == 100 and limited.stage_seconds["train"] < 80


def test_a_large_update_is_timed_on_a_part_of_its_tokens(project, rehearsals):
    found = forecast("model.preset=base", "train.tokens_per_update=25000", "train.threads=1")
    timed = rehearsals[0].config.lanes.tokens_per_update
    assert timed < 1000 and 25_000 / found.tokens_per_second == pytest.approx(0.5 * 25_000 / timed + 0.1, rel=0.01)


@pytest.mark.parametrize("hardware", [["train.device=cuda", "train.workers=512"], ["train.workers=64"]])
def test_hardware_that_is_not_here_is_projected_and_said_to_be(project, rehearsals, hardware):
    found = forecast("model.preset=base", "train.tokens_per_update=25000", *hardware)
    assert found.projected and found.workers >= 64 and rehearsals[0].workers <= 2
    assert "projected" in found.notes[0] and any("Time" in line and "projected" in line for line in describe(found))


@pytest.mark.parametrize(("model", "measured"), [(BASE, 331_000), (BIG, 239_000)])
def test_the_projection_gives_what_one_gpu_was_measured_to_do(model, measured):
    assert 25_000 / projection.gpu_update_seconds(model, 0, 25_000, 1) == pytest.approx(measured, rel=0.02)


def test_what_the_run_would_refuse_is_refused(project, rehearsals):
    Path("train.de").write_text("Eine Zeile.\n")
    with pytest.raises(UserError, match="has 100 lines but"):
        forecast()
