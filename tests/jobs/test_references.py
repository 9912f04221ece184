"""BLEU's tokenizer for each script, and further references from the file to the score."""

import json

import pyarrow.parquet as pq
import pytest
import torch
from commands import raymt
from sacrebleu.metrics import BLEU, CHRF
from small_corpora import grammar_pairs

from jobs.api.evaluating import read_test_set
from jobs.metrics.bleu_tokenizers import bleu_tokenizer
from jobs.metrics.scoring import score
from jobs.training.validation import validate
from jobs.training.worker_group import WorkerGroup
from model.config import ModelConfig
from model.errors import UserError
from model.folder import folder_files
from model.search.torch_engine import TorchEngine
from model.text.directions import Directions
from model.text.tokenizer import Tokenizer
from model.transformer import Transformer
from model.translate.translator import Translator
from pipeline.corpus import Corpus
from pipeline.prepare.held_out import collect, held_out_table
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.vocabulary import train_vocabulary
from pipeline.rows import read_rows
from pipeline.shards import VALID, PreparedData, Texts, write_table
from pipeline.sources.downloads import Fetcher
from pipeline.storage.folder import Folder

SOURCES = ["The ferry waits for the tide.", "Her brother repairs old clocks."]
FIRST = ["Die Fähre wartet auf die Flut.", "Ihr Bruder repariert alte Uhren."]
SECOND = ["Das Schiff liegt bis zum Hochwasser fest.", "Alte Uhren setzt ihr Bruder instand."]
UNSPACED = {
    "zho_Hans": ("渡船正在等待早晨的潮水", "zh"),
    "Cantonese": ("隻船喺度等緊朝早嘅潮水", "zh"),
    "tha_Thai": ("เรือกำลังรอน้ำขึ้นในตอนเช้า", "char"),
    "lo": ("ເຮືອກຳລັງລໍຖ້ານ້ຳຂຶ້ນ", "char"),
    "khm": ("ទូកកំពុងរង់ចាំទឹកឡើង", "char"),
    "Burmese": ("လှေသည်ဒီရေကိုစောင့်နေသည်", "char"),
    "dzo_Tibt": ("གྲུ་དེ་ཆུ་ལུ་སྒུག་སྡོད་དེས", "char"),
    "jpn_Jpan": ("渡し船は港で朝の潮が満ちるのを待っている", "ja-mecab"),
}


def write(folder, files):
    for name, lines in files.items():
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def segs(lines):
    return "".join(f'<seg id="{number}">{line}</seg>\n' for number, line in enumerate(lines, 1) if line)


def wmt_xml(*references):
    refs = "".join(f'<ref lang="de" translator="{n}"><p>{segs(lines)}</p></ref>' for n, lines in enumerate(references))
    return f'<dataset><doc><src lang="en"><p>{segs(SOURCES)}</p></src>{refs}</doc></dataset>'


def held_out(languages=("en", "de"), **paths):
    corpus = Corpus("a", **{key: str(path) for key, path in paths.items()})
    return collect(read_rows(corpus, languages, Fetcher({})), "a")


@pytest.fixture(scope="module")
def translator():
    """Untrained, so its output is arbitrary but fixed."""
    sentences = [sentence for pair in grammar_pairs(50) for sentence in pair]
    tokenizer = Tokenizer(train_vocabulary(sentences, 50, PrepareConfig(("en", "de"), vocab_size=400))[0])
    torch.manual_seed(0)
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 16, "d_ff": 16, "heads": 2}
    model = Transformer(ModelConfig(vocab_size=tokenizer.vocab_size, **sizes)).eval()
    return Translator(TorchEngine([model], tokenizer), tokenizer, Directions.one(("en", "de")))


@pytest.mark.parametrize("language", UNSPACED)
def test_a_script_without_spaces_gets_a_tokenizer_that_suits_it(language):
    reference, tokenizer = UNSPACED[language]
    scores = score([reference[:-2]], [reference], language)
    assert 60 < scores["bleu"] < 100 and f"tok:{tokenizer}" in scores["signature"]
    assert score([reference[:-2]], [reference], "tgt") == scores


def test_scripts_with_spaces_keep_the_default():
    assert {bleu_tokenizer(each) for each in ("de", "ko", "hin_Deva", "ar", "vi", "zh-Latn", "tgt")} == {"13a"}
    assert bleu_tokenizer("tgt", ["Das Wort 船 heißt Schiff."]) == "13a"


def test_further_references_count_as_in_sacrebleu():
    translations = [SECOND[0], "Ihr Bruder repariert Uhren."]
    scores = score(translations, FIRST, "de", ["lowercased"], [SECOND])
    assert scores["bleu"] == BLEU().corpus_score(translations, [FIRST, SECOND]).score > 50
    assert scores["chrf"] == CHRF().corpus_score(translations, [FIRST, SECOND]).score
    assert scores["lowercased_bleu"] > 50 and "nrefs:2" in scores["signature"]
    partial = score(translations, FIRST, "de", ["paper"], [[SECOND[0], None]])
    assert partial["paper_bleu"] > 50 and "nrefs:var" in partial["signature"]


