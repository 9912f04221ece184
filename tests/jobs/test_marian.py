"""Reading Marian models, from a folder and from a hub on loopback."""

import hashlib
import json
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import safetensors.torch
import torch
from commands import raymt
from marian_models import PAIRS, write_marian
from torch.testing import assert_close

from jobs.interop.models import load_engine, load_translator, open_model
from jobs.interop.to_transformers import export_transformers
from jobs.recipes.model_names import anchored_model
from model.batch import make_batch
from model.errors import UserError
from model.text.segmenting import split_sentences

SOURCES, TARGETS = map(list, zip(*PAIRS[:20], strict=True))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_marian(tmp_path_factory.mktemp("marian") / "opus", codes=[">>deu<<"])


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


@torch.no_grad()
def assert_same_ids_and_logits(ours, folder, sources=SOURCES):
    from transformers import MarianMTModel, MarianTokenizer

    theirs = MarianTokenizer.from_pretrained(folder)(sources, text_target=TARGETS, padding=True, return_tensors="pt")
    pairs = zip(ours.tokenizer.source.encode(sources), ours.tokenizer.encode(TARGETS), strict=True)
    batch = make_batch([[pair] for pair in pairs], ours.model.config)
    assert torch.equal(batch.source.ids[batch.source.sentences > 0], theirs["input_ids"][theirs["attention_mask"] > 0])
    assert torch.equal(batch.labels, theirs["labels"].flatten()[batch.real])
    expected = MarianMTModel.from_pretrained(folder)(**theirs).logits.flatten(0, 1)[batch.real]
    found = ours.model.cpu().logits(ours.model(batch.source, batch.target)).flatten(0, 1)[batch.real]
    assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_an_imported_model_has_the_ids_and_logits_of_transformers(original):
    ours = load_translator(str(original), "fp32")
    assert_same_ids_and_logits(ours, original, [f">>deu<< {SOURCES[0]}", *SOURCES[1:]])
    assert ours.languages == ("en", "de")
    assert [ours.tokenizer.decode(ids) for ids in ours.tokenizer.encode(TARGETS)] == TARGETS
    assert ours.tokenizer.pieces(ours.tokenizer.never_written) == ["<unk>", "<pad>"]


@pytest.mark.parametrize("options", [{"separate": True}, {"separate": True, "tie_word_embeddings": False}])
def test_so_has_one_with_two_vocabularies(options, tmp_path):
    folder = write_marian(tmp_path / "opus", **options)
    assert_same_ids_and_logits(load_translator(str(folder), "fp32"), folder)


def test_an_imported_model_can_be_exported_again(original, tmp_path):
    ours = load_translator(str(original), "fp32")
    with open_model(str(original)) as folder:
        export_transformers(folder, tmp_path / "again")
    assert_same_ids_and_logits(ours, tmp_path / "again", [f">>deu<< {source}" for source in SOURCES])
    assert load_engine([str(original)], "ctranslate2", "fp32").translate(SOURCES, 1) == ours.translate(SOURCES, 1)


def test_pytorch_weights_are_read_but_their_code_is_never_run(original, copy, tmp_path):
    weights = safetensors.torch.load((copy / "model.safetensors").read_bytes())
    (copy / "model.safetensors").unlink()
    torch.save(weights, copy / "pytorch_model.bin")
    assert_close(*(load_translator(str(folder)).model.state_dict() for folder in (copy, original)))

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"weights": MakesAFolder()}, copy / "pytorch_model.bin")
    with pytest.raises(UserError, match="damaged"):
        load_translator(str(copy))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"model_type": "t5"}, "holds a t5 model"),
        ("config.json", {"scale_embedding": False}, "scale_embedding=False"),
        ("config.json", {"d_model": 64}, "damaged"),
        ("source.spm", None, r"has no .*source\.spm"),
        ("target.spm", b"no model", "damaged"),
        ("model.safetensors", None, r"has no .*model\.safetensors"),
        ("model.safetensors", b"cut", "damaged"),
    ],
)
def test_what_cannot_be_read_is_named(copy, file, content, message):
    if isinstance(content, dict):
        content = json.dumps(json.loads((copy / file).read_text()) | content).encode()
    (copy / file).write_bytes(content) if content else (copy / file).unlink()
    with pytest.raises(UserError, match=message):
        load_translator(str(copy))


def test_each_sentence_of_a_paragraph_gets_its_language_code():
    parts = split_sentences(">>deu<< The dog sleeps. The cat runs.", "en")
    assert [part.strip() for part in parts] == [">>deu<< The dog sleeps.", ">>deu<< The cat runs."]


def test_a_name_is_on_the_hub_only_if_its_owner_is_no_folder_here(tmp_path):
    (tmp_path / "runs").mkdir()
    assert anchored_model("Helsinki-NLP/opus-mt-en-de", tmp_path) == "hf:Helsinki-NLP/opus-mt-en-de"
    assert anchored_model("runs/mistyped", tmp_path) == str(tmp_path / "runs/mistyped")
    assert anchored_model("models:/demo@champion", tmp_path) == "models:/demo@champion"


def test_a_model_is_fetched_by_its_hub_name(tmp_path):
    write_marian(original := tmp_path / "original", separate=True)

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = original / self.path.rpartition("/")[2]
            found = self.path.startswith("/someone/opus/resolve/") and file.is_file()
            content = file.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("ETag", hashlib.sha1(content).hexdigest())
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        options = {"cwd": tmp_path, "stdin": SOURCES[0].encode(), **hub}
        found = raymt("translate", "hf:someone/opus", "--precision", "fp32", **options).stdout
        missing = raymt("translate", "hf:someone/else", status=1, **options).stderr
        server.shutdown()
    assert found == load_translator(str(original), "fp32").translate(SOURCES[:1])[0] + "\n"
    assert "Cannot fetch someone/else" in missing
