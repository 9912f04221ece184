"""TSV, CSV, JSON and Parquet."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats.lines import MAX_LINE_BYTES
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

PAIRS = [("Yes, please", "Ja, bitte"), ("NA", "null"), ("The door", "Die Tür")]
TSV = "Yes, please\tJa, bitte\nNA\tnull\nThe door\tDie Tür\n"
CSV = '"Yes, please","Ja, bitte"\nNA,null\nThe door,Die Tür\n'
RECORDS = [{"id": 1, "translation": {"de": target, "en": source}} for source, target in PAIRS]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture
def read(tmp_path):
    """The pairs of a file, and in place of a row that has a problem, the problem and its line."""

    def read(name, content, languages=("en", "de"), **options):
        path = tmp_path / name
        if isinstance(content, pa.Table):
            pq.write_table(content, path, row_group_size=2)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        rows = read_rows(Corpus("a", path=str(path), **options), languages, Fetcher({}))
        return [(row.problem, row.line) if row.problem else row[:2] for row in rows]

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", TSV),
        ("a.txt", TSV),
        ("a.csv", TSV),
        ("a.txt", TSV.replace("\t", " ||| ")),
        ("a.tsv", TSV.replace("\t", ";")),
        ("a.tsv", TSV.replace("\n", "\t\n\n\t\n")),
        ("a.tsv", TSV.replace("\n", "\tCC-BY 2.0 (France) Attribution: tatoeba.org #1 (A)\n")),
        ("a.tsv", TSV.replace("\n", "\t0.5\n")),
        ("a.tsv", "en\tde\tnote\n" + TSV),
        ("a.TSV", ("Our glossary\n\n English \tGERMAN\n" + TSV).replace("\n", "\r\n").encode("utf-16")),
        ("a.tsv", "source_text\ttarget_text\n" + TSV + "source_text\ttarget_text\n"),
        ("a.tsv", "Our glossary\n" + TSV),
        ("a.csv", CSV),
        ("a.csv", "target,source,sourceLang\n" + CSV.replace("\n", ",de\n")),
        ("a.csv", '\ufeff"en-US","de_DE"\n' + CSV),
        ("a.csv", "Exported on Monday, by Anna\n,\nen,de\n" + CSV),
        ("a.csv", ("sep=;\n" + TSV.replace("\t", ";")).encode("cp1252")),
        ("a.csv", 'de, id, en\n"Ja, bitte", 1, "Yes, please"\nnull, 2, "NA"\nDie Tür, 3, "The door"'),
        ("a.jsonl", JSONL),
        ("a.json", JSONL.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("a.txt", JSONL),
        ("a.json", json.dumps(RECORDS)),
        ("a.jsonl", json.dumps(RECORDS, indent=1, ensure_ascii=False).encode("cp1252")),
        ("a.json", json.dumps({"version": 1, "data": RECORDS})),
        ("a.json", "\n".join(json.dumps(record, indent=1) for record in RECORDS)),
        ("a.json", json.dumps(PAIRS)),
        ("a.jsonl", "\n".join(map(json.dumps, PAIRS))),
        ("a.parquet", pa.Table.from_pylist(RECORDS)),
        ("data", pa.Table.from_pylist([{"tags": [1], "DE": target, "EN": source} for source, target in PAIRS])),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 10 else "",
)
def test_variants_give_the_same_pairs(read, name, content):
    assert read(name, content) == PAIRS


def test_names_pick_the_direction_and_columns_override_them(read):
    backwards = [pair[::-1] for pair in PAIRS]
    assert read("a.tsv", "en\tde\n" + TSV, ("de", "en")) == backwards
    assert read("a.tsv", "en\tde\n" + TSV, columns=(2, 1)) == backwards
    assert read("a.tsv", "Left\tRight\n" + TSV, columns=("right", "left")) == backwards
    assert read("a.tsv", "Left\tRight\n" + TSV, header=True) == PAIRS
    assert read("a.tsv", "en\tde\n" + TSV, header=False) == [("en", "de"), *PAIRS]
    assert read("a.jsonl", JSONL, columns=("translation.de", "en")) == backwards


def test_a_quote_in_a_tsv_is_text_and_a_wrong_width_is_reported(read):
    content = 'a\tA\n"b\tB\n"c"\t"C"\nd\tx\tD\ne\nf\t\ng\rh\tG\u2028H\n'
    expected = [
        ("a", "A"),
        ('"b', "B"),
        ('"c"', '"C"'),
        ("columns", 4),
        ("columns", 5),
        ("f", ""),
        ("g\rh", "G\u2028H"),
    ]
    assert read("a.tsv", content) == expected


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("odd", ['a "b"', '"a"', '5" wide', "two\nlines"])
def test_a_tsv_from_a_spreadsheet_gives_its_cells(read, odd, quoting):
    pairs, written = [("It", "Es"), (odd, "A"), ("c", odd)], io.StringIO()
    csv.writer(written, delimiter="\t", quoting=quoting, lineterminator="\n").writerows(pairs)
    assert read("a.tsv", written.getvalue()) == pairs


def test_a_spreadsheets_quotes_are_known_by_commas_or_far_down(read):
    assert read("a.tsv", "It\tEs\n" + '"Yes, so"\tJa\n' * 3)[1:] == [("Yes, so", "Ja")] * 3
    late = "It\tEs\n" * 300 + '"a ""b"""\t"Speech."\n'
    assert read("a.tsv", late)[-1] == ('a "b"', '"Speech."')
    assert read("a.tsv", late, accept=("quotes",))[-1] == ('"a ""b"""', '"Speech."')
    cut_by_the_sample = '"a ""b"""\tA\n' + "It\tEs\n" * 198 + 'c\t"two\nlines"\n'
    assert read("a.tsv", cut_by_the_sample)[-1] == ("c", "two\nlines")


