"""A run on a loopback S3 server that fails for a while, and whose addresses hold secrets."""

import os
import signal
import threading
import uuid
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from itertools import repeat
from pathlib import Path

import boto3
import pytest
import torch
from quick_runs import UNREGISTERED, contents

from benchmarks.services import MlflowServer
from benchmarks.slow_s3 import BUCKET, forwarding, s3_server
from jobs.process import Interrupted, on_signals
from jobs.recipes.loading import load_recipe
from jobs.registry import registry
from jobs.runs import lock
from jobs.runs.folder import RunFolder, Sibling
from jobs.runs.stage import Stage
from jobs.runs.status import read_status
from jobs.training.checkpoints import Checkpoint, Checkpoints
from jobs.training.progress import Progress
from model.errors import UserError
from pipeline.storage import retrying
from pipeline.storage.addresses import Address, public, without_secrets
from pipeline.storage.folder import Folder, Outage
from pipeline.storage.s3 import PART_BYTES


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def mlflow_server(tmp_path_factory):
    with MlflowServer(tmp_path_factory.mktemp("mlflow")) as server:
        yield server


@pytest.fixture
def s3(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    yield server
    server.recover()
    server.on_write = None


@pytest.fixture
def out(s3):
    return Folder(f"s3://{BUCKET}/{uuid.uuid4().hex}")


@pytest.mark.parametrize("fault", ["503", "refused"])
@pytest.mark.slow
def test_an_outage_in_each_stage_is_waited_out(project, s3, out, monkeypatch, caplog, fault):
    """Each lasts until the policy has had to pause twice."""
    project.run()
    for name in ("train.en", "train.de"):
        (out.parent / "corpora").write(name, Path(name).read_bytes())
    sleep, pauses = retrying.sleep, []

    def pause(seconds):
        pauses.append(seconds)
        if seconds > retrying.FIRST_PAUSE:
            s3.recover()
        sleep(0.01)

    def disturbed(function, *inputs):
        s3.fail(fault)
        function(*inputs)

    monkeypatch.setattr(retrying, "sleep", pause)
    for stage in Stage:
        module, name = import_module(f"jobs.stages.{stage}"), f"{stage}_stage"
        monkeypatch.setattr(module, name, partial(disturbed, getattr(module, name)))
    corpus = f"data.train={{source: s3://{BUCKET}/corpora/train.en, target: s3://{BUCKET}/corpora/train.de}}"
    project.run(corpus, stages=[*UNREGISTERED, "register"], out=out.uri)
    assert out.read("model/model.safetensors") == Path("out/model/model.safetensors").read_bytes()
    assert len(pauses) >= 2 * 5 and f"The storage at {BUCKET} is failing" in caplog.text


def test_an_outage_past_the_patience_says_its_cause(s3, out, monkeypatch):
    monkeypatch.setattr(retrying, "PATIENCE_SECONDS", 0)
    s3.fail("503")
    with pytest.raises(Outage, match=r"status 503.*wait until the storage is back"):
        Folder(out.uri, patient=True).write("a", b"")


@pytest.mark.parametrize("there", [False, True])
def test_of_two_that_read_the_lease_the_slower_writer_loses(out, there):
    if there:
        out.write(".lock", b"expired")
    quick, slow = lock.LeaseFile(out), lock.LeaseFile(out)
    assert quick.read() == slow.read()
    quick.replace("quick")
    slow.replace("slow")
    assert slow.read() == "quick"


def test_a_lease_whose_write_failed_is_not_written_without_its_condition(s3, out, monkeypatch):
    def lose_the_race(_):
        s3.on_write = None
        past_the_proxy = Folder(f"{out.uri}?endpoint_override=127.0.0.1:{s3.behind}&scheme=http&region=us-east-1")
        past_the_proxy.write(".lock", b"process 1 on elsewhere\n")
        s3.fail("503")

    s3.on_write = lose_the_race
    monkeypatch.setattr(retrying, "sleep", lambda _: s3.recover())
    with pytest.raises(UserError, match="process 1 on elsewhere"), lock.exclusive(Folder(out.uri, patient=True)):
        pass


class Careless(BaseHTTPRequestHandler):
    """Has no files, and answers every write with the server's `status`."""

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(self.server.status if self.command == "PUT" else self.server.others)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def careless(s3, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Careless) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [200, 501])
def test_a_server_that_ignores_or_refuses_conditions_gets_no_run(careless, out, status):
    careless.status, careless.others = status, 404
    with pytest.raises(UserError, match="has no conditional writes"), lock.exclusive(out):
        pass


