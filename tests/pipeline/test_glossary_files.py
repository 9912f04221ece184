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
        ("a.tsv", "dog\tHund\ndoor, red\tTür\nAcme\tAcme\n"),
        ("a.txt", "# Terms\r\ndog\tHund\ta note\r\n\r\n door,  red \tTür\r\nAcme\tAcme"),
        ("a.csv", 'dog,Hund\n"door, red",Tür\nAcme,Acme\n'),
        ("a.csv", "sep=;\nOur terms\nID;German;English\n1;Hund;dog\n2;Tür;door, red\n3;Acme;Acme\n"),
        ("a.csv", 'Source term,Target term,Do not translate\ndog,Hund,\n"door, red",Tür,no\nAcme,x,yes\n'),
        ("a.tsv", "Term\tTranslation\rdog\tHund\rdoor, red\tTür\rAcme\tAcme\r"),
        ("a.tsv", "en\tfr\tde\ndog\tchien\tHund\ncat\tchat\t\ndoor, red\t\tTür\nAcme\tAcme\tAcme\n"),
        ("a.tsv", "1\tdog\tHund\n2\tdoor, red\tTür\n3\tAcme\tAcme\n"),
        ("a.csv", 'T-1,dog,Hund\nT-2,"door, red",Tür\nT-3,Acme,Acme\n'),
        ("a.tsv", "dog\tdog\tHund\ndoor_red\tdoor, red\tTür\nacme\tAcme\tAcme\n"),
        ("a.csv", 'dog,\tHund\n"door, red",Tür\nAcme,Acme\t\n'),
        ("a.tsv", "\tdog\tHund\ndoor, red\tTür\nAcme\tAcme\n"),
        ("a.tsv", "dog\tHund\ncat\t\ta note\ndoor, red\tTür\nAcme\tAcme\n"),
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
    for row in [("en-US", "de-DE"), *TERMS[:2], ("Acme", "Acme")]:
        sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert terms_of(tmp_path / "a.xlsx") == TERMS