def test_wmt_xml_gives_all_references_of_the_target(tmp_path):
    write(tmp_path, {"a.xml": [wmt_xml(FIRST, SECOND, ["", "Uhren."])]})
    texts = held_out(path=tmp_path / "a.xml")
    assert texts == Texts(SOURCES, FIRST, [SECOND, [None, "Uhren."]])
    assert texts.all_references() == [*FIRST, *SECOND, "Uhren."]
    backwards = held_out(("de", "en"), path=tmp_path / "a.xml")
    assert backwards == Texts(FIRST, SOURCES)


@pytest.mark.parametrize(
    "template",
    [
        '<refset><doc docid="x" sysid="A">{0}</doc><doc docid="x" sysid="B">{2}</doc>'
        "<DOC docid=y sysid=A>{1}</DOC><DOC docid=y sysid=B>{3}</DOC></refset>",
        '<mteval><refset refid="A"><doc docid="x">{0}</doc><doc docid="y">{1}</doc></refset>'
        '<refset refid="B"><doc docid="y">{3}</doc><doc docid="x">{2}</doc></refset></mteval>',
    ],
    ids=["by document", "by set"],
)
def test_sgml_gives_all_references(tmp_path, template):
    write(tmp_path, {"a.en": SOURCES, "a.sgm": [template.format(*(segs([line]) for line in FIRST + SECOND))]})
    source, target = str(tmp_path / "a.en"), str(tmp_path / "a.sgm")
    for texts in (held_out(source=source, target=target), read_test_set(source, [target])):
        assert texts == Texts(SOURCES, FIRST, [SECOND])


def test_a_document_that_one_translator_repeats_is_no_further_reference(tmp_path):
    documents = "".join(f'<doc docid="x" sysid="ref">{segs([line])}</doc>' for line in FIRST)
    write(tmp_path, {"a.en": SOURCES, "a.sgm": [f"<refset>{documents}</refset>"]})
    assert held_out(source=tmp_path / "a.en", target=tmp_path / "a.sgm") == Texts(SOURCES, FIRST)


@pytest.mark.parametrize("further", [[], [SECOND, [None, "Uhren."]]])
def test_references_are_stored_and_one_alone_as_released(tmp_path, translator, further):
    folder = Folder.at(tmp_path)
    write_table(folder, VALID, held_out_table(Texts(SOURCES, FIRST, further), translator.tokenizer, "valid"))
    stored = PreparedData(folder, None).valid()
    assert stored == Texts(SOURCES, FIRST, further)
    columns = pq.read_schema(tmp_path / VALID).names
    assert columns[:5] == ["source_ids", "target_ids", "corpus", "source", "target"] and len(columns) == 5 + len(
        further
    )


def test_validation_counts_further_references(translator):
    # Its output has no spaces, so it is scored as Thai.
    translator = Translator(translator.engine, translator.tokenizer, Directions.one(("en", "th")))
    alone = validate(translator, Texts(SOURCES, FIRST), WorkerGroup())
    both = validate(translator, Texts(SOURCES, FIRST, [alone.translations]), WorkerGroup())
    assert both.bleu == pytest.approx(100) and alone.bleu < 10
    assert both.loss == alone.loss


def test_an_ensemble_takes_any_spelling_of_its_languages(translator):
    respelled = Translator(translator.engine, translator.tokenizer, Directions.one(("English", "deu_Latn")))
    assert translator.ensemble(respelled).translate(SOURCES[:1], 1) == translator.translate(SOURCES[:1], 1)


def test_evaluate_uses_each_reference(tmp_path, translator):
    network = translator.model
    files = folder_files(network.config, network.state_dict(), translator.tokenizer, {"languages": ["en", "de"]})
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    write(tmp_path, {"en": SOURCES, "own": translator.translate(SOURCES), "other": FIRST})
    arguments = ["--source", "en", "--reference", "own", "--reference", "other", "--json"]
    scores = json.loads(raymt("evaluate", tmp_path, *arguments, cwd=tmp_path).stdout)
    assert scores["chrf"] == pytest.approx(100) and "nrefs:2" in scores["signature"]


def test_a_further_reference_of_another_length_is_refused(tmp_path):
    write(tmp_path, {"en": SOURCES, "a": FIRST, "b": SECOND[:1]})
    with pytest.raises(UserError, match=r"en has 2 lines and .*b has 1"):
        read_test_set(str(tmp_path / "en"), [str(tmp_path / "a"), str(tmp_path / "b")])


def test_compare_uses_each_reference_and_any_spelling(tmp_path):
    reference = UNSPACED["zho_Hans"][0]
    write(tmp_path, {"a": [reference[:-2]], "b": ["小船在港口里等着涨潮"], "reference": [reference]})
    arguments = ["a", "b", "--reference", "b", "--reference", "reference", "--language", "zho_Hans", "--json"]
    bleu = json.loads(raymt("compare", *arguments, cwd=tmp_path).stdout)["bleu"]
    assert 60 < bleu["a"]["score"] < bleu["b"]["score"] == pytest.approx(100)
    assert "nrefs:2" in bleu["signature"] and "tok:zh" in bleu["signature"]
