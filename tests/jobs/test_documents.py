"""Documents from file to file: their structure survives any model, and they are stored as they were."""

import gzip
import io
import random
from pathlib import Path

import pytest
import torch
from document_judges import JUDGES, markdown_tree, pofilter_faults
from small_corpora import grammar_pairs

from benchmarks.sample_documents import sample_document
from jobs.translating.documents import DOCUMENTS, format_of, translate_document, translated_document
from model import Translator
from model.config import ModelConfig
from model.errors import UserError
from model.folder import folder_files
from model.search.engine import SearchConfig
from model.text.tokenizer import Tokenizer
from model.transformer import Transformer
from model.translate.requests import Result
from pipeline.documents import document, html, stored_text
from pipeline.documents.html import HtmlDocument
from pipeline.documents.other_formats import UnreadFormatError
from pipeline.prepare.settings import PrepareConfig
from pipeline.prepare.vocabulary import train_vocabulary
from pipeline.sources.files import File

EN_DE = ("en", "de")
SYNTAX = [*"<&\"'\\%{}", "<b>", "</p>", "&amp;", "%s", "-->", "]]>", "<!--", "{\\i1}", "\0", "\n\n"]
MARKDOWN_SYNTAX = [
    *"*_`[]<\\|#>(:!\"'", "**", "```", "](x)", "![", "<b>",
    "<!--", "&amp;", "- ", "1. ", "~~", "===", "---", "\n\n", "    ",
]  # fmt: skip
PUBLIC_DOCUMENTS = {
    "localization/po/django-allauth.de.po": EN_DE,
    "localization/po/sphinx.de.po": EN_DE,
    "localization/subtitles/hf-course-01.en.srt": EN_DE,
    "localization/subtitles/ableplayer-wwa.en.vtt": EN_DE,
    "localization/cat/trados-photoprinter.en-de.sdlxliff": EN_DE,
    "localization/cat/trados-quickplace.en-de.sdlxliff": EN_DE,
    "localization/xliff2/angular.de-en.xlf2": ("de", "en"),
    "localization/xliff2/oasis-everything-core.xlf": ("en", "fr"),
    "formats/xliff/symfony-validators.de.xlf": EN_DE,
    "formats/xliff/sap-191.en-zh.xlf": ("en", "zh"),
}


def rewriting(rewrite):
    """A translator that keeps the marks where they are."""
    return lambda requests: [
        Result(tuple(rewrite(item) if isinstance(item, str) else item for item in request.content))
        for request in requests
    ]


@pytest.fixture(scope="module")
def random_weights(tmp_path_factory):
    """Its vocabulary has the formats' own signs."""
    lines = [source for source, _ in grammar_pairs(20)] + [" ".join(SYNTAX[:-2])] * 5
    tokenizer = Tokenizer(train_vocabulary(lines, len(lines), PrepareConfig(EN_DE, vocab_size=400))[0])
    torch.manual_seed(0)
    shape = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 16, "d_ff": 16, "heads": 2, "tied_embeddings": "none"}
    network = Transformer(ModelConfig(vocab_size=tokenizer.vocab_size, **shape))
    folder = tmp_path_factory.mktemp("model")
    for name, content in folder_files(network.config, network.state_dict(), tokenizer, {"languages": EN_DE}).items():
        (folder / name).write_bytes(content)
    translator = Translator.load(folder)
    return lambda requests: translator.translate_requests(requests, SearchConfig(beam=1))


def translate_and_judge(source, folder, translate, languages=EN_DE):
    format, result = format_of(str(source), None), folder / f"result{source.suffix}"
    translate_document(str(source), str(result), format, translate, languages)
    JUDGES[format](source, result)
    return result.read_bytes()


def sample(format, units, seed, folder):
    path = folder / f"sample.{format}"
    path.write_text(sample_document(format, units, seed), "utf-8")
    return path


@pytest.mark.parametrize("format", DOCUMENTS)
def test_structure_survives_a_model_of_random_weights(format, random_weights, tmp_path):
    source = sample(format, 20, 0, tmp_path)
    assert translate_and_judge(source, tmp_path, random_weights) != source.read_bytes()


