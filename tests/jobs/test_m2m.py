"""M2M-100 and NLLB: importing, trimming, fine-tuning and exporting, each held against `transformers`."""

import copy
import json
import random
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from commands import client_in, environment, raymt
from hub_stand_in import hub_of
from m2m_models import CODES, PAIRS, RUSSIAN, write_m2m
from marian_models import write_marian
from quick_runs import UNREGISTERED, Project, stored
from sacrebleu import corpus_bleu
from small_corpora import grammar_pairs, prepared, write_corpus
from torch.testing import assert_close

from jobs.api.evaluating import compare
from jobs.interop.models import load_engine, load_translator, open_model
from jobs.interop.to_transformers import export_transformers
from jobs.recipes.defaults import Circumstances, resolve
from jobs.recipes.loading import load_recipe
from jobs.recipes.scaling import Compute, CorpusSize
from jobs.serving.detection import detect
from jobs.serving.libretranslate import read_request, write_languages
from jobs.stages.workflow import run_stages
from jobs.training.initial_weights import initial_weights
from model import Translator
from model.batch import as_trained, make_batch
from model.errors import UserError
from model.folder import folder_files
from model.search.captured import CapturedSearcher
from model.search.engine import EXTRA_TOKENS, Sampling, SearchConfig, SpecialTokens
from model.translate.requests import Request
from pipeline.storage.folder import Folder

SOURCES, TARGETS = map(list, zip(*PAIRS[:8], strict=True))
NEW_LETTERS = str.maketrans({"e": "ě", "s": "š"})


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAYMT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return {kind: write_m2m(tmp_path_factory.mktemp(kind) / kind, kind) for kind in CODES}


@pytest.fixture(params=list(CODES))
def original(request, originals):
    return originals[request.param]


def loaded(folder):
    return load_translator(str(folder), "fp32").towards("en", "de")


def in_transformers(folder, source=None, target=None):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    languages = {"src_lang": source, "tgt_lang": target} if source else {}
    return AutoModelForSeq2SeqLM.from_pretrained(folder).eval(), AutoTokenizer.from_pretrained(folder, **languages)


@torch.no_grad()
def assert_equals_transformers(ours, model, tokenizer, rows=None, sources=SOURCES, targets=TARGETS):
    """`rows` are their ids for ours. What we never write, or have trimmed, they may not write."""
    config, size = ours.model.config, model.config.vocab_size
    rows = torch.arange(min(size, config.vocab_size)) if rows is None else torch.tensor(rows)
    theirs = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
    read, written = ours.encode_sources(sources), ours.tokenizer.encode(targets)
    batch = make_batch([[as_trained(*pair, config)] for pair in zip(read, written, strict=True)], config)
    assert torch.equal(
        rows[batch.source.ids[batch.source.sentences > 0]], theirs["input_ids"][theirs["attention_mask"] > 0]
    )
    labels = theirs["labels"][:, 1:]
    assert torch.equal(rows[batch.labels], labels[labels != tokenizer.pad_token_id])

    expected = model(**theirs).logits.flatten(0, 1)[batch.real][:, rows]
    found = ours.model.cpu().logits(ours.model(batch.source, batch.target)).flatten(0, 1)[batch.real]
    assert_close(found[:, : len(rows)], expected, atol=1e-4, rtol=1e-4)

    allowed = {row for token, row in enumerate(rows.tolist()) if token not in ours.tokenizer.never_written}
    start = torch.tensor([[config.start_id, theirs["labels"][0, 0]]] * len(sources))
    generated = model.generate(
        theirs["input_ids"],
        attention_mask=theirs["attention_mask"],
        decoder_input_ids=start,
        num_beams=1,
        min_new_tokens=1,
        max_new_tokens=EXTRA_TOKENS,
        suppress_tokens=sorted(set(range(size)) - allowed),
    )
    searched = ours.engine.search(read, [()] * len(read), SearchConfig(beam=1), 2048)
    for [best], ids in zip(searched, generated[:, 2:].tolist(), strict=True):
        found = rows[[*best.ids, config.end_id]].tolist()[:EXTRA_TOKENS]
        assert found == ids[: len(found)]
    assert len({tuple(best.ids[:EXTRA_TOKENS]) for [best] in searched}) > 1


def test_ids_logits_and_greedy_output_equal_those_of_transformers(original):
    theirs = in_transformers(original, *CODES[original.name].values())
    unusual = ["The ﬁne ŋ dog ☃☃ sleeps.", RUSSIAN[0]]
    assert_equals_transformers(loaded(original), *theirs, sources=[*unusual, *SOURCES[2:]])
    everything = [sentence for pair in PAIRS for sentence in pair]
    assert loaded(original).tokenizer.encode(everything) == theirs[1](everything, add_special_tokens=False).input_ids