@pytest.mark.parametrize(
    "names", [("martif", "termEntry", "langSet", "tig"), ("tbx", "conceptEntry", "langSec", "termSec")]
)
def test_tbx_of_either_version(read, names, caplog):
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
    assert 'a.tbx, line 1: "cat" has no translation' in caplog.text
    with pytest.raises(UserError, match="has no fr terms, only de-DE, en"):
        read("a.tbx", text, languages=("en", "fr"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "English,French\ndog,chien\n", "line 1: the columns are English, French. The model needs"),
        ("a.csv", "English,Notes\ndog,an animal\n", "line 1: the columns are English, Notes"),
        ("a.csv", "Term [en],Description [en],Term [fr]\na,b,c\n", r"the columns are Term \[en\]"),
        ("a.csv", "source,target\ndog,\ncat,\n", "has no terms from en into de"),
        ("a.csv", "dog,chien,EN,FR\n", "has no terms from en into de"),
        ("a.json", '{"dog": "Hund"}', "is no table of terms"),
        ("a.csv", "en,de\n", "has no terms"),
        ("a.csv", "dog,EN,DE\ncat,EN,DE\n", "has no terms beside its language codes"),
        ("a.csv", "Target term,Forbidden\nHund,false\n", "the columns are Target term, Forbidden"),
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


EXPORTS = {
    "DeepL": '"owl","Eule","EN.","DE"\n"fox","renard","EN","FR"\n"Gift","poison","DE","EN"\nAcme,Acme,en,de,0.9\n',
    "DeepL with a header": "Source,Target,Source language,Target language\nowl,Eule,EN,DE\nox,bœuf,EN,FR\nAcme,Acme,,",
    "Crowdin": (
        "Term [en],Description [en],Status [en],Term [de],Description [de],Status [de],Status [fr],Translatable\n"
        "owl,A bird,,Kauz,,not_recommended,,\nowl,A bird,obsolete,Eule,Ein Vogel,preferred,obsolete,\nAcme,,,,,,,false"
    ),
    "Weblate": (
        "location,source,target,id,fuzzy,context,translator_comments,developer_comments,flags\n"
        ',owl,Eule,,False,,,,terminology\n,owl,Kauz,,False,,,,"terminology, forbidden"\n,fox,Fux,,True,,,,\n'
        ",Acme,,,False,,,,read-only\n"
    ),
    "Lokalise": (
        "term;description;casesensitive;translatable;forbidden;tags;de;de_description;fr\n"
        "owl;A bird;no;yes;no;;Eule;;hibou\nfox;;no;yes;yes;;Fux;;\nAcme;;yes;no;no;;;;\n"
    ),
    "forbidden words beside": "en,de,forbidden\nowl,Eule,Kauz\nfox,Fux,WAHR\nAcme,Acme,\n",
    "statuses without a header": "owl,Kauz,banned\nowl,Eule,approved\nAcme,Acme,\n",
    "TBX of Weblate": (
        '<martif><termEntry><langSet lang="en"><tig><term>owl</term></tig></langSet><langSet lang="de"><tig><term>Eule'
        '</term></tig></langSet></termEntry><termEntry weblate-flags="forbidden"><langSet lang="en"><tig><term>owl'
        '</term></tig></langSet><langSet lang="de"><tig><term>Kauz</term></tig></langSet></termEntry>'
        '<termEntry weblate-flags="read-only"><langSet lang="en"><tig><term>Acme</term></tig></langSet></termEntry>'
        "</martif>"
    ),
}


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_the_layouts_of_other_tools(read, text, caplog):
    assert read("a.csv", text) == [("owl", "Eule"), ("Acme", None)]
    assert "left out" not in caplog.text


@pytest.mark.parametrize("status", ["prohibited", "Banned", "not preferred", "notRecommended", "Don't use", "NO"])
def test_a_term_that_is_ruled_out_is_left_out(read, status, caplog):
    assert read("a.csv", f"en,de,status\nowl,Kauz,{status}\nowl,Eule,\n") == [("owl", "Eule")]
    assert "unknown" not in caplog.text


def test_the_preferred_term_comes_first_from_any_row(read):
    text = "en,de,status\nowl,Uhu,draft\nowl,Kauz,\nowl,Eule,preferred\n"
    assert read("a.csv", text) == [("owl", "Eule"), ("owl", "Kauz"), ("owl", "Uhu")]


def test_what_was_read_and_what_was_left_out_is_said(read, caplog):
    caplog.set_level("INFO", "raymt")
    assert read("a.csv", "en,de,status\nowl,Eule,\nfox,,\nelk,,\nbee,Imme,veraltet\n") == [("owl", "Eule")]
    assert 'line 3: "fox" has no translation, and is left out, with 1 more like it' in caplog.text
    assert 'line 5: "Imme" has the unknown status "veraltet", and is left out' in caplog.text
    assert 'a.csv: read 1 term from en into de, such as "owl" → "Eule".' in caplog.text


def test_a_header_of_languages_is_no_row_of_codes(read):
    assert read("a.csv", "id,note,en,de\n1,a verb,go,los\n") == [("go", "los")]


ENGLISH = ["shopping cart", "shipping address", "order history", "the checkout", "delivery time", "gift voucher"]
GERMAN = ["Warenkorb", "Lieferadresse", "Bestellverlauf", "die Kasse", "Lieferzeit", "Geschenkgutschein"]


def table(*columns):
    return "".join("\t".join(row) + "\n" for row in zip(*columns, strict=True))


def test_without_a_header_the_languages_tell_the_sides(read):
    terms = list(zip(ENGLISH, GERMAN, strict=True))
    assert read("a.tsv", table(GERMAN, ENGLISH)) == read("a.tsv", table(ENGLISH, GERMAN)) == terms
    assert read("a.tsv", table(ENGLISH, GERMAN, ENGLISH[::-1])) == terms
    assert read("a.tsv", table(["noun"] * 6, ENGLISH, GERMAN)) == terms
    assert read("a.tsv", "Acme\tAcme\n狗\tdog\n", languages=("en", "zh")) == [("Acme", None), ("dog", "狗")]
    with pytest.raises(UserError, match="column 3 seems to be in de, not column 2"):
        read("a.tsv", table(["shop"] * 6, ENGLISH, GERMAN))


@pytest.mark.parametrize("row", ["fox,renard,EN,animal", "fox,Fuchs,animal,EN,DE"])
def test_a_row_with_a_word_for_its_language_code_is_left_out(read, row, caplog):
    assert read("a.csv", f"owl,Eule,EN,DE\n{row}\n") == [("owl", "Eule")]
    assert 'line 2: "animal" is no language' in caplog.text
