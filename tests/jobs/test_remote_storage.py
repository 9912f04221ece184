"""A run on a loopback S3 server that fails for a while, and whose addresses hold secrets."""

import threading
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path

import pytest
from quick_runs import UNREGISTERED, contents

from benchmarks.services import MlflowServer
from benchmarks.slow_s3 import BUCKET, forwarding, s3_server
from jobs.registry import registry
from jobs.runs import lock
from jobs.runs.stage import Stage
from model.errors import UserError
from pipeline.storage import retrying
from pipeline.storage.addresses import Address, public, without_secrets
from pipeline.storage.conditional import ConditionalFile
from pipeline.storage.folder import Folder, Outage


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
    monkeypatch.setattr(lock, "SETTLE_SECONDS", 0)
    yield server
    server.recover()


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
    with pytest.raises(Outage, match=r"SERVICE_UNAVAILABLE.*wait until the storage is back"):
        Folder(out.uri, patient=True).write("a", b"")


@pytest.mark.parametrize("there", [False, True])
def test_of_two_that_read_the_lease_the_slower_writer_loses(out, there):
    if there:
        out.write(".lock", b"expired")
    quick, slow = ConditionalFile(out, ".lock"), ConditionalFile(out, ".lock")
    assert quick.read() == slow.read()
    quick.replace("quick")
    slow.replace("slow")
    assert slow.read() == "quick"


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
