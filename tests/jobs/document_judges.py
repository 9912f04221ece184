"""Independent judges of a translated document: lxml, cmark-gfm, json, polib, msgfmt, pofilter and pysubs2."""

import json
import re
import shutil
import subprocess
from collections import Counter
from urllib.parse import unquote

import cmarkgfm
import lxml.html
import polib
import pysubs2
import pytest
from cmarkgfm.cmark import Options
from lxml import etree
from translate.filters import checks
from translate.storage import po

STATES = {"state", "state-qualifier", "subState", "conf", "origin", "origin-system"}
BLOCKS = {
    "blockquote",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "hr",
    "li",
    "ol",
    "p",
    "pre",
    "table",
    "tbody",
    "td",
    "th",
    "thead",
    "tr",
    "ul",
}


def judge_html(source, result):
    def structure(path):
        page = lxml.html.fromstring(path.read_bytes())
        blocks = [each for each in page.iter() if each.tag in ("p", "h2", "li", "td", "div", "head")]
        kept = [sorted(each.text for each in block.xpath(".//code | .//script | .//*[@translate]")) for block in blocks]
        return [Counter(_signature(each, {"alt", "title"}) for each in block.iter()) for block in blocks], kept

    assert structure(result) == structure(source)
    assert lxml.html.fromstring(result.read_bytes()).get("lang") == "de"


def judge_xliff(source, result):
    before, after = etree.parse(source), etree.parse(result)
    for old, new in zip(*(tree.iter("{*}trans-unit", "{*}segment") for tree in (before, after)), strict=True):
        if etree.tostring(old) == etree.tostring(new):
            continue
        original = new.find("{*}seg-source" if new.find("{*}seg-source") is not None else "{*}source")
        target, old_target = new.find("{*}target"), old.find("{*}target")
        assert _codes(target) == _codes(original)
        assert _words(old_target) in ([], _words(original)), "a translation was overwritten"
        assert _words(target) and _protected("".join(target.itertext())) >= _protected("".join(original.itertext()))
        assert re.search(rb'mt-suggestion|machine-translated|origin="mt"', etree.tostring(new))
    for tree in before, after:
        etree.strip_elements(tree, "{*}target", with_tail=False)
        for note in tree.xpath("//*[@from='raymt' or @category='raymt']"):
            note.getparent().remove(note)
        for notes in tree.xpath("//*[local-name()='notes'][not(*)]"):
            notes.getparent().remove(notes)
    assert [(_signature(each, STATES), each.text) for each in after.iter()] == [
        (_signature(each, STATES), each.text) for each in before.iter()
    ]


def judge_po(source, result):
    before, after = polib.pofile(str(source)), polib.pofile(str(result))
    assert after.metadata == before.metadata
    for old, new in zip(before, after, strict=True):
        if old.msgstr or any(old.msgstr_plural.values()):
            assert str(new) == str(old)
            continue
        assert (new.msgid, new.msgctxt, new.occurrences) == (old.msgid, old.msgctxt, old.occurrences)
        assert new.flags == ["fuzzy", *old.flags] and all(new.msgstr_plural.values() or [new.msgstr])
        assert _protected(new.msgstr or new.msgstr_plural[0]) >= _protected(new.msgid)
    if not shutil.which("msgfmt"):
        pytest.skip("needs gettext's msgfmt")
    run = subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", "-", result], capture_output=True)
    assert run.returncode == 0, run.stderr.decode()


def pofilter_faults(path):
    """Of the variables, tags and newlines in the fuzzy entries."""
    config = checks.CheckerConfig(varmatches=[("%(", ")"), ("{", "}"), ("${", "}")])
    tests = ["variables", "printf", "pythonbraceformat", "xmltags", "newlines"]
    checker = checks.StandardChecker(config, limitfilters=tests)
    units = [unit for unit in po.pofile.parsefile(str(path)).units if unit.isfuzzy()]
    return [(unit.source, unit.target, faults) for unit in units if (faults := checker.run_filters(unit))]


def judge_subtitles(source, result):
    before, after = (pysubs2.load(str(path), keep_html_tags=True) for path in (source, result))
    assert [(cue.start, cue.end) for cue in after] == [(cue.start, cue.end) for cue in before]
    assert [bool(cue.text) for cue in after] == [bool(cue.text) for cue in before]
    tags = [[re.findall(r"</?[a-z][^<>]*>", cue.text) for cue in cues] for cues in (before, after)]
    assert {tag for cue in tags[1] for tag in cue} == {tag for cue in tags[0] for tag in cue}
    assert all(cue.count("<i>") == cue.count("</i>") for cue in tags[1])


def markdown_tree(text):
    """GitHub's own parser's blocks in their order, each with its inline elements, their addresses and their code."""
    body = re.sub(r"(?s)\A---\r?\n\w+:.*?\n---", "", text)
    options = Options.CMARK_OPT_UNSAFE | Options.CMARK_OPT_FOOTNOTES
    page = lxml.html.fromstring(f"<div>{cmarkgfm.github_flavored_markdown_to_html(body, options)}</div>")
    headings, seen = {}, Counter()
    for heading in page.iter("h1", "h2", "h3", "h4", "h5", "h6"):
        anchor = re.sub(r"[^\w\- ]", "", heading.text_content().lower()).replace(" ", "-")
        headings[f"#{anchor}-{seen[anchor]}" if seen[anchor] else f"#{anchor}"] = str(len(headings))
        seen[anchor] += 1
    for link in page.iterfind(".//a[@href]"):
        link.set("href", headings.get(unquote(link.get("href")).lower(), link.get("href")))

    def described(element):
        is_code = element.tag in ("code", "pre", "kbd")
        return str(_signature(element, {"alt", "title", "aria-label", "id"})), is_code and element.text_content()

    def tree(block):
        blocks = [each for each in block if each.tag in BLOCKS or len(each.xpath(".//p | .//div | .//li"))]
        inline = [each for child in block if child not in blocks for each in child.iter()]
        return described(block), Counter(map(described, inline)), list(map(tree, blocks))

    return tree(page)


def judge_markdown(source, result):
    assert markdown_tree(result.read_text("utf-8")) == markdown_tree(source.read_text("utf-8"))


def judge_json(source, result):
    def shape(node, is_message=True):
        if isinstance(node, dict):
            return [(key, shape(value, is_message and not key.startswith("@"))) for key, value in node.items()]
        return (
            sorted(re.findall(r"{{\w+}}|\$t\([\w.]+\)|</?1>", node)) if is_message and isinstance(node, str) else node
        )

    assert shape(json.loads(result.read_bytes())) == shape(json.loads(source.read_bytes()))


JUDGES = {
    "markdown": judge_markdown,
    "json": judge_json,
    "html": judge_html,
    "xliff": judge_xliff,
    "po": judge_po,
    "srt": judge_subtitles,
    "vtt": judge_subtitles,
}


def _signature(element, ignored=()):
    return element.tag, tuple(sorted((name, value) for name, value in element.items() if name not in ignored))


def _codes(element):
    return Counter(map(_signature, element.iterdescendants()))


def _words(element):
    return [] if element is None else "".join(element.itertext()).split()


def _protected(text):
    """Placeholders, tags, numbers and newlines. A model's own text may look like more of them."""
    return Counter(re.findall(r"{\w+}|%(?:\(\w+\))?[sdr]|</?b>|42|\n$", text))
