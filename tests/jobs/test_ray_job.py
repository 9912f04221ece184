"""Commands in a folder laid out as Ray's copy of a working directory. test_team_cluster.py has a real one."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import ROOT, client_in, environment, raymt
from quick_runs import Project, contents, stored, write_project

from jobs.tracking import provenance
from jobs.version import VERSION
from pipeline.storage.uploads import as_submitted

SERVER = "http://127.0.0.1:9"  # A refusal comes before anyone asks it.


def upload(tmp_path, name="_ray_pkg_1", kind="working_dir"):
    folder = tmp_path / "session" / "runtime_resources" / f"{kind}_files" / name
    folder.mkdir(parents=True)
    write_project(folder)
    return folder


def suggestion(message):
    """The variables and the command of the line to submit, as a shell reads it."""
    line = message[message.index("ray job submit") :].strip().replace("$(git rev-parse HEAD)", "abc")
    words = shlex.split(line)
    return json.loads(words[words.index("--runtime-env-json") + 1])["env_vars"], words[words.index("--") + 1 :]


@pytest.mark.parametrize(
    ("given", "instead"),
    [
        ("run toy.yaml --out a/b train.workers=[1,2]", "run toy.yaml --out /shared/a/b train.workers=[1,2]"),
        ("average toy.yaml --out=file://average", "average toy.yaml --out=/shared/average"),
        ("sweep table3 --out table3", "sweep table3 --out /shared/table3"),
        ("finetune absent train.en --out .", "finetune absent train.en --out /shared"),
        ("translate absent -i train.en -o x.de", "translate absent -i train.en -o /shared/x.de"),
        ("score absent --source a --target b -ox", "score absent --source a --target b -o/shared/x"),
        ("attention absent Hello", "attention absent Hello --out /shared/attention.html"),
        ("export absent --to transformers --out x", "export absent --to transformers --out /shared/x"),
    ],
)
def test_an_out_in_the_copy_is_refused_with_the_line_to_submit(tmp_path, given, instead):
    folder = upload(tmp_path)
    before = contents(tmp_path)
    refusal = raymt(*given.split(), cwd=folder, status=1, MLFLOW_TRACKING_URI=SERVER).stderr
    variables, command = suggestion(refusal)
    assert (variables["MLFLOW_TRACKING_URI"], variables["RAYMT_COMMIT"]) == (SERVER, "abc")
    assert command[1:] == ["-P", "-m", "jobs", *instead.split()]
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("command", "variables", "lost"),
    [
        ("prepare toy.yaml", {"RAYMT_RUNS": "mine", "MLFLOW_TRACKING_URI": SERVER}, "mine"),
        ("train toy.yaml", {}, "mlflow.db"),
        ("register toy.yaml", {"MLFLOW_TRACKING_URI": "file:store"}, "store"),
        ("run toy.yaml", {"MLFLOW_TRACKING_URI": SERVER, "MLFLOW_REGISTRY_URI": "sqlite:///models.db"}, "models.db"),
        ("promote toy 1", {}, "mlflow.db"),
        ("rollback toy", {}, "mlflow.db"),
    ],
)
def test_so_is_a_folder_of_runs_or_an_mlflow_store(tmp_path, command, variables, lost):
    folder = upload(tmp_path, kind="py_modules")
    before = contents(tmp_path)
    refusal = raymt(*command.split(), cwd=folder, status=1, **{"RAYMT_RUNS": str(tmp_path / "runs")} | variables).stderr
    assert refusal.startswith(f"Error: {lost} would be lost")
    assert all(value.startswith(("/", "http://")) for name, value in suggestion(refusal)[0].items() if "_URI" in name)
    assert suggestion(refusal)[0]["RAYMT_RUNS"].startswith("/")
    assert contents(tmp_path) == before


def test_so_are_the_artifacts_of_a_database_without_a_server(tmp_path):
    """MLflow reaches this one as it would PostgreSQL."""
    client, uri = client_in(tmp_path), f"sqlite+pysqlite:///{tmp_path}/mlflow.db"
    client.create_experiment("placed", str(tmp_path / "artifacts"))
    folder, settings = upload(tmp_path), {"MLFLOW_TRACKING_URI": uri, "RAYMT_RUNS": str(tmp_path / "runs")}
    assert "mlruns would be lost" in raymt("run", "toy.yaml", cwd=folder, status=1, **settings).stderr
    assert "no prepared data" in raymt("average", "toy.yaml", "name=placed", cwd=folder, status=1, **settings).stderr


def test_so_is_a_run_from_python(tmp_path):
    folder = upload(tmp_path)
    (folder / "mine.py").write_text("import raymt\nraymt.run('toy.yaml', out='a')\n")
    script = subprocess.run([sys.executable, "mine.py"], cwd=folder, env=environment(), capture_output=True, text=True)
    assert "UserError: a and mlflow.db would be lost" in script.stderr
    assert "Set `out` to /shared/a" in script.stderr
    assert suggestion(script.stderr)[1][1:] == ["mine.py"]


def test_only_paths_in_a_copy_become_relative():
    copy = "/tmp/my ray/session_1/runtime_resources/working_dir_files/_ray_pkg_1"
    assert [as_submitted(copy + rest) for rest in ("", "/", "/a/b.zip::c")] == [".", ".", "a/b.zip::c"]
    for other in ("/data/working_dir_files/a/b", f"s3://bucket{copy}/a", "hf:owner/name"):
        assert as_submitted(other) == other


@pytest.mark.parametrize("brought", ["init_from=start", "data.tokenizer=start/tokenizer.model"])
def test_a_run_goes_on_in_a_new_copy_and_records_the_users_paths(tmp_path, monkeypatch, brought):
    project = Project(tmp_path, monkeypatch)
    project.run("train.steps=1", "search.beam=1", stages=["prepare", "train", "average"], out="start")
    out, states = tmp_path / "out", []
    for steps in (2, 4):
        monkeypatch.chdir(folder := upload(tmp_path, f"_ray_pkg_{steps}"))
        shutil.copytree(tmp_path / "start" / "model", "start")
        Path("terms.tsv").write_text("en\tde\ndog\tHund\n")
        settings = brought, "glossary=terms.tsv", f"train.steps={steps}", "search.beam=1"
        project.run(*settings, stages=["prepare", "train", "average"], out=str(out))
        state = stored(out / "run.json")
        del state["derived_defaults"]  # They follow train.steps.
        states.append((state, (out / "data/manifest.json").stat().st_mtime_ns))
        monkeypatch.chdir(tmp_path)
        shutil.rmtree(folder)
    assert states[0] == states[1]  # The stamp too, so no corpus elsewhere is read again.
    assert stored(out / "report.json")["resumed_from"] == 2
    assert [name for name, content in contents(tmp_path).items() if b"_ray_pkg_" in content] == []


def test_the_commit_is_of_the_users_folder_and_never_raymts(tmp_path, monkeypatch):
    def commit_in(folder):
        monkeypatch.setattr(provenance, "STARTED_IN", folder)
        return provenance.provenance_tags("commit").get("commit")

    monkeypatch.delenv("RAYMT_COMMIT", raising=False)
    assert commit_in(tmp_path) is None
    git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "first", "--allow-empty"], check=True)
    assert commit_in(tmp_path) == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert commit_in(upload(tmp_path)) is None  # The repository around Ray's own folder is not the user's.
    assert commit_in(ROOT) is None
    assert provenance.raymt_version().partition("+")[0] == VERSION