@pytest.mark.parametrize("format", DOCUMENTS)
def test_structure_survives_a_model_that_writes_the_formats_syntax(format, tmp_path):
    rng = random.Random(1)
    translate = rewriting(lambda text: f"ü {' '.join(rng.choices(SYNTAX, k=3))} x{text}")
    for seed in range(5):
        source, result = sample(format, 40, seed, tmp_path), tmp_path / f"result.{format}"
        translate_document(str(source), str(result), format, translate, EN_DE)
        JUDGES[format](source, result)


def test_our_own_manual_keeps_its_tree_under_githubs_parser():
    rng, root = random.Random(2), Path(__file__).parents[2]

    def hostile(text):
        first, second, third = rng.choices(MARKDOWN_SYNTAX, k=3)
        return text.replace(text.strip(), f"{first.lstrip()}ü {second}x{third.rstrip()}", 1) if text.strip() else text

    copied = []
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        result = translated_document(File(page.name, str(page)), "markdown", rewriting(hostile), EN_DE)
        assert markdown_tree(result.content.decode()) == markdown_tree(page.read_text("utf-8")), page
        copied += [segment.result.content == segment.source for segment in result.segments]
    assert sum(copied) < len(copied) / 100


def test_a_segment_that_changes_the_structure_keeps_its_source(monkeypatch):
    monkeypatch.setattr(html, "_escaped", str)  # As if the escaping had a fault.
    page = "".join(f"<p>{word}</p>\n" for word in ("one", "two", "three", "four"))
    translate = rewriting(lambda text: {"two": "<hr>zwei", "four": "vier <!--"}.get(text, text.upper()))
    result = translated_document(File("page", "", content=page.encode()), "html", translate, EN_DE)
    assert result.content == b"<p>ONE</p>\n<p>two</p>\n<p>THREE</p>\n<p>four</p>\n"
    assert [segment.result.confidence for segment in result.segments] == [1, 0, 1, 0]
    notice = "the translation would change the document's structure, so the source is copied"
    assert list(map(str, result.notices)) == [f"page, line {line}: {notice}." for line in (2, 4)]


def test_a_document_whose_structure_cannot_be_kept_is_not_written(monkeypatch, tmp_path):
    monkeypatch.setattr(html, "_escaped", str)
    (tmp_path / "in").write_text("<p>a dog</p>" * document.MAX_TRIALS)
    with pytest.raises(UserError, match="was not translated, as its structure would have changed"):
        translate_document(str(tmp_path / "in"), str(tmp_path / "out"), "html", rewriting("<hr>{}".format), EN_DE)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_documents_own_notice_lowers_the_confidence_in_the_file_and_in_the_result():
    file = File("a.po", "", content=b'#, max-length:3\nmsgid "dog"\nmsgstr ""\n')
    result = translated_document(file, "po", rewriting(lambda text: "Hund"), EN_DE)
    assert b"confidence 0.95" in result.content and result.segments[0].result.confidence == 0.95


def test_a_translation_without_one_of_the_marks_is_not_used():
    page = HtmlDocument.from_text("a <b>dog</b>")
    assert page.filled([("ein Hund",)]) == "a <b>dog</b>" and page.copied_segments == [True]


@pytest.mark.parametrize(("name", "languages"), PUBLIC_DOCUMENTS.items(), ids=PUBLIC_DOCUMENTS)
def test_public_documents_stay_valid(name, languages, shared_data, tmp_path):
    source = shared_data / name
    result = translate_and_judge(source, tmp_path, rewriting(lambda text: text.replace("e", "ë")), languages)
    is_translated = any(done in name for done in ("allauth", "angular", "symfony", "sap"))
    assert (result == source.read_bytes()) == is_translated
    if source.suffix == ".po":  # Not with random weights: pofilter takes the text "%%a" for a directive.
        assert pofilter_faults(tmp_path / "result.po") == []


@pytest.mark.slow
@pytest.mark.parametrize(("name", "languages"), PUBLIC_DOCUMENTS.items(), ids=PUBLIC_DOCUMENTS)
def test_public_documents_survive_a_model_of_random_weights(name, languages, shared_data, random_weights, tmp_path):
    translate_and_judge(shared_data / name, tmp_path, random_weights, languages)


CUE = "1\r\n00:00:01,000 --> 00:00:02,000\r\n{}\r\n"
CATALOGUE = """msgid ""
msgstr "Language: de\\nContent-Type: text/plain; charset={}\\n"

# raymt: confidence 1.00.
#, fuzzy
msgid "a"
msgstr "{}"
"""


