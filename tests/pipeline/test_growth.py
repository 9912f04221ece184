"""Repeated patterns, at sizes where a quadratic cost would take many minutes."""

import pytest
import sentencex
from stand_in_translators import translated

from model.errors import UserError
from model.text import segmenting
from model.text.passage import take_apart
from model.text.protected import find_protected
from pipeline.corpus import Corpus
from pipeline.documents.embedded_html import pieces
from pipeline.documents.html import HtmlDocument
from pipeline.documents.subtitles import SubRipDocument
from pipeline.documents.templates import Template
from pipeline.formats.reading import read_lines
from pipeline.glossaries import read_glossary
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

pytestmark = pytest.mark.timeout(60)


@pytest.mark.parametrize("line", ["“a " * 300, "A dog runs. " * 90, f"A cat sits. A {'long ' * 100}one. It ends. Yes."])
def test_the_splitter_sees_a_window_at_a_time_and_finds_the_same_sentences(monkeypatch, line):
    whole, seen, segment = segmenting.split_sentences(line, "en"), [], sentencex.segment
    monkeypatch.setattr(sentencex, "segment", lambda language, text: seen.append(text) or segment(language, text))
    monkeypatch.setattr(segmenting, "WINDOW", 100)
    assert segmenting.split_sentences(line, "en") == whole
    assert max(map(len, seen)) == 100 and sum(map(len, seen)) < 3 * len(line)


def test_a_chain_of_names_that_is_no_call():
    assert find_protected("a.aЖ" * 50_000) == []
    assert [span for span, _ in find_protected("os.path.join()")] == [(0, 14)]


def test_a_line_of_backticks():
    assert all(kind == "code" for _, kind in find_protected("`" * 600_000))


@pytest.mark.parametrize("unit", ["Ctrl+", "[a", "(A. B", "a;", "- ", "~1,", "%$a", "A: "])
def test_a_line_that_repeats_the_start_of_some_markup(unit):
    assert take_apart((unit * 10_000,), "en").text == unit * 10_000


def test_a_cell_of_dashes(tmp_path):
    (path := tmp_path / "a.tsv").write_text(f"en\tde\t{'-' * 120_000}.\ndog\tHund\t{'(' * 120_000}\n")
    assert [row[:2] for row in read_rows(Corpus("a", path=str(path)), ("en", "de"), Fetcher({}))] == [("dog", "Hund")]
    assert len(read_glossary(str(path), ("en", "de"))) == 1


def test_a_segment_of_unclosed_cdata_sections(tmp_path):
    text = "<![CDATA[" * 100_000
    (path := tmp_path / "a.sgm").write_text(f'<srcset><doc><seg id="1">{text}</seg></doc></srcset>')
    assert list(read_lines(str(path))) == [text]


def test_a_cue_of_less_than_signs():
    cue = "1\n00:00:01,000 --> 00:00:02,000\n{}\n"
    assert translated(SubRipDocument, cue.format("a < b > c < d")) == cue.format("A ‹ B > C < D")
    assert translated(SubRipDocument, cue.format("< " * 100_000 + "a")).count("<") == 100_000


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("<td>a" * 11, "10 tags"),
        ("a\n" * 11, "10 lines"),
        ("<img alt=a title=b>" * 6, "10 segments"),
        ("a " * 2**20, "1,048,576 characters"),
    ],
    ids=["tags", "lines", "attributes", "one segment"],
)
def test_a_document_of_too_many_parts_is_refused(monkeypatch, text, reason):
    monkeypatch.setattr(HtmlDocument, "max_parts", 10)
    with pytest.raises(UserError, match=f"more than {reason}"):
        HtmlDocument.from_text(text)


@pytest.mark.parametrize("opening", ["{{", "{% ", "{#", "<%", "<? ", "<script>", "<!--"])
def test_code_that_is_opened_again_and_again(opening):
    text = opening * 30_000
    assert Template(text).masked == text
    assert all(markup is None or markup.kind == "tag" for _, _, markup in pieces(text))
