"""XLIFF: which targets are filled, and how they are marked. The samples are model-written."""

from xml.etree import ElementTree

import pytest
from stand_in_translators import backwards, capitals, saying, translated
from translate.storage.xliff import xlifffile

from model.errors import UserError
from pipeline.corpus import Corpus
from pipeline.documents.document import Remark
from pipeline.documents.xliff import XliffDocument
from pipeline.formats import xliff
from pipeline.sources.files import File

MT = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
MT2 = 'state="translated" subState="raymt:machine-translated"'
UNSURE = Remark(0.5)
DRAFT = 'conf="Draft" origin="mt" origin-system="raymt"'


def version_1(body, languages='source-language="en-US" target-language="de-DE"'):
    namespaces = 'xmlns:sdl="urn:sdl" xmlns:mq="MQXliff"'
    return f"<?xml version='1.0'?>\n<xliff {namespaces}><file {languages}><body>\n{body}</body></file></xliff>"


def version_2(body, languages='srcLang="en" trgLang="de"'):
    return f'<xliff version="2.0" {languages}><file id="f"><unit id="u">{body}</unit></file></xliff>'


def unit(body, attributes=""):
    return version_1(f"<trans-unit{attributes}>{body}</trans-unit>")


def segments(*texts):
    return " ".join(f'<mrk mtype="seg" mid="{mid}">{text}</mrk>' for mid, text in enumerate(texts))


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("", f"<target {MT}>É DOG</target>"),
        ("<target />", f"<target {MT}>É DOG</target>"),
        ('<target state="new">\n</target>', f"<target {MT}>É DOG</target>"),
        ('<target state="needs-translation">é dog</target>', f"<target {MT}>É DOG</target>"),
        ("<target>é dog</target>", None),
        ('<target state="needs-translation">Hund</target>', None),
        ('<target state="final"/>', None),
    ],
)
def test_only_what_is_untranslated_is_filled(target, expected):
    source, rest = "<source>é dog</source>", "<alt-trans><target/></alt-trans>"
    assert translated(XliffDocument, unit(source + target + rest)) == unit(source + (expected or target) + rest)


@pytest.mark.parametrize(
    "text",
    [
        unit("<source>a</source>", ' translate="no"'),
        unit("<source>a</source>", ' mq:locked="locked"'),
        version_1('<group translate="no"><trans-unit><source>a</source></trans-unit></group>'),
        version_2('<segment state="final"><source>a</source></segment>', 'srcLang="en"'),
    ],
)
def test_what_is_locked_stays(text):
    assert translated(XliffDocument, text) == text


def test_a_new_target_is_written_as_its_source_is():
    source = '\r\n\t<x:source xml:space="preserve"> a </x:source>'
    target = f'\r\n\t<x:target xml:space="preserve" {MT}> A </x:target>'
    before, after = (
        version_1(f"<trans-unit>{body}</trans-unit>", languages).replace(">\n", ">\r\n")
        for body, languages in [(source, 'a="b"'), (source + target, 'a="b" target-language="de"')]
    )
    assert translated(XliffDocument, before) == after


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ('a <g id="1">b</g> <x id="2"/> c', 'c <x id="2"/> <g id="1">b</g> a'),
        ('a <bpt id="1">[</bpt>b<ept id="1">]</ept> c', 'c <bpt id="1">[</bpt>b<ept id="1">]</ept> a'),
        ('a <sc id="1"/>b<ec startRef="1"/> c', 'c <sc id="1"/>b<ec startRef="1"/> a'),
        ('a <x id="START_B"/>b<x id="CLOSE_B"/> c', 'c <x id="START_B"/>b<x id="CLOSE_B"/> a'),
        ("a <ph>&lt;i></ph>b<ph>&lt;/i></ph> c", "c <ph>&lt;i></ph>b<ph>&lt;/i></ph> a"),
        ("<![CDATA[a <i>b</i> c]]>", "c &lt;i&gt;b&lt;/i&gt; a"),
        ('a <mrk mtype="protected">b c</mrk>', '<mrk mtype="protected">b c</mrk> a'),
        ('a <sm id="1" translate="no"/>b c<em startRef="1"/>', '<sm id="1" translate="no"/>b c<em startRef="1"/> a'),
        ('a<ph>&lt;mq:ch val="&#10;" /&gt;</ph>b', 'b<ph>&lt;mq:ch val="&#10;" /&gt;</ph>a'),
        (
            '<ph canReorder="firstNo"/> a b <ph canReorder="no"/>',
            '<ph canReorder="firstNo"/> b a <ph canReorder="no"/>',
        ),
        ('a <ex id="1"/>b<bx id="2"/> c', 'c <ex id="1"/>b<bx id="2"/> a'),
        ("a\n   b&#x1F;", "b a\t"),
    ],
)
def test_codes_move_with_their_words(source, target):
    source = f"<source>{source}</source>"
    assert translated(XliffDocument, unit(source), backwards) == unit(f"{source}<target {MT}>{target}</target>")


