"""Translating a folder, and the review of what was translated. The sentences are model-written."""

import gzip
import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

import raymt
from jobs.api import translating
from jobs.translating import review_page
from jobs.translating.review import opened_review
from model.errors import UserError
from model.text.content import Atom, Close, Open
from model.translate.requests import CutShort, LeftOut, Result
from tests.model.scripted_translator import scripted_translator

PAGE = "<h1>The dog runs.</h1>\n<p>The <b>cat</b> sees <code>x</code> and a dog.</p>\n"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def entries(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def test_a_folder_keeps_its_tree_and_loads_the_model_once(monkeypatch, caplog):
    loads = []
    monkeypatch.setattr(translating, "as_translator", lambda *given: loads.append(given) or scripted_translator())
    write({"docs/[id].html": PAGE, "docs/deep/er/a.txt": "The dog runs.\n", "docs/b.txt.gz": gzip.compress(b"A cat.")})
    write({"docs/a.yml": "title: The dog\n", "docs/keys.txt": '{"title": "The dog"}'})
    write({"docs/logo.png": b"\x89PNG\0", "docs/build.py": "print('dog')\n", "docs/.git/c.txt": "The dog.\n"})
    os.symlink("..", "docs/deep/up")
    os.mkfifo("docs/pipe.txt")
    raymt.translate_file("a/model", "docs", "out")
    assert len(loads) == 1
    written = tree("out")
    assert written.keys() == {"[id].html", "deep/er/a.txt", "b.txt.gz"}
    assert written["deep/er/a.txt"] == b"Der Hund rennt.\n" and gzip.decompress(written["b.txt.gz"]) == b"Ein Kater.\n"
    raymt.translate_file("a/model", "docs/[id].html", "alone.html")
    assert written["[id].html"] == Path("alone.html").read_bytes()
    assert "Skipped, and not copied: .git, a.yml, build.py, logo.png, pipe.txt, deep/up, keys.txt." in caplog.messages
    assert "docs/a.yml is YAML" in caplog.text and "docs/keys.txt holds JSON" in caplog.text


def test_lines_that_are_a_structured_file_are_refused_unless_they_are_called_text():
    write({"strings.xml": '<resources>\n<string name="a">The dog</string>\n</resources>\n'})
    with pytest.raises(UserError, match=r"XLIFF.*--format text"):
        raymt.translate_file(scripted_translator(), "strings.xml", "out.xml")
    assert not Path("out.xml").exists()
    raymt.translate_file(scripted_translator(), "strings.xml", "out.xml", format="text")
    assert "Hund" in Path("out.xml").read_text()


def test_a_folder_gives_the_way_out_for_xml(caplog):
    write({"res/a.html": PAGE, "res/values/strings.xml": '<resources><string name="a">The dog</string></resources>'})
    raymt.translate_file(scripted_translator(), "res", "out")
    assert tree("out").keys() == {"a.html"}
    assert "strings.xml is XML, which raymt does not translate. Export it as XLIFF" in caplog.text


@pytest.mark.parametrize("review", ["review.html", "review.jsonl", ".review.html"])
def test_a_folder_does_not_read_its_own_output_or_review(review):
    write({"docs/a.html": PAGE})
    for _ in range(2):
        raymt.translate_file(scripted_translator(), "docs", "docs/de", review=f"docs/{review}")
    assert tree("docs").keys() == {"a.html", "de/a.html", review}


def test_a_format_keeps_to_its_own_files():
    write({"docs/a.html": PAGE, "docs/b.txt": "The dog.\n", "docs/c.yaml": "title: The dog\n"})
    raymt.translate_file(scripted_translator(), "docs", "out", format="html")
    assert tree("out").keys() == {"a.html"}


def test_a_refused_file_stops_no_other_and_leaves_nothing(caplog):
    late_fault = b"The dog runs.\n" + b"\n" * 5000 + b"a" * 2**21
    write({"docs/a.txt": late_fault, "docs/b.xliff": "<xliff><file>", "docs/c.txt": "The cat.\n", "out/a.txt": "Old"})
    with pytest.raises(UserError, match=r"not translated: a\.txt, b\.xliff\."):
        raymt.translate_file(scripted_translator(), "docs", "out", review="out/review.jsonl")
    assert tree("out").keys() == {"a.txt", "c.txt", "review.jsonl"} and tree("out")["a.txt"] == b"Old"
    assert [entry["file"] for entry in entries("out/review.jsonl")] == ["docs/c.txt"]
    assert "docs/a.txt, line 5002" in caplog.text


@pytest.mark.parametrize(
    ("input", "output", "review", "message"),
    [
        ("docs", "docs", None, "overwrite the original docs/a.html"),
        ("docs", ".", None, "overwrite the original ./docs/a.html"),
        ("docs", "docs/a.html", None, "-o FOLDER"),
        ("docs", "-", None, "-o FOLDER"),
        ("docs", "out", "out/a.html", "review would overwrite out/a.html"),
        ("docs", "out", "docs/a.html", "review would overwrite docs/a.html"),
        ("docs", "out", "docs/data.jsonl", "review would overwrite docs/data.jsonl"),
        ("docs", "twin", None, "overwrite the original twin/a.html"),
        ("docs/a.html", "b.html", "twin/a.html", "review would overwrite docs/a.html"),
        ("docs", "out", "review.csv", r"\.html for people"),
        ("images", "out", None, "no file to translate"),
        ("docs/a.html", "b.html", "docs/../b.html", "review would overwrite b.html"),
        ("docs/a.html", "b.html", "docs/a.html", "review would overwrite docs/a.html"),
        ("docs/a.html", "b.html", "nowhere/review.html", "Cannot write nowhere/review.html"),
        ("docs/missing.html", "b.html", "review.html", "does not exist"),
    ],
)
def test_what_would_lose_a_file_is_refused_before_anything_is_written(input, output, review, message):
    write({"docs/a.html": PAGE, "docs/docs/a.html": PAGE, "images/a.png": b"\0", "docs/data.jsonl": '{"id": 1}'})
    os.mkdir("twin")
    os.link("docs/a.html", "twin/a.html")  # One file under two real paths, as DOCS/a.html is where case is ignored.
    before = tree(".")
    with pytest.raises(UserError, match=message):
        raymt.translate_file(scripted_translator(), input, output, review=review)
    assert tree(".") == before


def test_a_review_has_each_segment_of_lines_and_documents_and_the_least_sure_first():
    lines = ["The dog sees the cat and the white hat.", "", "A dog.", "The dog sees 1234 dogs."]
    write({"docs/a.txt": "\n".join(lines), "docs/b.html": PAGE})
    notices = raymt.translate_file(scripted_translator(), "docs", "out", review="review.jsonl")
    found = entries("review.jsonl")
    assert all(list(entry) == ["file", "line", "source", "translation", "confidence", "notices"] for entry in found)
    confidences = [entry["confidence"] for entry in found]
    assert confidences == sorted(confidences) and 0 <= confidences[0] <= confidences[-1] <= 1
    by_place = {(entry["file"], entry["line"]): entry for entry in found}
    assert by_place.keys() == {*(("docs/a.txt", line) for line in (1, 3, 4)), ("docs/b.html", 1), ("docs/b.html", 2)}
    for number, translation in enumerate(Path("out/a.txt").read_text().splitlines(), 1):
        if translation:
            entry = by_place["docs/a.txt", number]
            assert (entry["source"], entry["translation"]) == (lines[number - 1], translation)
    assert by_place["docs/b.html", 2]["source"] == "The cat sees […] and a dog."
    listed = {(*place, notice) for place, entry in by_place.items() for notice in entry["notices"]}
    assert listed == {(each.document, each.line, str(each.notice)) for each in notices}


def test_a_browser_shows_the_least_sure_first_and_users_text_as_text(tmp_path, monkeypatch, page):
    monkeypatch.setattr(review_page, "MOST_ROWS", 3)
    markup = '</table><img src="x"> &amp; <!--'
    sure = Result(("Ein Hund.",), confidence=1.0)
    with opened_review("review.html") as review, review.transaction((markup, markup)):
        review.add("a.txt", 1, ("A dog.",), sure)
        review.add("a.txt", 2, (Open(0), "A", Close(0), " ", Atom(1)), replace(sure, confidence=0.6))
        review.add(markup, 3, (markup,), Result((markup,), confidence=0.1, notices=(LeftOut(markup), CutShort())))
        review.add("a.txt", 4, ("A cat.",), replace(sure, confidence=0.4))
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(address := (tmp_path / "review.html").as_uri())
    expect(page.locator("header")).to_contain_text("4 segments")
    expect(page.locator("header")).to_contain_text("This page has the first 3")
    expect(page.locator(".confidence")).to_have_text(["0.10", "0.40", "0.60"])
    expect(page.locator("tbody tr").first.get_by_role("cell")).to_contain_text([markup] * 3)
    page.get_by_label("Only those with a notice (1)").check()
    expect(page.locator("tbody tr:visible")).to_have_count(1)
    assert requested == [address] and not page.locator("img").count()
