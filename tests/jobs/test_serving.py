"""`raymt serve` and `mlflow models serve` as their clients see them, on a toy model of two directions."""

import gzip
import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import requests
from commands import RAYMT, environment, raymt
from libretranslatepy import LibreTranslateAPI
from prometheus_client.parser import text_string_to_metric_families
from small_corpora import grammar_pairs, prepared
from toy_training import final_weights, toy_train_config, train_alone

from benchmarks.http_load import NAME, RaymtApi, register_copies, under_load
from benchmarks.services import RayCluster, free_port, kill_tree, serving, start, wait_until
from jobs.api.translating import translate_file
from jobs.registry import promotion, registry
from model import Translator
from model.errors import UserError
from model.folder import folder_files
from model.translate.requests import Request

PAIRS = grammar_pairs(540)
ENGLISH, GERMAN = map(list, zip(*PAIRS[500:], strict=True))
KEY, ALIAS = "s3cr3t-ü", f"models:/{NAME}@champion"
EN_DE = {"source": "en", "target": "de", "api_key": KEY}
FRENCH = "Ma voisine achète du pain et des pommes tous les matins."
LARGEST = "a\n" * 50_000  # Many minutes of work.


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Version 1 is the champion, version 2 translates worse, and version 3 is damaged."""
    root = tmp_path_factory.mktemp("served")
    data = prepared(root, [*PAIRS[:500], *(pair[::-1] for pair in PAIRS[:500])], vocab_size=1200)
    config = toy_train_config(root / "run", data, steps=200, every=200, lanes=1, tokens=600)
    train_alone(config, data)
    description = {"languages": ["en", "de"], "directions": [["en", "de"], ["de", "en"]]}
    weights = final_weights(config)
    worse = weights | {key: 0.3 * value for key, value in weights.items() if key.startswith("encoder.0.self_attention")}
    for name, tensors in (("good", weights), ("worse", worse)):
        (root / name).mkdir()
        for file, content in folder_files(config.model, tensors, data.tokenizer(), description).items():
            (root / name / file).write_bytes(content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{root}/mlflow.db")
        register_copies([root / "good", root / "worse", root / "good"], root)
        [damaged] = (root / "artifacts").rglob(
            f"{registry.open_client().get_model_version(NAME, '3').source[8:]}/**/*.safetensors"
        )
        damaged.write_bytes(damaged.read_bytes()[:-4096] + bytes(4096))
        yield SimpleNamespace(root=root, good=Translator.load(root / "good"), worse=Translator.load(root / "worse"))


@contextmanager
def raymt_serve(model, folder, *options, **variables):
    port, log = free_port(), folder / "serve.log"
    process = start([*RAYMT, "serve", str(model), "--port", str(port), *options], log, environment(**variables))
    try:
        wait_until(lambda: process.poll() is not None or "Ctrl-C stops it" in log.read_text(), pause=0.2)
        assert process.poll() is None, log.read_text()
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}", port=port, process=process, log=log)
    finally:
        kill_tree(process)


@pytest.fixture(scope="module")
def server(store):
    (temporary := store.root / "tmp").mkdir()
    options = "--replicas", "1", "--max-requests", "16", "--api-key", KEY
    with raymt_serve(ALIAS, store.root, *options, TMPDIR=str(temporary)) as running:
        running.health = lambda: requests.get(f"{running.url}/health", params={"api_key": KEY}, timeout=60)
        running.post = lambda **body: requests.post(f"{running.url}/translate", json=EN_DE | body, timeout=120)
        running.upload = lambda name, content, **fields: requests.post(
            f"{running.url}/translate_file", EN_DE | fields, files={"file": (name, content)}, timeout=120
        )
        yield running


def metric(server, name, **labels):
    text = requests.get(f"{server.url}/metrics", params={"api_key": KEY}, timeout=60).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def test_the_libretranslate_client_works(server, store):
    client = LibreTranslateAPI(server.url, KEY)
    expected = store.good.translate(ENGLISH, to="de")
    assert len(set(expected)) > 20  # A model that says one thing would prove nothing.
    assert [client.translate(line, "en", "de") for line in ENGLISH[:3]] == expected[:3]
    assert client.translate(GERMAN[0], "auto", "en") == store.good.translate(GERMAN[:1], to="en")[0]
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": ["en"]},
    ]
    assert [client.detect(" ".join(lines[:3]))[0]["language"] for lines in (ENGLISH, GERMAN)] == ["en", "de"]


def test_the_api_key_is_wanted(server):
    for key in (None, "wrong", KEY[:-1]):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            LibreTranslateAPI(server.url, key).translate("A dog.", "en", "de")
    assert requests.post(f"{server.url}/detect", data={"q": "A dog."}).status_code == 403
    assert server.upload("a.txt", b"A dog.", api_key="wrong").status_code == 403
    assert requests.get(f"{server.url}/metrics").status_code == 403
    assert requests.get(f"{server.url}/health").json() == {"status": "ok"}
    assert KEY not in server.log.read_text()
    for process in (server.process, *server.process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            assert KEY not in " ".join(process.cmdline())


def test_lists_lines_forms_and_alternatives(server, store):
    first, second = store.good.translate(ENGLISH[:2], to="de")
    answer = server.post(q=[f"{ENGLISH[0]}\n\n{ENGLISH[1]}", ""]).json()
    assert answer["translatedText"] == [f"{first}\n\n{second}", ""]
    fields = {name: (None, value) for name, value in (EN_DE | {"q": ENGLISH[0], "source": "en-GB"}).items()}
    assert requests.post(f"{server.url}/translate", files=fields).json()["translatedText"] == first
    answer = server.post(q=ENGLISH[0], alternatives=2, format="text", secret="A1B2C3D", glossary=None).json()
    assert len({answer["translatedText"], *answer["alternatives"]}) == 3


def test_auto_finds_each_texts_language(server):
    german = "Heute ist das Wetter sehr schön, und wir gehen mit den Kindern in den Wald."
    answer = server.post(q=[ENGLISH[0], german], source="auto").json()
    assert [each["language"] for each in answer["detectedLanguage"]] == ["en", "de"]
    assert answer["translatedText"][1] == german and answer["notices"] == [[], ["the text is in de already"]]


def test_html_keeps_its_markup(server, store):
    page = f'<p class="a">{ENGLISH[0]}</p><script>let a = "dog" < 1;</script><p><b>{ENGLISH[1]}</b></p>'
    first, second = store.good.translate(ENGLISH[:2], to="de")
    expected = page.replace(ENGLISH[0], first).replace(ENGLISH[1], second)
    assert server.post(q=page, format="html").json()["translatedText"] == expected


def test_the_confidence_is_the_translators_and_a_pages_is_its_least_sure_segments(server, store):
    expected = [each.confidence for each in store.good.translate_requests(Request(line, to="de") for line in ENGLISH)]
    assert server.post(q=ENGLISH).json()["confidence"] == pytest.approx(expected, abs=0.002)
    page = "".join(f"<p>{line}</p>" for line in ENGLISH[:5])
    assert server.post(q=page, format="html").json()["confidence"] == pytest.approx(min(expected[:5]), abs=0.002)


def test_a_language_that_the_model_lacks_gets_a_notice_and_no_confidence(server):
    texts = [FRENCH, "今天天气很好。", ENGLISH[0]]
    auto, named = (server.post(q=texts, source=source).json() for source in ("auto", "en"))
    assert auto["translatedText"][:2] == texts[:2] and auto["translatedText"][2] == named["translatedText"][2]
    assert [each["confidence"] < 5 for each in auto["detectedLanguage"]] == [True, True, False]
    for answer in (auto, named):
        assert "in French, not English" in answer["notices"][0][0] and "Chinese" in answer["notices"][1][0]
        assert max(answer["confidence"][:2]) < 0.05 and not answer["notices"][2]
    [detected] = requests.post(f"{server.url}/detect", {"q": FRENCH, "api_key": KEY}).json()
    assert detected["confidence"] < 5 and "French" in detected["notices"][0]
    assert "in French" in server.upload("a.txt", FRENCH.encode()).json()["notices"][0]


FILES = {
    "lines.txt": "{0}\r\n\r\n{1}",
    "page.html": '<!doctype html><meta charset="utf-8"><p>{0}</p><script>alert(1)</script><p><b>{1}</b></p>',
    "messages.po": 'msgid "{0}"\nmsgstr ""\n\nmsgid "{1}"\nmsgstr ""\n',
    "guide.md": "# {0}\n\n```sh\nls dogs\n```\n\n- {1}\n",
    "en.json": '{{"dog": "{0}", "count": 2, "more": ["{1}"]}}',
    "film.srt": "1\n00:00:01,000 --> 00:00:03,000\n{0}\n\n2\n00:00:09,000 --> 00:00:12,000\n{1}\n",
    "film.vtt": "WEBVTT\n\n00:01.000 --> 00:03.000\n{0}\n\n00:09.000 --> 00:12.000\n{1}\n",
    "units.xlf": '<xliff version="1.2"><file source-language="en"><body><trans-unit id="1"><source>{0}</source>'
    "</trans-unit></body></file></xliff>",
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_comes_back_as_the_command_writes_it_and_never_as_a_page(server, store, tmp_path, name):
    content, suffix = FILES[name].format(*ENGLISH).encode(), Path(name).suffix
    (tmp_path / name).write_bytes(content)
    translate_file(store.good, tmp_path / name, tmp_path / "expected", to="de")
    answer = server.upload(name, content, source="auto").json()
    assert answer["detectedLanguage"]["language"] == "en" and 0 <= answer["confidence"] <= 1
    url = answer["translatedFileUrl"]
    assert re.fullmatch(rf"{server.url}/download_file/[0-9a-f]{{32}}\.\w+_de\{suffix}", url)
    download = requests.get(url)
    assert download.content == (tmp_path / "expected").read_bytes() != content
    assert download.headers["Content-Type"] == "application/octet-stream"
    assert download.headers["Content-Disposition"].startswith("attachment;")
    assert requests.get(re.sub("[0-9a-f]{32}", "0" * 32, url)).status_code == 404
    assert suffix in requests.get(f"{server.url}/frontend/settings").json()["supportedFilesFormat"]


def test_a_files_name_stays_text_and_its_warnings_go_to_the_client(server):
    content = f"{ENGLISH[0]} A caf\xe9.".encode("cp1252")
    answer = server.upload("../up/größe; a=<b>\u202e%0A.txt", content).json()
    header = requests.get(answer["translatedFileUrl"]).headers["Content-Disposition"]
    assert header.endswith("filename*=UTF-8''gr%C3%B6%C3%9Fe%3B%20a%3D_b__%250A_de.txt") and header.count(";") == 2
    assert "is not UTF-8" in answer["notices"][0] and "is not UTF-8" not in server.log.read_text()


@pytest.mark.parametrize(
    ("name", "content", "fields", "status", "message"),
    [
        (None, b"A dog.", {}, 400, "has no file"),
        ("a.txt", b"A dog.", {"q": "a"}, 400, "no parameter 'q'"),
        ("a.txt", b"A dog.", {"format": "pdf"}, 400, "no format=pdf"),
        ("a.xlf", b"<xliff", {}, 400, "a.xlf, line 1"),
        ("a.yaml", b"dog: A dog.", {}, 400, "format=text"),
        ("a.txt", b'{\n  "dog": "A dog."\n}', {}, 400, "JSON"),
        ("a.txt", gzip.compress(b"A dog."), {}, 400, "compressed"),
        ("a.txt", FRENCH.encode(), {"source": "auto"}, 400, "in French"),
        ("a.txt", b"A dog. " * 15_000, {}, 413, "at most 100,000"),
        ("a.html", b" " * 1_000_001, {}, 413, "1,000,000 bytes"),
        ("a.html", b" " * 5_000_000, {}, 413, "1,000,000 bytes"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_bad_file_is_told_why(server, name, content, fields, status, message):
    answer = server.upload(name, content, **fields)
    assert answer.status_code == status and message in answer.json()["error"]


def test_notices_come_with_the_answer(server, store):
    [notice, *_] = server.post(q="dog " * (store.good.engine.max_length + 1)).json()["notices"]
    assert "translated in parts" in notice


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 400, "no q"),
        ({"q": [["a", "b"]]}, 400, "list of strings"),
        ({"q": 5}, 400, "must be a string"),
        ({"q": "\ud83d"}, 400, "surrogate"),
        ({"q": "a", "target": "fr"}, 400, "from en to de, de to en"),
        ({"q": "a", "target": "en"}, 400, "does not translate from en to en"),
        ({"q": "a", "source": "auto", "target": None}, 400, "no target"),
        ({"q": "a", "source": ["en"]}, 400, "one short string"),
        ({"q": "a", "format": "pdf"}, 400, "text or html"),
        ({"q": "a", "alternatives": -1}, 400, "0 or more"),
        ({"q": "a", "glossary": {"a": "b"}}, 400, "with --glossary"),
        ({"q": "a", "fromat": "html"}, 400, "no parameter 'fromat'"),
        ({"q": "a", "\ud83d": False}, 400, "no parameter"),
        ({"q": "a" * 100_001}, 413, "100,000 characters"),
        ({"q": [""] * 1001}, 413, "1,000 texts"),
        ({"q": "a" * 20_000_000}, 413, "100,000 characters"),
        (b'{"q": "a', 400, "neither valid JSON"),
        (b'{"q": ' + b"[" * 100_000, 400, "neither valid JSON"),
        (b"q=%E4", 400, "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(server, body, status, message):
    answer = requests.post(f"{server.url}/translate", body) if isinstance(body, bytes) else server.post(**body)
    assert answer.status_code == status and message in answer.json()["error"]


def test_requests_are_batched_and_the_alias_is_followed_without_failing_one(server, store):
    expected = {
        f"models:/{NAME}/{number}": dict(zip(ENGLISH, model.translate(ENGLISH, to="de"), strict=True))
        for number, model in ((1, store.good), (2, store.worse))
    }
    assert len({tuple(each.values()) for each in expected.values()}) == 2
    before = [metric(server, f"raymt_batch_sentences_{part}") for part in ("sum", "count")]
    with under_load(RaymtApi(server.port, EN_DE), ENGLISH, 8) as answers:

        def wait_for(number):
            wait_until(lambda: {each.model for each in answers[-16:]} == {f"models:/{NAME}/{number}"})

        wait_for(1)
        promotion.promote(NAME, 2)
        wait_for(2)
        with pytest.raises(UserError, match="is damaged"):
            promotion.promote(NAME, 3)
        registry.open_client().set_registered_model_alias(NAME, "champion", "3")
        wait_until(lambda: "is damaged" in server.log.read_text())
        assert metric(server, "raymt_following") == 0 and answers[-1].model.endswith("/2")
        for _ in range(2):
            promotion.rollback(NAME)
        wait_for(1)
    assert all(each.status == 200 and each.translation == expected[each.model][each.text] for each in answers)
    sentences, batches = (metric(server, f"raymt_batch_sentences_{part}") for part in ("sum", "count"))
    assert sentences - before[0] > batches - before[1]
    assert metric(server, "raymt_model_info", model=f"models:/{NAME}/1") == metric(server, "raymt_following") == 1


def test_a_deleted_model_is_reported_and_another_version_1_is_not_taken_for_it(server, store):
    client = registry.open_client()
    good, worse = (client.get_model_version(NAME, number).source for number in "12")
    for source, model in ((worse, store.worse), (good, store.good)):
        client.delete_registered_model(NAME)
        wait_until(lambda: "it was deleted" in str(server.health().json()["problem"]))
        assert server.post(q=ENGLISH[0]).ok
        client.create_registered_model(NAME)
        client.set_registered_model_alias(NAME, "champion", client.create_model_version(NAME, source).version)
        wait_until(lambda: server.health().json()["problem"] is None)
        answer = server.post(q=ENGLISH)
        assert answer.headers["X-Raymt-Model"] == f"models:/{NAME}/1"
        assert answer.json()["translatedText"] == model.translate(ENGLISH, to="de")


def test_a_full_queue_answers_429_and_the_work_of_clients_that_left_is_dropped(server):
    body = json.dumps(EN_DE | {"q": LARGEST}).encode()
    head = f"POST /translate HTTP/1.1\r\nHost: here\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    with ExitStack() as connections:
        for _ in range(2):
            connections.enter_context(socket.create_connection(("127.0.0.1", server.port))).sendall(head + body)
        wait_until(lambda: metric(server, "raymt_queued_requests") == 2)
        refused = server.post(q=LARGEST)
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        assert server.upload("large.txt", LARGEST.encode()).status_code == 429
        assert server.post(q=ENGLISH[0]).ok and metric(server, "raymt_queued_requests") == 2
    wait_until(lambda: metric(server, "raymt_requests_total", status="499") == 2)

    def sentences_run_with_one_request():
        before = metric(server, "raymt_batch_sentences_sum")
        assert server.post(q=ENGLISH[0]).ok
        return metric(server, "raymt_batch_sentences_sum") - before

    assert any(sentences_run_with_one_request() == 1 for _ in range(20))


@pytest.mark.slow
def test_a_request_outlives_its_replica_and_health_keeps_up_while_mlflow_hangs(server, store):
    [replica] = (each for each in server.process.children(True) if "ServeReplica" in "".join(each.cmdline()))
    with closing(sqlite3.connect(store.root / "mlflow.db")) as database:
        database.execute("BEGIN EXCLUSIVE")
        wait_until(lambda: server.health().json()["problem"] == "MLflow does not answer.", pause=0.2)
        with under_load(RaymtApi(server.port, EN_DE), ENGLISH, 4) as answers:
            wait_until(lambda: len(answers) > 8)
            replica.kill()
            heard = len(answers)
            wait_until(lambda: server.health().status_code == 503)
            wait_until(lambda: len(answers) > heard + 16 and server.health().ok, pause=0.2)
    assert {each.status for each in answers} == {200}
    wait_until(lambda: server.health().json()["problem"] is None)


def test_it_stays_on_loopback_and_answers_what_it_took_before_it_stops(server, store):
    """The last test of this server."""
    processes = [server.process, *server.process.children(recursive=True)]
    listening = {each.laddr.ip for p in processes for each in p.net_connections() if each.status == "LISTEN"}
    assert listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(server.post, q=ENGLISH * 10)
        wait_until(lambda: pending.done() or metric(server, "raymt_queued_requests"))
        server.process.terminate()
        assert len(pending.result().json()["translatedText"]) == 400
    assert server.process.wait(120) == 143 and "Traceback" not in server.log.read_text()
    wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in processes), 60)
    assert list((store.root / "tmp").iterdir()) == []


@pytest.mark.slow
def test_on_a_cluster_it_takes_the_gpu_and_gives_it_back(store, tmp_path):
    """The GPU is only a name that Ray hands out."""
    free_gpus = "import ray; ray.init(); print(ray.available_resources().get('GPU', 0))"
    with RayCluster(tmp_path / "cluster", gpus=1) as cluster:
        with raymt_serve(store.root / "good", tmp_path, **cluster.environment) as server:
            assert "Starting 1 GPU replica." in server.log.read_text()
            translation = LibreTranslateAPI(server.url).translate(ENGLISH[0], "en", "de")
            assert [translation] == store.good.translate(ENGLISH[:1], to="de")
            server.process.terminate()
            assert server.process.wait(120) == 143
        printed = subprocess.check_output([sys.executable, "-c", free_gpus], env=environment(**cluster.environment))
        assert printed.split()[-1] == b"1.0"


def test_a_missing_extra_gives_the_install_command(store, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['prometheus_client'] = None")
    path = f"{tmp_path}{os.pathsep}{environment()['PYTHONPATH']}"
    result = raymt("serve", store.root / "good", "--port", "0", cwd=tmp_path, status=1, PYTHONPATH=path)
    assert "pip install '.[serve]'" in result.stderr


def test_mlflows_server_keeps_newlines_and_refuses_what_is_over_the_limits(store):
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", f"models:/{NAME}/1", "--env-manager", "local"]
    variables = environment(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    def post(inputs, **params):
        body = {"inputs": inputs, "params": {"target": "de", **params}}
        return requests.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=120)

    with serving([*command, "-p", str(port)], f"http://127.0.0.1:{port}/ping", store.root / "mlflow.log", variables):
        first, second = store.good.translate(ENGLISH[:2], to="de")
        assert post(["\n".join(ENGLISH[:2])]).json() == {"predictions": [f"{first}\n{second}"]}
        assert post([[ENGLISH[0]]], protect=False).json() == {"predictions": [first]}
        for answer, message in (
            (post(["a"] * 5001), "at most 5,000 lines"),
            (post(["a"], beam=17), "from 1 to 16"),
            (post([ENGLISH[:2], ENGLISH[:2]]), "a flat list"),
        ):
            assert answer.status_code == 400 and message in answer.text


STICKY_ERROR = """
import asyncio, json, os, sys
from pathlib import Path
from benchmarks.services import wait_until
from jobs.ray.session import ray_session

