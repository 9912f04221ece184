"""Real corpora give the counts that their SOURCES.md states."""

from collections import Counter
from itertools import islice

import pytest

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats.reading import read_lines
from pipeline.prepare.diagnostics import flaws_of, sampled
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

# Location, languages, pairs, untranslated units.
CORPORA = [
    ("formats/tmx/tico19.en-fr.tmx.zip", "en-fr", 3071, 0),
    ("formats/tmx/lisa-ImportTest2A.utf16.tmx", "en-fr", 7, 0),
    ("formats/tmx/swordfish.en-fr.tmx", "en-fr", 44, 0),
    ("formats/tmx/europarl.en-de.tmx", "en-de", 3, 0),
    ("formats/moses/ELRA-W0308.en-fr.txt.zip", "en-fr", 98, 0),
    ("formats/hf/wmt14-hi-en.test-00000-of-00001.parquet", "hi-en", 2507, 0),
    ("formats/hf/es-sv.train-00000-of-00001.parquet", "es-sv", 28, 0),
    ("formats/hf/wmt16-en-ro.train.json", "en-ro", 11, 0),
    ("formats/hf/iwslt2017-de-en.validation.json", "de-en", 888, 0),
    ("formats/xliff/symfony-validators.de.xlf", "en-de", 116, 0),
    ("formats/xliff/sap-191.en-zh.xlf", "en-zh", 13, 27),
    ("formats/csv/tico19-terms.en-de.csv", "en-de", 337, 0),
    ("formats/csv/newstest2014.en-hi.csv.gz", "en-hi", 2088, 0),
    ("formats/sgml", "de-en", 3004, 0),
    ("formats/iwslt", "en-de", 888, 0),
    ("formats/pretokenized", "en-de", 10_000, 0),
    ("tatoeba/deu-eng.zip", "en-de", 169_197, 0),
    ("tatoeba/cmn.txt.gz", "en-zh", 29_155, 0),
    ("train-ende", "en-de", 122_285, 0),
    ("train-ende/newstest2009.*", "en-de", 2525, 0),
    ("wmt-test/test-full", "en-de", 3003, 0),
    ("wmt-test/test-full", "de-en", 3003, 0),
    ("wmt-test/test-full", "en-fr", 3003, 0),
    ("wmt-test/test-full", "fr-en", 3003, 0),
    ("wmt-test/newstest2014-*", "en-de", 3003, 0),
    ("wmt-test/newstest2014-*", "en-fr", 3003, 0),
    ("wmt-test/newstest2013.*", "en-de", 3000, 0),
    ("wmt-test/newstest2013.*", "en-fr", 3000, 0),
    ("wmt-test/wmttest2022.en-zh.all.xml.gz", "en-zh", 2037, 0),
    ("wmt-test/wmttest2022.de-fr.all.xml.gz", "de-fr", 1984, 0),
    ("wmt-test/newssample2021.src-ref.xml", "en-ha", 1000, 5),
]


def problems(languages="en-de", **options):
    rows = read_rows(Corpus("a", **options), tuple(languages.split("-")), Fetcher({}))
    return Counter(row.problem for row in rows)


@pytest.mark.parametrize(("location", "languages", "pairs", "untranslated"), CORPORA)
def test_counts(shared_data, location, languages, pairs, untranslated):
    assert problems(languages, path=f"{shared_data}/{location}") == Counter({None: pairs, "untranslated": untranslated})


FLAWED = {"formats/pretokenized": ["tokenized"]}
OTHERS = [("multi30k/val.*", "en-cs"), ("mafand-en-swa/dev.*", "en-sw"), ("wmt20-hsb-de/train.*", "de-hsb")]


@pytest.mark.parametrize(("location", "languages"), [*(each[:2] for each in CORPORA if each[2] > 400), *OTHERS])
def test_only_a_flawed_corpus_is_refused(shared_data, location, languages):
    languages = tuple(languages.split("-"))
    rows = read_rows(Corpus("a", path=f"{shared_data}/{location}"), languages, Fetcher({}))
    start = list(islice(rows, 3000))
    sample = [start[place] for place in sampled(len(start))]
    assert list(flaws_of(sample, languages, languages[1:])) == FLAWED.get(location, [])
    assert "swapped" in flaws_of([row._replace(source=row.target, target=row.source) for row in sample], languages)


def test_lines_that_a_csv_writer_quoted_lose_their_quotes(shared_data):
    rows = read_rows(Corpus("a", path=f"{shared_data}/train-ende/opus100-quoted.*"), ("en", "de"), Fetcher({}))
    assert list(islice(rows, 5))[-1].source == "Stop with the coffee, okay?"


def test_paracrawl_asks_for_its_columns(shared_data):
    path = f"{shared_data}/formats/tsv/paracrawl-v6.en-de.tsv"
    with pytest.raises(UserError, match=r"columns: \[3, 4\]\}$"):
        problems(path=path)
    assert problems(path=path, columns=(3, 4)) == {None: 1000}


def test_a_tarball_without_language_codes_asks_for_its_sides(shared_data):
    path = f"{shared_data}/formats/moses/ced-en-de-dev.tar.gz"
    with pytest.raises(UserError, match=r"source: .*::en-de-dev/dev\.src.*target: .*::en-de-dev/dev\.mt"):
        problems(path=path)
    assert problems(source=f"{path}::en-de-dev/dev.src", target=f"{path}::en-de-dev/dev.mt") == {None: 17_280}


def test_sgml_has_the_text_of_the_plain_test_set(shared_data):
    marked = read_lines(f"{shared_data}/wmt-test/test-full/newstest2014-deen-ref.de.sgm")
    plain = read_lines(f"{shared_data}/wmt-test/newstest2014-deen.de")
    assert [line.split() for line in marked] == [line.split() for line in plain]
