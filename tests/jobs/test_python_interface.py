"""`import raymt`. test_notebook.py has whole runs."""

import ast
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest
import torch
from commands import ROOT, TOY_MODEL, environment
from commands import raymt as command
from small_corpora import grammar_pairs, prepared, write_corpus
from toy_training import toy_train_config

import raymt
from jobs.api import driver
from jobs.cli import using
from jobs.ray.session import LOOPBACK, QUIET
from jobs.recipes.loading import load_recipe
from jobs.training.checkpoints import Checkpoints
from model.errors import UserError
from model.folder import folder_files
from model.transformer import Transformer
from pipeline.storage.folder import Folder

PAIRS = grammar_pairs(103)
SOURCES, TARGETS = map(list, zip(*PAIRS[100:], strict=True))
BESIDE = """
import json, os, sys
before = dict(os.environ)
import model, raymt, pipeline
assert not {"torch", "ray", "mlflow"} & set(sys.modules)
try:
    raymt.load("nowhere")
except raymt.UserError as error:
    print(error)
print(json.dumps(raymt.evaluate(sys.argv[1], "test.en", "test.de")))
import jobs
assert model.MINE and pipeline.MINE and jobs.MINE and dict(os.environ) == before
"""
INSIDE_RAY = """
import _thread, logging, signal, sys, ray, model, raymt

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.

class Interrupter(logging.Handler):
    def emit(self, record):
        if record.getMessage().startswith("Training 1/"):
            _thread.interrupt_main()

ray.init(
    address="local", num_cpus=1, include_dashboard=False, object_store_memory=10**8, runtime_env={"working_dir": "."}
)
kept = ray.put("still here")
logging.getLogger("raymt").addHandler(Interrupter())
logging.getLogger("raymt").setLevel(logging.INFO)
endless = {"train.steps": 10**6, "data.test_pairs": 5, "data.valid_pairs": 5}
try:
    raymt.finetune(sys.argv[1], "train.en", sys.argv[2], endless, target="train.de")
except KeyboardInterrupt:
    assert ray.get(kept) == "still here" and ray.get(ray.remote(lambda: __import__("model").MINE).remote())
    assert len(ray._private.state.jobs()) == 2
    print("interrupted")
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Untrained."""
    root = tmp_path_factory.mktemp("model")
    data = prepared(root, PAIRS[:100], vocab_size=400)
    config = toy_train_config(root / "run", data).model
    torch.manual_seed(0)
    files = folder_files(config, Transformer(config).state_dict(), data.tokenizer(), {"languages": ["en", "de"]})
    for name, content in files.items():
        Folder.at(root / "model").write(name, content)
    return root / "model"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path, "train", PAIRS[:100])
    write_corpus(tmp_path, "test", PAIRS[100:])
    return tmp_path


def users_modules(folder):
    for name in ("model", "pipeline", "jobs"):
        (folder / f"{name}.py").write_text("MINE = True\n")


def test_the_version_is_the_projects(tmp_path):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert raymt.__version__ == version
    assert command("--version", cwd=tmp_path).stdout == f"raymt {version}\n"


def test_the_functions_are_typed_and_raise_the_projects_error():
    assert get_type_hints(raymt.run)["return"] is get_type_hints(raymt.finetune)["return"] is raymt.Report
    assert raymt.UserError is UserError


def test_a_type_checker_sees_the_names_that_there_are():
    imports = [node for node in ast.walk(ast.parse(Path(raymt.__file__).read_text())) if type(node) is ast.ImportFrom]
    typed = {alias.name for node in imports if node.module.startswith(("jobs.", "model.")) for alias in node.names}
    assert typed - {"main"} == set(raymt.__all__) < set(dir(raymt))
    assert all(getattr(raymt, name) for name in raymt.__all__) and not hasattr(raymt, "translat")


def test_importing_is_enough_to_unpickle_our_objects_beside_the_users_modules(tmp_path):
    users_modules(tmp_path)

    def python(code, **given):
        line = [sys.executable, "-c", f"import pickle, sys, raymt; {code}"]
        return subprocess.check_output(line, cwd=tmp_path, env=environment(), **given)

    pickled = python("pickle.dump(raymt.SearchConfig(beam=7), sys.stdout.buffer)")
    assert b"_raymt" in pickled and python("print(pickle.load(sys.stdin.buffer).beam)", input=pickled) == b"7\n"


