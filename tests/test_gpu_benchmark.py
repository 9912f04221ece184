import copy
import json
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
import torch

from benchmarks.batching import fit
from benchmarks.gpu import corpus
from benchmarks.gpu.__main__ import run_part
from benchmarks.gpu.kernels import run_pytest
from benchmarks.gpu.parts import ACCEPTANCE, ROOT
from benchmarks.gpu.tape import capture_on_tape
from benchmarks.gpu.workload import FULL, SMALL, TOY, news_updates, update_config, workload_of
from model.cuda.candidates import EAGER, MASKED, batcher_for, build_updater
from model.transformer import Transformer

needs_triton = pytest.mark.skipif(sys.platform != "linux", reason="needs Triton, which is built for Linux alone")


def accept(out, *arguments, status=0):
    command = [sys.executable, "-m", "benchmarks.gpu", "--small", "--minutes", "60", "--out", out, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr + (out / "log.txt").read_text()
    return json.loads((out / "report.json").read_text()), done.stdout


@pytest.mark.slow
@needs_triton
def test_all_six_parts_pass_at_a_small_size(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "kernels"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/users.db")
    report, printed = accept(tmp_path)
    parts = report["parts"]
    assert report["passed"] and list(parts) == ACCEPTANCE and "Passed at the small size" in printed
    assert all(len(part["checks"]) >= 3 and not any(part["checks"].values()) for part in parts.values())
    assert len(parts["build"]["figures"]["shared memory"]) == 9 and list(tmp_path.glob("kernels/*/*.cubin"))
    assert parts["speed"]["figures"]["base, 400 tokens, eager"]["tokens_a_second"] > 0
    assert parts["run"]["figures"]["validation_seconds"] and parts["run"]["figures"]["checkpoint_seconds"]
    assert parts["translate"]["figures"]["single sentences"]["p99_ms"] > 0
    assert not (tmp_path / "users.db").exists()


@pytest.mark.slow
def test_the_peers_run_at_a_small_size(tmp_path):
    parts = accept(tmp_path, "--only", "peer-search", "peer-base")[0]["parts"]
    assert parts["peer-base"]["figures"]["base, 400 tokens, transformers"]["tokens_a_second"] > 0
    for name in ("raymt", "transformers"):
        assert parts["peer-search"]["figures"][f"beam 4, {name}"]["sentences_a_second"] > 0


def test_a_part_that_runs_out_of_time_fails_the_command_and_does_not_stop_the_next(tmp_path):
    report, printed = accept(tmp_path, "--only", "steps", "speed", "--minutes", "0", status=1)
    assert report["passed"] is False and "FAILED at the small size" in printed
    assert [list(part["checks"].values()) for part in report["parts"].values()] == [["stopped after 0 s"]] * 2


HANGING_PART = """
import json, subprocess, sys, time
sleep = [sys.executable, "-c", "import time; time.sleep(600)"]
children = [subprocess.Popen(sleep, start_new_session=apart).pid for apart in (False, True)]
print(json.dumps(["figure", "children", children]), file=open(sys.argv[1], "a"), flush=True)
time.sleep(600)
"""


def test_a_part_that_hangs_is_ended_with_its_children_and_keeps_what_it_found(tmp_path, monkeypatch):
    findings = []
    monkeypatch.setattr("benchmarks.gpu.__main__.monotonic", lambda: 100 * len(findings))
    with (tmp_path / "log").open("wb") as log:
        run_part([sys.executable, "-c", HANGING_PART], 60, log, findings.append)
    children, ending = findings
    assert ending.value == "stopped after 60 s"
    children = [process for process in psutil.process_iter() if process.pid in children.value]
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 1)[1])


@pytest.mark.parametrize(
    ("body", "failed"),
    [("pass", []), ("assert False", ["test_it", "the tests pass"]), ("pytest.skip()", ["the tests pass"])],
)
def test_the_kernels_part_fails_unless_tests_ran_and_passed(tmp_path, body, failed):
    (file := tmp_path / "test_one.py").write_text(f"import pytest\ndef test_it(): {body}\n")
    assert [name for kind, name, value in run_pytest([file]) if kind == "check" and value] == failed


def test_a_real_corpus_is_cut_to_size(tmp_path):
    (real := tmp_path / "real").write_text("One line.\n" * (SMALL.pairs + 5))
    corpus.write(tmp_path, SMALL, [real, real])
    assert [path.read_text() for path in corpus.files_in(tmp_path)] == ["One line.\n" * SMALL.pairs] * 2


def test_few_shapes_hold_unseen_updates_of_base_with_little_padding():
    shapes, real_share = fit(FULL.models["base"], FULL.lane_tokens, varlen=True, count=50)
    assert shapes <= 8 and real_share >= 0.9


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_fifty_replayed_updates_have_the_eager_losses_as_the_rate_and_token_count_change(optimizer, monkeypatch):
    monkeypatch.setattr("model.cuda.step.capture_for", lambda _: capture_on_tape)
    # Not ReLU: at its kink, rounding can turn a unit's gradient on or off, and Adam then parts the runs by about 2e-4.
    config = replace(TOY, activation="swish", dropout=0.0, encoder_layers=2, decoder_layers=2)
    updates, update = news_updates(50, config, 300, lanes=2), update_config(600, torch.float32)
    update = replace(update, optimizer=replace(update.optimizer, name=optimizer))
    torch.manual_seed(0)
    model, curves = Transformer(config), {EAGER: [], MASKED: []}
    for candidate, losses in curves.items():
        updater = build_updater(candidate, copy.deepcopy(model), update, workload_of(updates, config), 9999)
        for step, pairs in enumerate(updates, 1):
            done = updater.accumulate(batcher_for(updater)(pairs, 9999), step)
            updater.apply(1e-3 * min(step / 10, (10 / step) ** 0.5), done.tokens)
            losses.append(float(done.loss) / done.tokens)
    assert curves[MASKED] == pytest.approx(curves[EAGER], abs=1e-4)


@pytest.mark.slow
@needs_triton
@pytest.mark.parametrize("capability", ["86", "90"])
def test_every_kernel_builds_and_fits_the_shared_memory_of_the_smallest_card(capability, monkeypatch, tmp_path):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-m", "benchmarks.gpu.building", capability]
    shared = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    assert len(shared) == 10 and max(shared.values()) <= 99 * 1024
