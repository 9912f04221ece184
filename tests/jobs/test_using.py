"""Exports, comparison and the commands that take a model, on toy models of both architectures."""

import json
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
import sacrebleu
import torch
from commands import RAYMT, environment, raymt
from small_corpora import grammar_pairs, prepared, write_corpus
from torch.testing import assert_close
from toy_training import final_weights, toy_train_config, train_alone

from benchmarks.peer_decoders import ctranslate2_decoder, transformers_decoder
from jobs.cli import using
from jobs.interop.models import load_engine
from jobs.interop.to_ctranslate2 import export_ctranslate2
from jobs.interop.to_transformers import export_transformers
from jobs.metrics.comparison import compare
from jobs.metrics.preservation import KINDS, preservation
from jobs.metrics.robustness import robustness
from jobs.metrics.scoring import score
from jobs.translating.attention_page import attention_page
from model import Translator
from model.batch import make_batch
from model.errors import UserError
from model.folder import folder_files
from model.text.glossary import GLOSSARY, Glossary, Term, glossary_file
from model.transformer import Transformer
from pipeline.shards import Texts

PAIRS = grammar_pairs(1100)
SOURCES, TARGETS = map(list, zip(*PAIRS[1000:], strict=True))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    shared = prepared(root, PAIRS[:1000], vocab_size=1500)
    apart = prepared(root / "apart", PAIRS[:1000], vocab_size=900, shared_vocab=False)
    untied = {"positions": "learned", "tied_embeddings": "none", "activation": "gelu"}
    untied["source_vocab_size"] = apart.tokenizer().source.vocab_size
    paper = {"norm": "post", "positions": "sinusoidal"}
    for name, architecture, data in (("paper", paper, shared), ("default", {}, shared), ("untied", untied, apart)):
        train_config = toy_train_config(root / f"{name}-run", data, steps=250, every=250, lanes=1, tokens=600)
        train_config = replace(
            train_config,
            model=replace(train_config.model, encoder_layers=2, decoder_layers=2, d_model=48, **architecture),
        )
        train_alone(train_config, data)
        (root / name).mkdir()
        for file, content in folder_files(
            train_config.model, final_weights(train_config), data.tokenizer(), {"languages": ["en", "de"]}
        ).items():
            (root / name / file).write_bytes(content)
    write_corpus(root, "test", PAIRS[1000:])
    return root


def agreeing(found, expected):
    assert len(set(expected)) > len(expected) / 2  # A model that says one thing would prove nothing.
    return sum(a == b for a, b in zip(found, expected, strict=True))


@pytest.mark.parametrize("name", ["paper", "default", "untied"])
def test_ctranslate2_returns_our_greedy_output(models, name, tmp_path):
    expected = Translator.load(models / name, "fp32").translate(SOURCES, beam=1)
    export_ctranslate2(models / name, tmp_path / "export")
    assert agreeing(ctranslate2_decoder(tmp_path / "export", 1)(SOURCES, 1), expected) >= 99
    for folder in (models / name, tmp_path / "export"):
        found = load_engine([str(folder)], "ctranslate2", "fp32").translate(["", *SOURCES], beam=1)
        assert found[0] == "" and agreeing(found[1:], expected) >= 99
    # A toy model is too unsure of itself to keep its words under int8; benchmarks/translate.py scores a real one.
    for folder in (models / name, tmp_path / "export"):
        quantized = load_engine([str(folder)], "ctranslate2", "int8")
        assert quantized.engine.model.compute_type.startswith("int8")
        assert score(quantized.translate(SOURCES, beam=1), expected, "de")["chrf"] > 50


def test_an_int8_export_loads_when_scales_are_equal(models, tmp_path):
    ours = Translator.load(models / "default", "fp32")
    config = replace(ours.model.config, d_ff=96)  # Not d_model, so that unequal matrices have equal scales.
    weights = Transformer(config).state_dict()
    for name, tensor in weights.items():
        if name.startswith("decoder.") and (".output." in name or ".contract." in name):
            tensor.zero_()
    for file, content in folder_files(config, weights, ours.tokenizer, {"languages": ["en", "de"]}).items():
        (tmp_path / file).write_bytes(content)
    assert load_engine([str(tmp_path)], "ctranslate2", "int8").engine.model.compute_type.startswith("int8")


def test_transformers_has_our_logits_and_greedy_output(models, tmp_path):
    from transformers import MarianMTModel

    raymt("export", models / "paper", "--to", "transformers", "--out", "marian", cwd=tmp_path)
    ours = Translator.load(models / "paper", "fp32")
    assert agreeing(transformers_decoder(tmp_path / "marian")(SOURCES, 1), ours.translate(SOURCES, beam=1)) >= 99
    batch = make_batch([[ours.tokenizer.encode(PAIRS[0])]], ours.model.config)
    with torch.no_grad():
        theirs = MarianMTModel.from_pretrained(tmp_path / "marian")(
            batch.source.ids, decoder_input_ids=batch.target.ids
        )
        expected = ours.model.cpu().logits(ours.model(batch.source, batch.target))
    assert_close(theirs.logits[..., :-1], expected, atol=1e-4, rtol=1e-4)