def test_trados_segments_are_filled_one_by_one():
    def text(targets, *states):
        definitions = "".join(f'<sdl:seg id="{mid}" {state}/>' for mid, state in enumerate(states))
        sides = f"<source/><seg-source>{segments(*'abcde')}</seg-source><target>{segments(*targets)}</target>"
        return unit(f"{sides}<sdl:seg-defs>{definitions}</sdl:seg-defs>")

    kept = ['conf="Translated"', 'conf="Draft"', 'locked="true"']
    before = text(["", "b", "c", "x", ""], 'conf="Draft" percent="70"', 'conf="Draft" origin="source"', *kept)
    assert translated(XliffDocument, before) == text(["A", "B", "c", "x", ""], DRAFT, DRAFT, *kept)


def test_a_missing_target_gets_the_sources_segments():
    sources = f"<source>a b</source><seg-source><g>{segments('a', 'b')}</g></seg-source>"
    assert translated(XliffDocument, unit(sources)) == unit(
        f"{sources}<target {MT}><g>{segments('A', 'B')}</g></target>"
    )


def test_memoq_gets_its_status():
    before = unit("<source>a</source><target></target>", ' mq:status="NotStarted"')
    after = unit(f"<source>a</source><target {MT}>A</target>", ' mq:status="MachineTranslated"')
    assert translated(XliffDocument, before) == after


def test_version_2_gets_a_state_and_its_target_language():
    rest = "<ignorable><source> </source></ignorable><segment><source>b</source><target>x</target></segment>"
    before = version_2(f"<segment><source>a</source></segment>{rest}", 'srcLang="en"')
    assert translated(XliffDocument, before) == version_2(
        f"<segment {MT2}><source>a</source><target>A</target></segment>{rest}"
    )


@pytest.mark.parametrize("text", [unit("<source>a</source>"), version_2("<segment><source>a</source></segment>")])
def test_machine_output_is_neither_translated_again_nor_trained_on(text):
    once = translated(XliffDocument, text, saying("</target>]]>&\x0b\r!"))
    assert ">&lt;/target&gt;]]&gt;&amp; &#13;!</target>" in once
    assert translated(XliffDocument, once) == once
    rows = xliff.read(File("file", "", content=once.encode()), Corpus("c"), ("en", "de"))
    assert [row.problem for row in rows] == ["untranslated"]


def test_another_region_gets_a_notice(caplog):
    translated(XliffDocument, unit("<source>a</source>"), languages=("en", "de-CH"))
    assert "line 2: the document is in en-US and is to be put into de-DE, and the model" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (unit("<source>é\n<b></source>"), "line 4: not well-formed XML"),
        (unit("<source>a</source>")[:-9], "line 3: not well-formed XML"),
        ("", "line 1: not well-formed XML"),
        (unit("<target/>"), "line 3: <trans-unit> has no <source>"),
        ("<tmx/>", "line 1: <tmx> does not begin XLIFF"),
        ('<!DOCTYPE xliff [\n<!ENTITY e SYSTEM "secret.txt">]><xliff/>', "line 2: the entity e"),
        (unit("<g>" * 200), "line 3: elements are nested more than 100 deep"),
        (version_2("", 'srcLang="en" trgLang="fr"'), "line 1: .* put into fr, but the model translates en into de"),
    ],
)
def test_a_refusal_names_the_line(text, message):
    with pytest.raises(UserError, match=f"file, {message}"):
        translated(XliffDocument, text)


def with_remarks(text, translate=capitals, remark=UNSURE):
    document = XliffDocument.from_text(text)
    return document.filled(list(map(translate, document.segments)), [remark] * len(document.segments))


