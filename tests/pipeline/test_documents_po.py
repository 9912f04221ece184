"""gettext catalogues: plurals, flags, directives and the header. The samples are model-written."""

import shutil
import subprocess

import polib
import pytest
from stand_in_translators import backwards, saying, translated

from model.errors import UserError
from model.text.content import Atom
from pipeline.documents.document import Remark
from pipeline.documents.po import PoDocument


def catalogue(body, language="de", forms="nplurals=2; plural=n != 1;", charset="UTF-8"):
    fields = f"Language: {language}", f"Content-Type: text/plain; charset={charset}", f"Plural-Forms: {forms}"
    return 'msgid ""\nmsgstr ""\n' + "".join(f'"{field}\\n"\n' for field in fields) + f"\n{body}\n"


def template(body):
    return catalogue(body, "", "nplurals=INTEGER; plural=EXPRESSION;", "CHARSET")


CASES = {
    "plain": ('#: a.c:1\nmsgid "a"\nmsgstr ""', '#: a.c:1\n#, fuzzy\nmsgid "a"\nmsgstr "A"'),
    "context": ('msgctxt "c"\nmsgid "a"\nmsgstr ""', '#, fuzzy\nmsgctxt "c"\nmsgid "a"\nmsgstr "A"'),
    "flags": ('#, c-format\nmsgid "a %s"\nmsgstr ""', '#, fuzzy, c-format\nmsgid "a %s"\nmsgstr "A %s"'),
    "previous": ('#| msgid "b"\nmsgid "a"\nmsgstr ""', '#, fuzzy\n#| msgid "b"\nmsgid "a"\nmsgstr "A"'),
    "lines": (
        'msgid ""\n"a\\n\\"b"\n"\\"\\\\n\\n"\nmsgstr ""\n""',
        '#, fuzzy\nmsgid ""\n"a\\n\\"b"\n"\\"\\\\n\\n"\nmsgstr ""\n"A\\n"\n"\\"B\\"\\\\N\\n"',
    ),
    "after an obsolete one": (
        '#, fuzzy\n#~ msgid "b"\n#~ msgstr ""\n\nmsgid "a"\nmsgstr ""',
        '#, fuzzy\n#~ msgid "b"\n#~ msgstr ""\n\n#, fuzzy\nmsgid "a"\nmsgstr "A"',
    ),
    "half a plural": (
        'msgid "a"\nmsgid_plural "b"\nmsgstr[0]  "x"\nmsgstr[1] ""',
        '#, fuzzy\nmsgid "a"\nmsgid_plural "b"\nmsgstr[0]  "x"\nmsgstr[1] "B"',
    ),
    "no words": ('msgid "%1: 2"\nmsgstr ""', '#, fuzzy\nmsgid "%1: 2"\nmsgstr "%1: 2"'),
    "kept": ('#, fuzzy\nmsgid "a"\nmsgstr "x"\n\nmsgid "translator-credits"\nmsgstr ""', None),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("before", "after"), CASES.values(), ids=CASES)
def test_only_empty_translations_change(before, after, ending):
    before, after = (catalogue(body).replace("\n", ending) for body in (before, after or before))
    assert translated(PoDocument, before) == after


@pytest.mark.parametrize(
    ("language", "singular", "forms"),
    [
        ("de", "one dog", ["ONE DOG", "%d DOGS"]),
        ("ja", "%d dog", ["%d DOGS"]),
        ("ru", "%d dog", ["%d DOG", "%d DOGS", "%d DOGS"]),
        ("ru", "one dog", ["%d DOGS"] * 3),
        ("ar", "one dog", ["%d DOGS", "ONE DOG", *["%d DOGS"] * 4]),
    ],
)
def test_a_template_gets_the_targets_plural_forms(language, singular, forms):
    text = template(f'#, c-format\nmsgid "{singular}"\nmsgid_plural "%d dogs"\nmsgstr[0] ""\nmsgstr[1] ""')
    result = polib.pofile(translated(PoDocument, text, languages=("en", language)))
    assert list(result[0].msgstr_plural.values()) == forms
    assert result.metadata["Plural-Forms"].startswith(f"nplurals={len(forms)};")
    assert (result.metadata["Language"], result.metadata["Content-Type"]) == (language, "text/plain; charset=UTF-8")


