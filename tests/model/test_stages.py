"""Each stage's exact result, with a translator whose every word is known. The sentences are model-written."""

import pytest
from scripted_translator import scripted_translator

from model.errors import UserError
from model.text.content import Atom, Close, Open
from model.text.directions import Directions
from model.text.glossary import Glossary, Term
from model.translate.requests import InsertedTerm, LeftOut, LostPlaceholders, Request, TranslatedInParts, UnusedTerm


def translated(content, **options):
    [result] = scripted_translator().translate_requests([Request(content, **options)])
    return result


@pytest.mark.parametrize(
    "line",
    [
        *("7", "2031", "-", "***", "12:45", "🙂", "https://example.org/red-hats", "me@example.org", "\u200b", "\u200f"),
        *("%s: %d", "<b>{name}</b> ", "\t", "1.", "a) ", "`the dog`", "<code>the dog</code>", "x" * 200),
    ],
)
def test_a_line_with_nothing_to_translate_is_copied(line):
    translator = scripted_translator()
    assert translator.translate([line]) == [line] and not translator.engine.seen


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        *(
            (f"{marker} A dog runs.", f"{marker} Ein Hund rennt.")
            for marker in ("1.", "a)", "-", "(iv)", "## •", "- [x]")
        ),
        ("    A dog runs.\tA cat runs.\r\n\n  a dog ", "    Ein Hund rennt.\tEin Kater rennt.\r\n\n  ein Hund "),
        ("A dog sees\n  the cat.", "Ein Hund sieht\n  der Kater."),
        ("A d\u00adog\u200b runs.\u200e A\u00a0cat\u200d runs.", "Ein Hund rennt. Ein Kater rennt."),
        ("A WHITE DOG SEES {name}.", "EIN WEIẞ HUND SIEHT {name}."),
        ("A Dog Sees The EU.", "Ein Hund sieht der EU."),
        ("A dog RUNS and sees the EU.", "Ein Hund RENNT und sieht der EU."),
        ("Name: %s", "Name: %s"),
        ("%s sees %(n)d dogs and {a}/{b}.", "%s sieht %(n)d Hunde und {a}/{b}."),
        ("Tom sees {name}, and https://example.org/a.", "Tom sieht {name}, und https://example.org/a."),
        ("A cat sees 7 dogs and 2031 dogs.", "Ein Kater sieht sieben Hunde und 2031 Hunde."),
        ("A cat sees 8 dogs.", "Ein Kater sieht 8 Hunde."),
        ("A cat &amp; a dog 🙂 and a hat®.", "Ein Kater &amp; ein Hund 🙂 und ein Hut®."),
        ("{n, plural, one {# dog} other {# dogs}}", "{n, plural, one {# Hund} other {# Hunde}}"),
        ("A <b>red</b> <i>hat</i> runs.", "Ein <i>Hut</i> <b>rot</b> rennt."),
        ('A <a href="x y">red <b>hat</b></a> runs.', 'Ein <a href="x y"><b>Hut</b> rot</a> rennt.'),
        ("A dog <b>runs. A cat</b> runs.", "Ein Hund <b>rennt. Ein Kater</b> rennt."),
        ("A dog<br>sees <name> and <b>a cat.", "Ein Hund<br>sieht <name> und <b>ein Kater."),
        ("A <b>d</b>og runs.", "Ein <b>Hund</b> rennt."),
    ],
)
def test_what_comes_back(line, expected):
    result = translated(line)
    assert (result.text, result.notices) == (expected, ())


def test_content_gets_its_own_marks_back_and_a_tag_in_it_is_text():
    content = (Atom(4), " sees a ", Open(9), "red", Close(9), " hat", Atom(2, is_word=False), "and <b>a cat</b>.")
    expected = (Atom(4), " sieht ein Hut ", Open(9), "rot", Close(9), Atom(2, is_word=False), "und <b>ein Kater</b>.")
    assert translated(content).content == expected


def test_the_bare_model_gets_the_line_as_it_is():
    result = translated(" 1. A DOG sees {name}. ", protect=False, split=False)
    assert result.text == "1. ein Dings sieht { Name }." and result.notices == (LostPlaceholders(("{name}",)),)


