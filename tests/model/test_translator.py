import ast
import json
import math
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from small_corpora import grammar_pairs
from torch.nn.functional import cross_entropy
from torch.testing import assert_close
from toy_models import random_model, real_logits, translator_of

import model
from model import Translator
from model.attention import attend
from model.batch import make_batch
from model.errors import UserError
from model.folder import folder_files
from model.hardware import choose_dtype, decoding_dtype
from model.search.attention_maps import attention_maps
from model.search.engine import Sampling, SearchConfig
from model.search.torch_engine import _map_in_threads
from model.text.segmenting import cut_to_length, join_sentences, split_sentences
from model.text.tokenizer import Tokenizer
from model.translate.requests import Request
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.vocabulary import train_vocabulary

LINES = [source for source, _ in grammar_pairs(20)]


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer(train_vocabulary(LINES, 20, PrepareConfig(("en", "de"), vocab_size=400))[0])


@pytest.fixture
def folder(tokenizer, tmp_path):
    network = random_model(vocab_size=tokenizer.vocab_size, max_length=40)
    for name, content in folder_files(
        network.config, network.state_dict(), tokenizer, {"languages": ["en", "de"]}
    ).items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


def n_best(result):
    return [result, *result.alternatives]


def test_one_line_out_for_each_line_in(folder):
    translator = Translator.load(folder, precision="fp32")
    lines = [LINES[0], "", " ", "A dog."]
    found = translator.translate(lines, batch_tokens=32)
    assert found == [translator.translate([line])[0] for line in lines]
    assert [bool(line) for line in found] == [True, False, False, True]
    assert translator.translate(iter(lines)) == found
    assert translator.translate([]) == []


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_low_precision_scores_as_fp32_does(folder, precision):
    exact, low = (
        Translator.load(folder, p).translate_requests(map(Request, LINES[:3]), SearchConfig(2))
        for p in ("fp32", precision)
    )
    assert [line.score for line in low] == pytest.approx([line.score for line in exact], rel=0.1)


def test_nothing_is_cut_or_lost_silently(folder, caplog):
    lines = ["", "the dog " * 60, "dog", "{name} sees %1$s, 5% of <b>it</b>"]
    found = Translator.load(folder).translate(lines, beam=1, protect=False)
    notices = caplog.messages
    assert len(found) == 4
    assert "Line 2: a sentence of over 40 tokens was translated in parts." in notices
    assert "Line 3: the translation was cut 50 tokens past the source's length." in notices
    assert "Line 4: the translation lost {name}, %1$s, <b>, </b>." in notices


def test_a_long_sentence_is_cut_between_words_and_loses_nothing(tokenizer):
    [words, unbroken] = tokenizer.encode(["gardeners describe " * 30, "x" * 200])
    for ids in (words, unbroken):
        parts = cut_to_length(ids, 40, tokenizer)
        assert [token for part in parts for token in part] == ids
        assert max(map(len, parts)) <= 40
    assert all(tokenizer.pieces(part)[0].startswith("▁") for part in cut_to_length(words, 40, tokenizer))


def test_a_paragraph_is_its_sentences_joined(folder):
    translator, sentences = Translator.load(folder, "fp32"), ["Dr. Fox sees a cat.", "The cow sleeps!"]
    assert translator.translate([" ".join(sentences)]) == [" ".join(translator.translate(sentences))]
    assert translator.translate([" ".join(sentences)], split=False) != [" ".join(translator.translate(sentences))]
    assert join_sentences(split_sentences("我要回家了。你好吗？", "zh-CN"), "zh") == "我要回家了。你好吗？"


def test_n_best_lists_are_sorted_and_scored_as_score_does(folder):
    translator, config = Translator.load(folder, "fp32"), SearchConfig(beam=4, n_best=3, length_penalty=0)
    one, two, both = map(
        n_best, translator.translate_requests(map(Request, ["A dog.", "The cat.", "A dog. The cat."]), config)
    )
    sums = sorted((a.score + b.score for a in one for b in two), reverse=True)
    assert [translation.score for translation in both] == pytest.approx(sums[:3], abs=1e-3)

    [source], [target] = translator.tokenizer.encode(["A dog."]), translator.tokenizer.encode(["the cat"])
    batch = make_batch([[(source, target)]], translator.model.config)
    expected = -cross_entropy(real_logits(translator.model, batch), batch.labels, reduction="sum").item()
    assert translator.score([LINES[0], "A dog."], ["x", "the cat"])[1] == (
        pytest.approx(expected, abs=1e-3),
        len(target) + 1,
    )


def test_samples_follow_the_seed_and_the_line_but_not_the_batch(folder):
    translator = Translator.load(folder, "fp32")

    def draw(lines, batch_tokens=2048, first=1, **options):
        config = SearchConfig(n_best=2, sampling=Sampling(**{"temperature": 2.0, **options}))
        found = translator.translate_requests(map(Request, lines), config, batch_tokens, first=first)
        return [[translation.text for translation in n_best(line)] for line in found]

    lines = ["A dog.", "A dog.", LINES[1]]
    drawn = draw(lines)
    assert len({text for line in drawn for text in line}) == 6
    assert draw(lines, batch_tokens=1) == drawn != draw(lines, seed=2)
    assert draw(lines[2:], first=3) == drawn[2:]
    assert [line[0] for line in draw(lines, top_k=1)] == translator.translate(lines, beam=1)