@pytest.mark.parametrize(
    "source",
    [
        "<![CDATA[<ul><li>a b</li><li>c d</li></ul>]]>",
        "<![CDATA[<p>a b<script>//\n if (x<y) z('<p>')</script><style>p {}</style>c d<pre>x <b>y</b></pre>]]>",
        '<![CDATA[<!-- x y -->a b<br>\n<p translate="no">x y</p><i class="material-icons">add</i> c d]]>',
        '<g id="1" ctype="x-html-li">a b</g><g id="2" ctype="x-html-li">c d</g>',
        '<bpt id="1">&lt;h1></bpt>a b<ept id="1">&lt;/h1></ept>c d',
        'a b<x id="START_PARAGRAPH" ctype="x-p"/>c d<x id="CLOSE_PARAGRAPH" ctype="x-p"/>',
    ],
)
def test_html_in_a_source_is_read_as_in_a_page(source):
    text = unit(f"<source>{source}</source>")
    assert XliffDocument.from_text(text).segments == [("a b",), ("c d",)]
    result = ElementTree.fromstring(translated(XliffDocument, text))
    before, after = ("".join(result.find(f".//{side}").itertext()) for side in ("source", "target"))
    assert after == before.replace("a b", "A B").replace("c d", "C D")


def test_version_2_fills_a_copy_in_its_default_state():
    segment = "<segment{}><source>a</source><target>{}</target></segment>"
    assert translated(XliffDocument, version_2(segment.format("", "a"))) == version_2(segment.format(f" {MT2}", "A"))


def test_a_quote_in_a_copied_attribute_stays_text():
    result = translated(XliffDocument, unit("<source xml:space='a\"&lt;'>a</source>"))
    assert '<target xml:space="a&quot;&lt;" ' in result


def test_a_remark_is_a_note_that_replaces_the_earlier_one():
    theirs = "<note>Theirs.</note>"
    once = with_remarks(unit(f"\n <source>a</source>{theirs}"), remark=Remark(0.25, ("no <b> &\0",)))
    ours = '<note from="raymt" annotates="target">confidence 0.25; no &lt;b&gt; &amp; </note>'
    assert once == unit(f"\n <source>a</source>\n <target {MT}>A</target>\n {ours}{theirs}")
    assert with_remarks(once) == once
    again = xlifffile.parsestring(with_remarks(once.replace(">A<", "><")).encode()).units[0]
    assert (again.target, again.getnotes()) == ("A", "confidence 0.50\nTheirs.")


def test_version_2_has_a_note_for_each_segment():
    body = '<originalData/><segment id="s"><source>a</source></segment><segment><source>b</source></segment>'
    once = with_remarks(version_2(body))
    again = ElementTree.fromstring(with_remarks(once.replace(">B<", "><"), remark=Remark(0.9))).find(".//unit")
    assert [child.tag for child in again] == ["notes", "originalData", "segment", "segment"]
    assert [note.text for note in again[0]] == ["segment s: confidence 0.50", "segment 2: confidence 0.90"]


def limited(element, limit):
    segment = "<segment><source>a</source></segment>"
    text = version_2(segment * 2).replace("<unit", "<group><unit").replace("</unit>", "</unit></group>")
    return text.replace(f"<{element}", f"<{element} xmlns:slr='urn:slr' slr:{limit}")


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        (unit("<source>a</source>", ' maxwidth="3" size-unit="char"'), "has 4 characters, and the limit is 3"),
        (unit("<source>a<ph>xyz</ph></source>", ' maxwidth="4" size-unit="char"'), None),
        (unit("<source>a</source>", ' maxbytes="4"'), "has 5 bytes, and the limit is 4"),
        (unit("<source>a</source>", ' maxwidth="90" size-unit="pixel"'), "may not fit the limit of 90 (pixel)"),
        (version_1('<group minwidth="5"><trans-unit><source>a</source></trans-unit></group>'), "needs at least 5"),
        (limited("unit", "sizeRestriction='7'"), "has 8 characters, and the limit is 7"),
        (limited("unit", "sizeRestriction='2,*'"), None),
        (limited("group", "storageRestriction='1,9'"), "the group's translation has 10 bytes"),
        (version_2('<segment><source><pc sizeRestriction="2">a</pc></source></segment>'), "has 4 characters"),
    ],
)
def test_a_missed_limit_gets_a_notice(text, notice):
    document = XliffDocument.from_text(text)
    result = document.filled(list(map(saying("Köln"), document.segments)), [Remark(0.5)] * 2)
    notices = [each for notices in document.segment_notices for each in notices]
    assert len(notices) == bool(notice)
    assert all(notice in each and each in result for each in notices)
