"""What stands around and between the words comes back, and the model sees only words. The texts are model-written."""

from itertools import count
from random import Random

import pytest
from scripted_translator import scripted_translator

from model.text.content import Atom, Close, Open
from model.text.inline_tags import parse_tags
from model.text.mnemonics import Mnemonic, with_mnemonic
from model.text.passage import take_apart
from model.translate.assembly import assemble, content_of
from model.translate.requests import Request
from pipeline.documents.html import HtmlDocument
from pipeline.documents.po import PoDocument


@pytest.fixture(scope="module")
def translator():
    return scripted_translator()


def shown(line, language="en"):
    passage = take_apart(parse_tags(line)[0], language)
    return [span.of(passage.text) for span in passage.sentences]


def translated(translator, content):
    [result] = translator.translate_requests([Request(content, links=True)])
    assert not result.notices
    return result


def translated_document(translator, kind, text):
    document = kind.from_text(text)
    return document.filled([translated(translator, segment).content for segment in document.segments])


@pytest.mark.parametrize("marks", ["“”", '""', "''", "„“", "»«", "[]", "()", ("« ", " »"), ("“(", ")”")])
def test_each_sentence_between_marks_is_translated_by_itself(translator, marks):
    line = "A dog runs. A cat runs. Tom runs.".join(marks)
    assert shown(line) == ["A dog runs.", "A cat runs.", "Tom runs."]
    assert translated(translator, line).text == "Ein Hund rennt. Ein Kater rennt. Tom rennt.".join(marks)


def test_inches_are_no_quotation():
    assert shown('It is 5" long. It is 2" wide.') == ['It is 5" long.', 'It is 2" wide.']


def test_a_quotation_is_split_in_a_script_without_spaces():
    assert shown("他说：「狗在跑。猫在睡。」", "zh") == ["他说：狗在跑。", "猫在睡。"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('"A dog runs. A cat runs," and Tom runs.', '"Ein Hund rennt. Ein Kater rennt," und Tom rennt.'),
        ("“<b>A dog runs. A cat runs.”</b>", "“<b>Ein Hund rennt. Ein Kater rennt.”</b>"),
        ("(A dog runs.) A cat runs. [a dog runs]", "(Ein Hund rennt.) Ein Kater rennt. [ein Hund rennt]"),
        (">>Dog<< and a cat runs.", ">>Hund<< und ein Kater rennt."),
        (">>Hat<< A cat runs.", ">>Hut<< Ein Kater rennt."),
        ("TOM: A dog runs.", "TOM: Ein Hund rennt."),
        ("[DOG RUNS]", "[HUND RENNT]"),
        ("♪ A dog sees a cat and the cat runs ♪", "♪ Ein Hund sieht ein Kater und der Kater rennt ♪"),
        ("*** A dog runs ***", "*** Ein Hund rennt ***"),
        ("<< Dog | Cat >>", "<< Hund | Kater >>"),
        ("dog;white cat;hat;", "Hund;weiß Kater;Hut;"),
        ("A dog sees a cat and the cat runs…", "Ein Hund sieht ein Kater und der Kater rennt…"),
        ("A dog sees a cat and the cat runs::", "Ein Hund sieht ein Kater und der Kater rennt::"),
        ("White Dog\tCtrl+D", "Weiß Hund\tCtrl+D"),
        ("Tom sees a[ white hat](/hats).", "Tom sieht ein [weiß Hut](/hats)."),
        ("%'d / %'d", "%'d / %'d"),
        ("Tom sees :user, %#@files@ and [X3X].", "Tom sieht :user, %#@files@ und [X3X]."),
    ],
)
def test_layout_comes_back(translator, line, expected):
    assert translated(translator, line).text == expected


@pytest.mark.parametrize(
    "marks",
    [
        *((mark, mark) for mark in ("*", "**", "***", "_", "__", "~~")),
        *(("[", end) for end in ("](https://example.org/a_(b))", '](../a.md "A hat")', "][hats]")),
        *(("![", "](hat.png)"), ("[![", "](hat.svg)](https://example.org)"), ("**[", "](#hat)**")),
        *(("`", " <https://example.org/>`_"), (":ref:`", " <hats>`"), (":guilabel:`", "`")),
    ],
)
def test_light_markup_comes_back_around_the_translated_words(translator, marks):
    line, expected = f"Tom sees {'a red hat'.join(marks)}.", f"Tom sieht {'ein Hut rot'.join(marks)}."
    assert shown(line) == ["Tom sees a red hat."]
    assert translated(translator, line).text == expected
    catalogue = 'msgid "{}"\nmsgstr ""\n'.format(line.replace('"', '\\"'))
    assert expected.replace('"', '\\"') in translated_document(translator, PoDocument, catalogue)


@pytest.mark.parametrize("code", [":func:`red hat`", "`red hat`_", "`*red* hat`", "__init__", "%*s/%*d", "[A1][B2]"])
def test_code_that_looks_like_markup_is_copied(translator, code):
    assert translated(translator, f"Tom sees {code}.").text == f"Tom sieht {code}."


