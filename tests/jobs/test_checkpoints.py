import pytest
import safetensors.torch
import torch

from jobs.training.averaging import growing_averages
from jobs.training.checkpoints import Checkpoint, Checkpoints, Snapshot
from jobs.training.config import CheckpointConfig
from jobs.training.progress import Progress, Record, Validation
from model.errors import UserError
from pipeline.storage.folder import Folder


@pytest.fixture
def checkpoints(tmp_path):
    return Checkpoints(Folder.at(tmp_path))


def save(checkpoints, step, value=0.0):
    weights = {"embedding.weight": torch.full((2, 3), value)}
    checkpoints.save(Checkpoint(Progress(step), weights, {}), [Record(step, 0.0, {"train_loss": value})])


def averages(checkpoints, steps, warn=pytest.fail):
    return [
        (mean.steps, mean.weights["embedding.weight"].unique().item())
        for mean in growing_averages(checkpoints, steps, warn)
    ]


def test_the_best_and_the_newest_are_kept_and_the_curves_outlive_the_rest(checkpoints):
    validations = []
    for step, bleu in enumerate([2, 6, 4, 3], start=1):
        save(checkpoints, step)
        validations.append(Validation(step, bleu, 1.0))
        checkpoints.prune(Progress(step, validations=validations), CheckpointConfig(1, keep_last=1, keep_best=2))
    assert checkpoints.steps() == [2, 3, 4]
    assert [record.step for record in checkpoints.records()] == [1, 2, 3, 4]


def test_there_is_always_one_to_fall_back_on(checkpoints):
    for step in (1, 2, 3):
        save(checkpoints, step)
    checkpoints.prune(
        Progress(3, validations=[Validation(step, step, 1.0) for step in (1, 2, 3)]), CheckpointConfig(1, keep_last=1)
    )
    assert checkpoints.steps() == [2, 3]


def test_an_unfinished_checkpoint_does_not_count(checkpoints):
    save(checkpoints, 1)
    save(checkpoints, 2)
    checkpoints.folder.delete("step-00000002/checkpoint.json")
    assert checkpoints.newest(checkpoints.load, pytest.fail).progress.step == 1


def test_an_altered_manifest_is_damage_but_a_newer_one_is_refused(checkpoints):
    name = "step-00000001/checkpoint.json"
    save(checkpoints, 1)
    manifest = checkpoints.folder.read_json(name)
    checkpoints.folder.write_json(name, manifest | {"format_version": 2})
    with pytest.raises(UserError, match="format_version 2"):
        checkpoints.newest(checkpoints.load, pytest.fail)
    checkpoints.folder.write_json(name, manifest | {"progress": manifest["progress"] | {"tokens": 5}})
    with pytest.raises(UserError, match="No checkpoint is whole"):
        checkpoints.newest(checkpoints.load, pytest.fail)
    assert checkpoints.steps() == [1]


def test_averages_grow_backwards_in_the_order_of_steps(checkpoints):
    for step, value in ((8, 9.0), (9, 8.0), (10, 1.0), (11, 3.0)):
        save(checkpoints, step, value)
    assert averages(checkpoints, checkpoints.steps())[:3] == [([11], 3), ([10, 11], 2), ([9, 10, 11], 4)]


def test_averaging_copies_changes_nothing_and_damage_is_left_out(checkpoints):
    for step in (1, 2, 3, 4):
        save(checkpoints, step, 0.1)
    checkpoints.folder.write("step-00000003/model.safetensors", b"")
    warnings = []
    assert averages(checkpoints, [1, 2, 3, 4], warnings.append)[-1] == ([1, 2, 4], torch.tensor(0.1).item())
    assert "step 3 is damaged" in warnings[0]


def test_a_checkpoint_holds_the_tensors_as_they_were_at_the_snapshot(checkpoints, tmp_path):
    live = {"matrix": torch.randn(3, 5).T, "scale": torch.tensor(2.0), "ü": torch.randn(7)}
    expected, snapshot = {name: tensor.clone() for name, tensor in live.items()}, Snapshot(live)
    for tensor in live.values():
        tensor.zero_()
    checkpoints.save(Checkpoint(Progress(1), snapshot.tensors(), {}), [])
    [file] = tmp_path.rglob("model.safetensors")
    for found in (checkpoints.load(1).weights, safetensors.torch.load_file(file)):
        torch.testing.assert_close(found, expected, atol=0, rtol=0)