def test_nllb_is_also_read_as_transformers_saves_it_today(originals, tmp_path):
    model, tokenizer = in_transformers(originals["nllb"], "eng_Latn", "deu_Latn")
    model.save_pretrained(tmp_path, max_shard_size="100KB")
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "sentencepiece.bpe.model").unlink(missing_ok=True)
    assert_equals_transformers(loaded(tmp_path), model, tokenizer, sources=["The ﬁne dog.", *SOURCES[1:]])


def trimmed(original, folder, pairs, **options):
    """The model that fine-tuning on these pairs starts from."""
    whole = loaded(original)
    tokenizer = prepared(folder, pairs, vocabulary=whole.tokenizer.serialized, **options).tokenizer()
    with open_model(str(original)) as path:
        weights = initial_weights(Folder.at(path), tokenizer)
    config = replace(whole.model.config, vocab_size=tokenizer.vocab_size)
    for name, content in folder_files(config, weights, tokenizer, whole.directions.description()).items():
        (folder / name).write_bytes(content)
    return whole, loaded(folder)


def test_they_still_do_after_trimming_and_in_the_export(original, tmp_path):
    whole, ours = trimmed(original, tmp_path / "trimmed", PAIRS)
    assert ours.tokenizer.vocab_size < whole.tokenizer.vocab_size - 20
    ids = {piece: row for row, piece in enumerate(whole.tokenizer.vocabulary())}
    model, tokenizer = in_transformers(original, *CODES[original.name].values())
    rows = [ids[piece] for piece in ours.tokenizer.vocabulary() if ids[piece] < model.config.vocab_size]
    assert_equals_transformers(ours, model, tokenizer, rows)
    assert list(map(ours.tokenizer.decode, ours.tokenizer.encode(RUSSIAN))) == RUSSIAN

    export_transformers(tmp_path / "trimmed", tmp_path / "export")
    codes = ("__en__", "__de__") if original.name == "m2m" else CODES["nllb"].values()
    assert_equals_transformers(ours, *in_transformers(tmp_path / "export", *codes))
    assert loaded(tmp_path / "export").translate(SOURCES, 1) == ours.translate(SOURCES, 1)


def test_a_small_corpus_keeps_the_words_that_it_does_not_show(originals, tmp_path):
    whole, ours = trimmed(originals["nllb"], tmp_path / "small", PAIRS[:20])
    alphabet = set("".join(sentence for pair in PAIRS[:20] for sentence in pair))
    unseen = [target for _, target in PAIRS[20:] if alphabet.issuperset(target)]
    cuts = [[each.tokenizer.pieces(ids) for ids in each.tokenizer.encode(unseen)] for each in (whole, ours)]
    assert unseen and cuts[0] == cuts[1] and ours.tokenizer.vocab_size < whole.tokenizer.vocab_size
    _, untrimmed = trimmed(originals["nllb"], tmp_path / "all", PAIRS[:20], trim_vocab=False)
    assert untrimmed.tokenizer.vocabulary() == whole.tokenizer.vocabulary()


def test_ctranslate2_gives_the_same_translations(originals):
    ours = loaded(originals["nllb"])
    theirs = load_engine([str(originals["nllb"])], "ctranslate2", "fp32").towards("en", "de")
    assert theirs.translate(SOURCES, 1) == ours.translate(SOURCES, 1)
    assert all(theirs.translate(SOURCES, 4))
    pair = ours.encode_sources(SOURCES)[0], ours.tokenizer.encode(TARGETS)[0]
    for each in (ours, theirs):
        [evidence] = each.engine.evidence([pair], 2048)
        assert evidence.shape == (len(pair[1]), len(pair[0])) and np.isfinite(evidence).all()


@pytest.mark.parametrize(
    "config", [SearchConfig(3, n_best=2), SearchConfig(n_best=2, sampling=Sampling()), SearchConfig(33)]
)
def test_every_search_scores_what_the_model_does_in_a_batch_of_several_directions(originals, config):
    ours = loaded(originals["m2m"])
    sources = ours.encode_sources(SOURCES[:2]) + ours.towards("de", "fr").encode_sources(TARGETS[:1])
    keys, tokenizer = [(0,), (1,), (2,)], ours.tokenizer
    searches = [ours.engine.search(sources, keys, config, 2048)]
    if config.width < 32:
        special = SpecialTokens(tokenizer.start_id, tokenizer.end_id, tokenizer.never_written)
        captured = CapturedSearcher([copy.deepcopy(ours.model)], torch.float32, special)
        searches += [captured.search(sources, keys, config) for _ in range(2)]
    for found in searches:
        best = [hypotheses[0] for hypotheses in found]
        assert [each.ids for each in best] == [hypotheses[0].ids for hypotheses in searches[0]]
        totals = ours.engine.score([(source, each.ids) for source, each in zip(sources, best, strict=True)], 2048)
        assert totals == pytest.approx([each.score * config.penalty(len(each.ids) + 1) for each in best], abs=0.01)


