"""SubRip and WebVTT: sentences that span cues. The samples are model-written."""

import pytest
from stand_in_translators import backwards, capitals, saying, translated

from model.errors import UserError
from pipeline.documents.passages import text_of
from pipeline.documents.subtitles import SubRipDocument, WebVttDocument


def subrip(*texts, step=1):
    times = [f"00:00:{index * step:02},000 --> 00:00:{index * step:02},900" for index in range(len(texts))]
    return "".join(f"{index + 1}\n{times[index]}\n{text}\n\n" for index, text in enumerate(texts))


def sentences(text):
    return [text_of(segment) for segment in SubRipDocument.from_text(text).segments]


def test_a_sentence_spans_cues_until_it_ends():
    text = subrip(
        "A dog\nruns", "<i>to me.</i>", "Wait...", "for it", "[barks]", "- Who?\n- A cat", "or two", "ANN: No"
    )
    assert sentences(text) == ["A dog runs to me.", "Wait... for it", "[barks]", "Who?", "A cat or two", "No"]
    assert sentences(subrip("a dog", "a cat", step=5)) == ["a dog", "a cat"]
    assert sentences(subrip(*"abcdefg")) == ["a b c d e f", "g"]


@pytest.mark.parametrize(
    ("before", "translate", "after"),
    [
        (["one two", "six ten"], backwards, ["ten six", "two one"]),
        (["{\\an8}<i>one two</i>", "six\nten"], backwards, ["{\\an8}<i>ten six</i>", "two\none"]),
        (["one <b>two</b> a", "six ten a"], backwards, ["a ten six", "a <b>two</b> one"]),
        (["<i>- one two\n- six ten</i>"], backwards, ["<i>- two one\n- ten six</i>"]),
        (["one two", "six ten"], saying("Ja, ich sehe es"), ["Ja,", "ich sehe es"]),
        (["one", "two", "six"], saying("Nein"), ["Nein"] * 3),
        (["one two", "six ten"], saying("我看见了，他在跑。"), ["我看见了，", "他在跑。"]),
        (["one"], saying("abcdefghij " * 4), ["abcdefghij abcdefghij\nabcdefghij abcdefghij"]),
        (["one"], saying("a\n\n<b> --> {\\i1} <3"), ["a ‹b> → (\\i1} <3"]),
        (["one\n\ntwo", "", "♪"], saying("x"), ["x\n\nx", "", "♪"]),
        (["one"], saying(" "), ["one"]),
    ],
)
def test_the_translation_is_divided_among_the_same_cues(before, translate, after):
    for ending in ("\n", "\r\n"):
        result = translated(SubRipDocument, subrip(*before).replace("\n", ending), translate)
        assert result == subrip(*after).replace("\n", ending)


def test_an_element_that_must_span_cues_is_closed_in_each():
    def enclose_all(content):
        start, end = (item for item in content if not isinstance(item, str))
        return start, "eins zwei", end

    assert translated(SubRipDocument, subrip("a <b>b</b>", "c d"), enclose_all) == subrip("<b>eins</b>", "<b>zwei</b>")


def test_webvtt_keeps_its_blocks_settings_and_voices():
    def text(language, first, second):
        return (
            f"WEBVTT - dogs\nLanguage: {language}\n\nSTYLE\n::cue {{ color: red }}\n\nNOTE a dog\nruns\n\n"
            f"intro\n00:01.000 --> 00:02.000 align:start\n<v Ann Lee>{first}\n\n00:02.000 --> 00:03.000\n{second}"
        )

    before = text("en", "cats &amp; <c.red>dogs</c> --&gt;", "a <00:02.300>b <00:02.600>c")
    after = text("de", "--&gt; <c.red>dogs</c> &amp; cats", "c<00:02.300> b<00:02.600> a")
    assert translated(WebVttDocument, before, backwards) == after


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        (SubRipDocument, subrip("a", "b").replace("01,000 -->", "01,000 ->"), "line 6: a cue's times should come"),
        (SubRipDocument, subrip("a", "b").replace("01,000", "0x,000"), "line 6: a cue's times"),
        (SubRipDocument, subrip("a") + "2\n00:00:0", "line 6: a cue's times"),
        (SubRipDocument, "A dog runs.\n", "line 1: a cue's times"),
        (SubRipDocument, subrip("a\n" * 51), "line 53: a cue has more than 50 lines"),
        (WebVttDocument, subrip("a"), "line 1: WebVTT begins with the line WEBVTT"),
        (WebVttDocument, "WEBVTT\nLanguage: fr\n", "line 2: the document is in fr, but"),
    ],
)
def test_a_refusal_names_the_line(kind, text, message):
    with pytest.raises(UserError, match=f"file, {message}"):
        translated(kind, text)


@pytest.mark.parametrize("label", ["ANN: ", "- DR. LEE: ", "MAN 2 (on radio): ", "<i>ÉMILE: "])
def test_a_speakers_label_stays(label):
    assert translated(SubRipDocument, subrip(f"{label}one two"), backwards) == subrip(f"{label}two one")


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Rain falls", "We wait", "I hope,", "I pray"], ["Rain falls", "We wait", "I hope, I pray"]),
        (
            ["We went to", "Oslo by train.", "It rains", "We wait."],
            ["We went to Oslo by train.", "It rains", "We wait."],
        ),
        (["WE WENT TO", "THE SEA."], ["WE WENT TO THE SEA."]),
    ],
)
def test_a_capital_begins_a_sentence_unless_it_is_a_names(texts, expected):
    assert sentences(subrip(*texts)) == expected


def test_a_rolling_line_is_translated_once_and_is_alike_in_each_cue():
    def text(*texts):
        return "WEBVTT\n\n" + subrip(*texts).replace(",", ".")

    timed = "{}<00:00:00.300><c> {}</c>"
    before = text(timed.format("a", "b"), "a b", "a b\nc d", "c d\ne f", "e f")
    document = WebVttDocument.from_text(before)
    assert list(map(text_of, document.segments)) == ["a b", "c d e f"]
    result = document.filled([capitals(document.segments[0]), ("u v w x",)])
    assert result == text(timed.format("A", "B"), "A B", "A B\nu v", "u v\nw x", "w x")


@pytest.mark.parametrize("cue", ["one&#10;&#10;two", "&#10;&#xA;one", "one&#13;&NewLine;"])
def test_a_reference_to_a_line_end_stays_one(cue):
    start = "WEBVTT\n\n00:01.000 --> 00:02.000\n"
    assert translated(WebVttDocument, start + cue) == start + cue.replace("one", "ONE").replace("two", "TWO")


def test_a_word_that_always_has_a_capital_does_not_part_automatic_captions():
    lines = ["so I think that", "I want to see", "the sea", "Then we go"]
    text = "".join(f"{at + 1}\n00:00:0{at},000 --> 00:00:0{at + 1},000\n{line}\n\n" for at, line in enumerate(lines))
    assert SubRipDocument.from_text(text).segments == [("so I think that I want to see the sea",), ("Then we go",)]
