"""gettext catalogues."""

import pytest

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats import po
from pipeline.formats.reading import fingerprint
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

DOOR = 'msgid "Close the door"\nmsgstr "Tür schließen"\n'
PAIR = ("Close the door", "Tür schließen")


def catalogue(entries=DOOR, language="de", charset="UTF-8", extra=""):
    header = f'"Language: {language}\\n"\n"Content-Type: text/plain; charset={charset}\\n"\n'
    return '# A comment\nmsgid ""\nmsgstr ""\n' + header + (f'"{extra}\\n"\n' if extra else "") + "\n" + entries


def pairs(path, languages=("en", "de")):
    return [row.problem or row[:2] for row in read_rows(Corpus("a", path=str(path)), languages, Fetcher({}))]


@pytest.fixture
def read(tmp_path):
    def read(content, languages=("en", "de"), name="a.po"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return pairs(tmp_path / name, languages)

    return read


def test_contexts_continued_strings_and_unfinished_entries(read):
    entries = r"""
#: menu.c:3
msgctxt "verb"
msgid "Open"
msgstr "Öffnen"

#no space
msgctxt "state"
msgid "Open"
msgstr "Geöffnet"

#,fuzzy, c-format
#| msgid "Save one"
msgid "Save all"
msgstr "Eins sichern"

msgid "Later"
msgstr ""

#, fuzzy
#~ msgid "Gone"
#~ msgstr "Weg"

msgid ""
"Say \"yes\"\n"
"now"
msgstr "Sag „ja“\njetzt"
# The end
"""
    expected = [("Open", "Öffnen"), ("Open", "Geöffnet"), "untranslated", "untranslated"]
    assert read(catalogue(entries)) == [*expected, ('Say "yes"\nnow', "Sag „ja“\njetzt")]


@pytest.mark.parametrize(
    ("formula", "forms", "expected"),
    [
        ("n != 1", 2, [("one", "0"), ("many", "1")]),
        ("EXPRESSION", 2, [("one", "0"), ("many", "1")]),
        ("0", 1, ["untranslated", ("many", "0")]),
        ("n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : 3", 4, [("one", "1"), ("many", "3")]),
    ],
)
def test_plural_forms_are_picked_by_the_formula(read, formula, forms, expected):
    entry = 'msgid "one"\nmsgid_plural "many"\n' + "".join(f'msgstr[{form}] "{form}"\n' for form in range(forms))
    assert read(catalogue(entry, extra=f"Plural-Forms: nplurals={forms}; plural={formula};")) == expected


def test_the_header_gives_the_direction(read):
    assert read(catalogue(language="de_AT.UTF-8"), ("de", "en")) == [PAIR[::-1]]
    assert read(catalogue(language="sr@latin"), ("en", "sr-Latn")) == [PAIR]
    assert read(catalogue(extra="X-Source-Language: fr"), ("fr", "de")) == [PAIR]
    assert read(DOOR) == read(catalogue(language="")) == read(catalogue(), name="download") == [PAIR]
    for languages in [("en", "fr"), ("fr", "de")]:
        with pytest.raises(UserError, match="translates en into de, not"):
            read(catalogue(), languages)


@pytest.mark.parametrize(
    ("declared", "actual"),
    [("CP850", "cp850"), ("ISO-8859-1", "utf-8-sig"), ("CHARSET", "cp1252"), ("UTF-8", "utf-16")],
)
def test_charsets(read, declared, actual):
    assert read(catalogue(charset=declared).replace("\n", "\r\n").encode(actual)) == [PAIR]


def test_an_unknown_escape_stays_and_a_second_header_is_no_pair(read):
    joined = catalogue() + "\ufeff" + catalogue('msgid "50\\%"\nmsgstr "a\\\\n"\n')
    assert read(joined) == [PAIR, ("50\\%", "a\\n")]


def test_a_damaged_message_and_a_line_separator_shift_nothing(read):
    content = catalogue(DOOR + 'msgid "a\u2028b"\nmsgstr "ä"\n').encode() + b'msgid "c"\nmsgstr "\xff"\n'
    assert read(content) == [PAIR, ("a\u2028b", "ä"), "undecodable"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (catalogue()[:-4], "line 8: not a keyword and a string in quotes"),
        (catalogue(DOOR + 'msgstr "again"\n'), "line 9: msgid should come here"),
        ("", "holds no messages"),
        (catalogue(DOOR * 100), "larger than 1,000 characters"),
    ],
    ids=range(4),
)
def test_refusals(read, monkeypatch, content, message):
    monkeypatch.setattr(po, "MAX_CHARACTERS", 1000)
    with pytest.raises(UserError, match=message):
        read(content)


def test_without_a_language_in_the_header_the_name_gives_it(read):
    assert read(DOOR, name="app.de.po") == [PAIR]
    with pytest.raises(UserError, match="translates en into fr"):
        read(DOOR, name="fr.po")


@pytest.mark.parametrize("in_header", [True, False])
def test_a_locale_folder_gives_the_catalogues_of_our_language(tmp_path, caplog, in_header):
    for language in ("de", "en", "fr"):
        (folder := tmp_path / language / "LC_MESSAGES").mkdir(parents=True)
        (folder / "app.po").write_text(catalogue(f'msgid "Yes"\nmsgstr "{language}"\n', language if in_header else ""))
        (folder / "app.mo").write_bytes(b"\xde\x12\x04\x95" + bytes(24))
    (tmp_path / "app.pot").write_text(catalogue('msgid "Yes"\nmsgstr ""\n', ""))
    assert pairs(tmp_path) == [("Yes", "de")]
    assert "fr/LC_MESSAGES/app.po" in caplog.text


@pytest.mark.parametrize("name", ["de.po", "terms.xlsx"])
def test_beside_another_corpus_it_changes_neither_the_rows_nor_the_fingerprint(tmp_path, caplog, name):
    corpus = Corpus("a", path=str(tmp_path))
    (tmp_path / "a.tsv").write_text("one\teins\n")
    before = fingerprint(corpus, ("en", "de"), Fetcher({}))
    (tmp_path / name).write_text(catalogue())
    assert fingerprint(corpus, ("en", "de"), Fetcher({})) == before
    assert pairs(tmp_path) == [("one", "eins")]
    assert name in caplog.text and "a corpus of their own" in caplog.text
