"""Compiled catalogues, and JSON string files joined by key."""

import json

import polib
import pytest

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats.reading import fingerprint
from pipeline.prepare.chunks import table_rows
from pipeline.prepare.unpacking import Parts, unpack
from pipeline.prepare.work_folder import WorkFolder
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher
from pipeline.sources.files import File
from pipeline.storage.folder import Folder

DOOR = ("Close the door", "Tür schließen")


def pairs(languages=("en", "de"), **locations):
    corpus = Corpus("a", **{key: str(value) for key, value in locations.items()})
    return [row.problem or row[:2] for row in read_rows(corpus, languages, Fetcher({}))]


def compiled(path, language="de", charset="UTF-8", entries=()):
    catalogue = polib.POFile(encoding=charset)
    catalogue.metadata = {
        "Language": language,
        "Last-Translator": "Jörg",
        "Content-Type": f"text/plain; charset={charset}",
    }
    catalogue.extend(entries or [polib.POEntry(msgid=DOOR[0], msgstr=DOOR[1])])
    path.parent.mkdir(parents=True, exist_ok=True)
    catalogue.save_as_mofile(str(path))
    return path


@pytest.mark.parametrize("charset", ["UTF-8", "ISO-8859-1"])
def test_a_compiled_catalogue_has_its_contexts_and_plurals(tmp_path, charset):
    entries = [
        polib.POEntry(msgctxt="verb", msgid="Open", msgstr="Öffnen"),
        polib.POEntry(msgid="%d door", msgid_plural="%d doors", msgstr_plural={0: "%d Tür", 1: "%d Türen"}),
    ]
    path = compiled(tmp_path / "app.mo", charset=charset, entries=entries)
    assert pairs(path=path) == [("%d door", "%d Tür"), ("%d doors", "%d Türen"), ("Open", "Öffnen")]
    assert pairs(("de", "en"), path=path)[-1] == ("Öffnen", "Open")


def test_a_folder_gives_the_catalogues_of_its_language_once(tmp_path):
    compiled(tmp_path / "de/LC_MESSAGES/app.mo", language="")
    compiled(tmp_path / "fr/app.mo", "fr", entries=[polib.POEntry(msgid="Open", msgstr="Ouvrir")])
    assert pairs(path=tmp_path) == [DOOR]
    (tmp_path / "de/LC_MESSAGES/app.po").write_text('msgid "Open"\nmsgstr "Auf"\n')
    assert pairs(path=tmp_path) == [("Open", "Auf")]


def test_a_notice_names_a_skipped_catalogue_that_repeats_no_po_file(tmp_path, caplog):
    for name in ("app.mo", "plugin.mo"):
        compiled(tmp_path / name)
    (tmp_path / "app.po").write_text('msgid "Open"\nmsgstr "Auf"\n')
    assert pairs(path=tmp_path) == [("Open", "Auf")]
    assert "plugin.mo" in caplog.text and "app.mo" not in caplog.text


def test_a_catalogue_whose_charset_is_no_text_encoding_is_refused(tmp_path):
    path = compiled(tmp_path / "app.mo")
    path.write_bytes(path.read_bytes().replace(b"UTF-8", b"rot13"))
    with pytest.raises(UserError, match="damaged"):
        pairs(path=path)


def test_a_catalogue_that_is_cut_short_anywhere_is_refused(tmp_path):
    content = compiled(tmp_path / "app.mo").read_bytes()
    for size in range(4, len(content)):
        (tmp_path / "app.mo").write_bytes(content[:size])
        with pytest.raises(UserError, match=r"app\.mo is cut short"):
            pairs(path=tmp_path / "app.mo")


@pytest.fixture
def sides(tmp_path):
    def sides(source, target):
        for name, content in (("en.json", source), ("de.json", target)):
            (tmp_path / name).write_text(json.dumps(content, indent=1))
        return {"source": str(tmp_path / "en.json"), "target": str(tmp_path / "de.json")}

    return sides


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ({"a": {"b": DOOR[0]}, "c": "Stop"}, {"c": "Halt", "a": {"b": DOOR[1]}}, [DOOR, ("Stop", "Halt")]),
        ({"a": DOOR[0], "b": "New", "c": "Go"}, {"a": DOOR[1], "c": "", "d": "Alt"}, [DOOR, *["untranslated"] * 3]),
        ({"a": {"defaultMessage": DOOR[0], "description": "A button"}}, {"a": DOOR[1]}, [DOOR]),
        ([{"id": "a", "message": DOOR[0]}], [{"id": "a", "message": DOOR[1]}], [DOOR]),
        ({"@@locale": "en", "a": DOOR[0], "@a": {"description": "A button"}}, {"@@locale": "de", "a": DOOR[1]}, [DOOR]),
        ({"en": {"a": DOOR[0]}}, {"de": {"a": DOOR[1]}}, [DOOR]),
        ({"a": [DOOR[0]], "b": ["One", "Two"]}, {"a": [DOOR[1]], "b": ["Zwei"]}, [DOOR, *["untranslated"] * 3]),
        ({"a": "Half \ud83d"}, {"a": "Halb"}, ["undecodable"]),
    ],
)
def test_string_files_are_joined_by_key(sides, source, target, expected):
    assert pairs(**sides(source, target)) == expected


def test_string_files_without_a_common_key_are_refused(sides):
    with pytest.raises(UserError, match="no key in common"):
        pairs(**sides({"first": "Stop"}, {"second": "Halt"}))


def test_the_reading_pass_joins_by_key_and_a_stored_run_keeps_its_fingerprint(sides, tmp_path):
    locations = sides({"a": DOOR[0], "b": "Stop"}, {"b": "Halt", "a": DOOR[1]})
    corpus, work = Corpus("a", **locations), WorkFolder(Folder(str(tmp_path / "work")))
    part = tuple(File(path, path) for path in locations.values())
    [chunk] = unpack(0, Parts(corpus, 0, [part], False), ("en", "de"), work).chunks
    source = locations["source"]
    assert [row[:4] for row in table_rows(chunk.read(work))] == [(*DOOR, source, 2), ("Stop", "Halt", source, 3)]
    as_lines = Corpus("a", **locations, format="text")
    assert fingerprint(corpus, ("en", "de"), Fetcher({})) == fingerprint(as_lines, ("en", "de"), Fetcher({}))