def test_a_missing_header_is_added():
    result = polib.pofile(translated(PoDocument, '# About a.\nmsgid "a"\nmsgstr ""\n', languages=("en", "pt-BR")))
    assert (result.metadata["Language"], result[0].tcomment, result[0].msgstr) == ("pt_BR", "About a.", "A")


@pytest.mark.parametrize(
    ("flag", "message", "translate", "expected"),
    [
        ("c-format", "%s of %d", backwards, "%s of %d"),
        ("c-format", "%1$s of %2$d", backwards, "%2$d of %1$s"),
        ("python-format", "%(a)s is 5%% of %(b).2f", backwards, "%(b).2f of 5%% is %(a)s"),
        ("python-brace-format", "{a!r} of {{b}} {0:{c}}", backwards, "{0:{c}} {{b}} of {a!r}"),
        ("python-brace-format", "a ${b} <{c}>", saying(" x "), "x ${b} x <{c}>"),
        ("no-c-format", "a <code>b c</code> <name> d", backwards, "d <name> <code>b c</code> a"),
        ("c-format", "%s a", saying(' 5%d "\\'), '%s 5%%d "\\'),
        ("python-brace-format", "{a} b", saying(" {c}"), "{a} {{c}}"),
        ("java-format", "{0} b", saying(" l'{"), "{0} l'''{'"),
        ("no-c-format", "a", saying("5% <b>"), "5% <b>"),
        ("python-format", 'a <a href=\\"%(u)s\\">b</a> c', backwards, 'c <a href="%(u)s">b</a> a'),
        ("no-c-format", "<b>a</b>", saying("<i>"), "<b>&lt;i></b>"),
    ],
)
def test_directives_survive_and_none_is_made(flag, message, translate, expected):
    text = catalogue(f'#, {flag}\nmsgid "{message}"\nmsgstr ""')
    assert polib.pofile(translated(PoDocument, text, translate))[0].msgstr == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (catalogue('msgid "a\nmsgstr ""'), "line 7: not a keyword and a string"),
        (catalogue('msgid "a"\nmsgid "b"\nmsgstr ""'), "line 8: msgstr should come here"),
        (catalogue('msgid "a"\nmsgid_plural "b"\nmsgstr ""'), r"line 9: msgstr\[0] should come here"),
        (catalogue('msgid "a"'), "line 7: the file ends before"),
        (catalogue('msgid "\\q"\nmsgstr ""'), "line 7: a backslash"),
        (catalogue('msgid "a"\nmsgstr ""\n' * 2), "line 9: this message is also at line 7"),
        (catalogue('msgid "a"\nmsgid_plural "b"\nmsgstr[0] ""', forms="nplurals=1; plural=n;"), "line 2: Plural-Forms"),
        (catalogue("", "fr_FR"), "line 2: the document is to be put into fr_FR, but the model translates en into de"),
        ("# Nothing.\n", "line 1: there are no messages"),
    ],
)
def test_a_refusal_names_the_line(text, message):
    with pytest.raises(UserError, match=f"file, {message}"):
        translated(PoDocument, text)


DIRECTIVES = [
    ("boost", "a %1% b %|2$5|", "%|2$5| b %1% a"),
    ("gcc-internal", "a %qs b %<-x y%> %wd", "%qs %<-x y%> b %wd a"),
    ("lisp", "a ~A b ~:D ~~", "~~ ~A b ~:D a"),
    ("qt", "a %1 b %L2", "%L2 b %1 a"),
    ("sh", "a $x b ${y}", "${y} b $x a"),
    ("perl-brace", "a {x} b {y}", "{y} b {x} a"),
    ("object-pascal", "a %0:s b %1:d", "%0:s b %1:d a"),
    ("possible-c", "a %'d b %<PRIu64>", "%'d b %<PRIu64> a"),
]


