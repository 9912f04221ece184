"""HTML: what is translated, and that the rest stays as it was written. The samples are model-written."""

import pytest
from stand_in_translators import backwards, saying, translated

from model.errors import UserError
from model.text.content import Atom, Close, Open
from pipeline.documents.html import HtmlDocument

CASES = {
    "text alone": ("a dog", "A DOG"),
    "spelling of tags": ("<P  CLASS=x>a dog<P>a cat</P >", "<P  CLASS=x>A DOG<P>A CAT</P >"),
    "indents": ("<p>\r\n  a\r\n  dog\r\n</p>\r\n", "<p>\r\n  A DOG\r\n</p>\r\n"),
    "references": ("<p>cats &amp; dogs&nbsp;&lt; caf&eacute;", "<p>CATS &amp; DOGS&#160;&lt; CAFÉ"),
    "bare signs": ("<p>a < b & c</p>At&t", "<p>A &lt; B &amp; C</p>AT&amp;T"),
    "attributes": (
        "<p>see <img src=a.png alt='a dog' title=dog> <a href=/a title=\"a cat\">it</a></p>",
        '<p>SEE <img src=a.png alt=\'A DOG\' title="DOG"> <a href=/a title="A CAT">IT</a></p>',
    ),
    "forms": (
        '<input placeholder="name" value="x"><input type=submit value="send"><input type=submit name=do value="go">',
        '<input placeholder="NAME" value="x"><input type=submit value="SEND"><input type=submit name=do value="go">',
    ),
    "head": (
        '<title>a <b> dog</title><meta name=description content="dogs"><meta name=robots content="all">',
        '<title>A &lt;B&gt; DOG</title><meta name=description content="DOGS"><meta name=robots content="all">',
    ),
    "code": (
        "<p>run <code>ls <b>-l</b></code> now<pre>a  b</pre>",
        "<p>RUN <code>ls <b>-l</b></code> NOW<pre>a  b</pre>",
    ),
    "code that asks": ('<pre translate="yes">a  b\nc</pre>', '<pre translate="yes">A  B\nC</pre>'),
    "scripts": (
        "a<script>if (a<b) f('<p>x</p>')</script><style>p>a{}</style><textarea>x <i>y</i></textarea><!-- c -->",
        "A<script>if (a<b) f('<p>x</p>')</script><style>p>a{}</style><textarea>x <i>y</i></textarea><!-- c -->",
    ),
    "translate": (
        '<div translate=no title=t>a <b translate=yes>b</b></div><p>c <i class="x notranslate">d</i>',
        '<div translate=no title=t>a <b translate=yes>B</b></div><p>C <i class="x notranslate">d</i>',
    ),
    "implied ends": (
        "<ul><li translate=no>a<li>b</ul><p translate=no>c<p>d",
        "<ul><li translate=no>a<li>B</ul><p translate=no>c<p>D",
    ),
    "languages": (
        "<html lang=en-GB><p lang=en>a <i lang=fr>oui</i></html>",
        '<html lang="de"><p lang="de">A <i lang=fr>oui</i></html>',
    ),
    "no language": ("<!DOCTYPE html><html><p>a", '<!DOCTYPE html><html lang="de"><p>A'),
    "overlap": ("<b>a <i>b</b> c</i> d</div>", "<b>A <i>B</b> C</i> D</div>"),
    "drawing": ("a <svg><path d='m0'/><text>b</text></svg>", "A <svg><path d='m0'/><text>B</text></svg>"),
    "deep": ("<span>a" * 3000 + "</span>" * 3000, "<span>A" * 3000 + "</span>" * 3000),
}


@pytest.mark.parametrize(("source", "expected"), CASES.values(), ids=CASES)
def test_only_the_text_changes(source, expected):
    assert translated(HtmlDocument, source) == expected
    document = HtmlDocument.from_text(source)
    assert document.filled(document.segments) == source


def test_a_sentence_is_one_segment_and_a_menu_is_several():
    page = "<p>A <b>big</b> <code>x</code> runs<br>far.<br>\nIt stops.</p><a>Home</a> | <a><b>About</b> us</a>"
    document = HtmlDocument.from_text(page)
    assert document.segments == [
        ("A ", Open(1), "big", Close(1), " ", Atom(5), " runs ", Atom(7, is_word=False), "far."),
        ("It stops.",),
        ("Home",),
        (Open(0), "About", Close(0), " us"),
    ]
    assert document.segment_lines == [1, 2, 2, 2]
    assert "<p>A <b>BIG</b> <code>x</code> RUNS<br>FAR." in translated(HtmlDocument, page)


def test_a_tag_moves_with_its_translated_attribute():
    page = '<p>one <a title="x y">two</a> <img alt="u v"> three</p>'
    assert translated(HtmlDocument, page, backwards) == '<p>three <img alt="v u"> <a title="y x">two</a> one</p>'