def test_the_command_is_ours_with_the_users_modules_first_on_the_path(tmp_path):
    """As in a Ray job."""
    for name in ("model", "pipeline", "jobs"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('mine')\n")
    module, function = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["raymt"].split(":")
    script = [sys.executable, "-X", "importtime", "-c", f"from {module} import {function}; {function}()"]
    variables = environment(PYTHONPATH=os.pathsep.join([str(tmp_path), str(ROOT)]))
    shown = subprocess.run([*script, "--help"], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert shown.returncode == 0 and "finetune" in shown.stdout, shown.stderr[-1000:]
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "typer" in imported and not {"torch", "ray", "mlflow", "pyarrow"} & imported


def test_dicts_give_the_recipe_that_a_file_and_the_command_line_give(folder):
    given = {"extends": "demo", "data": {"train": ["train.tsv"]}}
    Path("demo.yaml").write_text(json.dumps(given))
    expected = load_recipe("demo.yaml", ["train.steps=7", "data.valid=valid.tsv"])
    assert load_recipe(given, {"train.steps": 7, "data.valid": "valid.tsv"}) == expected
    assert load_recipe(Path("demo.yaml"), {"train": {"steps": 7}, "data": {"valid": "valid.tsv"}}) == expected
    assert given == {"extends": "demo", "data": {"train": ["train.tsv"]}}


@pytest.mark.parametrize(
    ("recipe", "overrides", "message"),
    [
        ({"extends": "demo", "trian": {}}, {}, "The recipe: unknown key `trian`. Did you mean `train`?"),
        ({"extends": "dmeo"}, {}, "Did you mean demo?"),
        ({}, {}, "The recipe: `languages` needs"),
        ("demo", {"train.steps": "many"}, "The override train.steps: `train.steps` should be"),
        ("demo", "train.steps=2", "should be a dict"),
        (None, {}, "not a NoneType"),
    ],
)
def test_a_mistake_in_a_dict_is_named(recipe, overrides, message):
    with pytest.raises(UserError) as refusal:
        load_recipe(recipe, overrides)
    assert message in str(refusal.value)


def test_a_runs_refusal_is_raised_in_the_caller_and_nothing_is_written(folder, capfd):
    before = set(folder.iterdir())
    with pytest.raises(UserError, match=r"`train.steps` should be .*, not -3"):
        raymt.run({"extends": "demo", "data": {"train": Path("a.tsv")}}, overrides={"train.steps": np.int64(-3)})
    with pytest.raises(UserError, match="is a object"):
        raymt.run("demo", overrides={"train.steps": object()})
    assert set(folder.iterdir()) == before and capfd.readouterr() == ("", "")


def test_the_drivers_functions_return_the_stored_report(project):
    report = driver.run("toy.yaml", TOY_MODEL, "first", overwrite=False)
    assert report == json.loads(Path("first/report.json").read_bytes()) and report["aliases"] == ["champion"]


def test_evaluate_gives_the_commands_result_even_beside_the_users_own_modules(model, folder):
    printed = command("evaluate", model, "--source", "test.en", "--reference", "test.de", "--json", cwd=folder).stdout
    assert raymt.evaluate(raymt.load(model), SOURCES, TARGETS) == json.loads(printed)
    users_modules(folder)
    lines = subprocess.check_output([sys.executable, "-c", BESIDE, model], env=environment(), text=True).splitlines()
    assert "is not a model folder" in lines[0] and json.loads(lines[1]) == json.loads(printed)


def test_a_file_of_lines_is_translated_and_its_notices_are_returned(model, folder, caplog):
    translator = raymt.load(model)
    results = translator.translate_requests(map(raymt.Request, SOURCES), raymt.SearchConfig(beam=1))
    notices = raymt.translate_file(translator, Path("test.en"), "out.de", beam=1)
    assert Path("out.de").read_text().split("\n")[:-1] == [result.text for result in results]
    assert notices == [raymt.LineNotice(n, each) for n, result in enumerate(results, 1) for each in result.notices]
    assert raymt.LineNotice(1, raymt.CutShort()) in notices  # An untrained model does not stop.
    assert caplog.messages == list(map(str, notices))


def test_a_document_is_translated_as_the_command_does_it(model, folder):
    Path("terms.tsv").write_text("dog\tWauwau\n")
    Path("in.html").write_text("<h1>42</h1>\n<p>The <b>dog</b> sees {name}.</p>")
    glossary = raymt.read_glossary(Path("terms.tsv"), ("en", "de"))
    assert glossary == raymt.Glossary([raymt.Term("dog", "Wauwau")])
    notices = raymt.translate_file(model, "in.html", Path("out.html"), glossary=glossary, beam=1)
    printed = command("translate", model, "-i", "in.html", "--glossary", "terms.tsv", "--beam", "1", cwd=folder)
    assert Path("out.html").read_bytes().decode() == printed.stdout and "Wauwau" in printed.stdout
    assert {each.line for each in notices} == {2} and all(str(each) in printed.stderr for each in notices)


def test_translate_file_refuses_before_it_loads_or_writes(folder):
    copy = folder / "session" / "runtime_resources" / "working_dir_files" / "_ray_pkg_1"
    with pytest.raises(UserError, match="would be lost"):
        raymt.translate_file("nowhere", "test.en", copy / "out")
    with pytest.raises(UserError, match="There is no --format docx"):
        raymt.translate_file("nowhere", "test.en", "out", format="docx")
    with pytest.raises(UserError, match="input should be a name or a path, not a list"):
        raymt.translate_file("nowhere", SOURCES, "out")
    with pytest.raises(UserError, match="needs a source and a target"):
        raymt.read_glossary("terms.tsv", "de")
    assert not Path("out").exists()


def test_a_commands_missing_reference_is_not_taken_for_a_line_of_text(folder):
    Path("one").write_text("missing.de\n")
    with pytest.raises(UserError, match=r"missing\.de does not exist"):
        using.compare("one", "one", ["missing.de"])


def test_compare_takes_models_files_and_lists_and_several_references(model, folder):
    translations = raymt.load(model).translate(SOURCES)
    from_model = raymt.compare(model, "test.de", source="test.en", reference=Path("test.de"))
    from_lists = raymt.compare(translations, tuple(TARGETS), reference=TARGETS, language="de")
    assert (from_model["a"], from_lists["a"]) == (str(model), "A")
    assert from_model["bleu"].pop("copy") < 10
    assert from_model["bleu"] == from_lists["bleu"] and from_lists["bleu"]["b"]["score"] == pytest.approx(100)
    for references in (["test.de", "test.en"], [TARGETS, SOURCES]):
        both = raymt.compare(SOURCES, TARGETS, reference=references, language="de")["bleu"]
        assert "nrefs:2" in both["signature"] and both["a"]["score"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        (SOURCES[:2], TARGETS, "source has 2 lines and the reference has 3"),
        (["A dog.", float("nan")], TARGETS[:2], "source, line 2: nan is not text"),
        ([], [], "has no lines"),
        (SOURCES, 3, "not a int"),
        ("missing.en", TARGETS, "missing.en"),
    ],
)
def test_a_faulty_test_set_is_refused(model, source, reference, message):
    with pytest.raises(UserError, match=message):
        raymt.evaluate(model, source, reference)


@pytest.mark.slow
def test_a_run_joins_the_users_ray_saves_when_interrupted_and_leaves_it_running(model, folder, tmp_path_factory):
    users_modules(folder)
    home, out = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("out")
    (home / "ray_bootstrap_config.yaml").write_text("cluster_name: mine\n")  # No metadata look-ups.
    variables = environment(**QUIET, **LOOPBACK, HOME=str(home), RAY_worker_niceness="0")
    del variables["RAY_AUTH_MODE"]  # Ray makes the token, as for a user.
    result = subprocess.run(
        [sys.executable, "-c", INSIDE_RAY, model, out], env=variables, capture_output=True, text=True, timeout=900
    )
    assert result.returncode == 0 and "interrupted" in result.stdout, result.stderr
    assert Checkpoints(Folder.at(out)).steps()
