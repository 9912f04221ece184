"""Real catalogues, XLIFF files and workbooks give what an independent parser finds in them."""

import openpyxl
import pytest
from babel.messages.pofile import read_po
from lxml import etree

from pipeline.corpus import Corpus
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher


def pairs(path, languages="en-de"):
    rows = read_rows(Corpus("a", path=path), tuple(languages.split("-")), Fetcher({}))
    return [row[:2] for row in rows if not row.problem]


@pytest.mark.parametrize(("name", "count"), [("django-allauth", 378), ("sphinx", 170)])
def test_catalogues_agree_with_babel(shared_data, name, count):
    path = f"{shared_data}/localization/po/{name}.de.po"
    with open(path, "rb") as stream:
        messages = [message for message in read_po(stream) if message.id and not message.fuzzy]
    expected = []
    for message in messages:
        expected += (
            zip(message.id, message.string, strict=True) if message.pluralizable else [(message.id, message.string)]
        )
    assert pairs(path) == [pair for pair in expected if pair[1]]
    assert len(pairs(path)) == count


@pytest.mark.parametrize(
    ("name", "languages", "translated", "count"),
    [
        ("localization/xliff2/angular.de-en.xlf2", "de-en", "//x:segment[@state='final'][x:target]", 25),
        ("localization/xliff2/oasis-everything-core.xlf", "en-fr", "//x:segment[x:target]", 2),
        ("localization/cat/trados-photoprinter.en-de.sdlxliff", "en-de", "//sdl:seg[@conf='Translated']", 1),
        ("localization/cat/trados-quickplace.en-de.sdlxliff", "en-de", "//sdl:seg[@conf]", 0),
        ("formats/xliff/symfony-validators.de.xlf", "en-de", "//x:trans-unit[x:target]", 116),
        ("formats/xliff/sap-191.en-zh.xlf", "en-zh", "//x:trans-unit[not(@translate='no')][x:target]", 13),
    ],
)
def test_xliff_agrees_with_lxml(shared_data, name, languages, translated, count):
    root = etree.parse(f"{shared_data}/{name}").getroot()
    found = root.xpath(translated, namespaces={prefix or "x": uri for prefix, uri in root.nsmap.items()})
    assert len(pairs(f"{shared_data}/{name}", languages)) == len(found) == count


@pytest.mark.parametrize("name", ["photoprinter", "quickplace"])
def test_trados_segments_have_the_text_that_lxml_finds(shared_data, name):
    path = f"{shared_data}/localization/cat/trados-{name}.en-de.sdlxliff"
    marks = etree.parse(path).iterfind(".//{*}seg-source//{*}mrk[@mtype='seg']")
    rows = read_rows(Corpus("a", path=path), ("en", "de"), Fetcher({}))
    assert [row.source for row in rows if row.source.strip()] == ["".join(mark.itertext()) for mark in marks]


def test_a_glossary_agrees_with_openpyxl(shared_data):
    path = f"{shared_data}/localization/xlsx/trados-glossary.en-de.xlsx"
    expected = list(openpyxl.load_workbook(path).active.iter_rows(min_row=2, max_col=2, values_only=True))
    assert pairs(path) == expected and len(expected) == 31
