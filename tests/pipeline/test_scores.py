"""The column that a corpus's `keep` names, in every kind of table."""

import json
import random

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_arrow_paths import chunked

from jobs.recipes.loading import load_recipe
from model.errors import UserError
from pipeline.corpus import Corpus, Threshold
from pipeline.formats import line_batches
from pipeline.prepare import chunks, intake
from pipeline.prepare.language_pairs import by_language_pair
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

ROWS = [("Open the door.", "Öffne die Tür.", 0.7), ("It rains.", "Es regnet.", None), ("Come in.", "Herein.", -1.25)]
RECORDS = [{"score": score, "de": target, "en": source} for source, target, score in ROWS]
TSV = "Open the door.\tÖffne die Tür.\t0.7\nIt rains.\tEs regnet.\t\nCome in.\tHerein.\t-1.25\n"


@pytest.fixture
def read(tmp_path):
    def read(name, content, column=3, least=0.5, **options):
        if content is not None:
            (tmp_path / name).write_text(content)
        corpus = Corpus("a", str(tmp_path / name), keep=Threshold(column, least), **options)
        return [row.problem or (*row[:2], row.score) for row in read_rows(corpus, ("en", "de"), Fetcher({}))]

    return read


def table(*scores):
    return "".join(f"A dog.\tEin Hund.\t{score}\n" for score in scores)


@pytest.mark.parametrize(
    ("name", "content", "column"),
    [
        ("a.tsv", TSV, 3),
        ("a.tsv", TSV.replace("\t\n", "\tNaN\n"), 3),
        ("a.tsv", "en\tde\tscore\n" + TSV, 3),
        ("a.tsv", "Our crawl\n\nEnglish\tGerman\t Score \n" + TSV, "score"),
        ("a.tsv", "English\tTranslation\tscore\n" + TSV, "score"),
        ("a.tsv", "source\ttranslation\ttarget\n" + TSV, "target"),
        ("a.csv", TSV.replace("\t", ","), 3),
        ("a.csv", TSV.replace("\t", ";").replace("0.7", "0,7").replace("1.25", "1,25"), 3),
        ("a.csv", TSV.replace("\t", ",").replace("0.7", '"0,7"').replace("-1.25", "-125%"), 3),
        ("a.jsonl", "\n".join(map(json.dumps, RECORDS)), "score"),
        ("a.json", json.dumps(RECORDS), 1),
        ("a.json", json.dumps(ROWS), 3),
        ("a.json", json.dumps([{"pairs": RECORDS}]), "score"),
        ("a.json", json.dumps([{"en": en, "de": de, "meta": {"laser": n}} for en, de, n in ROWS]), "meta.laser"),
        ("a.json", json.dumps({key: [record[key] for record in RECORDS] for key in RECORDS[0]}), "score"),
    ],
)
def test_a_text_table_gives_its_scores(read, name, content, column):
    assert read(name, content, column) == ROWS


@pytest.mark.parametrize("column", ["score", 1])
def test_parquet_and_workbooks_give_their_scores(read, tmp_path, column):
    schema = pa.schema({"score": pa.float32(), "de": pa.string(), "en": pa.string()})  # Its 0.7 is below a double's.
    pq.write_table(pa.Table.from_pylist(RECORDS, schema), tmp_path / "a.parquet")
    workbook = openpyxl.Workbook()
    for row in (RECORDS[0], *(record.values() for record in RECORDS)):
        workbook.active.append(list(row))
    workbook.save(tmp_path / "a.xlsx")
    assert read("a.parquet", None, column) == read("a.xlsx", None, column) == ROWS


def test_a_name_above_the_scores_shows_a_header(read):
    assert read("a.tsv", "left\tright\tlaser\n" + TSV, columns=(1, 2)) == ROWS
    with pytest.raises(UserError, match=r"columns: \[left, right], keep: \{column: 3, min: 0.5}}"):
        read("a.tsv", "left\tright\tlaser\n" + TSV)


def test_the_score_is_never_a_side(read):
    with pytest.raises(UserError, match="unclear"):
        read("a.tsv", "A dog.\t0.5\nA cat.\t0.6\n", 2)