def test_an_export_names_the_setting_in_the_way_and_overwrites_nothing(models, tmp_path):
    with pytest.raises(UserError, match=r"model\.norm=pre and model\.positions=rotary"):
        export_transformers(models / "default", tmp_path / "marian")
    with pytest.raises(UserError, match="exists already"):
        export_ctranslate2(models / "default", models / "paper")
    assert list(tmp_path.iterdir()) == []


def test_each_line_is_answered_before_the_next_is_sent(models):
    command = [*RAYMT, "translate", models / "default", "--n-best", "2", "--precision", "fp32"]
    expected = Translator.load(models / "default", "fp32").translate(SOURCES[:2])
    with subprocess.Popen(
        command, env=environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for source, translation in zip(SOURCES, expected, strict=False):
            process.stdin.write(f"{source}\n".encode())
            first, second = json.loads(process.stdout.readline())
            assert first["text"] == translation and first["score"] >= second["score"]
        process.stdin.write(b"a last line without its end")
        process.stdin.close()
        assert len(process.stdout.read().splitlines()) == 1
    assert process.returncode == 0


def test_bad_input_leaves_no_output_file(models, tmp_path):
    result = raymt("translate", models / "default", "-o", "out", cwd=tmp_path, stdin=b"fine\n\xff\xfe\n", status=1)
    assert "line 2: not UTF-8" in result.stderr and list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_ray_gives_the_same_lines_in_order(models):
    text = "".join(f"{source}\n\n" for source, _ in PAIRS[:600]).encode()
    options = ["translate", "default", "--ensemble", "paper", "--sample", "--top-k", "3", "--precision", "fp32"]
    alone, spread = (raymt(*options, *more, cwd=models, stdin=text).stdout for more in ([], ["--ray"]))
    assert spread == alone and len(alone.splitlines()) == 1200


@pytest.mark.slow
def test_a_glossary_and_a_document_on_ray_as_without(models, tmp_path):
    (tmp_path / "terms.tsv").write_text("dog\tWauwau\n")
    (tmp_path / "in.html").write_text("<p>The <b>dog</b> sees 42 cats.</p><p>{name} sees a cow.</p>")
    options = ["translate", models / "default", "-i", "in.html", "--glossary", "terms.tsv"]
    alone, spread = (raymt(*options, *more, cwd=tmp_path).stdout for more in ([], ["--ray"]))
    assert spread == alone and all(text in alone for text in ("<b>Wauwau</b>", "42", "{name}"))


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
@pytest.mark.parametrize("name", ["paper", "default", "untied"])
def test_each_engine_puts_a_tag_around_its_words_translation(models, name, engine):
    translator = load_engine([str(models / name)], engine, "fp32")
    lines = [source for source, _ in PAIRS if " dog " in source]
    found = translator.translate([line.replace(" dog ", " <b>dog</b> ", 1) for line in lines], beam=1)
    assert [re.sub("</?b>", "", text) for text in found] == translator.translate(lines, beam=1)
    judged = [text for text in found if re.search(r"Hund\b", text)]
    assert len(judged) >= 10 and sum("<b>Hund</b>" in text for text in judged) >= 0.9 * len(judged)


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_a_model_folder_carries_a_glossary(models, engine, tmp_path):
    folder = shutil.copytree(models / "default", tmp_path / "model")
    if engine == "ctranslate2":
        export_ctranslate2(models / "default", folder := tmp_path / "export")
    (folder / GLOSSARY).write_bytes(glossary_file({("en", "de"): Glossary([Term("dog", "Wauwau")])}))
    translator, lines = load_engine([str(folder)], engine, "fp32"), ["The dog sees a cat."]
    assert "Wauwau" in translator.translate(lines)[0]
    assert "Wauwau" not in translator.translate(lines, protect=False)[0]


def test_align_prints_a_line_of_links_for_each_pair(models, tmp_path):
    pairs = write_corpus(tmp_path, "pairs", [("The dog sees a cat.", "Der Hund sieht eine Katze."), ("", "Nichts")])
    using.align(str(models / "default"), pairs.source, pairs.target, str(tmp_path / "links"))
    assert (tmp_path / "links").read_text() == "0-0 1-1 2-2 3-3 4-4\n\n"


def test_evaluate_counts_what_is_kept(models, tmp_path, capfd):
    (tmp_path / "terms.tsv").write_text("dog\tWauwau\n")
    pairs = write_corpus(
        tmp_path, "pairs", [("The <b>dog</b> sees {name} and 42 cats.", "Der Wauwau sieht 42 Katzen.")]
    )
    arguments, glossary = (str(models / "default"), pairs.source, [pairs.target]), str(tmp_path / "terms.tsv")
    using.evaluate(*arguments, glossary=glossary)
    assert "Kept: 100.0% of placeholders, 100.0% of tags, 100.0% of numbers, 100.0% of terms" in capfd.readouterr().out
    using.evaluate(*arguments, as_json=True, glossary=glossary, protect=False)
    assert json.loads(capfd.readouterr().out)["preservation"] == dict.fromkeys(set(KINDS) - {"symbols"}, 0)


def test_preservation_counts_each_occurrence_and_only_kinds_that_occur():
    sources, translations = ["%s and %s, 1,000.5 and 7", "No more."], ["%s und 1.000,5 und 77", "<b>"]
    assert preservation(sources, translations, ("en", "de")) == {"placeholders": 0.5, "numbers": 0.5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"glossary": "a.tsv", "protect": False}, "uses no glossary"),
        ({"input_file": "a.po", "n_best": 2}, "--n-best is for plain text"),
        ({"format": "html", "protect": False}, "--no-protect is for plain text"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(UserError, match=message):
        using.translate("nowhere", **options)


def test_score_prefers_the_right_target(models, tmp_path):
    mixed = write_corpus(
        tmp_path, "mixed", [*PAIRS[:20], *zip(SOURCES, [target for _, target in PAIRS[:20]], strict=False)]
    )
    printed = raymt(
        "score", models / "default", "--source", mixed.source, "--target", mixed.target, cwd=tmp_path
    ).stdout
    scores = [float(line.split("\t")[0]) for line in printed.splitlines()]
    assert len(scores) == 40 and sum(scores[:20]) > sum(scores[20:])
    unequal = raymt("score", "default", "--source", mixed.source, "--target", "test.de", cwd=models, status=1)
    assert "has 40 lines and test.de has 100" in unequal.stderr


def test_compare_a_model_with_a_file(models):
    arguments = ["compare", "default", "test.de", "--source", "test.en", "--reference", "test.de"]
    printed = raymt(*arguments, "--examples", "2", cwd=models).stdout
    assert "B 100.00 ± 0.00   p = 0.001: B is better" in printed and printed.count("  Source ") == 2


def test_equal_systems_do_not_differ_and_the_largest_difference_comes_first():
    assert compare("ab", [TARGETS, TARGETS], None, SOURCES, "de", 5)["bleu"]["p_value"] == 1
    worse = [*TARGETS[:7], "Nein.", TARGETS[8].replace(".", "!"), *TARGETS[9:]]
    result = compare("ab", [TARGETS, worse], SOURCES, TARGETS, "zh", 5)
    assert [example["line"] for example in result["examples"]] == [8, 9]
    assert result["bleu"]["p_value"] > 0.05 and result["bleu"]["b"]["interval"] > 0
    assert "tok:zh" in result["bleu"]["signature"]


def test_the_attention_page_has_every_head_and_needs_nothing_else(models):
    page = attention_page(Translator.load(models / "default"), "The <script>dog</script> sees a cat.")
    assert page.count("<figure>") == 3 * 2 * 4
    assert not any(text in page for text in ("<script", "src=", "href=", "url("))
    with pytest.raises(UserError, match="0 tokens"):
        attention_page(Translator.load(models / "default"), " ")


def test_robustness_scores_each_change_of_the_sources_with_case_ignored(models, tmp_path):
    (tmp_path / "en").write_text("".join(f"{line}\n" for line in SOURCES))
    (tmp_path / "de").write_text("".join(f"{line}\n" for line in TARGETS))
    files = ["--source", "en", "--reference", "de", "--beam", "1", "--robustness", "--no-protect"]
    found = json.loads(raymt("evaluate", models / "default", *files, "--json", cwd=tmp_path).stdout)["robustness"]
    loud = Translator.load(models / "default").translate([line.upper() for line in SOURCES], beam=1, protect=False)
    assert found["capitals"] == pytest.approx(sacrebleu.corpus_bleu(loud, [TARGETS], lowercase=True).score)
    assert list(found) == ["clean", "capitals", "title_case", "typos", "no_final_punctuation"]
    assert found["capitals"] < found["typos"] < found["clean"]
    text = raymt("evaluate", models / "default", *files, cwd=tmp_path).stdout
    assert ["typos", f"{found['typos']:.2f}", f"{found['typos'] - found['clean']:+.2f}"] in map(
        str.split, text.splitlines()
    )


def test_robustness_does_not_blame_a_model_for_following_the_source():
    texts = Texts(SOURCES, SOURCES, [[None] * len(SOURCES)])
    found = robustness(list, texts, SOURCES, "en")
    assert found.pop("typos") < 90
    assert found == pytest.approx(dict.fromkeys(found, 100))
