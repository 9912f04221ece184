"""XLIFF by segment and by state, and the codes that stand for a space."""

from xml.sax.saxutils import escape

import pytest

from pipeline.corpus import Corpus
from pipeline.rows import read_rows
from pipeline.sources.downloads import Fetcher

PAIR = ("Turn left.", "Links abbiegen.")


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.xlf").write_text(content)
        rows = read_rows(Corpus("a", path=str(tmp_path / "a.xlf")), ("en", "de"), Fetcher({}))
        return [row.problem or row[:2] for row in rows]

    return read


def file(body, header=""):
    return f'<file source-language="en" target-language="de"><header>{header}</header><body>{body}</body></file>'


def version_1(*files):
    return f'<xliff version="1.2" xmlns:sdl="sdl" xmlns:mq="mq" xmlns:m="m">{"".join(files)}</xliff>'


def version_2(content):
    return f'<xliff version="2.0" srcLang="en" trgLang="de"><file><unit>{content}</unit></file></xliff>'


def unit(source=PAIR[0], target=PAIR[1], on_unit="", on_target=""):
    return f"<trans-unit {on_unit}><source>{source}</source><target {on_target}>{target}</target></trans-unit>"


def marks(texts):
    return " ".join(f'<mrk mtype="seg" mid="{mid}">{text}</mrk>' for mid, text in texts.items())


def segmented(sources, targets, definitions=""):
    return (
        f"<trans-unit><source>{' '.join(sources.values())}</source>"
        f'<seg-source><g id="1">{marks(sources)}</g></seg-source><target>{marks(targets)}</target>'
        f"<sdl:seg-defs>{definitions}</sdl:seg-defs></trans-unit>"
    )


def test_a_partly_translated_unit_gives_only_the_segments_that_match(read):
    sources = {1: "Stop.", 2: "Look.", 3: "Listen.", 4: "Go."}
    content = version_1(file(segmented(sources, {4: "Los.", 2: "", 1: "Halt."})))
    assert read(content) == [("Stop.", "Halt."), "untranslated", "untranslated", ("Go.", "Los.")]


def test_a_unit_stays_whole_if_it_is_complete_or_its_marks_do_not_correspond(read):
    for targets in ({1: "Halt.", 2: "Los."}, {7: "Halt.", 8: "Los."}):
        assert read(version_1(file(segmented({1: "Stop.", 2: "Go."}, targets)))) == [("Stop. Go.", "Halt. Los.")]


def test_segments_that_the_target_joins_without_a_space_are_pairs_of_their_own(read):
    def joined(targets):
        return version_1(file(segmented({1: "Stop.", 2: "Go."}, targets).replace("</mrk> <mrk", "</mrk><mrk")))

    assert read(joined({1: "Halt.", 2: "Los."})) == [("Stop.", "Halt."), ("Go.", "Los.")]
    assert read(joined({1: "停。", 2: "走。"})) == [("Stop. Go.", "停。走。")]


def test_trados_confirms_each_segment(read, caplog):
    levels = {"1": "Translated", "2": "Draft", "3 a": "RejectedTranslation", "3 b": "ApprovedSignOff"}
    definitions = "".join(f'<sdl:seg id="{name}" conf="{level}"/>' for name, level in levels.items())
    mids = ["1", "2", "3_x0020_a", "3_x0020_b", "4"]
    sources, targets = dict(zip(mids, "abcde", strict=True)), dict(zip(mids, "ABCDe", strict=True))
    content = version_1(file(segmented(sources, targets, definitions + '<sdl:seg id="4" origin="source"/>')))
    assert read(content) == [("a", "A"), "untranslated", "untranslated", ("d", "D"), "untranslated"]
    assert "1 Draft, 1 RejectedTranslation, 1 Unspecified" in caplog.text


