"""Models that `transformers` runs: t5-small, and random ones of other layouts. The sentences are model-written."""

import json
import shutil
import string
import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers
from commands import client_in, raymt
from quick_runs import stored, write_project

from jobs.api.loading import load
from jobs.interop.outside.opening import open_outside
from model.errors import UserError
from model.search.engine import Sampling, SearchConfig
from model.translate.requests import ModelFault, Request

T5 = "hf:google-t5/t5-small"
LINES = ["the dog runs", "a cat sleeps in the sun", "birds sing"]
LETTERS = [(piece, -1.0) for piece in ["▁", *string.ascii_lowercase]]


def write_mbart(folder, tokenizer_class):
    codes = tokenizer_class().convert_ids_to_tokens(list(range(len(tokenizer_class()))))
    pieces = [(piece, 0.0) for piece in ("<s>", "<pad>", "</s>", "<unk>")] + LETTERS
    tokenizer = tokenizer_class(vocab=pieces + [(code, 0.0) for code in codes if "_" in code or code == "<mask>"])
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = transformers.MBartConfig(vocab_size=len(tokenizer), decoder_start_token_id=2, init_std=0.5, **sizes)
    torch.manual_seed(0)
    model = transformers.MBartForConditionalGeneration(config).eval()
    model.final_logits_bias[0, :] = -100  # It writes only letters, and ends after a few.
    model.final_logits_bias[0, 5 : len(pieces)] = 0
    model.generation_config.exponential_decay_length_penalty = (6, 3.0)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


@pytest.fixture(scope="module")
def mbart(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mbart")
    write_mbart(folder, transformers.MBart50Tokenizer)
    return folder


def bare(translator, lines, config):
    return translator.translate_requests([Request(line, protect=False) for line in lines], config)


@pytest.mark.parametrize(
    ("tokenizer_class", "setting"),
    [(transformers.MBart50Tokenizer, "forced_bos_token_id"), (transformers.MBartTokenizer, "decoder_start_token_id")],
)
def test_a_multilingual_model_is_told_both_languages_as_its_manual_says(tmp_path, tokenizer_class, setting):
    model, tokenizer = write_mbart(tmp_path, tokenizer_class)
    translator, seen = load(tmp_path), set()
    for source, target, beam in [("en_XX", "de_DE", 1), ("en_XX", "fr_XX", 1), ("ro_RO", "de_DE", 3)]:
        tokenizer.src_lang = source
        settings = {setting: tokenizer.convert_tokens_to_ids(target), "num_beams": beam, "max_length": 50}
        settings |= {"length_penalty": 0.6} if beam > 1 else {}
        written = [model.generate(**tokenizer(line, return_tensors="pt"), **settings)[0] for line in LINES]
        expected = tokenizer.batch_decode(written, skip_special_tokens=True)
        assert translator.translate(LINES, beam, source=source[:2], to=target[:2], protect=False) == expected
        seen.add(tuple(expected))
    assert len(seen) == 3
    with pytest.raises(UserError, match="no single code for hsb"):
        translator.towards("en", "hsb")


def test_a_sample_depends_on_the_seed_and_not_on_the_batch(mbart):
    translator = load(mbart).towards("en", "de")

    def samples(lines, seed):
        results = bare(translator, lines, SearchConfig(n_best=2, sampling=Sampling(seed, temperature=2)))
        return [each.text for each in (results[0], *results[0].alternatives)]

    assert samples(LINES, 1) == samples(LINES[:1], 1) != samples(LINES, 2) and len(set(samples(LINES, 1))) == 2


def test_what_the_model_cannot_read_or_finish_is_noticed(mbart, tmp_path):
    lines = ["a dog", "a dög", "a </s> dog", "a" * 1500]
    results = bare(load(mbart).towards("en", "de"), lines, SearchConfig(beam=1))
    faults = [[notice.reason for notice in result.notices if isinstance(notice, ModelFault)] for result in results]
    assert faults == [[], ["unknown_characters"], ["unreadable"], ["unreadable"]]

    endless = shutil.copytree(mbart, tmp_path / "endless")
    settings = stored(endless / "generation_config.json") | {"exponential_decay_length_penalty": None}
    (endless / "generation_config.json").write_text(json.dumps(settings))
    with pytest.raises(UserError, match=r"1 of 1 answers .* \(1 truncated\)"):
        bare(load(endless).towards("en", "de"), lines[:1], SearchConfig(beam=1))
    assert open_outside(str(endless)).identity() != open_outside(str(mbart)).identity()


def test_a_model_that_is_incomplete_or_brings_code_is_refused(mbart, tmp_path, monkeypatch):
    folder = shutil.copytree(mbart, tmp_path / "model")
    weights = safetensors.torch.load_file(mbart / "model.safetensors")
    del weights["model.encoder.layers.0.fc1.weight"]
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    with pytest.raises(UserError, match=r"its weights lack .*fc1"):
        load(folder)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(UserError, match="its tokenizer is missing"):
        load(folder)

    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(UserError, match="code of its own"):
        load(folder)
    assert not (tmp_path / "ran").exists()
    (folder / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(UserError, match="URL#NAME"):
        load(folder)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(UserError, match=r"pip install '\.\[export\]'"):
        load(mbart)


@pytest.mark.slow
def test_t5_teaches_on_ray_and_is_credited_with_its_revision(tmp_path):
    write_project(tmp_path)
    Path(tmp_path / "news.en").write_text("The house is wonderful.\nThe price is {high}.\nThank you.\n")
    options = {"cwd": tmp_path, "HF_HUB_OFFLINE": "0", "RAYMT_CACHE": str(tmp_path / "cache")}
    entry = json.dumps({"model": T5, "text": "news.en", "beam": 1, "name": "taught"})
    raymt("prepare", "toy.yaml", f"data.distillation={entry}", **options)

    [cached] = (tmp_path / "cache").rglob("0.json")
    assert stored(cached)[:2] == ["Das Haus ist wunderbar.", {"fault": "unknown_characters"}]
    manifest = stored(tmp_path / "runs/toy/data/manifest.json")
    assert manifest["corpora"]["taught"]["kept"] == 2 and manifest["dropped"] == {"unknown_characters": 1}
    client = client_in(tmp_path)
    [run] = client.search_runs([client.get_experiment_by_name("toy").experiment_id])
    name, revision = (run.data.params[f"lineage.distillation.0.{key}"] for key in ("model", "revision"))
    assert name == T5 and stored(tmp_path / "runs/toy/run.json")["versions"] == {T5: f"{T5}@{revision}"}
    wrong = raymt("prepare", "toy.yaml", f"data.back_translation={entry}", "--out", "wrong", status=1, **options)
    assert "It translates from en to de, en to fr, en to ro" in wrong.stderr
