"""A direction that was not trained goes through a language that joins its two, or is refused."""

from dataclasses import replace

import pytest
from scripted_translator import ScriptedEngine, scripted_translator

from model.errors import UserError
from model.search.engine import SearchConfig
from model.text.content import Atom, Close, Open
from model.text.directions import Directions
from model.text.glossary import Glossary, Term
from model.translate.requests import InflectedTerm, InsertedTerm, Link, Request, TranslatedInParts

# The scripted engine knows one step. It keeps Tom, Anna and "EU", and "dog" becomes "Hund" and then "Dings".
THROUGH_GERMAN = Directions((("en", "de"), ("de", "fr")))


@pytest.fixture
def translator():
    return scripted_translator(THROUGH_GERMAN)


def test_the_pivot_is_the_language_of_the_most_directions():
    directions = Directions((("de", "cs"), ("cs", "fr"), ("de", "en"), ("en", "de"), ("en", "fr"), ("ja", "zh")))
    assert directions.steps(("de", "fr")) == [("de", "en"), ("en", "fr")]
    assert directions.steps(("de", "en")) == [("de", "en")]
    assert set(directions.offered) - set(directions.trained) == {("de", "fr"), ("en", "cs")}
    with pytest.raises(UserError, match="not trained from ja to fr, and no language joins the two"):
        scripted_translator(directions).towards("ja", "fr")
    with pytest.raises(UserError, match="no language joins"):
        scripted_translator(directions).translate_requests([Request("Tom", "ja", "fr")])


@pytest.mark.parametrize("protect", [True, False])
def test_it_is_the_two_steps_one_after_the_other_beside_direct_requests(translator, protect):
    lines = ["Tom sees the dog.", "", "Anna runs. <b>Tom</b> sees {name} & https://example.org/a."]
    halfway = translator.translate(lines, source="en", to="de", protect=protect)
    final = translator.translate(halfway, source="de", to="fr", protect=protect)
    requests = [Request(line, "en", to, protect=protect) for line in lines for to in ("fr", "de")]
    texts = [result.text for result in translator.translate_requests(requests)]
    assert (texts[::2], texts[1::2]) == (final, halfway) and final != halfway
    assert not protect or all(each in final[2] for each in ("<b>Tom</b>", "{name}", "https://example.org/a"))


def test_marks_links_and_scores_reach_from_the_source_to_the_target(translator):
    content = ("very ", Open(1), "Tom", Close(1), " sees Anna", Atom(2, is_word=False))
    [result] = translator.translate_requests([Request(content, "en", "fr", links=True)], SearchConfig(n_best=2))
    assert result.content[:3] == (Open(1), "Tom", Close(1)) and Atom(2, is_word=False) in result.content
    assert {Link(1, 0), Link(3, 2)} <= set(result.links) and Link(0, 0) not in result.links
    assert result.score == -2


def test_a_glossary_from_the_source_to_the_target_holds_through_the_pivot(translator):
    glossary = Glossary([Term("red hat", "chapeau rouge"), Term("dog", "chien"), Term("cat", None)])
    lines = ["Tom sees <b>red</b> hat", "Dog sees cat.", "Anna sees dogs."]
    results = translator.translate_requests(Request(line, "en", "fr", glossary) for line in lines)
    assert "chapeau rouge" in results[0].text.replace("<b>", "").replace("</b>", "")
    assert (results[1].text, results[1].notices) == ("Chien Dings cat.", (InsertedTerm(Term("dog", "chien")),))
    assert results[2].notices == (InflectedTerm(Term("dog", "chien"), "dogs"),)


def test_each_step_has_the_models_own_glossary_and_gives_its_notices(translator):
    translator.glossaries = {
        ("en", "de"): Glossary([Term("dog", "Köter")]),
        ("de", "fr"): Glossary([Term("Köter", "cabot")]),
    }
    assert translator.translate(["Tom sees dog."], source="en", to="fr") == ["Tom Dings cabot."]
    [result] = replace(translator, engine=ScriptedEngine(8)).translate_requests([Request("Tom " * 12, "en", "fr")])
    assert result.notices == (TranslatedInParts(8),)


def test_such_a_pair_cannot_be_scored_or_aligned(translator):
    for method in (translator.towards("en", "fr").score, translator.towards("en", "fr").align):
        with pytest.raises(UserError, match="from en to fr only through de"):
            method(["Tom"], ["Tom"])