with ray_session(Path("ray.log"), 1):
    import ray
    from jobs.serving import deployment, messages, replica, settings, sources

    class OnAGpu(replica.Replica):
        def __init__(self, *arguments):
            import model.hardware

            super().__init__(*arguments)
            translate_group, spoilt = replica.translate_group, []

            def check_device(_device=None):
                if spoilt:
                    raise RuntimeError("CUDA error: an illegal memory access was encountered")

            def translate(translator, group, decoder):
                [request] = group
                if request.texts == ("Sticky.",):
                    spoilt.append(True)
                check_device()
                if request.texts == ("Passing.",):
                    raise RuntimeError("CUDA out of memory")
                return translate_group(translator, group, decoder)

            replica.translate_group, model.hardware.check_device = translate, check_device

        async def translate(self, *arguments):
            return (await super().translate(*arguments))._replace(outcome=os.getpid())

    deployment.Replica = OnAGpu
    with deployment.deployed("sticky", 1, settings.Decoder(), 4) as replicas:
        stored = replica.StoredModel(ray.put(sources.read_model(sources.resolve(sys.argv[1])).files))

        def process_that_translates(text):
            try:
                return asyncio.run(replicas.translate(stored, [messages.TranslationRequest((text,), "en", "de")]))
            except RuntimeError:
                return None

        seen = [process_that_translates(text) for text in ("A dog.", "Passing.", "A dog.", "Sticky.", "A dog.")]
        wait_until(lambda: process_that_translates("A dog."), pause=0.5)
        seen.append(process_that_translates("A dog."))
print(json.dumps(seen))
"""


@pytest.mark.slow
def test_a_sticky_cuda_error_costs_a_replica_and_another_error_only_its_request(store, tmp_path):
    command = [sys.executable, "-c", STICKY_ERROR, store.root / "good"]
    seen = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment(), timeout=600))
    first, last = seen[0], seen[-1]
    assert seen == [first, None, first, None, None, last] and first and last and first != last
