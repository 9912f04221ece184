"""How a run knows that its prepared data is still that of its corpora."""

import json
import os
from pathlib import Path

import pytest
from quick_runs import contents, stored

from model.errors import UserError
from pipeline.prepare import survey
from pipeline.sources.files import File


def test_an_unchanged_corpus_is_not_opened_and_a_touched_one_only_once(project, monkeypatch):
    project.run(stages=["prepare"])
    before, opened, open_stored = contents("out/data"), [], File.stored
    monkeypatch.setattr(File, "stored", lambda file: opened.append(file) or open_stored(file))
    project.run(stages=["prepare"])
    assert not opened
    os.utime("train.de", (0, 0))
    project.run(stages=["prepare"])
    assert opened
    opened.clear()
    project.run(stages=["prepare"])
    assert not opened and contents("out/data") == before

    Path("train.de").write_bytes(Path("train.de").read_bytes().swapcase())
    with pytest.raises(UserError, match="have changed since"):
        project.run(stages=["prepare"])


def test_a_released_runs_large_files_keep_their_fingerprint(project, monkeypatch):
    project.run(stages=["prepare"])
    before, state = contents("out/data"), stored("out/run.json")
    del state["data_stamp"]
    Path("out/run.json").write_text(json.dumps(state))
    monkeypatch.setattr(survey, "SPAN_BYTES", 1024)
    Path("out/data/train/00000.parquet").unlink()
    for _ in range(2):
        project.run(stages=["prepare"])
        assert contents("out/data") == before
