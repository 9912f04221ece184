"""Protected text, sentence ends, glossaries and offsets, with no model. The sentences are model-written."""

import pytest

from model.errors import UserError
from model.text.glossary import GLOSSARY, Glossary, Term, glossary_file, read_glossary_file
from model.text.invisible import without_invisible
from model.text.protected import find_protected
from model.text.segmenting import split_sentences
from model.text.words import piece_spans


@pytest.mark.parametrize(
    "text",
    [
        *("%s", "%5.2f", "%1$d", "%(count)d", "%lu", "%@", "%%", "%1", "%L2", "%n", "%count%", "%{name}", "$name"),
        *("{}", "{0}", "{a.b!r:>8}", "{n, number, integer}", "{{ x | upper }}", "{% if a %}", "${x}", "$(x)", "&#39;"),
        *("https://example.org/a_(b)?c=d#e", "www.example.org", "a.b+c@example.co.uk", "@someone", "example.org/a"),
        *("`a b`", ":ref:`a`", "conf.py", "/usr/bin/env", "C:\\Users\\me", "--dry-run", "os.getcwd()", "max_length"),
        *("👍🏽", "👩‍👩‍👧", "🇩🇪", "1️⃣", "42", "1,000.5", "10 000", "12:45", "2031-05-04", "٤٢", "A4", "v1.2.3"),
        *('<a href="x>y">', "</b>", "<br/>", "<0>"),
        *("%'d", "%-08.2f", "%1%", "%qs", "%<user>s", "%#@files@", "~A", "~10,2F", "$1", "__USER__", "*|CITY|*"),
        *("[X3X]", "[first_name]", "[[user]]", "@@user@@", "<<user>>", "|user|", "[%user%]", "$t(menu.open)", "§user§"),
        *("Ctrl+Shift+D", "Alt-F2", "size=[1,2]", "_build", "`the guide`_", "``a `b` c``", "♪", "→"),
    ],
)
def test_protected_text_is_found_whole(text):
    for sentence in (f"Take {text} now", f"Take ({text}).", f"看{text}。"):
        assert [span.of(sentence) for span, _ in find_protected(sentence)] == [text]


@pytest.mark.parametrize("text", [":user", ":no-index:", "[city]", "[CITY]"])
def test_a_variable_is_found_between_words(text):
    for sentence in (f"We greet {text}.", f"We greet “{text}”.", f"{text} is here."):
        assert [(span.of(sentence), kind) for span, kind in find_protected(sentence)] == [(text, "variable")]


def test_prose_is_not_protected():
    assert not find_protected("[Laughter] AT&T and R&D: he saw [the] Alt-Kanzler, f***ing Lehrer*innen, C# and C++!")
    assert [kind for _, kind in find_protected("<b>25%</b> or 25 %<br>")] == ["tag", "number", "tag", "number", "tag"]
    prices = "$1 million, $2.50, $35, US$5, ~5m, #1, -15 °C"
    assert [kind for _, kind in find_protected(prices)] == ["number"] * 7
    assert not find_protected("Yes/no, and/or e.g. the U.S. -- it's < that & > this (so to speak): ok... a % of $.")
    sentence = "100% sure, 5%off, 20%ige"
    assert [span.of(sentence) for span, _ in find_protected(sentence)] == ["100", "5", "20"]


def test_a_joiner_that_spells_something_stays():
    for text in ("می\u200cخواهم", "👩\u200d🔬", "❤\ufe0f"):
        assert without_invisible(f"\ufeff{text} a\u200db\u2060") == f"{text} ab"


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("de", ["Wir sitzen in der 3. Reihe.", "Zum 100. Mal kam er zu spät.", "Es kostet ca. 5 Euro."]),
        ("de", ["Das war 1990.", "Sie zählte bis 3.", "Dann kam sie am 5.", "Er nicht."]),
        ("de", ["Er rief: „Komm. Sofort.“", "Sie kam (vgl. Abb. 2. Oben) nicht."]),
        ("fi", ["Hän asuu 5. kerroksessa.", "Se on hyvä."]),
        ("fr", ["M. Petit dort.", "Nous voyons M. Petit et Mme. Roux."]),
        ("en", ["It weighs approx. 5 kg.", "Take plan B.", 'He said "Go. Now."', "John F. Smith left."]),
    ],
)
def test_sentence_ends(language, sentences):
    assert [each.strip() for each in split_sentences(" ".join(sentences), language)] == sentences


def test_terms_match_whole_words_the_longest_first_and_capitals_strictly():
    terms = [Term("hat", "Hut"), Term("top hat", "Zylinder"), Term("US", "USA"), Term("Turkey", "Türkei")]
    glossary = Glossary([*terms, Term("turkey", "Pute"), Term("猫", "Katze"), Term("C++", None)])
    text = "That Top  Hat, a hat, us, US, Turkey, turkey, 黑猫白, C++."
    found = [(span.of(text), [term.wording for term in terms]) for span, terms in glossary.find(text)]
    assert found == [
        *[("Top  Hat", ["Zylinder"]), ("hat", ["Hut"]), ("US", ["USA"]), ("Turkey", ["Türkei"])],
        *[("turkey", ["Pute"]), ("猫", ["Katze"]), ("C++", ["C++"])],
    ]


def test_a_glossary_file_is_read_back_and_damage_is_named(tmp_path):
    assert read_glossary_file(tmp_path) == {}
    glossaries = {("en", "de"): Glossary([Term("dog", "Köter"), Term("Acme", None)]), ("de", "en"): Glossary([])}
    (tmp_path / GLOSSARY).write_bytes(written := glossary_file(glossaries))
    assert read_glossary_file(tmp_path) == glossaries
    for damaged, message in (
        (written[:50], "is damaged"),
        (written.replace(b"null", b"7"), "is damaged"),
        (b"[]", "no format_version"),
    ):
        (tmp_path / GLOSSARY).write_bytes(damaged)
        with pytest.raises(UserError, match=message):
            read_glossary_file(tmp_path)


def test_pieces_are_found_in_bytes_and_after_a_respelling():
    text, pieces = "aé ﬁn b", ["▁a", "<0xC3>", "<0xA9>", "▁fi", "n", "▁", "b"]
    assert [span.of(text) for span in piece_spans(text, pieces)] == ["a", "é", "é", "ﬁ", "n", "b", "b"]
