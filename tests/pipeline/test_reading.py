"""Line-aligned files, their encodings, and how files find their partners."""

import gzip
import os
import shutil
import tracemalloc
from itertools import repeat

import pytest

from model.errors import UserError
from pipeline.corpus import Corpus, Download, Row
from pipeline.formats.decoding import BLOCK_BYTES
from pipeline.formats.lines import MAX_LINE_BYTES, decode_lines, problem_of, whole_lines
from pipeline.formats.reading import check_exists, fingerprint, read_lines
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

EN_DE = ("en", "de")
ENGLISH = "Big streets\nIt costs 3 €.\nShe said “no”.\n"
GERMAN = "Große Straßen\nEs kostet 3 €.\nSie sagte „nein“.\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def aligned(folder, source, target, **options):
    write(folder, {"a.en": source, "a.de": target})
    corpus = Corpus("a", source=str(folder / "a.en"), target=str(folder / "a.de"), **options)
    return list(read_rows(corpus, EN_DE, Fetcher({})))


def pairs(location, languages=EN_DE):
    return [row[:2] for row in read_rows(Corpus("a", path=str(location)), languages, Fetcher({}))]


def test_rows_know_their_file_and_line_and_keep_blank_sides(tmp_path):
    name = str(tmp_path / "a.en")
    assert aligned(tmp_path, "one\n\nthree\n", "eins\nzwei\n\n") == [
        Row("one", "eins", name, 1),
        Row("", "zwei", name, 2),
        Row("three", "", name, 3),
    ]


@pytest.mark.parametrize("inner", ["\r", "\u2028", "\u2029", "\x85", "\f", "\v", "\0", "\t", "\x1c"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_only_a_line_feed_ends_a_line(tmp_path, inner, end):
    sources, targets = ["one", f"t{inner}wo", "three", "four"], ["eins", "zwei", f"dr{inner}ei", "vier"]
    rows = aligned(tmp_path, end.join(sources) + end, end.join(targets))
    assert [row[:2] for row in rows] == list(zip(sources, targets, strict=True))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_encodings_give_the_clean_result(tmp_path, caplog, encoding):
    assert aligned(tmp_path, ENGLISH.encode(encoding), GERMAN.encode(encoding)) == aligned(tmp_path, ENGLISH, GERMAN)
    assert ("reading it as cp1252" in caplog.text) == (encoding == "cp1252")


def test_windows_1252_is_noticed_after_a_long_ascii_start(tmp_path):
    rows = aligned(tmp_path, "line\n" * 60_001, b"Zeile\n" * 60_000 + "Größe".encode("cp1252"))
    assert rows[-1].target == "Größe"


@pytest.mark.parametrize("others", [GERMAN, "eins\nzwei\ndrei\n"])
@pytest.mark.parametrize("bad", [b"kaputt \xff\xfe", b"Stra\xc3", b"\x81"])
def test_a_bad_line_is_marked_and_shifts_nothing(tmp_path, others, bad):
    rows = aligned(tmp_path, "broken\n" + ENGLISH, bad + b"\n" + others.encode())
    assert [row.problem for row in rows] == ["undecodable", None, None, None]
    assert [row.target for row in rows[1:]] == others.splitlines()


def test_another_encoding_is_found_or_named(tmp_path):
    russian = "Добрый день\nСпасибо\nПока\n".encode("cp1251")
    assert aligned(tmp_path, "a\nb\nc\n", russian)[1].target == "Спасибо"
    assert aligned(tmp_path, "a\nb\nc\n", russian, encoding="cp1251")[1].target == "Спасибо"


@pytest.mark.parametrize("shift", range(4))
def test_characters_and_line_ends_survive_a_block_boundary(tmp_path, shift):
    lines = ["x" * (BLOCK_BYTES - 1 - shift) + "ü", "ä"]
    assert [row.target for row in aligned(tmp_path, "a\nb", "\r\n".join(lines))] == lines


def test_unequal_files_are_refused_with_both_counts(tmp_path):
    with pytest.raises(UserError, match=r"a\.en has 5 lines but .*a\.de has 3\."):
        aligned(tmp_path, "1\n2\n3\n\n5\n", "1\n2\n3\n")
    with pytest.raises(UserError, match=r"a\.en has 0 lines but .*a\.de has 1\."):
        aligned(tmp_path, "", "1")
    assert len(aligned(tmp_path, ENGLISH + "\n \n", GERMAN)) == 3


def test_carriage_returns_as_the_only_line_ends_are_named(tmp_path):
    with pytest.raises(UserError, match="carriage returns"):
        aligned(tmp_path, ENGLISH.replace("\n", "\r"), GERMAN.replace("\n", "\r"))


def test_a_giant_line_is_dropped_in_bounded_memory(tmp_path):
    giant = gzip.compress(b"one\n" + b"x" * (40 * MAX_LINE_BYTES) + b"\nthree\n", 1)
    tracemalloc.start()
    rows = aligned(tmp_path, giant, "eins\nzwei\ndrei\n")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [(row.source, row.problem) for row in rows] == [("one", None), ("x" * 200, "too_long"), ("three", None)]
    assert peak < 8 * MAX_LINE_BYTES


def test_a_line_that_never_ends_is_reported_at_the_limit():
    first = next(whole_lines(repeat(b"x" * BLOCK_BYTES)))
    assert problem_of(*decode_lines(first)) == "too_long"


@pytest.mark.parametrize(
    "names",
    [
        ("x.en", "x.de"),
        ("x.de-en.EN.gz", "x.de-en.DE"),
        ("x_en.txt", "x_de.txt"),
        ("x.en-US.txt", "x.de_DE.txt"),
        ("english.txt", "german.txt"),
        ("en/x.txt", "de/x.txt"),
        ("x.src", "x.tgt"),
    ],
)
def test_a_folder_pairs_files_by_language(tmp_path, names):
    clutter = {"README": "a\tb", "LICENSE.txt": "a\tb", "._x.en": "?", ".git/x.tsv": "a\tb", "y.fr": "un"}
    write(tmp_path, {names[0]: "one", names[1]: "eins", **clutter})
    assert pairs(tmp_path) == [("one", "eins")]


def test_a_folder_gives_its_pairs_and_tables_in_order_without_other_languages(tmp_path):
    write(tmp_path, {"b.de-en.en": "b", "b.de-en.de": "B", "b.fr-en.en": "c", "b.fr-en.fr": "C"})
    write(tmp_path, {"a.en-de.tsv": "a\tA", "a.en-fr.tsv": "d\tD"})
    assert pairs(tmp_path) == [("a", "A"), ("b", "B")]
    assert pairs(tmp_path / "b.*", ("fr", "en")) == [("C", "c")]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.en", "a.de", "b.en"], r"b\.en has no partner"),
        (["a.en", "a.en.gz", "a.de"], "could be the same side"),
        (["left.txt", "right.txt"], "no files pair up as en and de"),
        (["train.en", "train.de", "test.en", "test.de"], "both training and held-out"),
        (["a.en"], "name both files"),
        (["a.xlsx"], "Save it as CSV"),
    ],
)
def test_an_unclear_folder_is_asked_about(tmp_path, names, message):
    write(tmp_path, dict.fromkeys(names, "Yes, please.\nNo, thanks.\n"))
    with pytest.raises(UserError, match=message):
        pairs(tmp_path)


