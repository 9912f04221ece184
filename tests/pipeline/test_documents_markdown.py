"""Markdown: only the prose changes, and whatever a model writes stays text."""

import pytest
import yaml
from stand_in_translators import backwards, saying, translated

from model.errors import UserError
from model.text.content import Atom, Close, Open, text_of
from pipeline.documents import markdown
from pipeline.documents.markdown import MarkdownDocument

# Each «part» is prose, and comes back in capitals. The rest stays.
CASES = {
    "headings": "# «A dog» #\n\n«A cat»\n---\n\n###   «1. Hats» {#hats}  \n",
    "emphasis": "«A» *«red»* __«dog»__ ***«in a»*** ~~«hat»~~.\n",
    "code": "«Run» `ls a` «or» ``a`b``.\n\n    a dog\n\n~~~ sh a\n# a dog\n~~~\n",
    "links": "«See» [«a dog»](<a b> '«a title»') «at» <https://a.org/%20b>, https://a.org/_b_/~c «or» me_too@a.org.\n",
    "quoted addresses": '«Open» "https://a.org/b", «or» (www.a.org/c_(d)).\n',
    "references": '«See» [«a dog»][one] «and» [`one`].\n\n[one]: /dog "«a title»"\n[`one`]:\n  /b\n[//]: # "a note"\n',
    "images": '[![«a badge»](a.svg)](a)\n![«a dog»](b.png "«a title»")\n«A dog» ![logo] «runs».\n\n[logo]: c.png\n',
    "lists": "- [x] «a dog»\n\t1) «a cat»\n\n\t   «a hat»\n* [ ] \n  «a ball»\n",
    "quotes": "> [!NOTE]\n> «A dog»  \n> «Runs»\\\n> «Fast with» `a\n> b`\n>\n> > «A cat»\n",
    "tables": "| «dog» | «dog» |\n|:-|-:|\n| «a» \\| «b» `c\\|d` | false |\n«dog»|«a dog»<br>«A cat»|a third\n",
    "footnotes": "«A dog»[^dog] «runs».\n\n[^dog]: «A small one».\n\n    «It is red».\n",
    "inline HTML": '«Hit» <kbd>ctrl</kbd> <a href=x title="«a dog»">«now»</a> <i translate=no>a *b*</i> «then»<!--a-->',
    "HTML blocks": '<p align="center">\n  <img alt="«a dog»" src="a"> «A cat»\n</p>\n\n<script>\n\nvar a\n</script>',
    "HTML in a quote": "> - <details>\n>   <summary>«A dog»</summary>\n>\n>   «A cat»\n>   </details>\n",
    "kept Markdown": '<div translate="no">\n\na dog\n\n<div>\n\na\n\n</div>\n\n![a cat](a)\n\n</div>\n\n«A hat»\n',
    "YAML": "---\ntitle: «A dog»\nslug: a-dog\ndescription: '«A cat»' # a note\nb:\n  title: a hat\n---\n«A ball»\n",
    "TOML": '+++\ntitle = "«A dog»"\nslug = "a"\n[menu]\ntitle = "a cat"\n+++\n«A ball»\n',
    "no front matter": "---\n«A dog»\n---\n",
    "mathematics": "«Let» $a_1 * b$ «be» \\(c^2\\) «for» $5 «or» $6.\n\n$$\na dog\n\n+ b\n$$\n\n«A cat»\n",
    "templates": "{% if a %}\n«Hi» {{ user.name }}, «see» [«this»]({{ site.url }}/a){: .big}.\n{% endif %}\n",
    "Jekyll's code": "{% highlight ruby %}\ndef dog\n\nend\n{% endhighlight %}\n«A dog»\n",
    "containers": ":::tip\n«A dog» :smile: «in» [[a page]]\n:::\n\n«Dog»\n: «An animal»\n",
    "MkDocs": '!!! note "«A dog»"\n\n    «See» [«a cat»][zoo.Cat] «or» [zoo.Dog][].\n\n??? tip\n    «A hat»\n',
    "escapes": "\\# «a» \\*«dog»\\* &lt;«b»> &amp;«lt»;&nbsp;«and» «snake_case» & < 2\n",
    "menus": "[«Home»](a) | [«Dogs»](b) · [«Cats»](c)\n",
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_only_the_prose_changes(case, ending):
    parts = case.replace("\n", ending).replace("«", "»").split("»")
    expected = "".join(part.upper() if index % 2 else part for index, part in enumerate(parts))
    assert translated(MarkdownDocument, "".join(parts)) == expected


def test_a_wrapped_paragraph_is_one_segment_with_its_marks():
    document = MarkdownDocument.from_text("# Dogs\n\n> - A **red\n>   dog** runs\nto `a`.\n")
    assert document.segments[1] == ("A ", Open(1), "red dog", Close(1), " runs to ", Atom(9), ".")
    assert document.segment_lines == [1, 3]
    assert (
        document.filled([("Hunde",), backwards(document.segments[1])]) == "# Hunde\n\n> - .`a` to runs **dog red** A\n"
    )


def test_a_link_whose_text_is_its_label_keeps_its_address():
    source = "See [a dog] or [A\ndog][].\n\n[a dog]: /dog\n"
    assert translated(MarkdownDocument, source, saying("x")) == "x[x][a dog]x[x][A dog]x\n\n[a dog]: /dog\n"


def test_an_address_does_not_swallow_a_hard_break():
    assert translated(MarkdownDocument, "a\\\nhttps://a.org", backwards) == "https://a.org \\\na"


def test_a_title_moves_with_its_link():
    assert translated(MarkdownDocument, 'a [b](c "d e") `f`', backwards) == '`f` [b](c "e d") a'


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("a", "1. x", "1\\. x"),
        ("a", "- x\n\n# y", "\\- x  # y"),
        ("# a", "1. x #", "# 1. x \\#"),
        ("a", "*x* [y](z) <b> `c` {{ d }}", "\\*x\\* \\[y\\](z) &lt;b> \\`c\\` &#123;{ d }}"),
        ("|a|\n|-|", "x|y\\", "|x\\|y&#92;|\n|-|"),
        ("a [b](c) d", "x!", "x\\![x!](c)x!"),
        ("a _b_ c", "犬", "犬*犬*犬"),
        ("a _b_ c", "x€", "x€*x€*&#120;€"),
        ("a **b** c", "犬：", "犬：**犬：**&#29356;："),
        ("a https://a.org b", "x", "x https://a.org x"),
        ("a[^1] b\n\n[^1]: 7", "(x)", "(x)[^1]\\(x)\n\n[^1]: 7"),
        ('![a](b "c")', '"x]', '!["x\\]](b "\\"x]")'),
        ("<div>a</div>", "x\n\n<y", "<div>x  &lt;y</div>"),
    ],
)
def test_what_a_model_writes_stays_text(source, text, expected):
    assert translated(MarkdownDocument, source, saying(text)) == expected


