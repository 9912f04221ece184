"""JSON string files: only the messages change. Other data, and other structured formats, are refused."""

import json

import pytest
from stand_in_translators import saying, translated

from model.errors import UserError
from model.text.content import text_of
from pipeline.documents.json_strings import JsonDocument
from pipeline.documents.other_formats import UnreadFormatError, refuse_structured

# Each «part» is a message's text, and comes back in capitals. The rest stays.
CASES = {
    "i18next": '{"menu" :{\r\n\t"open":"«Open»",  "open": "«Again»"}, "n": 1.50e3, "l": ["«a dog»", true, {}]}',
    "Chrome": '{ // "a"\n"a": {"message": "«Dog»", "description": "b", "placeholders": {"n": {"content": "x"}}}}',
    "not Chrome": '{"a": {"message": "«A dog»", "description": "«A cat»"}, "b": "«A hat»"}',
    "ARB": '{"a": "«A dog»", "@a": {"description": "Shown"}, "@@author": "Someone"}',
    "FormatJS": '[{"id": "a.b", "defaultMessage": "«A dog»", "description": "Shown", "file": "a.js"}]',
    "identifiers": '{"_comment": "a", "type": "«Type»", "faq": [{"id": "first", "icon": "star", "text": "«a dog»"}]}',
    "languages": '{"title": "«Language»", "names": {"en": "«English»", "de": "«German»"}, "source": "«Source»"}',
    "escapes": '{"a": "«a» \\"«dog»\\"\\n\\u003cb\\u003e«or»\\/«and»\\u003c\\/b\\u003e \\u001b[0m«a»\\ud800 «b»"}',
    "codes": '{"a": "«See» <0>«this»</0><1/> $t(menu.open) «or» @:menu.open.", "b": "<p>«A dog»</p><code>ls</code>"}',
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_only_the_messages_change(case):
    parts = case.replace("«", "»").split("»")
    expected = "".join(part.upper() if index % 2 else part for index, part in enumerate(parts))
    assert translated(JsonDocument, "".join(parts)) == expected


def test_a_file_in_ascii_with_escapes_stays_so():
    assert translated(JsonDocument, '["caf\\u00e9", "a"]', saying("ü")) == '["\\u00fc", "\\u00fc"]'
    assert translated(JsonDocument, '["a"]', saying('ü"\\\n.')) == '["ü\\"\\\\\\n."]'


def test_the_locale_is_checked_and_set():
    assert translated(JsonDocument, '{"@@locale": "en"}', languages=("en", "pt-BR")) == '{"@@locale": "pt_BR"}'
    assert translated(JsonDocument, '{"locale": "en-US", "a": "b"}') == '{"locale": "de", "a": "B"}'
    assert translated(JsonDocument, '{"locale": "Locale"}') == '{"locale": "LOCALE"}'
    with pytest.raises(UserError, match="line 2: the document is in fr"):
        translated(JsonDocument, '{\n"@@locale": "fr"}')


def test_plural_forms_are_parted_at_bars_and_never_within_braces():
    choice = "{n, plural, one {<p>A dog</p>} other {Dogs | Cats}}"
    document = JsonDocument.from_text(json.dumps(["no dog | one dog", choice]))
    assert list(map(text_of, document.segments)) == [
        "no dog",
        "one dog",
        "{n, plural, one {A dog} other {Dogs | Cats}}",
    ]


@pytest.mark.parametrize("text", ["{x", "x | y", "{n, plural, eins {x} other {y}}"])
def test_a_translation_that_changes_a_messages_syntax_is_not_used(text):
    source = '["{n, plural, one {a} other {b}}"]'
    document = JsonDocument.from_text(source)
    assert document.filled([(text,)]) == source and document.copied_segments == [True]


def test_an_apostrophe_does_not_quote_a_placeholder():
    assert translated(JsonDocument, '["the {a}"]', saying("c'est l'{a}")) == '["c\'est l’{a}"]'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"text": "a"}\n{"text": "b"}\n', "is JSON Lines.*jq"),
        ('[{"en": "A dog", "de": "Ein Hund"}]', "records or several languages"),
        ('{"data": [{"translation": {"en": "A dog", "de": "Ein Hund"}}]}', "records or several languages"),
        ('{"source": "A dog", "target": "Ein Hund"}', "records or several languages"),
        ('{"en": {"a": "A dog"}, "de": {"a": "Ein Hund"}}', "records or several languages"),
        ('[["A dog", "Ein Hund"]]', "records or several languages"),
        ('{"name": "dog", "version": "1.0.0", "main": "run"}', "a program's settings"),
        ('{"dependencies": {"dog": "^1.2"}}', "a program's settings"),
        ('{\n"a": "b"\n"c": "d"}', "line 3: not valid JSON"),
        ('{"a": "b', "line 1: not valid JSON"),
        ("", "line 1: not valid JSON"),
        ('{"a":' * 200 + "1" + "}" * 200, "nested more than 100 deep"),
        ("[" * 100_000, "nested more than 100 deep"),
    ],
    ids=range(13),
)
def test_what_is_no_string_file_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        translated(JsonDocument, text)