def test_globs_of_sides_must_name_partners(tmp_path):
    write(tmp_path, {"1.en": "one", "1.de": "eins", "2.en": "two", "2.de": "zwei"})
    corpus = Corpus("a", source=f"{tmp_path}/*.en", target=f"{tmp_path}/*.de")
    assert [row[:2] for row in read_rows(corpus, EN_DE, Fetcher({}))] == [("one", "eins"), ("two", "zwei")]
    (tmp_path / "2.de").rename(tmp_path / "3.de")
    with pytest.raises(UserError, match="not named as partners"):
        read_rows(corpus, EN_DE, Fetcher({}))


def test_check_exists_suggests_a_near_name_and_leaves_remote_places_alone(tmp_path):
    write(tmp_path, {"corpus.tsv": "a\tb"})
    for path in (f"{tmp_path}/*.tsv", "set/a.tgz::b", "http://127.0.0.1:1/a.tsv"):
        check_exists(Corpus("a", path=path), {"set/a.tgz": Download("http://127.0.0.1:1/a.tgz")})
    for options, message in [
        ({"path": f"{tmp_path}/corpsu.tsv"}, r"Did you mean .*corpus\.tsv\?"),
        ({"path": f"{tmp_path}/*.tmx"}, "matches no file"),
        ({"source": f"{tmp_path}/corpus.tsv"}, "both `source` and `target`"),
        ({"path": str(tmp_path), "format": "doc"}, "Choose from"),
        ({"path": str(tmp_path), "encoding": "morse"}, "unknown encoding"),
        ({"path": str(tmp_path), "columns": (0, 1)}, "counted from 1"),
    ]:
        with pytest.raises(UserError, match=message):
            check_exists(Corpus("a", **options), {})


def test_fingerprint_follows_content_and_options_but_not_place(tmp_path):
    def of(folder, languages=EN_DE, **options):
        return fingerprint(Corpus(folder, path=str(tmp_path / folder), **options), languages, Fetcher({}))

    write(tmp_path, {"here/a.en": "one", "here/a.de": "eins"})
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert of("here") == of("there", weight=2)
    write(tmp_path, {"there/a.de": "EINS"})
    assert len({of("here"), of("there"), of("here", ("de", "en")), of("here", encoding="cp1252")}) == 4


def test_read_lines_keeps_blanks_and_names_a_bad_line(tmp_path):
    write(tmp_path, {"a.gz": gzip.compress(b"one\r\n\n \nt\rwo"), "bad": b"one\n\xff\xfe\n", "empty": ""})
    write(tmp_path, {"long": "one\n" + "x" * (MAX_LINE_BYTES + 1)})
    assert list(read_lines(str(tmp_path / "a.gz"))) == ["one", "", " ", "t\rwo"]
    assert list(read_lines(str(tmp_path / "empty"))) == []
    for name in ("bad", "long"):
        with pytest.raises(UserError, match=f"{name}, line 2"):
            list(read_lines(str(tmp_path / name)))


def test_read_lines_takes_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"one\ntwo\n")
    os.close(writer)
    assert list(read_lines(f"/dev/fd/{reader}")) == ["one", "two"]
    os.close(reader)


@pytest.mark.parametrize("code", ["pl", "sh", "cy", "kab", "zh-Hant", "pt_BR"])
def test_any_language_code_pairs_up(tmp_path, code):
    write(tmp_path, {"license_terms.en": "one", f"license_terms.{code}": "1"})
    assert pairs(tmp_path, ("en", code)) == [("one", "1")]