@pytest.mark.parametrize(
    ("format", "before", "after"),
    [
        *[("srt", CUE.format("café").encode(each), CUE.format("ü€ł").encode(each)) for each in ("utf-8-sig", "utf-16")],
        ("srt", CUE.format("café crème").encode("cp1252"), CUE.format("ü€ł").encode()),
        ("html", b"<p>a", "<p>ü€ł".encode()),
        ("html", b"<body>a", b"<body>&#252;&#8364;&#322;"),
        ("html", b"<meta charset=UTF-8>a", "<meta charset=UTF-8>ü€ł".encode()),
        ("html", b"<meta charset=latin1>a", b"<meta charset=latin1>\xfc&#8364;&#322;"),
        ("html", b"<meta charset=cp1251><!--\xe4-->\xe4\xe0", b"<meta charset=cp1251><!--\xe4-->&#252;\x88&#322;"),
        ("markdown", b"a\n\n    <meta charset=latin1>", "ü€ł\n\n    <meta charset=latin1>".encode()),
        ("json", '["a"]'.encode("utf-8-sig"), '["ü€ł"]'.encode("utf-8-sig")),
        ("po", CATALOGUE.format("ISO-8859-1", "").encode(), CATALOGUE.format("UTF-8", "ü€ł").encode()),
    ],
)
def test_a_document_keeps_its_encoding_where_it_can(format, before, after, tmp_path):
    path = tmp_path / "document"
    path.write_bytes(before)
    translate_document(str(path), str(path), format, rewriting(lambda text: "ü€ł"), EN_DE)
    assert path.read_bytes() == after


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<p>a\n<a href='", "line 2: a tag, quote or comment is never closed"),
        ("é\né\n".encode() + b"\xc3", "line 3: not valid text in utf-8"),
        (b"<p>" + b"a " * 600, "larger than 1,000 bytes"),
    ],
)
def test_a_refusal_writes_nothing(content, message, tmp_path, monkeypatch):
    monkeypatch.setattr(stored_text, "MAX_BYTES", 1000)
    (tmp_path / "in").write_bytes(content)
    (tmp_path / "out").write_text("earlier")
    with pytest.raises(UserError, match=message):
        translate_document(str(tmp_path / "in"), str(tmp_path / "out"), "html", rewriting(str.upper), EN_DE)
    assert (tmp_path / "out").read_text() == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_standard_streams_and_notices(monkeypatch, capfd):
    def translate(requests):
        assert [request.content for request in requests] == [("a dog",)]
        return [Result(("ein Hund",), notices=("a term was not used",))]

    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"<p>a dog\n<p>\na dog"))))
    notices = translate_document(None, None, "html", translate, EN_DE).notices
    assert capfd.readouterr().out == "<p>ein Hund\n<p>\nein Hund"
    assert list(map(str, notices)) == [f"Standard input, line {line}: a term was not used." for line in (1, 3)]


def test_the_format_follows_the_name():
    names = ["a.HTM", "a.sdlxliff", "a.pot", "a.srt.gz", "https://host/a.vtt?b=c", "a.zip::b.po", "a.en", None]
    assert [format_of(name, None) for name in names] == ["html", "xliff", "po", "srt", "vtt", "po", "text", "text"]
    assert [format_of(name, None) for name in ("a.MD", "a.json", "app_en.arb")] == ["markdown", "json", "json"]
    assert [format_of(name, None) for name in ("devtest.mkd", "dev.arb", "train.arb-eng.arb")] == ["text"] * 3
    assert format_of("a.html", "text") == "text"
    with pytest.raises(UserError, match="Choose from text, html, xliff, po, srt, vtt"):
        format_of(None, "docx")


@pytest.mark.parametrize(
    ("name", "way_out"),
    [
        *[(name, "XLIFF.*--format text") for name in ("a.strings", "a.yml", "a.properties.gz", "a.csv")],
        ("a.docx", "XLIFF"),
        ("a.jsonl", "jq"),
    ],
)
def test_other_structured_formats_are_refused_with_the_way_out(name, way_out):
    with pytest.raises(UnreadFormatError, match=f"{name} is .*{way_out}"):
        format_of(name, None)
    assert format_of(name, "text") == "text"