@pytest.mark.parametrize(
    ("text", "way_out"),
    [
        ('<?xml version="1.0"?>\n<!-- a -->\n<resources>\n', "Android.*XLIFF"),
        ('/* a\nb */\n"a" = "A \\"dog\\"";', "Apple.*XLIFF"),
        ("en:\n  dog: A dog\n  cat: A cat", "YAML.*XLIFF"),
        ("# a\na.b=A dog\na.c = A cat\n\na.d=A hat", "keys and values.*XLIFF"),
        ('\ufeff{\n  "a": "b"', "--format json"),
        ('{"a": "b"}\n{"a": "c"}', "JSON Lines.*jq"),
        pytest.param('{"a": [true, -1.5], "b": "' + "dog " * 9000 + '"}', "--format json", id="one long line"),
        ("WEBVTT A talk\n\n00:01.000 --> 00:02.000", "--format vtt"),
        ("<!DOCTYPE html>", "--format html"),
        ('<?xml version="1.0"?><xliff version="2.0">', "--format xliff"),
        ('# a\n\nmsgid ""', "--format po"),
        ("1\r\n00:00:01,000 --> 00:00:02,000\r", "--format srt"),
        ("Run this:\n```sh\nls\n```", "--format markdown"),
    ],
)
def test_structured_content_is_not_taken_for_lines(text, way_out):
    with pytest.raises(UnreadFormatError, match=f"{way_out}.*--format text"):
        refuse_structured(text.split("\n"), "Standard input")


@pytest.mark.parametrize(
    "text",
    [
        *("", "{name} runs.", "<b>A dog</b> runs.", '"A dog" = a pet.', "[1] A dog.", "Note:\n  a dog", "1\n2"),
        *("# A\n- b", "<html> is the root.", "<!DOCTYPE html> comes first.", '<?xml version="1.0"?> is optional.'),
        *('<b xmlns="a">A dog</b> runs.', "<resources> holds them.", "WEBVTT is a format.", 'msgid "a" is its key.'),
        *('{"a": 1} is an object.\n{"b": 2} too.', '"a" = "b"; is a line.', "%PDF-1.4 begins it.", "%YAML 1.2 too."),
        *("---\nANNA: Hello.\nBEN: Hi.\n---\n", "Ingredients:\n  Flour: two cups\n  Sugar: one cup"),
    ],
)
def test_sentences_are_lines(text):
    refuse_structured(text.split("\n"), "Standard input")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"dependencies": {"title": "a dog"}}', '{"dependencies": {"title": "A DOG"}}'),
        ('[{"id": "a", "translation": {"one": "a dog"}}]', '[{"id": "a", "translation": {"one": "A DOG"}}]'),
        (
            '{"lang": "en", "dir": "ltr", "language": "Language"}',
            '{"lang": "de", "dir": "ltr", "language": "LANGUAGE"}',
        ),
        ('{"day": "MMM d, yyyy h:mm a", "b": "a day"}', '{"day": "MMM d, yyyy h:mm a", "b": "A DAY"}'),
    ],
)
def test_messages_are_told_from_settings(text, expected):
    assert translated(JsonDocument, text) == expected