def test_languages_are_named_by_their_ordinary_codes(originals):
    nllb, m2m = (load_translator(str(originals[kind])) for kind in ("nllb", "m2m"))
    expected = {"pt-BR": "por_Latn", "zh": "zho_Hans", "zh-Hant": "zho_Hant", "zh-TW": "zho_Hant", "ar": "arb_Arab"}
    assert {asked: nllb.towards("de", asked).languages[1] for asked in expected} == expected
    assert m2m.towards("German", "pt-BR").tokenizer.pieces(m2m.towards("de", "pt-BR").tag) == [">>pt<<", ">>de<<"]
    for model, count in ((nllb, 202), (m2m, 100)):
        listed = write_languages(model.directions)
        codes = [each["code"] for each in listed[:count]]  # Clients' other codes follow.
        assert {"de", "en"} <= set(codes)
        assert {len(set(each["targets"]) & set(codes)) for each in listed} == {count - 1}
        sources = [
            read_request({"q": "", "source": code, "target": "zu"}, model.directions, 9).source for code in codes[:-1]
        ]
        assert sources == model.directions.sources[:-1]
        assert len(json.dumps(model.directions.description())) < 3000
    for source, to, message in ((None, "de", "Name two"), ("de", "de", "Name two"), ("de", "hsb", "into hsb")):
        with pytest.raises(UserError, match=message):
            nllb.towards(source, to)


def test_a_source_is_detected_among_the_languages_that_can_be_told(originals):
    languages = loaded(originals["nllb"]).directions.sources
    assert detect("Der Hund schläft heute im Garten.", languages)[0].language == "deu_Latn"
    assert detect("Hello", languages)[0].language.endswith("_Latn")


def test_markup_and_placeholders_survive(originals):
    [result] = loaded(originals["nllb"]).translate_requests([Request("The <b>dog</b> sees {name}.", links=True)])
    assert all(part in result.text for part in ("<b>", "</b>", "{name}")) and result.links


def test_a_model_is_converted_once_and_again_when_it_changes(originals, tmp_path):
    folder = shutil.copytree(originals["m2m"], tmp_path / "m2m")

    def converted():
        with open_model(str(folder)) as path:
            return path, (path / "model.safetensors").stat().st_mtime_ns

    first = converted()
    assert converted() == first
    (folder / "config.json").write_text(json.dumps(stored(folder / "config.json") | {"dropout": 0.25}))
    assert loaded(folder).model.config.dropout == 0.25 and not first[0].exists()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"tie_word_embeddings": False}, "tie_word_embeddings=False"),
        ("config.json", {"vocab_size": 700}, "more tokens"),
        ("config.json", {"d_model": 64}, "damaged"),
        ("tokenizer_config.json", {"legacy_behaviour": True}, "does not place"),
        ("tokenizer.json", None, r"has no .*tokenizer\.json"),
        ("pytorch_model-00002-of-00002.bin", None, "has no .*00002-of-00002"),
        ("pytorch_model-00002-of-00002.bin", b"cut", "damaged"),
    ],
)
def test_what_cannot_be_read_is_named(originals, tmp_path, file, content, message):
    folder = shutil.copytree(originals["nllb"], tmp_path / "nllb")
    if isinstance(content, dict):
        content = json.dumps(stored(folder / file) | content).encode()
    (folder / file).write_bytes(content) if content else (folder / file).unlink()
    with pytest.raises(UserError, match=message):
        load_translator(str(folder))


def test_shards_are_fetched_from_a_hub(originals, tmp_path):
    with hub_of(originals["nllb"], "someone/nllb", tmp_path) as hub:
        command = "translate", "hf:someone/nllb", "--from", "en", "--to", "de", "--precision", "fp32"
        found = raymt(*command, cwd=tmp_path, stdin=SOURCES[0].encode(), **hub).stdout
    assert found == loaded(originals["nllb"]).translate(SOURCES[:1])[0] + "\n"


