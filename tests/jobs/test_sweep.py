import json
import re

import pytest
from circumstances import given
from commands import TOY_MODEL, client_in, curve, raymt
from small_corpora import grammar_pairs, write_corpus

from jobs.ray.session import usable_cores
from jobs.recipes.defaults import model_config, resolve
from jobs.recipes.loading import built_in_names, load_recipe
from jobs.recipes.variations import SWEEPS, load_sweep
from jobs.runs.folder import RunFolder
from model.errors import UserError
from pipeline.storage.folder import Folder

RECIPE = "languages: [en, de]\ndata:\n  train: {source: train.en, target: train.de}\nvariations:\n"


def written(folder, variations):
    (folder / "trial.yaml").write_text(RECIPE + variations)
    return str(folder / "trial.yaml")


def test_a_variation_changes_its_own_keys_and_no_others(tmp_path):
    path = written(tmp_path, "  base:\n  wide: {model: {d_ff: 96}, train.seed: 5}\n  other: {data.train: b.tsv}\n")
    base, variations = load_sweep(path, ["train.seed=2", "model.heads=2"])
    assert variations["base"] == base and base.train.seed == 2
    assert (variations["wide"].model.d_ff, variations["wide"].model.heads, variations["wide"].train.seed) == (96, 2, 5)
    assert variations["other"].data.train[0].path == str(tmp_path / "b.tsv")
    with pytest.raises(UserError, match="raymt sweep"):
        load_recipe(path)


@pytest.mark.parametrize(
    ("variations", "message"),
    [
        ("", "line 4: a sweep needs named `variations`"),
        ("  a: {}\n  b:\n    model.head: 1\n", "line 7: unknown key `model.head`. Did you mean `model.heads`?"),
        ("  a: {model: {heads: many}}\n", "line 5: `model.heads` should be"),
        ("  ../up: {}\n", "line 5: '../up' cannot name a folder"),
        ("  a: {}\n  A: {}\n", "line 6: 'A' cannot name a folder"),
        ("  a: 3\n", "line 5: the variation a should be keys"),
    ],
)
def test_mistakes_are_named(tmp_path, variations, message):
    with pytest.raises(UserError, match=re.escape(message)):
        load_sweep(written(tmp_path, variations))


@pytest.mark.parametrize("name", built_in_names(SWEEPS))
def test_built_in_variations_are_distinct_models_on_the_same_data(name):
    base, variations = load_sweep(name)
    resolved = [resolve(recipe, given(10**6, 10**7)) for recipe in variations.values()]
    assert len({(model_config(recipe.model), recipe.train) for recipe in resolved}) == len(variations) > 10
    assert all(recipe.data == base.data for recipe in resolved) and not base.data.test


@pytest.mark.parametrize(("sweep", "message"), [(True, "holds a sweep"), (False, "holds a single run")])
def test_a_sweep_and_a_run_never_overwrite_each_other(tmp_path, sweep, message):
    recipe, out = load_recipe("demo"), Folder.at(tmp_path)
    with RunFolder.open(out, recipe, sweep=sweep) as first:
        if not sweep:
            first.remember(data="its fingerprint")
        (out / "data").write("kept", b"")
    with pytest.raises(UserError, match=message), RunFolder.open(out, recipe, overwrite=True, sweep=not sweep):
        pass
    assert (out / "data").exists("kept")

    out.write("run.json", b"{")
    with RunFolder.open(out, recipe, overwrite=True, sweep=sweep):
        assert not (out / "data").exists("kept")


@pytest.mark.slow
def test_a_sweep_shares_data_outlives_a_failure_and_resumes(tmp_path):
    write_corpus(tmp_path, "train", grammar_pairs(300))
    variations = "  base:\n  broken: {train.workers: 64}\n  narrow: {model.d_k: 2, data.shared_vocab: false}\n"
    small = [*TOY_MODEL, "train.steps=6", "train.tokens_per_update=300", "train.workers=1", "data.vocab_size=500"]
    small += ["average.last=1", "average.choose=false"]  # The report is then of the curve's last point.
    failed = raymt("sweep", written(tmp_path, variations), *small, cwd=tmp_path, status=1)
    assert "failed, as said above: broken" in failed.stderr and "| narrow" in failed.stdout
    if usable_cores() > 1:
        lines = failed.stderr.splitlines()
        assert "Training side by side: base, narrow." in lines and "[narrow] Starting 1 CPU worker." in lines

    mended = variations.replace("train.workers: 64", "model.positions: learned")
    result, out = raymt("sweep", written(tmp_path, mended), *small, cwd=tmp_path), tmp_path / "runs/trial"
    assert result.stderr.count("Training is finished") == 2 and len(list((out / "data").iterdir())) == 2
    rows = {row[1]: row[2:-1] for row in (re.split(r" *\| *", line) for line in result.stdout.splitlines())}
    assert rows["Variation"] == ["Parameters", "Perplexity", "BLEU", "Training FLOPs"]
    report = json.loads((out / "variations/narrow/report.json").read_text())
    assert rows["narrow"][:2] == [f"{report['parameters']:,}", f"{report['valid_perplexity']:.2f}"]
    assert len({rows[name][0] for name in ("base", "broken", "narrow")}) == 3

    client = client_in(tmp_path)
    runs = client.search_runs([client.get_experiment_by_name("trial").experiment_id], "attributes.status = 'FINISHED'")
    [parent] = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = {run.info.run_name: run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id}
    assert set(children) == {"base", "broken", "narrow"} and len(curve(client, children["base"].info.run_id)) == 6
    assert children["narrow"].data.metrics["valid_perplexity"] == pytest.approx(report["valid_perplexity"], rel=0.01)
    assert not client.search_registered_models()


@pytest.mark.slow
def test_a_variation_that_diverges_leaves_the_cores_to_the_next_and_overwriting_spares_a_note(tmp_path):
    write_corpus(tmp_path, "train", grammar_pairs(300))
    sweep = written(tmp_path, "  wild: {train.learning_rate: 1.0e+30}\n  calm:\n")
    small = [*TOY_MODEL, "train.steps=12", "train.tokens_per_update=300", "train.workers=2", "train.wait_minutes=2"]
    result = raymt("sweep", sweep, *small, "data.vocab_size=500", cwd=tmp_path, status=1)
    assert "diverged" in result.stderr and "as said above: wild." in result.stderr and "| calm" in result.stdout

    out = tmp_path / "runs/trial"
    (out / "variations/calm/notes.txt").write_text("mine")
    with RunFolder.open(Folder.at(out), load_sweep(sweep).base, overwrite=True, sweep=True):
        assert [str(path.relative_to(out)) for path in out.glob("*/**/*")] == [
            "variations/calm",
            "variations/calm/notes.txt",
        ]