def test_status_says_that_the_storage_refuses_it(careless, out):
    careless.others = 403
    with pytest.raises(UserError, match=r"Cannot read .*403.*Check the credentials"):
        read_status(out)


@pytest.mark.parametrize("size", [10, PART_BYTES + 10], ids=["small", "in parts"])
def test_an_upload_that_fails_half_way_leaves_the_old_file(out, size):
    def blocks():
        yield bytes(size)
        raise ValueError("half way")

    out.write("a", b"old")
    with pytest.raises(ValueError, match="half way"):
        out.write_from("a", blocks)
    assert out.read("a") == b"old"
    assert not boto3.client("s3", region_name="us-east-1").list_multipart_uploads(Bucket=BUCKET).get("Uploads")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_an_endless_upload_and_leaves_the_old_file(out, number):
    def blocks():
        yield b"new"
        os.kill(os.getpid(), number)
        yield from repeat(bytes(2**12))

    out.write("run.json", b"old")
    with pytest.raises(Interrupted), on_signals():
        out.write_from("run.json", blocks)
    assert out.read("run.json") == b"old"


def test_a_checkpoint_of_several_parts_comes_back_from_s3(out):
    weights = {"large": torch.rand(PART_BYTES // 4 + 5), "none": torch.zeros(0), "one": torch.tensor(2.0)}
    Checkpoints(out).save(Checkpoint(Progress(cursors=[], step=1), weights, {}), [])
    torch.testing.assert_close(Checkpoints(out).load(1).weights, weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("address", "shown", "usable"),
    [
        ("s3://KEY:a/b+c@bucket/run", "s3://bucket/run", "s3://KEY:a%2Fb%2Bc@bucket/run"),
        ("https://me:p@s/s?w@host/a.zip::b", "https://host/a.zip::b", "https://me:p%40s%2Fs%3Fw@host/a.zip::b"),
        ("https://me:p%40@host:8/a?to=a@b", "https://host:8/a", "https://me:p%40@host:8/a?to=a@b"),
        ("https://token@host/a?sig=1::b.en", "https://host/a::b.en", "https://token@host/a?sig=1::b.en"),
        ("s3://b/a?scheme=http&secret_key=1", "s3://b/a?scheme=http", "s3://b/a?scheme=http&secret_key=1"),
        *[(same,) * 3 for same in ("http://minio:9000/a@b.tsv", "http://[::1]:80/a@b::c", "/a:b@c?d", "models:/a@b")],
    ],
)
def test_an_address_is_parted_from_its_secrets(address, shown, usable):
    assert (public(address), Address.parse(address).usable) == (shown, usable)
    assert public(usable) == shown


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.mark.slow
def test_a_run_under_way_keeps_its_download_and_a_finished_one_sees_the_change(project, monkeypatch):
    monkeypatch.setenv("RAYMT_CACHE", str(project.folder / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=project.folder)) as web:
        threading.Thread(target=web.serve_forever, args=(0.005,), daemon=True).start()
        corpus = f"data.train={{source: 'http://127.0.0.1:{web.server_port}/train.en', target: train.de}}"
        project.stop_at = 3
        with pytest.raises(SystemExit):
            project.run(corpus)
        project.stop_at = None
        Path("train.en").write_text(Path("train.en").read_text().upper())
        project.run(corpus, stages=["prepare"], out="other")
        assert Path("other/data/tokenizer.model").read_bytes() != Path("out/data/tokenizer.model").read_bytes()
        project.run(corpus, stages=[*UNREGISTERED, "register"])
        with pytest.raises(UserError, match="have changed"):
            project.run(corpus)
        web.shutdown()
    project.run(corpus, stages=["prepare"], out="other")


def test_a_later_variation_is_held_to_its_sweeps_downloads(tmp_path):
    recipe, out = load_recipe("demo"), Folder.at(tmp_path)
    with RunFolder.open(out, recipe, sweep=True) as parent:
        for name, expected in (("first", None), ("later", {"corpus": "1"})):
            with RunFolder.open(out / "variations" / name, recipe, sibling=Sibling(name, parent)) as run:
                assert run.downloads == expected
                run.remember_downloads({"corpus": "1"})


def test_a_planted_secret_is_found_nowhere(project, s3, out, caplog, capfd):
    handler = partial(QuietHandler, directory=project.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as web, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        patch.setenv("RAYMT_CACHE", str(project.folder / "cache"))
        Path("copies.tsv").write_text("The same words.\tThe same words.\nA cat sleeps.\tEine Katze schläft.\n")
        (out / "in").write("copies.tsv", Path("copies.tsv").read_bytes())
        host, place = f"127.0.0.1:{web.server_port}", out.uri.removeprefix("s3://")
        corpora = [
            f"{{source: 'http://me:hush@hush/hush@{host}/train.en', target: 'http://{host}/train.de?sig=hush'}}",
            f"'s3://KEY:hush/hush@{place}/in/copies.tsv'",
            f"'http://me:hush@{host}/copies.tsv?sig=hush'",
        ]
        secret_out = f"s3://KEY:hush/hush@{place}/run"
        project.run(f"data.train=[{', '.join(corpora)}]", stages=[*UNREGISTERED, "register"], out=secret_out)
        errors = []
        for missing in (f"s3://KEY:hush/hush@{place}/none", f"http://me:hush@hush/hush@{host}/none?sig=hush"):
            with pytest.raises(UserError) as raised:
                project.run(f"data.train={missing}", out=f"{secret_out}-2")
            errors.append(str(raised.value))
        web.shutdown()
    found = contents(project.folder) | {name: out.read(name) for name in out.files("run")}
    found["output"] = "".join([caplog.text, *capfd.readouterr(), *errors]).encode()
    assert b"copies.tsv" in found["run/data/manifest.json"] and b"Registered toy" in found["output"]
    assert [name for name, content in found.items() if b"hush" in content] == []
    assert without_secrets("at s3://a:hush/hush@b/c, twice") == "at s3://b/c, twice"


@pytest.mark.parametrize("fault", ["503", "refused"])
def test_registering_waits_out_an_mlflow_outage_and_makes_one_version(project, mlflow_server, monkeypatch, fault):
    """The server goes after the version is made, and before it has its alias."""
    pending = [fault]
    with forwarding(mlflow_server.port) as proxy:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.uri)
        monkeypatch.setattr(registry, "check_in_fresh_process", lambda *_: pending and proxy.fail(pending.pop()))
        monkeypatch.setattr(retrying, "sleep", lambda _: proxy.recover())
        project.run(f"name=toy-{fault}", stages=[*UNREGISTERED, "register"])
        [version] = registry.versions_of(f"toy-{fault}")
        assert not pending and registry.aliases_of(version) == ["champion"]


def test_a_folder_is_moved_file_by_file(out):
    for name in ("a", "b"):
        out.write(f"staged/{name}", name.encode())
    (out / "staged").move_to(out / "kept")
    assert [out.read(name) for name in sorted(out.files("kept"))] == [b"a", b"b"] and not out.files("staged")