@pytest.mark.parametrize(("language", "message", "expected"), DIRECTIVES)
def test_each_format_flag_has_its_directives(language, message, expected):
    text = catalogue(f'#, {language}-format\nmsgid "{message}"\nmsgstr ""')
    assert polib.pofile(translated(PoDocument, text, backwards))[0].msgstr == expected


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext's msgfmt")
def test_msgfmt_accepts_every_flag_whatever_the_model_writes():
    entries = (f'#, {language}-format\nmsgid "{message}"\nmsgstr ""\n' for language, message, _ in DIRECTIVES)
    document = PoDocument.from_text(catalogue("\n".join(entries)))
    translations = list(map(saying(" 5% %3 ~A $z $ {z} "), document.segments))
    result = document.filled(translations, [Remark(0.5, ("a\nb \\",))] * len(translations))
    run = subprocess.run(["msgfmt", "-cf", "-o", "-", "-"], input=result.encode(), capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


def test_an_unknown_format_flag_leaves_the_entry_empty(caplog):
    entry = '#, cobol-format\nmsgid "a ^1"\nmsgstr ""'
    once = translated(PoDocument, catalogue(entry))
    assert once == catalogue(f"# raymt: left empty, as the directives of cobol-format are unknown.\n{entry}")
    assert "file, line 8: left empty" in caplog.text
    assert translated(PoDocument, once) == once


def test_remarks_replace_the_earlier_ones_among_the_translators_comments():
    entry = '# Mine.\n{}#. Theirs.\n#, {}max-length:3\nmsgid "dogs"\nmsgstr "{}"'
    document = PoDocument.from_text(catalogue(entry.format("# raymt: confidence 0.10.\n", "", "")))
    notes = "confidence 0.82", "a doubt", "the translation has 5 characters, and the limit is 3"
    comments = "".join(f"# raymt: {note}.\n" for note in notes)
    result = document.filled([("Hunde",)], [Remark(0.866, ("a doubt",))])
    assert result == catalogue(entry.format(comments, "fuzzy, ", "Hunde"))


def test_blocks_end_a_segment_and_light_markup_reaches_the_model_as_text():
    messages = ["<p>a</p><ul><li>b</li><li>c</li></ul>", "use `<p>` or `d <https://e.org/>`_", "name the <table> first"]
    document = PoDocument.from_text(catalogue("\n".join(f'msgid "{each}"\nmsgstr ""\n' for each in messages)))
    assert document.segments == [("a",), ("b",), ("c",), (messages[1],), ("name the ", Atom(1), " first")]


@pytest.mark.parametrize(("other", "label"), [("_Open", "Show _hidden files"), ("Open", "Show hi_dden files")])
def test_the_catalogue_tells_a_mnemonic_from_a_name_in_code(other, label):
    messages = [other, "Show hi_dden files", "Bad file_name", "The hidden file has no name, or filename."]
    document = PoDocument.from_text(catalogue("\n".join(f'msgid "{each}"\nmsgstr ""\n' for each in messages)))
    assert document.segments[1:3] == [(label,), ("Bad file_name",)]


@pytest.mark.parametrize(
    ("flags", "directive"),
    [("elixir-autogen, elixir-format", "%{name}"), ("d-format", "%s"), ("c-format, ignore-c-format", "%s")],
)
def test_the_flags_of_phoenix_d_and_weblate(flags, directive):
    filled = translated(PoDocument, f'#, {flags}\nmsgid "a {directive} dog"\nmsgstr ""\n')
    assert f'msgstr "A {directive} DOG"' in filled