def test_a_tsv_with_both_kinds_of_quotes_is_refused(read):
    content = 'It\tEs\n"a ""b"""\tA\nc "d"\tC\n'
    with pytest.raises(UserError, match=r"line 2 is quoted.*line 3 has.*`format: csv`.*`accept: \[quotes\]`"):
        read("a.tsv", content)
    assert read("a.tsv", content, format="csv")[1:] == [('a "b"', "A"), ('c "d"', "C")]
    assert read("a.tsv", content, accept=("quotes",))[1:] == [('"a ""b"""', "A"), ('c "d"', "C")]


def test_csv_cells_span_lines_but_an_open_quote_swallows_nothing(read):
    content = 'en,de\n"a\nb","A ""B"""\n"c,C\nd,D\n"e, f",E\rF\ng,G,H\n'
    assert read("a.csv", content) == [("a\nb", 'A "B"'), ('"c', "C"), ("d", "D"), ("e, f", "E\rF"), ("columns", 7)]


def test_damaged_rows_keep_their_line(read):
    giant = b"x" * (MAX_LINE_BYTES + 1)
    expected = [*PAIRS, ("undecodable", 4), ("too_long", 5)]
    assert read("a.tsv", TSV.encode() + b"a\t\xff\n" + giant) == expected
    assert read("a.jsonl", JSONL.encode() + b'{"translation": {"en": "\\ud83d", "de": "a"}}\n' + giant) == expected
    column = pa.array([b"a", b"\xff"]).view(pa.string())
    assert read("a.parquet", pa.table({"en": column, "de": [None, "b"]})) == [("a", ""), ("undecodable", 2)]


def test_json_values_become_text_and_a_missing_side_is_untranslated(read):
    content = '{"en": 1.50, "de": null}\n{"en": "a"}\n'
    assert read("a.jsonl", content) == [("1.50", ""), ("untranslated", 2)]


def test_ambiguous_columns_show_the_recipe_line(read, tmp_path):
    content = "en\tde\tone cat\teine Katze\tV\nen\tde\ttwo dogs\tzwei Hunde\tA\n"
    with pytest.raises(UserError) as error:
        read("a.tsv", content)
    assert str(error.value).endswith(f"- {{path: {tmp_path}/a.tsv, columns: [3, 4]}}")
    assert read("a.tsv", content, columns=(3, 4)) == [("one cat", "eine Katze"), ("two dogs", "zwei Hunde")]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.tsv", "en\tfr\n" + TSV, {}, r"which columns hold en and de.*columns: \[en, fr\]"),
        ("a.tsv", TSV, {"columns": (1, 3)}, "does not pick two"),
        ("a.tsv", "en\tde\n" + TSV, {"columns": ("en", "fr")}, "does not pick two"),
        ("a.jsonl", '{"left": "a b", "right": "c d"}', {}, r"columns: \[left, right\]"),
        ("a.jsonl", JSONL[:-9], {}, "line 3: not valid JSON"),
        ("a.json", json.dumps(RECORDS)[:-9], {}, "record 3: not valid JSON"),
        ("a.json", '[{"en": "' + "x" * 2 * MAX_LINE_BYTES + '"}]', {}, "record 1: longer than"),
        ("a.parquet", b"PAR1 and no more", {}, "not a whole Parquet file"),
    ],
    ids=range(8),
)
def test_refusals_name_the_cause_in_one_line(read, name, content, options, message):
    with pytest.raises(UserError, match=message) as error:
        read(name, content, **options)
    assert name in str(error.value) and "\n" not in str(error.value)
