"""The tags in a plain line, as marks: `a <b>dog</b>` has an element, and `a <br> dog` an atom."""

from collections import defaultdict
from collections.abc import Sequence

import regex

from .content import Atom, Close, Content, Mark, Open
from .protected import find_protected

# HTML's elements whose content is not prose, and XLIFF's that hold the original file's codes.
LITERAL = {"code", "kbd", "samp", "var", "tt", "pre", "script", "style", "bpt", "ept", "it"}
# Alone, any other tag stands for a word, as in "Enter <name> here".
WORDLESS = {
    "", "a", "b", "blockquote", "bpt", "br", "bx", "div", "em", "ept", "ex", "font", "h1", "h2", "h3", "h4", "hr", "i",
    "li", "ol", "p", "s", "script", "small", "span", "strong", "style", "sub", "sup", "td", "tr", "u", "ul", "wbr",
}  # fmt: skip
SCRIPTS = {"sup", "sub"}
_NAME = regex.compile(r"</?([\w:.-]*)")


def _name(tag: str) -> str:
    return _NAME.match(tag)[1].lower()


def stands_for_a_word(tag: str) -> bool:
    """Of a tag that has no partner."""
    return not tag.startswith("</") and _name(tag) not in WORDLESS


def partners(tags: Sequence[str]) -> dict[int, int]:
    """For each opening tag that is closed, the index of its closing tag. Of two pairs that cross, the first counts."""
    closing: dict[int, int] = {}
    unclosed: list[int] = []
    by_name: dict[str, list[int]] = defaultdict(list)
    for index, tag in enumerate(tags):
        name = _name(tag)
        if tag.startswith("</") and by_name[name]:
            opening = by_name[name][-1]
            while unclosed and unclosed[-1] >= opening:
                by_name[_name(tags[unclosed.pop()])].pop()
            closing[opening] = index
        elif name and not tag.startswith("</") and not tag.endswith("/>"):
            unclosed.append(index)
            by_name[name].append(index)
    return closing


def parse_tags(line: str) -> tuple[Content, dict[Mark, str]]:
    """The line as content, and how it spelled each mark."""
    spans = [span for span, kind in find_protected(line) if kind == "tag"] if "<" in line else []
    tags = [span.of(line) for span in spans]
    closing = partners(tags)
    opening = {end: start for start, end in closing.items()}
    content: list[str | Mark] = []
    spellings: dict[Mark, str] = {}
    done = 0
    for index, (start, end) in enumerate(spans):
        if start < done:
            continue
        mark: Mark
        if index in closing and _name(tags[index]) in LITERAL:
            mark, end = Atom(index, stands_for_a_word(tags[index])), spans[closing[index]].end
        elif index in closing:
            mark = Open(index, is_script=_name(tags[index]) in SCRIPTS)
        elif index in opening:
            mark = Close(opening[index])
        else:
            mark = Atom(index, stands_for_a_word(tags[index]))
        content += [line[done:start], mark]
        spellings[mark], done = line[start:end], end
    return (*content, line[done:]), spellings
