"""TMX, XLIFF, and WMT's SGML and XML."""

import pytest

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.formats.lines import MAX_LINE_BYTES
from pipeline.formats.reading import read_lines
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher


@pytest.fixture
def read(tmp_path):
    def read(content, languages=("en", "de")):
        (tmp_path / "a.xml").write_bytes(content.encode() if isinstance(content, str) else content)
        rows = read_rows(Corpus("a", path=str(tmp_path / "a.xml")), languages, Fetcher({}))
        return [row.problem or row[:2] for row in rows]

    return read


def tmx(*units, prologue=""):
    variants = ("".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in u.items()) for u in units)
    return f"{prologue}<tmx><header/><body>\n" + "".join(f"<tu>{v}</tu>\n" for v in variants) + "</body></tmx>"


def test_tmx_matches_regions_drops_codes_and_marks_untranslated_units(read):
    content = tmx(
        {"DE-de": "<hi>rote</hi> Tür", "fr": "porte", "en-US": "<bpt>&lt;b></bpt>red<ept>&lt;/b></ept> door"},
        {"en": "one<ph>&lt;br/></ph>two", "de": "eins<ph>&lt;img alt=<sub>Bild</sub>></ph>"},
        {"en": "alone"},
        {"en": "blank", "de": " "},
    )
    assert read(content) == [("red door", "rote Tür"), ("one two", "eins"), "untranslated", "untranslated"]
    with pytest.raises(UserError, match="no ja text, only DE-de, de, en"):
        read(content, ("en", "ja"))


def test_two_regions_of_one_language_stay_apart(read):
    content = tmx({"en-GB": "colour", "en-US": "color"})
    assert read(content, ("en-US", "en-GB")) == [("color", "colour")]


@pytest.mark.parametrize(
    ("declared", "actual"), [("UTF-16", "utf-16"), ("UTF-16", "utf-8"), ("UTF-8", "cp1252"), ("cp850", "cp850")]
)
def test_xml_is_decoded_whatever_it_declares(read, declared, actual):
    content = tmx({"en": "door", "de": "Tür"}, prologue=f'\n<?xml version="1.0" encoding="{declared}"?>')
    assert read(content.encode(actual)) == [("door", "Tür")]


def test_harmless_entities_and_control_characters_are_read(read):
    prologue = '<!DOCTYPE tmx SYSTEM "absent.dtd" [<!ENTITY firm "Acme">]>'
    content = tmx({"en": "&firm;&nbsp;Ltd", "de": "a&#x1E;b\vc&#10;&#228;"}, prologue=prologue)
    assert read(content) == [("Acme\xa0Ltd", "a b c\nä")]


@pytest.mark.parametrize(
    ("prologue", "text", "message"),
    [
        ('<!DOCTYPE tmx [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>', "&b;", "line 1: the entity b"),
        (f'<!DOCTYPE tmx [<!ENTITY a "{"a" * 101}">]>', "&a;", "at most 100 characters"),
        ('<!DOCTYPE tmx [<!ENTITY a SYSTEM "other.txt">]>', "&a;", "the entity a"),
        ("", "&unheard;", "line 2: the entity &unheard; is not declared"),
        ("", "x" * (MAX_LINE_BYTES + 1), "line 2: a text is longer than"),
        ("", f"<!--{'x' * 2 * MAX_LINE_BYTES}-->", "comment or DOCTYPE is longer than"),
        ("", "<hi>" * 200, "nested"),
        ("", "salt & pepper", "line 2: not well-formed XML"),
    ],
    ids=range(8),
)
def test_bad_xml_is_refused_with_its_line(read, prologue, text, message):
    with pytest.raises(UserError, match=message):
        read(tmx({"en": text, "de": "a"}, prologue=prologue))


def test_cut_and_unknown_xml_are_refused(read):
    with pytest.raises(UserError, match="cut short"):
        read(tmx({"en": "a", "de": "b"})[:-6])
    with pytest.raises(UserError, match="is not TMX, XLIFF"):
        read("<catalogue>\n\t<a/>\n</catalogue>")


def test_xliff_1(read):
    content = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2">
    <file source-language="en-GB" target-language="de"><body>
      <trans-unit><source>a <g id="1">b</g><x id="2"/></source><target><mrk mtype="seg">A B</mrk></target>
        <alt-trans><target>guess</target></alt-trans><note>why</note></trans-unit>
      <trans-unit><source>c</source><alt-trans><target>guess</target></alt-trans></trans-unit>
      <trans-unit><source>d</source><target state="needs-translation">d</target></trans-unit>
      <group translate="no"><trans-unit><source>e</source><target>e</target></trans-unit></group>
    </body></file>
    <file source-language="de" target-language="en"><trans-unit><source>F</source><target>f</target></trans-unit></file>
    <file source-language="en" target-language="fr"><trans-unit><source>g</source><target>G</target></trans-unit></file>
    </xliff>"""
    assert read(content) == [("a b", "A B"), *["untranslated"] * 3, ("f", "F"), "untranslated"]


def test_xliff_2(read):
    content = """<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de"><x:file><x:unit>
      <x:segment><x:source><x:pc id="1">a</x:pc></x:source><x:target>A<x:ph id="2"/></x:target></x:segment>
      <x:ignorable><x:source> </x:source></x:ignorable>
      <x:segment><x:source>b</x:source></x:segment>
    </x:unit></x:file></x:xliff>"""
    assert read(content) == [("a", "A"), "untranslated"]
    assert read(content, ("de", "en")) == [("A", "a"), "untranslated"]


def test_wmt_xml_takes_the_first_reference_by_segment_id(read):
    content = """<dataset><collection><doc>
      <src lang="en"><p><seg id="1">a</seg><seg id="2">b</seg></p></src>
      <hyp lang="de"><p><seg id="1">system</seg></p></hyp>
      <ref lang="de" translator="A"><p><seg id="2">B</seg><seg id="1">A</seg></p></ref>
      <ref lang="de" translator="B"><p><seg id="1">other</seg></p></ref>
    </doc><doc><src lang="en"><seg id="1">c</seg></src></doc></collection></dataset>"""
    assert read(content) == [("a", "A"), ("b", "B"), "untranslated"]


def test_sgml_keeps_bare_ampersands_and_notices_a_cut(tmp_path):
    path = tmp_path / "test-src.en.sgm"
    content = '<srcset>\n<p>\n<seg id="1">R&D &copy < 3 &amp; more</seg>\n<SEG id=2></SEG><seg>a\nb</seg>\n</srcset>'
    path.write_text(content)
    assert list(read_lines(str(path))) == ["R&D &copy < 3 & more", "", "a b"]
    path.write_text(content.removesuffix("</srcset>"))
    with pytest.raises(UserError, match="cut short"):
        list(read_lines(str(path)))


def test_sgml_folders_pair_the_source_with_the_reference(tmp_path):
    for name in ("src.en", "ref.en", "src.de", "ref.de"):
        (tmp_path / f"news-deen-{name}.sgm").write_text(f"<seg>{name}</seg>")
    rows = read_rows(Corpus("a", path=str(tmp_path)), ("de", "en"), Fetcher({}))
    assert [row[:2] for row in rows] == [("src.de", "ref.en")]
