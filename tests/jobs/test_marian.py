"""Reading Marian models, from a folder and from a hub on loopback."""

import gzip
import json
import os
import shutil

import pytest
import safetensors.torch
import torch
from commands import raymt
from hub_stand_in import hub_of
from marian_models import PAIRS, write_marian
from torch.testing import assert_close

from jobs.interop.foreign import tokenizer_settings
from jobs.interop.marian.vocabulary import marian_tokenizer
from jobs.interop.models import load_engine, load_translator, open_model
from jobs.interop.to_transformers import export_transformers
from jobs.recipes.model_names import anchored_model
from jobs.runs.directions import model_directions, tags_of
from jobs.serving.libretranslate import read_request, write_languages
from jobs.stages.finetuning import finetuning_recipe
from model.batch import make_batch
from model.errors import UserError
from model.text.segmenting import split_sentences
from model.text.tokenizer import SOURCE_LOOKUP, Tokenizer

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
    parts = split_sentences(">>deu<< The dog sleeps. The cat runs.", "en", language_tags={">>deu<<"})
    assert [part.strip() for part in parts] == [">>deu<< The dog sleeps.", ">>deu<< The cat runs."]


def test_a_name_is_on_the_hub_only_if_its_owner_is_no_folder_here(tmp_path):
    (tmp_path / "runs").mkdir()
    assert anchored_model("Helsinki-NLP/opus-mt-en-de", tmp_path) == "hf:Helsinki-NLP/opus-mt-en-de"
    assert anchored_model("runs/mistyped", tmp_path) == str(tmp_path / "runs/mistyped")
    assert anchored_model("models:/demo@champion", tmp_path) == "models:/demo@champion"


def test_a_model_is_fetched_by_its_hub_name_and_revision(tmp_path):
    write_marian(original := tmp_path / "original", separate=True)

    with hub_of(original, "someone/opus", tmp_path) as hub:
        options = {"cwd": tmp_path, "stdin": SOURCES[0].encode(), **hub}
        found = raymt("translate", "hf:someone/opus@v1", "--precision", "fp32", **options).stdout
        missing = raymt("translate", "hf:someone/else", status=1, **options).stderr
    assert found == load_translator(str(original), "fp32").translate(SOURCES[:1])[0] + "\n"
    assert "Cannot fetch someone/else" in missing


@pytest.mark.parametrize(
    ("name", "sources", "targets"),
    [
        ("zh-en", "wmt-zhen/newstest2018.zh.gz", "wmt-zhen/newstest2018.en.gz"),
        ("tcbig-en-pt", "wmt-zhen/newstest2018.en.gz", "wmt-test/newstest2013.fr"),
    ],
)
def test_real_tokenizers_give_the_ids_of_transformers(shared_data, name, sources, targets):
    from transformers import MarianTokenizer

    def lines(file):
        content = (shared_data / file).read_bytes()
        return (gzip.decompress(content) if file.endswith(".gz") else content).decode().split("\n")[:2000]

    folder, sources, targets = shared_data / "opus-mt" / name, lines(sources), lines(targets)
    ours = marian_tokenizer(folder, json.loads((folder / "config.json").read_bytes()), tokenizer_settings(folder))
    theirs = MarianTokenizer.from_pretrained(folder)(sources, text_target=targets, add_special_tokens=False)
    assert len(sources) == len(targets) == 2000
    assert ours.source.encode(sources) == theirs["input_ids"]
    assert ours.encode(targets) == theirs["labels"]


def test_a_character_of_the_other_language_is_looked_up_except_in_an_earlier_import(original):
    from transformers import MarianTokenizer

    with open_model(str(original)) as folder:
        today = Tokenizer.load(folder).source
        (folder / SOURCE_LOOKUP).unlink()
        earlier = Tokenizer.load(folder).source
    [ids] = today.encode(["The ä dog"])
    assert ids == MarianTokenizer.from_pretrained(original)("The ä dog", add_special_tokens=False)["input_ids"]
    assert today.unknown_id not in ids and earlier.unknown_id in earlier.encode(["The ä dog"])[0]


def test_the_tags_of_a_model_are_its_directions(tmp_path, monkeypatch):
    folder = write_marian(tmp_path / "opus", codes=[">>por<<", ">>pob<<"], label=("en", "pt"))
    ours, lines = load_translator(str(folder), "fp32"), SOURCES[:3]
    for asked, tag in ((None, ">>por<<"), ("pt", ">>por<<"), ("pt-BR", ">>pob<<")):
        written = [f"{tag} {line}" for line in lines]
        assert ours.towards(to=asked).encode_sources(lines) == ours.tokenizer.source.encode(written)
        assert ours.score(written, TARGETS[:3]) == ours.towards(to=asked).score(lines, TARGETS[:3])
        assert ours.translate(written, 1, protect=False) == ours.translate(lines, 1, to=asked, protect=False)
    assert read_request({"q": "Hello", "source": "en", "target": "pt-BR"}, ours.directions, 99).target == "pob"
    assert write_languages(ours.directions)[0]["targets"] == ["pt-BR", "pt"]

    monkeypatch.chdir(tmp_path)
    recipe, _ = finetuning_recipe("opus", "memory.tmx", None, None, [], towards=(None, "pt-BR"))
    tuned = model_directions(recipe.all_directions, ours.directions, ours.tokenizer)
    assert tags_of(tuned, ours.tokenizer) == (ours.tokenizer.source.encode([">>pob<<"]), [])


def test_a_group_of_targets_needs_one_to_be_named(tmp_path):
    folder = write_marian(tmp_path / "opus", codes=[">>fr<<", ">>es<<"], label=("en", "ROMANCE"))
    ours = load_translator(str(folder), "fp32")
    assert ours.translate([">>fr<< The dog sleeps."], 1) == ours.translate(["The dog sleeps."], 1, to="fr")
    with pytest.raises(UserError, match="Name the target"):
        ours.translate(["The dog sleeps."])
    with pytest.raises(UserError, match="does not name one language"):
        finetuning_recipe(str(folder), "memory.tmx", None, None, [])


@pytest.mark.parametrize(
    ("label", "asked", "refused"),
    [
        (("ROMANCE", "en"), ("fr", "en"), ("ja", "en")),
        (("roa", "en"), ("fr", "en"), ("fr", "de")),
        (("en", "jap"), ("en", "ja"), ("en", "zh")),
    ],
)
def test_the_labels_of_opus_mt_are_understood(copy, label, asked, refused):
    settings = tokenizer_settings(copy) | {"source_lang": label[0], "target_lang": label[1]}
    (copy / "tokenizer_config.json").write_text(json.dumps(settings))
    ours = load_translator(str(copy), "fp32")
    assert ours.towards(*asked).translate(SOURCES[:1], 1) == ours.translate(SOURCES[:1], 1)
    assert read_request({"q": "Hello", "source": asked[0], "target": asked[1]}, ours.directions, 99).source
    with pytest.raises(UserError, match="does not translate"):
        ours.towards(*refused)


def test_fine_tuning_spells_japanese_as_stored_runs_do(copy):
    (copy / "tokenizer_config.json").write_text(json.dumps(tokenizer_settings(copy) | {"target_lang": "jap"}))
    assert tuple(finetuning_recipe(str(copy), "memory.tmx", None, None, [])[0].languages) == ("en", "jap")
    assert load_translator(str(copy)).towards(to="ja").languages == ("en", "jap")