@pytest.mark.parametrize("source", ["a", "'a'", '"a"', ">\n  a\n  b", "a\n  b"])
@pytest.mark.parametrize("text", ["no", "Hund", "x: 'y' #z", '[x] "y" \\', "x y"])
def test_a_title_stays_a_string_of_yaml(source, text):
    result = translated(MarkdownDocument, f"---\ntitle: {source}\nid: a\n---\n", saying(text))
    assert next(yaml.safe_load_all(result)) == {"title": text, "id": "a"}


@pytest.mark.parametrize(
    ("source", "translation"),
    [
        ("a *b* c", ("x", Open(1), Close(1), "y")),  # Markdown cannot write emphasis without text.
        ("a [b](c) d", ("x", Open(1), Close(1), "y")),  # Nobody could see the link.
        ("a dog", ("see www.example.org",)),
        ("a <!-- b --> c", (Atom(1, is_word=False), " x")),  # At the start of a line, it would begin a block of HTML.
    ],
)
def test_a_segment_that_cannot_be_written_keeps_its_source(source, translation):
    document = MarkdownDocument.from_text(f"one\n\n{source}\n\ntwo\n")
    assert document.filled([("eins",), translation, ("zwei",)]) == f"eins\n\n{source}\n\nzwei\n"
    assert document.copied_segments == [False, True, False]
    assert [len(notices) for notices in document.segment_notices] == [0, 1, 0]