@pytest.mark.parametrize(
    "line",
    [
        *("It is 2*3*4 or 5 * 6 * 7, and f**k or s**t.", "Lehrer*innen und Schüler*innen", "See items[0](x) here."),
        *("“Stop!” she said (cf. Fig. Two) and left.", "AT&T and R&D", "Set max_length", "Pass &value to it."),
        *("He came; she left; we stayed.", "The dogs' bowl and the cats' bowl.", "Apple (AAPL) fell - again."),
    ],
)
def test_prose_reaches_the_model_as_it_is(line):
    assert shown(line) == [line]


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        *(("_Hat", "_Hut"), ("Red &Hat", "&Hut rot"), ("Ca_t", "Ka_ter"), ("White ~Cat...", "~Weiß Kater...")),
        *(
            ("White h&at", "&Weiß Hut"),
            ("Hat(&H)…", "&Hut…"),
            ("%s &Runs", "%s &rennt"),
            ("&Hat && Cat", "&Hut && Kater"),
        ),
    ],
)
def test_a_label_keeps_one_mnemonic(translator, label, expected):
    assert translated(translator, label).text == expected


def test_a_mnemonic_follows_a_label_that_has_no_key_and_other_markers_are_doubled():
    assert with_mnemonic(["打开", "："], Mnemonic("&", "o")) == ["打开(&O)", "："]
    assert with_mnemonic(["Suchen & Ersetzen"], Mnemonic("&", "E")) == ["Suchen && &Ersetzen"]
    assert with_mnemonic(["_Datei öffnen"], Mnemonic("_", "F")) == ["Datei ö_ffnen"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Tom sees 10<sup>6</sup> dogs.", "Tom sieht 10<sup>6</sup> Hunde."),
        (
            "Tom sees C<sub>2</sub>H<sub>6</sub>O and x<sup>n</sup>",
            "Tom sieht C<sub>2</sub>H<sub>6</sub>O und x<sup>n</sup>",
        ),
        ("Tom sees <b>12<sup>50</sup></b>", "Tom sieht <b>12<sup>50</sup></b>"),
        ('A red hat<sup><a href="#a">1</a></sup>', 'Ein Hut<sup><a href="#a">1</a></sup> rot'),
        ('A red<a href="#a"><sup>a</sup></a> hat runs.', 'Ein Hut rot<a href="#a"><sup>a</sup></a> rennt.'),
        ("A <b>red</b><sup>[2]</sup> hat runs.<sup>3</sup>", "Ein Hut <b>rot</b><sup>[2]</sup> rennt.<sup>3</sup>"),
        ("A red hat<span>1</span> runs.", "Ein Hut<span>1</span> rot rennt."),
        ("A dog runs. <sub>A cat runs.</sub>", "Ein Hund rennt. <sub>Ein Kater rennt.</sub>"),
        (
            "Tom sees <a><i>https://</i><b>example.org/re</b><i>d/hats</i></a> and Anna.",
            "Tom sieht <a><i>https://</i><b>example.org/re</b><i>d/hats</i></a> und Anna.",
        ),
    ],
)
def test_scripts_and_tags_inside_protected_text_stay_in_place(translator, line, expected):
    assert translated(translator, line).text == expected
    assert translated_document(translator, HtmlDocument, f"<p>{line}</p>") == f"<p>{expected}</p>"


def test_only_a_tag_of_the_model_names_a_language():
    passage = take_apart((">>deu<< A dog runs.",), "en", language_tags={">>deu<<"})
    assert (passage.language_code, [span.of(passage.text) for span in passage.sentences]) == (
        ">>deu<<",
        ["A dog runs."],
    )
    assert not take_apart((">>deu<< A dog runs.",), "en").language_code


PIECES = [
    *("dog", "A cat", "H", "1", "1.5", ". ", ". The", " ", " ", " ", "https://a.org/", "%s", "|", ";", "…", "\n"),
    *(
        "*",
        "**",
        "~~",
        "[",
        "]",
        "](a)",
        "![",
        "(",
        ")",
        "“",
        "”",
        '"',
        "`",
        " <a>`_",
        ">>",
        "<<",
        "{n, select, a {",
        "}}",
    ),
]


def random_content(random, keys, depth=0):
    for _ in range(random.randint(0, 3 if depth else 14)):
        draw, key = random.random(), next(keys)
        if draw < 0.2 and depth < 3:
            yield from (Open(key, random.random() < 0.5), *random_content(random, keys, depth + 1), Close(key))
        else:
            yield Atom(key, random.random() < 0.5) if draw < 0.25 else random.choice(PIECES)


def test_whatever_is_taken_apart_nests_and_is_assembled_as_it_was():
    random = Random(0)
    for _ in range(600):
        content = tuple(random_content(random, count()))
        passage = take_apart(content, "en")
        opened = []
        for _, mark in passage.boundaries:
            if isinstance(mark, Open):
                opened.append(mark.key)
            else:
                assert opened.pop() == mark.key
        spelled = {mark: repr(mark) for mark in content if not isinstance(mark, str)}
        assembled = content_of(assemble(passage, [], False), spelled)
        assert "".join(assembled) == "".join(spelled.get(part, part) for part in content)