def test_what_the_model_writes_stays_text():
    result = translated(HtmlDocument, "<p title='a' alt=b>c</p>", saying("'\"><script>&amp;\0"))
    rest = "&gt;&lt;script&gt;&amp;amp;"
    assert result == f"<p title='&#39;\"{rest}' alt=\"'&quot;{rest}\">'\"{rest}</p>"


@pytest.mark.parametrize(
    ("languages", "start"),
    [(("en", "ara_Arab"), '<html lang="ar" dir="rtl">'), (("eng_Latn", "zho_Hant"), '<html lang="zh-Hant">')],
)
def test_the_page_is_labelled_in_bcp_47(languages, start):
    assert translated(HtmlDocument, '<html lang="en">a', languages=languages) == f"{start}A"


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ('<p>a\n<a href="x>b</a>', "line 2: a tag, quote or comment is never closed"),
        ("a\n\n<!-- b", "line 3: a tag, quote or comment"),
        ("a\n<script>b\n", "line 2: <script> is never closed"),
        ("\n<html lang=fr>a", "line 2: the document is in fr, but the model translates en into de"),
    ],
)
def test_a_refusal_names_the_line(page, message):
    with pytest.raises(UserError, match=f"file, {message}"):
        translated(HtmlDocument, page)


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("{% if a > 'x %}' %}", "{%- endif -%}"),
        ("{{#if a}}", "{{/if}}"),
        ("{{- range .A }}", "{{ end }}"),
        ('<?php if ($a->b < 2) { echo "?>"; ?>', "<?php } ?>"),
        ("<% if a && b > 1 %>", "<% end %>"),
        ("<%= form_with a do |f| %>", "<%# it's <b> %>"),
        ("@if (count($a) > 1)", "@endif"),
        ("<#if a>", "</#if>"),
        ("{#if a}", "{/if}"),
        ("{# <p>a b</p> #}", "{% comment %}a b{% endcomment %}"),
    ],
)
def test_a_templates_statements_stay_in_order_and_end_a_segment(opening, closing):
    page = f"<p>a b {opening}c <b>d</b> {closing} e f</p>"
    assert translated(HtmlDocument, page, backwards) == f"<p>b a {opening}<b>d</b> c {closing} f e</p>"


@pytest.mark.parametrize("value", ['{{ a|f("<b>x</b> &") }}', "<?php echo $a->b; ?>", "<?= $a ?>", "<%= a.b %>"])
def test_a_printed_value_is_a_word_in_text_and_in_attributes(value):
    page = f'<a href="{value}" title="a {value} b c">d {value} e f</a>'
    assert translated(HtmlDocument, page, backwards) == f'<a href="{value}" title="c b {value} a">f e {value} d</a>'


MORE_CASES = {
    "code in tags": (
        '<html lang="{{ lang }}"><p {% if a > b %}hidden{% endif %} title="{% if a %}x{% else %}y{% endif %}">a',
        '<html lang="{{ lang }}"><p {% if a > b %}hidden{% endif %} title="{% if a %}X{% else %}Y{% endif %}">A',
    ),
    "front matter": ("---\nlayout: post\n---\n<{{ h }}>a</{{ h }}>", "---\nlayout: post\n---\n<{{ h }}>A</{{ h }}>"),
    "braces in prose": ("<code>{{</code> and <code>}}</code> a", "<code>{{</code> AND <code>}}</code> A"),
    "escaped braces": ("a &#123;% b %}", "A &#123;% B %}"),
    "options": (
        '<option> a &amp;\n "b"<option value=x>c<option>12<option {% if a %}selected{% endif %}>d {{ e }}</option>',
        '<option value="a &amp; &quot;b&quot;"> A &amp; "B"<option value=x>C<option>12'
        '<option value="d {{ e }}" {% if a %}selected{% endif %}>D {{ e }}</option>',
    ),
    "icons": (
        '<i class="material-icons" title=t>save</i> a <mat-icon>add</mat-icon> <span class=icon-label>b</span>',
        '<i class="material-icons" title="T">save</i> A <mat-icon>add</mat-icon> <span class=icon-label>B</span>',
    ),
}


@pytest.mark.parametrize(("source", "expected"), MORE_CASES.values(), ids=MORE_CASES)
def test_what_a_program_reads_stays(source, expected):
    assert translated(HtmlDocument, source) == expected


def test_an_address_in_an_attribute_holds_no_references():
    page = '<a title="{} /a?b=1&copy=2&amp;reg=3 &copy; x">1</a>'
    result = translated(HtmlDocument, page.format("see"), lambda content: (content[0].replace("see", "siehe"),))
    assert result == page.format("siehe").replace("&copy;", "©")