@pytest.mark.parametrize(
    ("cells", "scores"),
    [
        (["1.062", " .5 ", "+2", "1E-3", "\u22120.5", "'0.25", '"0.5"'], [1.062, 0.5, 2, 0.001, -0.5, 0.25, 0.5]),
        (["1,062", "0,750", "1,5e2", "0.5"], [1.062, 0.75, 150, 0.5]),
        (["#DIV/0!", "\uff10\uff0e\uff15", "2"], [None, 0.5, 2]),
        (["58.3%", "58,3\xa0%", "101 %"], [0.583, 0.583, 1.01]),
        (["1", "", "nan", "NA", "#N/A", "null", "-inf", "1e999", "#DIV/0!"], [1, *[None] * 8]),
    ],
)
def test_numbers_are_read_as_people_save_them(read, cells, scores):
    assert [row[2] for row in read("a.tsv", table(*cells))] == scores


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TSV, {"column": 4}, r"a\.tsv has no column 4\. It has 1 \('Open the door\.'\).* holds numbers: 3\."),
        ("en\tde\tlaser\n" + TSV, {"column": "score"}, r"has no column score\..* holds numbers: laser\."),
        (TSV, {"column": "score"}, r"has no column score\..* holds numbers: 3\."),
        ("en\tde\tx\tX\n" + table("1\t2"), {"column": "x "}, "has several columns named x"),
        ("en\tde\tscore\n" + TSV, {"column": "de"}, r"line 2: column de holds 'Öffne die Tür\.', which is no number"),
        (table("good", "bad"), {}, "line 1: column 3 holds 'good'.* None of its columns holds numbers"),
        (table("12", "1,062"), {}, r"line 2: '1,062' in column 3 may mean 1\.062 or 1062"),
        (table("0,5", "1.062"), {}, r"line 2: '1\.062' in column 3 may mean"),
        (table("12", "1,062.5"), {}, "line 2: .* has a thousands separator"),
        (table("85%"), {"least": 70}, r"line 1: '85%' .* write `min: 0\.7`"),
        ('[{"en": "A dog.", "de": "Ein Hund.", "p": NaN}]', {"format": "json"}, "record 1: JSON has no NaN"),
        (TSV, {"columns": (1, 3)}, "column 3 in `columns` and in `keep`"),
        ('<tmx version="1.4"><body/></tmx>', {"format": "tmx"}, "is tmx, which has no columns for `keep`"),
    ],
)
def test_a_column_that_gives_no_scores_is_refused(read, content, options, message):
    with pytest.raises(UserError, match=message):
        read("a.tsv", content, **options)


def test_a_column_that_starts_empty_gets_a_notice(read, caplog):
    assert read("a.tsv", table(*[""] * 200, 0.5))[-1][2] == 0.5
    assert "column 3 is empty in the first rows" in caplog.text


def test_two_files_have_no_column_for_keep():
    with pytest.raises(UserError, match="needs a table with both sides"):
        read_rows(Corpus("a", source="a.en", target="a.de", keep=Threshold(3, 0.5)), ("en", "de"), Fetcher({}))


def test_a_file_without_the_score_is_not_passed_over_in_a_multilingual_corpus(tmp_path):
    (tmp_path / "a.en-de.tsv").write_text(TSV)
    (tmp_path / "a.en-fr.tsv").write_text("A dog.\tUn chien.\n")
    corpus = Corpus("a", str(tmp_path), keep=Threshold(3, 0.5))
    _, french = by_language_pair(corpus, [("en", "de"), ("en", "fr")], Fetcher({}))
    with pytest.raises(UserError, match=r"a\.en-fr\.tsv has no column 3"):
        list(read_rows(french, french.languages, Fetcher({})))


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("mark", ".,")
def test_chunks_of_a_tsv_hold_the_readers_scores(tmp_path, monkeypatch, mark, split):
    monkeypatch.setattr(intake, "SMALL_BYTES", 0 if split else 2**20)
    monkeypatch.setattr(line_batches, "BATCH_BYTES", 100)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 50)
    rng = random.Random(0)
    odd = ["", "nan", " 0.5", "75%", "1e999", "-0", "1.062", "bad", "3.", "0.1\t", "0.1\tmore", "1.5E-07"]
    cells = [rng.choice([*odd, *[repr(rng.uniform(-2, 2))] * 12]).replace(".", mark) for _ in range(400)]
    (tmp_path / "c.tsv").write_text("en\tde\tscore\n" + table(*cells) + "A cat.\tEine Katze.\n" * 60)
    corpus = Corpus("c", str(tmp_path / "c.tsv"), keep=Threshold("score", 0.5))
    rows = chunked(corpus, tmp_path)[1]
    assert rows == list(read_rows(corpus, ("en", "de"), Fetcher({})))
    assert len({row.score for row in rows}) > 150


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("train: {path: a.tsv, keep: {column: 3}}", "line 3: `data.train.0.keep` needs `min` or `max`"),
        ("train: {path: a.tsv, keep: {column: 3, min: 2, max: 1}}", "`min` is 2 and `max` is 1"),
        ("train: {path: a.tsv, keep: {column: 0, min: 2}}", "counted from 1"),
        ("train: a.tsv\n  valid: {path: b.tsv, keep: {column: 3, min: 1}}", "line 4: `data.valid` has `keep`, but"),
        ("train: a.tsv\n  test: {news: [{path: b.tsv, clean: {shifted: true}}]}", "has `clean`, but .* never filtered"),
    ],
)
def test_an_impossible_threshold_is_refused_with_the_recipe(tmp_path, data, message):
    (tmp_path / "r.yaml").write_text(f"languages: [en, de]\ndata:\n  {data}\n")
    with pytest.raises(UserError, match=message):
        load_recipe(tmp_path / "r.yaml")
