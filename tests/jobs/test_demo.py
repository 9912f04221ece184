"""One run of the demo, installed from a wheel, in a folder that has its own model.py; then what can be done with it."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
import safetensors.torch
from commands import RAYMT, ROOT, client_in, curve, environment, raymt
from playwright.sync_api import expect
from watch_command import LOOPBACK_ADDRESSES, watching

from benchmarks.services import free_port, serving
from pipeline.synthetic.grammar import generate

DEMO = ["demo", "data.valid=valid.tsv"]
PAIRS = generate()["test"][:20]
LINES = [PAIRS[0][0], "", " ", "The cow sees five geese."]
HOSTILE = "<script>alert(1)</script>"
TEXT = "".join(f"{line}\n" for line in LINES).encode()
PREDICT = """
import json, sys, mlflow, pandas, model
loaded, lines = mlflow.pyfunc.load_model("models:/demo@champion"), json.loads(sys.argv[1])
print(json.dumps([loaded.predict(lines), loaded.predict(pandas.DataFrame({"text": lines}), params={"beam": 4})]))
assert model.MINE and not {"ray", "jobs", "pipeline"} & set(sys.modules)
"""


def install_wheel(folder):
    for name in ("model", "pipeline", "jobs"):
        shutil.copytree(ROOT / name, folder / "source" / name)
    for name in ("raymt.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder / "source")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=folder / "source", check=True)
    [wheel] = (folder / "source" / "dist").iterdir()
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder / "site", wheel], check=True
    )
    return folder / "site"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    site, folder, home = (
        install_wheel(tmp_path_factory.mktemp("wheel")),
        *map(tmp_path_factory.mktemp, ("user", "home")),
    )
    (folder / "model.py").write_text("MINE = True\n")
    valid = [(HOSTILE, "Ein Skript."), *generate()["valid"]]
    (folder / "valid.tsv").write_text("".join(f"{source}\t{target}\n" for source, target in valid), encoding="utf-8")
    # As on a user's machine: libraries report less, or nothing, when they see that a test or CI runs them.
    plain = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
    result = subprocess.run(
        [*watching(site / "findings.json"), site / "bin" / "raymt", "run", *DEMO, "train.workers=2"],
        cwd=folder,
        env=plain | {"PYTHONPATH": str(site), "HOME": str(home), "RAYMT_COMMIT": "0123abc"},
        capture_output=True,
        encoding="utf-8",
        timeout=900,
    )
    assert result.returncode == 0, result.stderr
    out = folder / "runs" / "demo"
    report, findings = (json.loads(path.read_bytes()) for path in (out / "report.json", site / "findings.json"))
    return SimpleNamespace(folder=folder, home=home, out=out, result=result, report=report, findings=findings)


@pytest.fixture(scope="module")
def translations(demo):
    """Through a pipe, in the C locale."""
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    return raymt("translate", demo.out / "model", cwd=demo.folder, stdin=TEXT, **ascii_only).stdout.splitlines()


def test_the_demo_learns_on_two_ddp_workers_and_says_so(demo):
    assert demo.report["test"]["synthetic"]["bleu"] > 90
    assert (demo.report["steps"], demo.report["workers"], demo.report["resumed_from"]) == (400, 2, 0)
    assert set(demo.report["seconds"]) == {"prepare", "train", "average", "evaluate", "register"}
    assert "(synthetic data)" in demo.result.stdout and "Open MLflow UI" in demo.result.stdout
    assert "tokens/s" in demo.result.stderr
    assert not any(noise in demo.result.stderr for noise in ("UserWarning", "WARNING", "INFO", "pid="))
    assert "worker group of size 2" in (demo.out / "ray.log").read_text(encoding="utf-8")


def test_it_stays_on_loopback_and_leaves_nothing_behind(demo):
    exposed = [owner for address, _, owner in demo.findings["listening"] if address not in LOOPBACK_ADDRESSES]
    assert len(demo.findings["listening"]) > 5
    assert exposed == []
    assert set(demo.findings["peers"]) <= LOOPBACK_ADDRESSES
    assert demo.findings["left"] == []
    assert not list(demo.home.glob("*ray*"))


def test_no_packet_leaves_the_machine(demo):
    if demo.findings["packets_out"] is None:
        pytest.skip("needs network namespaces")
    assert demo.findings["packets_out"] == 0


def test_mlflow_has_the_run(demo):
    client, run_id = client_in(demo.folder), demo.report["run_id"]
    run = client.get_run(run_id)
    assert (run.info.status, run.data.params["model.d_model"]) == ("FINISHED", "64")
    assert [step for step, _ in curve(client, run_id)] == list(range(1, 401))
    assert [step for step, _ in curve(client, run_id, "valid_bleu")] == [100, 200, 300, 400]
    assert run.data.metrics["test/synthetic/bleu"] == demo.report["test"]["synthetic"]["bleu"]
    files = {file.path for folder in ("", "data", "samples") for file in client.list_artifacts(run_id, folder)}
    assert {"recipe.yaml", "report.json", "data/report.html", "samples/step-00000400.txt", "attention.html"} <= files


def test_translate_keeps_lines_and_writes_utf8(demo, translations, tmp_path):
    assert translations == [PAIRS[0][1], "", "", "Die Kuh sieht fünf Gänse."]
    (tmp_path / "in").write_bytes(TEXT.replace(b"cow ", b"cow\r").replace(b"\n", b"\r\n"))
    raymt("translate", "models:/demo@champion", "-i", tmp_path / "in", "-o", tmp_path / "out", cwd=demo.folder)
    assert (tmp_path / "out").read_text(encoding="utf-8").splitlines() == translations


def test_evaluate(demo, tmp_path):
    for side, name in enumerate(("en", "de")):
        (tmp_path / name).write_text("".join(f"{pair[side]}\n" for pair in PAIRS), encoding="utf-8")
    result = raymt("evaluate", demo.out / "model", "--source", "en", "--reference", "de", "--json", cwd=tmp_path)
    scores = json.loads(result.stdout)
    assert scores["bleu"] > 90 and scores["chrf"] > 90 and "tok:13a" in scores["signature"]


@pytest.mark.parametrize("arguments", [["--help"], ["translate", "runs/demo/model"]])
def test_light_commands_import_neither_ray_nor_mlflow(demo, arguments):
    imports = raymt(*arguments, cwd=demo.folder, PYTHONPROFILEIMPORTTIME="1").stderr.splitlines()
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports}
    assert "typer" in packages and not {"ray", "mlflow"} & packages
    assert "pyarrow" not in packages


def test_the_registered_model_stands_alone(demo, translations, tmp_path):
    (tmp_path / "model.py").write_text("MINE = True\n")
    variables = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{demo.folder}/mlflow.db", "PYTHONPATH": ""}
    hidden = demo.out.rename(demo.out.with_name("hidden"))
    try:
        printed = subprocess.check_output(
            [sys.executable, "-c", PREDICT, json.dumps(LINES)], cwd=tmp_path, env=variables
        )
    finally:
        hidden.rename(demo.out)
    assert json.loads(printed) == [translations, translations]


def check_serving(demo, translations, folder, python):
    port = free_port()
    command = [python, "-m", "mlflow", "models", "serve", "-m", "models:/demo@champion", "-p", str(port)]
    variables = os.environ | {
        "MLFLOW_TRACKING_URI": f"sqlite:///{demo.folder}/mlflow.db",
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": "",
    }
    refused = [{"inputs": LINES, "params": {"beam": beam}} for beam in (0, 10**6, "wide")]
    refused += [{"inputs": inputs} for inputs in ([None], [], ["a"] * 50_000, ["a " * 10**6])] + [{"text": "a"}]
    with serving([*command, "--env-manager", "local"], f"http://127.0.0.1:{port}/ping", folder / "log", variables):
        post = partial(requests.post, f"http://127.0.0.1:{port}/invocations", timeout=120)
        assert [post(json=body).status_code for body in refused] == [400] * len(refused)
        assert post(data=b'{"inputs": ["a', headers={"Content-Type": "application/json"}).status_code == 400
        assert post(json={"inputs": LINES}).json() == {"predictions": translations}


def test_the_registered_model_is_served(demo, translations, tmp_path):
    check_serving(demo, translations, tmp_path, sys.executable)


@pytest.mark.slow
def test_the_listed_requirements_are_enough_to_serve_it(demo, translations, tmp_path):
    [requirements] = demo.folder.glob("mlruns/**/requirements.txt")
    assert all("==" in line for line in requirements.read_text().split())
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", "-r", requirements], check=True)
    check_serving(demo, translations, tmp_path, str(tmp_path / "venv/bin/python"))


def test_the_version_has_its_card_example_and_lineage(demo):
    version = client_in(demo.folder).get_model_version_by_alias("demo", "champion")
    assert version.run_id == demo.report["run_id"]
    assert (
        version.tags["raymt.data_fingerprint"]
        == json.loads((demo.out / "data/manifest.json").read_bytes())["fingerprint"]
    )
    assert version.tags["raymt.commit"] == "0123abc"
    assert all(part in version.description for part in ("synthetic data", "tok:13a", "400 updates", "d_model=64"))
    assert len(list(demo.folder.glob("mlruns/**/input_example.json"))) == 1


def test_a_browser_finds_everything_in_the_mlflow_ui(demo, tmp_path, page):
    port, run = free_port(), client_in(demo.folder).get_run(demo.report["run_id"]).info
    site = f"http://127.0.0.1:{port}"
    with serving([*RAYMT, "ui", "--port", str(port)], f"{site}/health", demo.folder / "ui.log", environment()):
        dialogs = []
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        page.route(lambda url: url.startswith("http") and not url.startswith(site), lambda route: route.abort())
        expect.set_options(timeout=90_000)
        run_page = f"{site}/#/experiments/{run.experiment_id}/runs/{run.run_id}"

        page.goto(f"{run_page}/model-metrics")
        page.get_by_placeholder("Search metric charts").fill("train_loss")
        expect(page.locator(".js-plotly-plot .scatterlayer path.js-line").first).to_be_visible()

        page.goto(f"{run_page}/artifacts/attention.html")
        picture = page.frame_locator("iframe.mlflow-html-iframe")
        expect(picture.locator("figure")).to_have_count(3 * 2 * 4)
        expect(picture.get_by_text(HOSTILE)).to_be_visible()
        page.goto(f"{run_page}/artifacts/samples/step-00000400.txt")
        page.reload()  # The viewer does not follow a change of address.
        expect(page.get_by_text(HOSTILE).first).to_be_visible()

        page.goto(f"{site}/#/models/demo")
        expect(page.get_by_role("link", name="Version 1")).to_be_visible()
        expect(page.get_by_text("champion").first).to_be_visible()
        assert dialogs == []


def test_running_again_repeats_nothing(demo):
    result = raymt("run", *DEMO, cwd=demo.folder)
    assert "Starting Ray" not in result.stderr and "version 1 @champion" in result.stdout
    client = client_in(demo.folder)
    assert len(client.search_model_versions("name = 'demo'")) == 1
    assert len(curve(client, demo.report["run_id"])) == 400


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.vocab_size=900", "settings have changed"),
        ("model.d_ff=96", "trained with model.d_ff=128, not 96"),
        ("train.augment.typos=0.5", "trained with train.augment="),
        ("train.steps=10", "more than train.steps=10"),
    ],
)
def test_changed_inputs_never_meet_old_checkpoints(demo, override, message):
    before = (demo.out / "model" / "model.safetensors").read_bytes()
    assert message in raymt("run", *DEMO, override, cwd=demo.folder, status=1).stderr
    assert (demo.out / "model" / "model.safetensors").read_bytes() == before


def test_single_stages_and_a_model_that_is_no_better_is_the_challenger(demo, tmp_path):
    copy = shutil.copytree(demo.out, tmp_path / "copy")
    options = [*DEMO, "--out", copy, "average.last=9", "average.choose=false"]
    assert "Only 2 of the last 9" in raymt("average", *options, cwd=demo.folder).stderr
    assert json.loads((copy / "model" / "config.json").read_bytes())["averaged_steps"] == [300, 400]
    # The demo may have chosen this very average, and the same weights are never registered twice.
    tensors = safetensors.torch.load((weights := copy / "model" / "model.safetensors").read_bytes())
    tensors["embedding.weight"][0, 0] += 1e-6
    weights.write_bytes(safetensors.torch.save(tensors))
    client = client_in(demo.folder)
    try:
        raymt("register", *options, "search.beam=1", cwd=demo.folder)
        assert {alias: int(version) for alias, version in client.get_registered_model("demo").aliases.items()} == {
            "champion": 1,
            "challenger": 2,
        }
    finally:
        client.delete_model_version("demo", "2")


@pytest.mark.slow
def test_a_better_model_takes_the_champions_place(demo, tmp_path):
    weights = shutil.copytree(demo.out, tmp_path / "runs" / "demo") / "model" / "model.safetensors"
    good = weights.read_bytes()
    tensors = safetensors.torch.load(good)
    tensors["encoder.0.self_attention.output.weight"].zero_()
    weights.write_bytes(safetensors.torch.save(tensors))
    assert "version 1 @champion" in raymt("register", *DEMO, cwd=tmp_path).stdout
    weights.write_bytes(good)
    assert "version 2 @champion" in raymt("register", *DEMO, cwd=tmp_path).stdout
