"""A run deletes and replaces only what it made."""

import random
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
from quick_runs import UNREGISTERED, contents, stored

from jobs.runs.ownership import LEDGER, is_a_runs_name
from model.errors import UserError

FOLDERS = ["", "data/", "data/train/", "data/work/", "model/", "init/", "metrics/", "translations/", "checkpoints/"]
FOLDERS += ["checkpoints/step-00000002/", "checkpoints/step-00000008/", "variations/a/", ".ray-train/"]
RUNS_NAMES = [
    *("run.json", "report.json", "recipe.yaml", "attention.html", "table.md", "ray.log", ".lock", ".probe", LEDGER),
    ".activity.json",
    *("data", "model", "init", "checkpoints", "metrics", "translations", "variations", ".ray-train"),
    *("data/manifest.json", "data/tokenizer.model", "data/train/00000.parquet", "data/work/raw-0"),
    *("model/config.json", "model/model.safetensors", "model/tokenizer.model", "init/config.json"),
    *("translations/news.txt", "metrics/step-00000008.json", "checkpoints/step-00000008/model.safetensors"),
]
COMMANDS = [["prepare"], ["train"], ["average"], ["evaluate"], UNREGISTERED, UNREGISTERED]


def plant(out, name):
    """Where nothing of that name is yet."""
    with suppress(FileExistsError, NotADirectoryError):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        with (out / name).open("xb") as file:
            file.write(content := f'{{"mine": "{name}"}}'.encode())
        return {name: content}
    return {}


@pytest.mark.slow
def test_no_file_of_the_users_is_ever_lost(project):
    finished, tried = 0, set()
    for seed, name in enumerate(RUNS_NAMES):
        rng, out, mine = random.Random(seed), Path(f"out-{seed}"), {}
        moment = rng.randrange(3)
        for number in range(3):
            mine |= plant(out, name) if number >= moment else {}
            mine |= plant(out, f"{rng.choice(FOLDERS)}mine-{number}.txt") if number and rng.random() < 0.7 else {}
            stages = rng.choice(COMMANDS if number else COMMANDS[:2])
            overwrite = stages[0] in ("prepare", "train") and rng.random() < 0.5
            with suppress(UserError):
                project.run(f"train.steps={6 + 2 * number}", stages=stages, out=str(out), overwrite=overwrite)
                finished += bool(mine)
            assert mine.items() <= contents(out).items(), (seed, number, stages, overwrite)
        tried |= set(mine)
    assert finished > 5 and len(tried & set(RUNS_NAMES)) > len(RUNS_NAMES) / 2


@pytest.mark.parametrize("name", RUNS_NAMES)
def test_nor_is_one_that_was_there_first(project, name):
    mine = plant(Path("out"), name)
    with suppress(UserError):
        project.run(stages=["prepare"], overwrite=True)
    assert mine.items() <= contents("out").items()


def test_a_corpus_put_into_data_after_a_failure_is_kept(project):
    with pytest.raises(UserError, match="3"):
        project.run("data.train.target=valid.de", stages=["prepare"], out=".")
    Path("data").mkdir(exist_ok=True)
    shutil.move("train.en", "data")
    for overwrite in (False, True):
        with pytest.raises(UserError, match=r"holds a `data/train\.en` that no run made"):
            project.run("data.train.source=data/train.en", stages=["prepare"], out=".", overwrite=overwrite)
    assert Path("data/train.en").exists()


def test_another_tools_folder_is_not_overwritten(project):
    mine = plant(Path("out"), "run.json") | plant(Path("out"), "model/mine.py")
    with pytest.raises(UserError, match="that no run made"):
        project.run(overwrite=True)
    assert contents("out") == mine


@pytest.mark.parametrize("released", [False, True])
def test_overwriting_takes_the_whole_run_and_nothing_else_and_never_an_input(project, released):
    project.run()
    assert all(is_a_runs_name(name) for name in contents("out").keys() - {LEDGER, ".lock"})
    if released:
        Path("out", LEDGER).unlink()
    mine = plant(Path("out"), "model/mine.py") | plant(Path("out"), "translations/mine.txt")
    Path("link").symlink_to("out")
    before = contents("out/model"), stored("out/run.json")["key"]
    for needed in ("data.tokenizer=link/model/tokenizer.model", "data.train.target=out/translations/n*.txt"):
        with pytest.raises(UserError, match="would replace"):
            project.run(needed, overwrite=True)
    assert (contents("out/model"), stored("out/run.json")["key"]) == before

    project.run(stages=["prepare"], overwrite=True)
    left = {name: content for name, content in contents("out").items() if not name.startswith("data/")}
    assert left.keys() == {*mine, LEDGER, ".lock", "run.json", "report.json"} and mine.items() <= left.items()
    assert stored("out/run.json")["key"] != before[1] and not Path("out/checkpoints").exists()


def test_what_a_killed_run_left_half_written_goes(project):
    project.run(stages=["prepare"])
    Path("out", LEDGER).unlink()
    litter = [".report.json.0123abcd.partial", "model/.config.json.77-0123abcd.partial", f".ray-train/{'a' * 32}/x"]
    for name in litter:
        plant(Path("out"), name)
    project.run(stages=["prepare"])
    assert not contents("out").keys() & set(litter) and not Path("out/.ray-train").exists()