@pytest.mark.parametrize(
    ("on_unit", "on_target", "is_read"),
    [
        ("", 'state="translated"', True),
        ("", 'state="needs-review-translation"', True),
        ("", 'state="final" state-qualifier="fuzzy-match"', True),
        ("", 'state="needs-adaptation"', False),
        ("", 'state="needs-l10n"', False),
        ("", 'state="needs-review-translation" state-qualifier="fuzzy-match"', False),
        ("", 'state-qualifier="rejected-inaccurate"', False),
        ('mq:status="ManuallyConfirmed"', "", True),
        ('mq:status="Proofread"', "", True),
        ('mq:status="PartiallyEdited"', "", False),
        ('mq:status="MachineTranslated"', "", False),
        ('m:confirmed="1"', "", True),
        ('m:confirmed="0"', "", False),
    ],
)
def test_states_of_version_1(read, on_unit, on_target, is_read):
    content = version_1(file(unit(on_unit=on_unit, on_target=on_target)))
    assert read(content) == [PAIR if is_read else "untranslated"]


def test_states_of_version_2(read):
    states = ['state="initial"', 'state="translated"', 'state="reviewed"', 'state="final"', ""]
    segments = (f"<segment {state}><source>{PAIR[0]}</source><target>{PAIR[1]}</target></segment>" for state in states)
    assert read(version_2("".join(segments))) == ["untranslated", *[PAIR] * 4]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('<x id="1" equiv-text=" "/>', "fire wall"),
        ('<x id="1" equiv-text="&#10;"/>', "fire wall"),
        ('<x id="1" equiv-text="&lt;br/>"/>', "fire wall"),
        ('<ph>&lt;mq:ch val="&#9;" /&gt;</ph>', "fire wall"),
        ('<ph>&lt;mq:rxt displaytext="&amp;lt;br&amp;gt;" val="&amp;lt;br&amp;gt;"/></ph>', "fire wall"),
        ("<ph>&amp;nbsp;</ph>", "fire wall"),
        (f"<ph>{escape('<w:r><w:tab/></w:r>')}</ph>", "fire wall"),
        (f"<ph>{escape('</li><li>')}</ph>", "fire wall"),
        ('<x id="1" equiv-text="{{count}}"/>', "firewall"),
        ('<ph>&lt;mq:ch val="&#173;" /&gt;</ph>', "firewall"),
        (f"<ph>{escape('<picture/><p:link/>')}</ph>", "firewall"),
        ("<ph>\n<sub>A caption</sub>\n</ph>", "firewall"),
        ('<mrk mtype="x-mq-tc" mq:tctype="del">place</mrk>', "firewall"),
    ],
)
def test_codes_of_version_1(read, code, expected):
    assert read(version_1(file(unit(f"fire{code}wall", "Wand")))) == [(expected, "Wand")]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ('<cp hex="000B"/>', "fire wall"),
        ('<ph id="1" dataRef="break"/>', "fire wall"),
        ('<ph id="1" dataRef="control"/>', "fire wall"),
        ('<ph id="1" equiv=" "/>', "fire wall"),
        ('<ph id="1" equiv="LINE_BREAK" disp="&lt;br/>"/>', "fire wall"),
        ('<pc id="1" dataRefStart="break" dataRefEnd="bold">-</pc>', "fire -wall"),
        ('<ph id="break" dataRef="bold"/>', "firewall"),
        ('<cp hex="0001"/>', "firewall"),
        ('<cp hex="nonsense"/>', "firewall"),
    ],
)
def test_codes_of_version_2(read, code, expected):
    data = '<data id="break">&lt;br/></data><data id="control"><cp hex="000C"/></data><data id="bold">&lt;b></data>'
    segment = f"<segment><source>fire{code}wall</source><target>Wand</target></segment>"
    assert read(version_2(f"<originalData>{data}</originalData>{segment}")) == [(expected, "Wand")]


def test_trados_defines_codes_in_the_header_of_each_file(read):
    body = unit('fire<x id="7"/>wall', "Wand")
    files = [file(body, f'<tag-defs><tag id="7"><ph>&lt;{name}/></ph></tag></tag-defs>') for name in ("br", "index")]
    assert read(version_1(*files)) == [("fire wall", "Wand"), ("firewall", "Wand")]