def test_lines_keep_their_numbers_across_blocks(folder, monkeypatch):
    translator, requests = Translator.load(folder, "fp32"), [Request("A dog.")] * 3
    config = SearchConfig(sampling=Sampling(temperature=2.0))
    together = [result.text for result in translator.translate_requests(requests, config)]
    monkeypatch.setattr("model.translate.translator.WINDOW_CHARACTERS", 1)
    assert [result.text for result in translator.translate_requests(requests, config)] == together
    assert len(set(together)) == 3


def test_an_ensemble_averages_probabilities(folder, tokenizer):
    first = Translator.load(folder, "fp32")
    second = translator_of(random_model(1, vocab_size=tokenizer.vocab_size).eval(), tokenizer, ("en", "de"))
    assert first.ensemble(first).translate(LINES[:3]) == first.translate(LINES[:3])
    assert first.ensemble(second).translate(LINES[:3]) == second.ensemble(first).translate(LINES[:3])
    [(a, _)], [(b, _)], [(both, _)] = (t.score(["A dog."], [""]) for t in (first, second, first.ensemble(second)))
    assert math.exp(both) == pytest.approx((math.exp(a) + math.exp(b)) / 2, rel=1e-4)
    with pytest.raises(UserError, match="same languages and vocabulary"):
        first.ensemble(translator_of(second.model, tokenizer, ("de", "en")))


@torch.no_grad()
def test_attention_maps_are_the_weights_that_the_model_uses():
    network = random_model(norm="pre", positions="rotary").eval()
    maps = attention_maps(network, [5, 6, 7], [8, 9])
    assert [[tuple(layer.shape) for layer in kind] for kind in maps] == [
        [(4, 4, 4)] * 2,
        [(4, 3, 3)] * 2,
        [(4, 3, 4)] * 2,
    ]
    assert not maps.decoder[0].triu(1).any()
    x, rotation = network.embed(torch.tensor([[5, 6, 7, 2]]), torch.arange(4)[None])
    layer = network.encoder[0]
    queries, keys, values = layer.self_attention.project(layer.around_self.norm(x), rotation)
    assert_close(
        (maps.encoder[0] @ values).transpose(1, 2).flatten(2), attend(queries, keys, values, torch.zeros(4, 4))
    )


def test_a_line_break_spelled_in_bytes_stays_on_its_line(tokenizer):
    assert tokenizer.decode(tokenizer.encode_normalized(["a\nb\u2028c"])[0]) == "a b c"


def test_loading_uses_no_random_numbers(folder):
    state = torch.get_rng_state()
    Translator.load(folder)
    assert torch.equal(torch.get_rng_state(), state)


def test_bad_folders_and_arguments_are_named(folder):
    with pytest.raises(UserError, match="Unknown precision 'int3'"):
        Translator.load(folder, precision="int3")
    with pytest.raises(UserError, match="list of lines"):
        Translator.load(folder).translate("A dog.")
    with pytest.raises(UserError, match=r"has no config\.json"):
        Translator.load(folder / "nowhere")
    (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:999])
    with pytest.raises(UserError, match="is damaged"):
        Translator.load(folder)
    (folder / "config.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(UserError, match="format_version 2"):
        Translator.load(folder)


def test_the_package_imports_itself_only_relatively():
    for path in Path(model.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            assert "model" not in [name.partition(".")[0] for name in names], path


def test_a_cpu_with_bf16_trains_in_it_and_decodes_in_fp32_unless_asked(monkeypatch, tmp_path):
    cpu, info = torch.device("cpu"), tmp_path / "cpuinfo"
    monkeypatch.setattr("model.processor.CPU_INFO", info)
    assert choose_dtype("auto", cpu) == torch.float32
    info.write_text("flags\t\t: avx2 avx512f\n")
    assert choose_dtype("auto", cpu) == torch.float32
    info.write_text("flags\t\t: avx2 avx512f avx512_bf16\n")
    assert (choose_dtype("auto", cpu), decoding_dtype("auto", cpu)) == (torch.bfloat16, torch.float32)
    assert decoding_dtype("bf16", cpu) == torch.bfloat16


def test_no_use_of_a_model_leaves_attention_to_cudnn(folder, monkeypatch):
    translator, fused, allowed = Translator.load(folder), torch.nn.functional.scaled_dot_product_attention, []

    def noting(*arguments):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return fused(*arguments)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", noting)
    torch.backends.cuda.enable_cudnn_sdp(True)
    for use in (
        lambda: translator.translate(LINES[:1], 1),
        lambda: translator.score(LINES[:1], LINES[:1]),
        lambda: translator.align(LINES[:1], LINES[:1]),
        lambda: attention_maps(translator.model, [5], [6]),
    ):
        allowed.clear()
        use()
        assert set(allowed) == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_a_thread_that_starts_during_a_search_gets_all_of_pytorchs_threads():
    def search(_):
        _map_in_threads(time.sleep, [0.1, 0.1])
        return torch.get_num_threads()

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with ThreadPoolExecutor(2) as callers:
            first = callers.submit(search, 1)
            time.sleep(0.05)
            second = callers.submit(search, 2)
        assert (first.result(), second.result()) == (2, 2)
    finally:
        torch.set_num_threads(before)