def test_links_to_headings_follow_them(caplog):
    page = "# {0}\n## {0}\n## {0} {{#own}}\n[`a`](#{1}) [`b`][b] [`c`](#own) <a href='#{1}-1'>7</a>\n\n[b]: #{1}-1\n"
    page += '\n<p><a href="#{1}">7</a></p>\n\n    [a](#a-dog)\n'
    result = translated(MarkdownDocument, page.format("A dog", "a-dog"), saying("Größe, 2"))
    assert result == page.format("Größe, 2", "größe-2") and not caplog.text


@pytest.mark.parametrize(
    ("source", "warning"),
    [
        ("<h2>Dogs</h2>\n\n[a](#dogs)", "line 3: #dogs is not GitHub's anchor of a heading"),
        ("a\n\n[a](b.md#c) [d](https://a.org/b.md#c)", "line 3: b.md#c leads to another file's heading"),
        ("<div class='\n\na", "line 1: the HTML here is not complete"),
        ("a\n\n<div translate=no>\n\nb", "line 3: what begins here is never closed"),
        ('=== "Dogs"\n\n    A dog.', "line 1: what is indented under a tab is read as code"),
    ],
)
def test_what_may_not_work_gets_a_warning(source, warning, caplog):
    translated(MarkdownDocument, source)
    assert warning in caplog.text


def test_limits(monkeypatch):
    with pytest.raises(UserError, match="line 3: lists and quotes are nested"):
        MarkdownDocument.from_text("a\n\n" + ">" * 500 + " b")
    monkeypatch.setattr(markdown, "MAX_CHARACTERS", 10)
    with pytest.raises(UserError, match="more than 10 characters"):
        MarkdownDocument.from_text("a dog runs fast")


def test_the_words_of_a_link_reach_the_model_with_their_sentence():
    [segment] = MarkdownDocument.from_text("Read [the *guide*](a) &amp; run\\!").segments
    assert text_of(segment) == "Read the guide & run!"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ a }} is better than {{ b }}\n", "{{ a }} IS BETTER THAN {{ b }}\n"),
        ("{% if a %}a dog{% else %}a cat{% endif %}\n", "{% if a %}A DOG{% else %}A CAT{% endif %}\n"),
        ("{{< note >}}take care{{< /note >}}\n", "{{< note >}}TAKE CARE{{< /note >}}\n"),
        ("{% highlight sh %}ls{% endhighlight %}\n\na dog\n", "{% highlight sh %}ls{% endhighlight %}\n\nA DOG\n"),
        ("> [!tip] a title\n> a dog\n> runs\n", "> [!tip] A TITLE\n> A DOG RUNS\n"),
        ("---\n\n# a slide\n\na dog\n\n---\n", "---\n\n# A SLIDE\n\nA DOG\n\n---\n"),
        ("---\n# a comment\ntitle: a dog\n---\n", "---\n# a comment\ntitle: A DOG\n---\n"),
        ("so\n\\[\nx = y\n\\]\nholds\n", "SO\n\\[\nx = y\n\\]\nHOLDS\n"),
        (
            "\\begin{a*}\n\\begin{b}\nx\n\\end{b}\ny\n\\end{a*}\nholds\n",
            "\\begin{a*}\n\\begin{b}\nx\n\\end{b}\ny\n\\end{a*}\nHOLDS\n",
        ),
    ],
)
def test_prose_beside_a_generators_syntax_is_translated_and_formulas_are_not(text, expected):
    assert translated(MarkdownDocument, text) == expected


def test_a_templates_tags_keep_their_order():
    text = "see {{< b >}} one {{< /b >}} and {% if a %} two {% endif %} now\n"
    filled = translated(MarkdownDocument, text, backwards)
    assert filled.index("{{< b") < filled.index("{{< /b") < filled.index("{% if a %} two {% endif %}")


def test_front_matter_that_cannot_be_read_gets_a_notice(caplog):
    assert translated(MarkdownDocument, "---\ntitle: a: b\n---\na dog\n") == "---\ntitle: a: b\n---\nA DOG\n"
    assert "line 1: the front matter cannot be read" in caplog.text
