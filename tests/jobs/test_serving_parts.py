"""The parts of a server that need neither Ray nor a model."""

import asyncio
import pickle
import random
import socket
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from benchmarks.services import wait_until
from jobs.ray.files import read_files
from jobs.serving import downloads
from jobs.serving.admission import RequestError
from jobs.serving.batching import Batcher, QueuedEngine, RequestState, Workload
from jobs.serving.detection import detect
from jobs.serving.grouping import RequestGrouper
from jobs.serving.libretranslate import read_request, write_languages
from jobs.serving.messages import NamedFile, TranslationRequest
from jobs.serving.server import bind
from jobs.serving.settings import Listener
from jobs.serving.sizing import choose_size
from model.errors import UserError
from model.search.engine import Constraint, SearchConfig
from model.text.directions import Directions


class Queue:
    """A batcher that is held up until every request has arrived. Its sentences are pairs of a request and a length."""

    def __init__(self):
        self.batcher, self.batches, self.states = Batcher(256), [], []
        self.after_batch = lambda: None

    def run(self, sentences):
        self.batches.append(sentences)
        self.after_batch()
        if ("bad", 16) in sentences:
            raise ValueError
        return [("done", *each) for each in sentences]

    def serve(self, requests, kind=lambda _: 0, served=None):
        go = threading.Event()
        self.batcher.between_batches(go.wait)
        self.states = [RequestState((served or {}).get(name, 0)) for name in requests]
        with ThreadPoolExecutor(len(requests)) as pool:
            works = [
                Workload(kind(name), [(name, n) for n in tokens], tokens, self.run) for name, tokens in requests.items()
            ]
            futures = [pool.submit(self.batcher.run, *each) for each in zip(self.states, works, strict=True)]
            wait_until(lambda: len(self.batcher._jobs) == len(requests), pause=0.001)
            go.set()
        return dict(zip(requests, futures, strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_each_request_gets_its_own_results_from_bounded_batches_of_one_kind(seed):
    rng, queue = random.Random(seed), Queue()
    requests = {name: [rng.randint(16, 300) for _ in range(rng.randint(1, 12))] for name in range(8)}
    for name, future in queue.serve(requests, kind=lambda name: name % 2).items():
        assert future.result() == [("done", name, tokens) for tokens in requests[name]]
    assert all(len({name % 2 for name, _ in batch}) == 1 for batch in queue.batches)
    assert all(len(batch) == 1 or sum(tokens for _, tokens in batch) <= 256 for batch in queue.batches)


def test_small_requests_share_the_first_batch_and_long_sentences_stay_out_of_it():
    queue = Queue()
    queue.serve({"large": [200] * 50, "a": [16], "b": [20]})
    assert sorted(queue.batches[0]) == [("a", 16), ("b", 20)]


def test_a_cancelled_request_gets_no_further_batch():
    queue = Queue()
    queue.after_batch = lambda: setattr(queue.states[0], "cancelled", True)
    with pytest.raises(CancelledError):
        queue.serve({"gone": [200] * 50})["gone"].result()
    assert len(queue.batches) == 1


def test_a_failed_batch_fails_only_its_requests():
    futures = Queue().serve({"bad": [16], "later": [200] * 3})
    assert isinstance(futures["bad"].exception(), ValueError) and len(futures["later"].result()) == 3


def test_a_groups_long_sentence_needs_no_batch_of_its_own():
    queue = Queue()
    queue.serve({"group": [16, 20, 90]})
    assert len(queue.batches) == 1


def test_each_source_keeps_its_constraints_in_the_queue():
    def search_constrained(sources, keys, constraints, config, batch_tokens):
        return list(zip(sources, keys, constraints, strict=True))

    engine = SimpleNamespace(max_length=99, batch_tokens=99, search_constrained=search_constrained)
    asked = [[1] * 40, [2], [3] * 20], [(1,), (2,), (3,)], [[Constraint(((7,),))], [], [Constraint(((8,),))]]
    found = QueuedEngine(engine, Batcher(50), RequestState()).search_constrained(*asked, SearchConfig(), 99)
    assert found == list(zip(*asked, strict=True))


class Groups:
    """A grouper whose replicas answer with the model's name and the text, and fail on the text "bad"."""

    def __init__(self, replicas):
        self.grouper, self.sent = RequestGrouper(self.send, replicas), []

    async def send(self, model, group):
        texts = [request.texts[0] for request in group]
        self.sent.append(texts)
        await asyncio.sleep(0)
        if "bad" in texts:
            raise ValueError
        return [[(model, text)] for text in texts]

    def ask(self, text, model="old"):
        return asyncio.ensure_future(self.grouper.translate(model, TranslationRequest((text,), "en", "de")))


@pytest.mark.parametrize("replicas", [1, 2, 4])
def test_steady_clients_settle_into_one_group_for_each_replica(replicas):
    groups = Groups(replicas)

    async def client(name):
        while len(groups.sent) < 40:
            assert await groups.ask(name) == [("old", name)]

    async def clients():
        await asyncio.gather(*(client(str(number)) for number in range(32)))

    asyncio.run(clients())
    assert {len(group) for group in groups.sent[25:35]} == {32 // replicas}


def test_a_request_in_a_group_keeps_its_model_and_owes_nothing_to_the_others():
    groups, long, many = Groups(1), "word " * 100, "No! " * 9

    async def clients():
        asked = [groups.ask(text) for text in ("first", "a", "bad", "gone", long, many, "b")] + [groups.ask("c", "new")]
        await asyncio.sleep(0)
        asked[3].cancel()
        return await asyncio.gather(*asked, return_exceptions=True)

    _, a, bad, _, _, _, b, c = asyncio.run(clients())
    assert a + b + c == [("old", "a"), ("old", "b"), ("new", "c")] and isinstance(bad, ValueError)
    assert all(group in groups.sent for group in (["first"], ["a", "bad", "b"], [long], [many]))


def test_kept_files_are_bounded_and_only_fetched_or_old_ones_give_way(monkeypatch):
    file = NamedFile("a.txt", bytes(1000))
    monkeypatch.setattr(downloads, "KEPT_BYTES", 2 * (1000 + downloads.ENTRY_BYTES))
    monkeypatch.setattr(downloads, "KEPT_SECONDS", 0)

    async def clients():
        kept = downloads.Downloads(0)
        first, second = kept.keep(file), kept.keep(file)
        kept.response(first, fetches=False)
        with pytest.raises(RequestError, match="wait to be downloaded"):
            kept.keep(file)
        kept.response(second, fetches=True)
        kept.keep(file)
        assert kept.response(first, fetches=False).body == file.content
        with pytest.raises(RequestError, match="no such file"):
            kept.response(second, fetches=True)
        await asyncio.sleep(0.01)
        with pytest.raises(RequestError, match="no such file"):
            kept.response(first, fetches=True)
        assert kept.keep(file) != kept.keep(file)

    asyncio.run(clients())


def test_replicas_suit_what_is_free():
    assert choose_size(None, gpus=8, cpus=96, alone=False) == (8, True, 0)
    assert choose_size(None, gpus=0, cpus=16, alone=True) == (4, False, 4)
    assert choose_size(3, gpus=0, cpus=16, alone=False) == (3, False, 1)
    for wanted, gpus, cpus in ((3, 2, 8), (3, 0, 2), (None, 0, 0)):
        with pytest.raises(UserError, match="are free"):
            choose_size(wanted, gpus, cpus, alone=False)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0"])
def test_beyond_loopback_it_wants_a_key(host):
    """`bind` never listens, whatever becomes of this check."""
    for key in (None, ""):
        with pytest.raises(UserError, match="RAYMT_API_KEY"):
            bind(Listener(host, 0, key))


def test_loopback_needs_no_key_and_a_port_in_use_is_named():
    with bind(Listener("127.0.0.2", 0)) as bound:
        assert bound.getsockname()[0] == "127.0.0.2"
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="is in use"):
        bind(Listener("localhost", taken.getsockname()[1]))


def test_clients_get_and_may_send_the_usual_codes():
    directions = Directions((("eng", "zho_Hant"), ("src", "zho_Hant")))
    assert write_languages(directions) == [
        {"code": "en", "name": "English", "targets": ["zh-Hant", "zh-HK", "zh-TW"]},
        {"code": "src", "name": "src", "targets": ["zh-Hant", "zh-HK", "zh-TW"]},
        {"code": "zh-Hant", "name": "Chinese (Traditional)", "targets": []},
        {"code": "zh-HK", "name": "Chinese (Hong Kong SAR China)", "targets": []},
        {"code": "zh-TW", "name": "Chinese (Taiwan)", "targets": []},
    ]
    request = read_request({"q": "a", "source": "en", "target": "zh-Hant"}, directions, 10)
    assert (request.source, request.target) == ("eng", "zho_Hant")


@pytest.mark.parametrize(
    ("languages", "codes"),
    [
        (["en-US"], {"en-US": "en-US", "en": "en-US"}),
        (["eng_Latn"], {"en": "eng_Latn"}),
        (["nb"], {"nb": "nb", "no": "nb"}),
        (["no", "nno_Latn"], {"no": "no", "nb": "no", "nn": "nno_Latn"}),
        (["tgl_Latn"], {"fil": "tgl_Latn", "tl": "tgl_Latn"}),
        (["pt-BR", "pt-PT"], {"pt-BR": "pt-BR", "pt-PT": "pt-PT", "pt": "pt-BR"}),
        (["zh"], {"zh": "zh", "zh-CN": "zh", "zh-Hans": "zh"}),
        (["hi-Latn"], {"hi-Latn": "hi-Latn"}),
    ],
)
def test_a_client_that_matches_codes_exactly_finds_its_own_and_can_send_them(languages, codes):
    into, out_of = (Directions(tuple(("de", each)[::order] for each in languages)) for order in (1, -1))
    assert set(write_languages(into)[0]["targets"]) == set(codes)
    assert {each["code"] for each in write_languages(out_of) if each["targets"] == ["de"]} == set(codes)
    for code, language in codes.items():
        assert read_request({"q": "a", "source": "de", "target": code}, into, 9).target == language
        assert read_request({"q": "a", "source": code, "target": "de"}, out_of, 9).source == language


def test_libretranslates_own_codes_are_taken():
    directions = Directions.between(["pt-PT", "pt-BR", "zho_Hans", "zho_Hant"])
    request = read_request({"q": "a", "source": "zt", "target": "pb"}, directions, 9)
    assert (request.source, request.target) == ("zho_Hant", "pt-BR")


def test_a_language_that_the_identifier_lacks_gets_what_the_others_leave():
    assert detect("The weather is fine, and we are going to the woods.", ["src", "eng"])[0].language == "eng"
    assert detect("Сегодня хорошая погода, и мы идём в лес.", ["eng", "src"])[0].language == "src"


@pytest.mark.parametrize(
    ("text", "languages", "instead"),
    [
        ("Mi hermana trabaja en un hospital.", ["en", "de"], "es"),
        ("ありがとう", ["en", "de"], "ja"),
        ("OK", ["en", "de"], None),
        ("12:30 {name} %s", ["en"], None),
        ("佢哋今日唔得閒，聽日先嚟。", ["zh"], None),
        ("aaj mausam bahut achchha hai aur ham bazaar ja rahe hain", ["hi-Latn"], None),
    ],
)
def test_only_a_text_that_is_surely_in_no_language_of_the_models_is_called_so(text, languages, instead):
    detections = detect(text, languages)
    assert detections[0].instead == instead
    assert (sum(each.confidence for each in detections) < 50) == bool(instead)


def test_a_small_requests_second_pass_goes_before_a_new_large_request():
    queue = Queue()
    queue.serve({"large": [200] * 5, "small": [16]}, served={"small": 16})
    assert queue.batches[0] == [("small", 16)]


def test_a_models_files_travel_outside_the_message_whose_size_ray_limits(tmp_path):
    content, buffers = random.randbytes(100_000), []
    (tmp_path / "weights").write_bytes(content)
    message = pickle.dumps(read_files([tmp_path / "weights"]), protocol=5, buffer_callback=buffers.append)
    (tmp_path / "copy").write_bytes(pickle.loads(message, buffers=buffers)["weights"])
    assert len(message) < 1000 and (tmp_path / "copy").read_bytes() == content
