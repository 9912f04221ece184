"""What the first release stored opens, whole, in this one."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import pytest
import safetensors.torch
from commands import TOY_MODEL, environment, raymt
from first_release import unpack_release
from quick_runs import stored, write_project
from small_corpora import inputs_for
from torch.testing import assert_close

from jobs.runtime.ray_session import usable_cores
from jobs.translating.generated_corpora import search_key
from model.inference.search import Sampling, SearchConfig
from pipeline.fingerprints import significant


def test_the_fingerprints_are_the_releases(tmp_path):
    assert (
        inputs_for(tmp_path, [("A dog.", "Ein Hund.")]).fingerprint
        == "3a04f7496bea4ef565568058af37f1b1303f5d86ce82091269ade428b76aa96b"
    )
    assert search_key(SearchConfig(2, sampling=Sampling(7))) == (
        "SearchConfig(beam=2, length_penalty=0.6, n_best=1, no_repeat_ngram=0,"
        " sampling=Sampling(seed=7, temperature=1.0, top_k=0))"
    )


def test_a_later_setting_counts_only_where_it_is_used():
    @dataclass
    class Settings:
        old: int = 1
        new: bool = False

    assert significant(Settings(), ["old"]) == {"old": 1}
    assert significant(Settings(new=True), ["old"]) == {"old": 1, "new": True}


@pytest.mark.slow
def test_released_runs_resume_and_their_models_translate_alike(tmp_path):
    release = str(unpack_release(tmp_path / "release"))
    write_project(tmp_path)
    here = {"cwd": tmp_path, "RAYMT_CACHE": str(tmp_path / "cache")}
    then, now = partial(raymt, **here, PYTHONPATH=release), partial(raymt, **here)
    where = [sys.executable, "-P", "-c", "import jobs; print(jobs.__file__)"]
    assert subprocess.check_output(where, env=environment(PYTHONPATH=release), text=True).startswith(release)

    weighted = [
        "toy.yaml",
        *TOY_MODEL,
        "data.train.weight=3",
        "train.steps=30",
        "train.checkpoint_every=10",
        "train.keep_last=9",
    ]
    # One run that is both fine-tuned from that model and trained on what it back-translates.
    derived = ["toy.yaml", "name=derived", "init_from=runs/toy/model", "languages=[de,en]", "data.max_ratio=99"]
    derived += [
        "data.train={source: train.de, target: train.en}",
        "data.back_translation={model: runs/toy/model, text: train.en, sample: true}",
    ]
    then("run", *weighted)
    then("train", *derived)
    text = (tmp_path / "valid.en").read_bytes()
    expected = then("translate", "runs/toy/model", stdin=text).stdout
    assert [now("translate", model, stdin=text).stdout for model in ("runs/toy/model", "models:/toy@champion")] == [
        expected
    ] * 2
    again = now("run", *weighted)
    assert "Starting Ray" not in again.stderr and "version 1 @champion" in again.stdout

    assert "is up to date" in now("prepare", *derived).stderr
    assert "trained with train.augment=" in now("train", *weighted, "train.augment.typos=0.5", status=1).stderr

    for name, settings, resumed_from in (("derived", derived, 4), ("toy", weighted, 20)):
        last = max((tmp_path / "runs" / name / "checkpoints").iterdir())
        weights = safetensors.torch.load((last / "model.safetensors").read_bytes())
        shutil.rmtree(last)
        now("train", *settings, f"train.threads={usable_cores()}")  # As many as the release took.
        assert stored(tmp_path / "runs" / name / "report.json")["resumed_from"] == resumed_from
        assert_close(safetensors.torch.load_file(last / "model.safetensors"), weights, atol=0, rtol=0)
