"""What Python callers pass gives the right result or a `UserError`."""

import io
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest

import raymt
from jobs.api import loading
from model.errors import UserError
from tests.model.scripted_translator import scripted_translator

LINES, TRANSLATIONS = ["The dog runs.", "A cat runs."], ["Der Hund rennt.", "Ein Kater rennt."]
TABLE = pd.DataFrame({"text": LINES, "id": [1, 2]}, index=[7, 3])
GAP = pd.read_csv(io.StringIO("id,text\n1,The dog runs.\n2,\n"))["text"]


@pytest.mark.parametrize("lines", [TABLE["text"], TABLE[["text"]], np.array(LINES), np.array([LINES]).T, tuple(LINES)])
def test_a_column_is_translated_and_its_name_is_not(lines):
    translator = scripted_translator()
    assert translator.translate(lines) == TRANSLATIONS
    assert translator.align(lines, TRANSLATIONS) == translator.align(LINES, TRANSLATIONS)
    assert raymt.evaluate(translator, lines, pd.DataFrame({"de": TRANSLATIONS}))["chrf"] == pytest.approx(100)


def test_the_keys_of_a_dict_have_an_order_and_are_translated():
    assert scripted_translator().translate(dict.fromkeys(LINES).keys()) == TRANSLATIONS


def test_every_kind_of_notice_is_exported_and_documented():
    manual = (Path(raymt.__file__).parent / "docs/python.md").read_text("utf-8")
    for kind in get_args(raymt.Notice):
        assert getattr(raymt, kind.__name__) is kind and f"| `{kind.__name__}` |" in manual


def test_a_glossary_is_a_file_or_a_dict(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "load_translator", lambda *_: scripted_translator())
    translator, terms = raymt.load(tmp_path), {"dog": "Köter", "cat": None}
    glossary = raymt.Glossary([raymt.Term("dog", "Köter"), raymt.Term("cat", None)])
    assert raymt.read_glossary(terms, ("en", "de")) == glossary
    expected = translator.translate(LINES, glossary=glossary)
    assert "Köter" in expected[0] and "cat" in expected[1] and translator.translate(LINES, glossary=terms) == expected

    (path := tmp_path / "terms.tsv").write_text("dog\tKöter\n", "utf-8")
    for given in (path, str(path)):
        assert translator.towards("en", "de").translate(LINES, glossary=given) == [expected[0], TRANSLATIONS[1]]
    with pytest.raises(UserError, match=r"Use raymt\.load"):
        replace(translator, read_glossary=None).translate(LINES, glossary=path)

    (tmp_path / "in.txt").write_text("\n".join(LINES))
    raymt.translate_file(translator, tmp_path / "in.txt", tmp_path / "out.txt", glossary=terms)
    assert (tmp_path / "out.txt").read_text("utf-8").splitlines() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda it: it.translate(GAP), "line 2: nan is not text"),
        (lambda it: it.translate([LINES]), "line 1: .* is not text"),
        (lambda it: it.translate(TABLE), "table of 2 columns"),
        (lambda it: it.translate({"key": "A dog."}), "list of lines, not a dict"),
        (lambda it: it.translate(set(LINES)), "list of lines, not a set"),
        (lambda it: it.translate(Path("a.txt")), "list of lines"),
        (lambda it: it.translate(None), "list of lines"),
        (lambda it: it.translate(LINES, "de"), 'to="de"'),
        (lambda it: it.translate(LINES, 2.5), "beam should be a whole number"),
        (lambda it: it.translate(LINES, length_penalty="1"), "length_penalty should be a number"),
        (lambda it: raymt.evaluate(it, LINES, TRANSLATIONS, beam="4"), "beam should be a whole number"),
        (lambda it: it.translate(LINES, to=["de"]), "is no language"),
        (lambda it: it.translate(LINES, batch_tokens="100"), "batch_tokens"),
        (lambda it: it.translate(LINES, glossary=TABLE), "not a DataFrame"),
        (lambda it: it.translate(LINES, glossary={"dog": ""}), "'dog': '' is no term"),
        (lambda it: it.translate(LINES, glossary={"dog": float("nan")}), "is no term"),
        (lambda it: it.translate_requests(LINES), "Request 1 is a str"),
        (lambda it: it.translate_requests(raymt.Request("A dog.")), "list of requests"),
        (lambda it: it.translate_requests(map(raymt.Request, GAP)), "Request 2: nan is not text"),
        (lambda it: it.translate_requests([raymt.Request("A dog.", glossary="terms.tsv")]), "read_glossary"),
        (lambda it: it.translate_requests([raymt.Request("A dog.")], 8), "SearchConfig"),
        (lambda it: it.align("A dog.", "Ein Hund."), "list of lines"),
        (lambda it: it.score(LINES, LINES[:1]), "2 sources and 1 targets"),
        (lambda it: raymt.evaluate(it, TABLE, TRANSLATIONS), "table of 2 columns"),
        (lambda it: raymt.read_glossary("terms.tsv", None), "a source and a target"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(UserError, match=message):
        call(scripted_translator())
