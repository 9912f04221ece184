"""Glossaries as tables and as TBX. The samples are model-written, except those in shared data."""

import openpyxl
import pytest

from model.errors import UserError
from pipeline.glossaries import read_glossary

TERMS = [("dog", "Hund"), ("door, red", "Tür"), ("Acme", None)]


def terms_of(path, languages=("en", "de")):
    return [(term.source, term.target) for term in read_glossary(str(path), languages).terms]


@pytest.fixture
def read(tmp_path):
    def read(name, text, encoding="utf-8", languages=("en", "de")):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return terms_of(tmp_path / name, languages)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", "dog\tHund\ndoor, red\tTür\nAcme\n"),
        ("a.txt", "# Terms\r\ndog\tHund\ta note\r\n\r\n door,  red \tTür\r\nAcme\tAcme"),
        ("a.csv", 'dog,Hund\n"door, red",Tür\nAcme,\n'),
        ("a.csv", "sep=;\nOur terms\nID;German;English\n1;Hund;dog\n2;Tür;door, red\n3;;Acme\n"),
        ("a.csv", 'Source term,Target term,Do not translate\ndog,Hund,\n"door, red",Tür,no\nAcme,x,yes\n'),
        ("a.tsv", "Term\tTranslation\rdog\tHund\rdoor, red\tTür\rAcme\t\r"),
        ("a.tsv", "en\tfr\tde\ndog\tchien\tHund\ncat\tchat\t\ndoor, red\t\tTür\nAcme\tAcme\tAcme\n"),
        ("a.tsv", "1\tdog\tHund\n2\tdoor, red\tTür\n3\tAcme\t\n"),
    ],
)
def test_tables_as_people_save_them(read, name, text, encoding):
    assert read(name, text, encoding) == TERMS


def test_a_list_is_of_terms_to_leave_untranslated(read):
    assert read("a.txt", "Do not translate\nAcme, Inc.\nRay\nC#\n") == [
        ("Acme, Inc.", None),
        ("Ray", None),
        ("C#", None),
    ]


def test_accents_are_composed(read):
    assert read("a.tsv", "door\tTu\u0308r") == [("door", "Tür")]


def test_synonyms_and_their_statuses(read):
    text = "en,de,status\ndog|hound,Köter|Tier|Hund,deprecated|admitted|preferred\ncat,Mieze,forbidden\n"
    assert read("a.csv", text) == [(source, target) for source in ("dog", "hound") for target in ("Hund", "Tier")]
    assert read("a.csv", text, languages=("de", "en"))[:2] == [("Köter", "dog"), ("Köter", "hound")]


def test_a_workbook_is_read_by_its_headers(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["About", "these terms"])
    sheet = workbook.create_sheet("Terms")
    for row in [("en-US", "de-DE"), *TERMS]:
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert terms_of(tmp_path / "a.xlsx") == TERMS


@pytest.mark.parametrize(
    "names", [("martif", "termEntry", "langSet", "tig"), ("tbx", "conceptEntry", "langSec", "termSec")]
)
def test_tbx_of_either_version(read, names):
    root, entry, section, group = names

    def side(language, *terms):
        note = '<termNote type="administrativeStatus">{}Term-admn-sts</termNote>'
        groups = "".join(f"<{group}><term>{term}</term>{note.format(status)}</{group}>" for term, status in terms)
        return f'<{section} xml:lang="{language}">{groups}</{section}>'

    entries = [
        side("de-DE", ("Köter", "deprecated"), ("Tier", "admitted"), ("Hund", "preferred")) + side("en", ("dog", "")),
        side("en", ("cat", "")),
        '<descrip type="translatable">no</descrip>' + side("en", ("Acme", "")),
    ]
    text = f"<{root}><text><body>{''.join(f'<{entry}>{each}</{entry}>' for each in entries)}</body></text></{root}>"
    assert read("a.tbx", text) == [("dog", "Hund"), ("dog", "Tier"), ("Acme", None)]
    with pytest.raises(UserError, match="has no fr terms, only de-DE, en"):
        read("a.tbx", text, languages=("en", "fr"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "English,French\ndog,chien\n", "line 1: the columns are English, French. The model needs"),
        ("a.csv", "English,Notes\ndog,an animal\n", "line 1: the columns are English, Notes"),
        ("a.csv", "en,de\n", "has no terms from en into de"),
        ("a.tsv", "", "has no terms"),
        ("a.tsv", "a\tb\n" + "c" * 1001, "line 2: longer than 1,000 characters"),
        ("a.tbx", "<tbx>\n<a></tbx>", "line 2: not well-formed XML"),
        ("a.xml", "<tmx/>", "holds no TBX entries"),
        ("a.xlsx", "a,b", "is no xlsx workbook"),
    ],
)
def test_refusals(read, name, text, message):
    with pytest.raises(UserError, match=message):
        read(name, text)


def test_public_glossaries(shared_data):
    folder = shared_data / "localization"
    trados = terms_of(folder / "xlsx/trados-glossary.en-de.xlsx")
    assert [target for source, target in trados if source == "endorsement"] == ["Billigung", "Indossierung"]
    assert {("hobby-horse", "Steckenpferd"), ("hobbyhorse", "Steckenpferd")} <= set(trados)
    adobe = terms_of(folder / "tbx/adobe-sdlx.en-de.tbx")
    assert adobe[:2] == [("accordion fold", "Zickzackfalz"), ("accordion fold", "Harmonikafalz")]
    assert terms_of(folder / "tbx/astronomy-v3.en-es.tbx", ("en", "es"))[0] == ("open cluster", "cúmulo abierto")


def test_many_synonyms_on_both_sides_are_refused_and_on_one_side_are_read(read):
    many = "|".join(f"term{number}" for number in range(1000))
    assert len(read("a.tsv", f"{many}\tHund|Köter\n")) == 2000
    with pytest.raises(UserError, match="line 2: 1,000 source terms share 1,000 translations"):
        read("a.tsv", f"dog\tHund\n{many}\t{many}\n")