def test_clean_text_is_searched_once_and_not_aligned():
    translator = scripted_translator()
    assert translator.translate(["A dog runs.", "<b>A cat sees 12 dogs.</b>"])[1] == "<b>Ein Kater sieht 12 Hunde.</b>"
    assert (translator.engine.seen, translator.engine.aligned) == (["A dog runs.", "A cat sees 12 dogs."], 0)


def test_links_count_the_words_between_spaces():
    links = ((0, 0), (1, 1), (2, 3), (3, 2), (5, 4), (6, 5), (7, 6))
    assert translated("- A <b>red</b> hat \u200b sees {x}.\tRuns", links=True).links == links
    assert translated("A red hat", links=True, protect=False).links == ((0, 0), (1, 2), (2, 1))
    assert translated("A red hat").links == ()
    found = scripted_translator().align(["THE RED HAT RUNS .", "", "a"], ["Der Hut rot rennt .", "Hund", ""])
    assert found == [((0, 0), (1, 2), (2, 1), (3, 3), (4, 4)), (), ()]
    with pytest.raises(UserError, match=r"Line 2 has [\d,]+ tokens"):
        scripted_translator().align(["a", "a " * 5000], ["ein", "ein"])


def test_a_long_sentence_is_cut_with_its_marks_and_placeholders():
    line = "the <b>dog</b> sees {x} and " * 6 + "the cat runs."
    [result] = scripted_translator(max_length=12).translate_requests([Request(line)])
    assert result.text.replace(".", "") == "der <b>Hund</b> sieht {x} und " * 6 + "der Kater rennt"
    assert result.notices == (TranslatedInParts(12),)


@pytest.mark.parametrize(
    ("line", "terms", "expected"),
    [
        ("The dog sees a dog.", [("dog", "Köter")], "Der Köter sieht ein Köter."),
        ("The dog runs.", [("dog", "Köter"), ("dog", "Hund")], "Der Hund rennt."),
        ("THE <b>DOG</b> RUNS.", [("dog", "Köter")], "DER <b>KÖTER</b> RENNT."),
        ("A red hat runs.", [("hat", "Kappe"), ("red hat", "Rotkäppchen")], "Ein Rotkäppchen rennt."),
        ("Red Hat sees a red hat.", [("Red Hat", None)], "Red Hat sieht ein Hut rot."),
        ("<b>Dog</b>\t{dog}", [("dog", "Köter")], "<b>Köter</b>\t{dog}"),
        ("A cat sees Tom. Paris and runs.", [("Tom. Paris", "Tom Pariser")], "Ein Kater sieht Tom Pariser und rennt."),
    ],
)
def test_terms_are_used(line, terms, expected):
    assert translated(line, glossary=Glossary([Term(*term) for term in terms])).text == expected


def test_a_term_that_has_no_place_or_cannot_be_used_is_reported():
    dropped, clashing = Term("very", "sehr"), Term("7 dogs", "Rudel")
    result = translated("A very white cat sees 7 dogs.", glossary=Glossary([dropped, clashing]))
    assert result.text == "Ein sehr weiß Kater sieht sieben Hunde."
    assert [type(notice) for notice in result.notices] == [UnusedTerm, LeftOut]
    assert str(result.notices[0]) == '"Rudel" was not used for "7 dogs", as it would change protected text'


def test_an_inflected_term_is_reported_unless_the_model_used_it():
    [notice] = translated("Tom sees dogs.", glossary=Glossary([Term("dog", "Köter")])).notices
    assert str(notice) == '"Köter" was not used for "dogs", as the glossary has only "dog"'
    assert translated("Tom sees dogs.", glossary=Glossary([Term("dog", "Hund")])).notices == ()
    both = [Term("dog", "Köter"), Term("dogs", "Tölen")]
    assert translated("Tom sees dogs.", glossary=Glossary(both)).notices == (InsertedTerm(both[1]),)


def test_requests_of_several_directions_each_get_their_glossary_and_their_spaces():
    translator = scripted_translator(Directions((("en", "de"), ("en", "zh"))))
    translator.glossaries = {("en", "de"): Glossary([Term("dog", "Köter"), Term("cat", "Mieze")])}
    line, own = "A dog runs. A cat runs.", Glossary([Term("dog", "Töle")])
    results = translator.translate_requests([Request(line, to="de", glossary=own), Request(line, to="zh")])
    assert [each.text for each in results] == ["Ein Töle rennt. Ein Mieze rennt.", "Ein Hund rennt.Ein Kater rennt."]