@pytest.mark.slow
def test_a_run_adds_a_language_and_characters_and_credits_the_licence(originals, tmp_path, monkeypatch):
    Project(tmp_path, monkeypatch)
    pairs = [(source, target.translate(NEW_LETTERS)) for source, target in PAIRS[:103]]
    write_corpus(tmp_path, "train", pairs[:100])
    write_corpus(tmp_path, "valid", pairs[100:])
    overrides = [f"init_from={originals['nllb']}", "directions=[[en,hsb],[hsb,en]]", "train.step=static"]
    recipe = load_recipe("toy.yaml", [*overrides, "train.steps=2", "search.beam=1", "scores.noisy_sentences=1"])
    run_stages((*UNREGISTERED, "register"), recipe, "out", False)

    tuned = Translator.load("out/model").towards("en", "hsb")
    assert tuned.tokenizer.pieces(tuned.tag) == [">>hsb<<", ">>eng_Latn<<"]
    assert tuned.tokenizer.decode(tuned.tokenizer.encode([pairs[0][1]])[0]) == pairs[0][1]
    assert "CC-BY-NC" in stored("out/model/config.json")["licence"]
    version = client_in(tmp_path).get_model_version_by_alias("toy", "champion")
    assert "CC-BY-NC" in version.description and "CC-BY-NC" in version.tags["raymt.lineage.init_from.licence"]
    export_transformers(tmp_path / "out/model", tmp_path / "export")
    theirs = in_transformers(tmp_path / "export", "eng_Latn", "__hsb__")
    assert_equals_transformers(tuned, *theirs, targets=[target for _, target in pairs[:8]])


def test_fine_tuning_defaults_follow_the_corpus_up_to_the_usual_5000_updates(originals, tmp_path, monkeypatch):
    Project(tmp_path, monkeypatch)
    recipe, initial = load_recipe("toy.yaml"), loaded(originals["m2m"]).model.config
    recipe = recipe.model_copy(update={"train": type(recipe.train)()})
    for pairs, steps in ((1000, 150), (60_000, 5000), (1_000_000, 14_650)):
        train = resolve(recipe, Circumstances(CorpusSize(pairs, 30 * pairs), 600, Compute(1, True), initial)).train
        assert (train.steps, train.warmup, train.optimizer, train.learning_rate) == (steps, steps // 10, "adam", 2e-4)


def train_in_transformers(model, tokenizer):
    pairs, rng = grammar_pairs(2000), random.Random(0)
    optimizer = torch.optim.Adam(model.parameters(), 4e-3, (0.9, 0.98))
    tokenizer.src_lang, tokenizer.tgt_lang = "en", "de"
    for _ in range(300):
        sources, targets = map(list, zip(*rng.sample(pairs, 24), strict=True))
        batch = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


@pytest.mark.slow
def test_a_model_trained_by_transformers_learns_a_new_language(tmp_path):
    """The new language is German with two letters that the model has never seen."""
    write_m2m(tmp_path / "m2m", "m2m", width=64, prepare=train_in_transformers)
    pairs = [(source, target.replace("ie", "ě").replace("sch", "š")) for source, target in grammar_pairs(1200, seed=1)]
    write_corpus(tmp_path, "new", pairs[:1100])
    settings = "train.learning_rate=0.003", "train.steps=200", "train.tokens_per_update=500", "train.workers=1"
    command = "finetune", "m2m", "new.en", "--target", "new.de", "--from", "en", "--to", "hsb", *settings
    result = raymt(*command, "train.checkpoint_every=200", "scores.noisy_sentences=1", cwd=tmp_path)
    assert "has no language hsb" in result.stderr and "added 2 characters" in result.stderr

    sources, references = map(list, zip(*pairs[1100:], strict=True))
    before = loaded(tmp_path / "m2m").translate(sources)
    after = Translator.load(tmp_path / "runs/new-en-hsb/model").translate(sources)
    bleu_before, bleu_after = (corpus_bleu(lines, [references]).score for lines in (before, after))
    assert bleu_after > max(10, 2 * bleu_before) and {"ě", "š"} <= set("".join(after))


def test_a_file_that_the_model_lacks_is_asked_for_once(originals, tmp_path):
    asked = []
    script = "from jobs.interop.hub import fetch_imported\nfor _ in range(2): fetch_imported('hf:someone/nllb')"
    with hub_of(originals["nllb"], "someone/nllb", tmp_path, asked) as hub:
        subprocess.run([sys.executable, "-c", script], env=environment(**hub), check=True)
    lacking = [file for file in asked if not (originals["nllb"] / file).exists()]
    assert "vocab.json" in lacking and len(lacking) == len(set(lacking))


def test_compare_takes_the_languages_from_the_other_model(originals, tmp_path):
    systems = originals["nllb"], write_marian(tmp_path / "opus")
    test_set = {"source": SOURCES[:2], "reference": TARGETS[:2], "beam": 1}
    assert compare(*systems, **test_set) == compare(*systems, **test_set, from_language="en", to="de")
