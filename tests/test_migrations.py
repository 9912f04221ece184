"""Each stored format opens in today's shape, whichever release wrote it, and its files stay as they are."""

import json
import shutil
from dataclasses import asdict, fields
from datetime import UTC, datetime

import pytest
from mlflow import MlflowClient
from stored.releases import FIRST, RECORDED, SECOND, unpack

from jobs.registry import history
from jobs.runs.migrations import migrated
from jobs.training.checkpoints import Checkpoints
from model.config import ModelConfig
from model.description import read_description
from model.errors import UserError
from model.folder import load_folder
from pipeline.shards import PreparedData
from pipeline.storage.folder import Folder


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {release: unpack(release, tmp_path_factory.mktemp(release)) for release in RECORDED}


def test_a_manifest_gains_its_directions(folders):
    path = folders[FIRST] / "runs/toy/data/manifest.json"
    before = path.read_bytes()
    manifest = PreparedData.open(Folder.at(path.parent)).manifest
    second = json.loads((folders[SECOND] / "runs/toy/data/manifest.json").read_bytes())
    assert asdict(manifest) == second | {"corpus_tokens": {}, "cleaning": {}}
    assert manifest.examples == {("en", "de"): 500} and manifest.test_files == [("news", ("en", "de"))]
    assert "directions" not in json.loads(before) and path.read_bytes() == before


def test_a_manifest_keeps_the_directions_that_it_has(folders):
    folder = Folder.at(folders[SECOND] / "runs/many/data")
    assert asdict(PreparedData.open(folder).manifest) == folder.read_json("manifest.json") | {
        "corpus_tokens": {},
        "cleaning": {},
    }


def test_a_models_description_gains_word_dropout_and_checksums(folders):
    path = folders[FIRST] / "runs/toy/model/config.json"
    before = path.read_bytes()
    _, description = read_description(path.parent)
    assert description["model"].keys() == {field.name for field in fields(ModelConfig)}
    assert (description["model"]["word_dropout"], description["sha256"]) == (0.0, {})
    assert load_folder(path.parent)[1].vocab_size == 400
    assert "sha256" not in json.loads(before) and path.read_bytes() == before


def test_a_models_description_keeps_its_own_word_dropout_and_checksums(folders, tmp_path):
    folder = shutil.copytree(folders[SECOND] / "runs/toy/model", tmp_path / "model")
    stored = json.loads((folder / "config.json").read_bytes())
    stored["model"]["word_dropout"] = 0.2
    stored["sha256"]["tokenizer.model"] = "0" * 64
    (folder / "config.json").write_text(json.dumps(stored))
    assert read_description(folder)[1] == stored | {
        "model": {"forced_tag": False, **stored["model"]},
        "length_penalty": 0.6,
        "trained_length": None,
        "calibrations": {},
    }
    with pytest.raises(UserError, match="does not match its checksum"):
        load_folder(folder)


@pytest.mark.parametrize("release", RECORDED)
def test_a_run_was_trained_without_piece_sharing(folders, release):
    state = migrated(json.loads((folders[release] / "runs/toy/run.json").read_bytes()))
    assert state["training"]["train.piece_sharing"] is False


@pytest.mark.parametrize("release", RECORDED)
def test_a_checkpoint_needs_no_migration(folders, release):
    checkpoints = Checkpoints(Folder.at(folders[release] / "runs/toy"))
    progress = json.loads(json.dumps(asdict(checkpoints.load(600).progress)))
    assert progress == checkpoints.folder.read_json("step-00000600/checkpoint.json")["progress"]


@pytest.mark.parametrize("release", RECORDED)
def test_a_champion_has_one_move_in_the_alias_history(folders, release):
    version = MlflowClient(f"sqlite:///{folders[release]}/mlflow.db").get_model_version("toy", "1")
    [move] = history.History("toy", 1, {1: version}, [], datetime.now(UTC)).moves
    assert (move.version, move.how) == (1, history.CONTEST)
    created = datetime.fromtimestamp(version.creation_timestamp / 1000, UTC)
    assert move.time == created if release == FIRST else move.time > created
