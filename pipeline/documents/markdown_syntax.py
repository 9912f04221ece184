"""The Markdown that raymt reads: GitHub's, with the syntax of site generators as tokens that are kept whole."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from urllib.parse import unquote

import regex
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.footnote import footnote_plugin

from model.text.markdown_spans import LocatingParser
from pipeline.documents.passages import TAG

_ADDRESS_START = r"(?<![A-Za-z0-9])(?:https?://|ftp://|www\.)|(?<![A-Za-z0-9.+-])[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}+@"
_IN_ADDRESS = r"[^\s<>()\[\]`\"“”«»\u3000-\u303f\uff00-\uffff]"
_LINES = (
    r":{3,}.*",  # Docusaurus's and VuePress's containers.
    r"\[![A-Za-z]++\][-+]?",  # An alert, which a title may follow.
    r"(?:\{\{(?:(?!\}\}).)*+\}\}++ *+|\{%(?:(?!%\}).)*+%\} *+)++$",  # A template's tags, with no words between them.
    r"\{(?:%-?|\{<) *highlight\b.*",
    r'=== +".*|--8<--.*|\[TOC\] *$|\*\[[^\]\n]++\]:.*',  # MkDocs's tabs, snippets, contents and abbreviations.
    r"import .* from ['\"].*",
    r"\$\$ *$|\\[\[\]] *$|\\(?:begin|end)\{[A-Za-z*]++\}.*",  # Around LaTeX's formulas.
)
_VARIABLES = (
    r"\{\{[^{}`]*+\}\}|\{%[^{}`]*%\}|<%[^<>`]*%>",
    r"\{[\w:-]++\}`[^`]++`",  # A role of MyST.
    r"(?<![\w:]):[a-z+][a-z0-9_+-]*+:(?!\w)",  # An emoji's name.
    r"\[\[[^\[\]`\n]++\]\](?![(\[])|\[@[^\[\]`]++\](?![(\[])",  # A wiki's link, or a citation.
    r"!\[[^\[\]]*+\]\((?=[^()\n]*\{[{%]<? )[^()\n]*+\)",  # An image whose address comes from a template.
    r"\\\((?=[^()\n]{0,200}[\\^=])[^`\n]{0,500}?\\\)",  # LaTeX's formula.
)
_TOKENS = {
    "address": rf"(?:{_ADDRESS_START})(?:{_IN_ADDRESS}|\({_IN_ADDRESS}*+\))+(?<![?!.,:;*_~'\\])",
    "footnote": r"\[\^[^\s\[\]]++\](?!\()",
    "math": r"\$\$[^$]++\$\$|\$`[^`]++`\$|\$(?=\S)[^$`\n]++(?<=\S)\$(?!\d)",
    "line": rf"^(?:{'|'.join(_LINES)})",
    "statement": r"\{%-? *(?:if\w*|el(?:se|s?if)|unless|for|case|when|end\w+)\b[^{}`]*%\}",
    "variable": "|".join(_VARIABLES),
    "attributes": r"\{ ?(?:[#.:]|[\w-]++=)[^{}`\n]*+\}|^: ++",  # {#id}, {: .wide}, or the colon of a definition.
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _TOKENS.items()), re.MULTILINE)
_OUTSIDE_LINK = re.compile(r"(?<![\w\]])\[([^\[\]]++)\](?:\[[^\[\]\n]*+\]|\((?=[^()\n]*\{[{%])[^()\n]*+\))")
_EXPLICIT_ID = re.compile(r"#([^\s}]+)")
_COMPARED_BY_CONTENT = ("code_inline", "address", "footnote")


@cache
def parser() -> LocatingParser:
    markdown = LocatingParser()
    markdown.options["tasklists"] = markdown.options["inline_definitions"] = True
    markdown.enable("table").use(admon_plugin).use(footnote_plugin, inline=False, move_to_end=False)
    markdown.disable("footnote_ref")
    markdown.inline.ruler.before("text", "kept", _kept)
    markdown.inline.ruler.after("link", "outside_link", _outside_link)
    markdown.inline.terminator_re = re.compile(f"{markdown.inline.terminator_re.pattern}|{_ADDRESS_START}")
    return markdown


def _kept(state: StateInline, silent: bool) -> bool:
    """It takes no part in the parser's look-ahead, so what is a link stays as CommonMark has it."""
    if silent or not (found := _TOKEN.match(state.src, state.pos, state.posMax)):
        return False
    state.push(found.lastgroup or "", "", 0).content = found[0]
    state.pos = found.end()
    return True


def _outside_link(state: StateInline, silent: bool) -> bool:
    """A link that only a site generator resolves: [text][package.Class], or [text]({{ site.url }}/page)."""
    if silent or not (found := _OUTSIDE_LINK.match(state.src, state.pos, state.posMax)):
        return False
    if found[0].endswith("[]"):
        state.push("variable", "", 0).content = found[0]
    else:
        end = state.posMax
        state.pos, state.posMax = found.span(1)
        state.push("outside_link_open", "", 1).markup = "["
        state.md.inline.tokenize(state)
        state.push("outside_link_close", "", -1).meta["end"] = found.end()
        state.posMax = end
    state.pos = found.end()
    return True


def inline_tokens(text: str, environment: dict[str, object]) -> list[Token]:
    """The environment has the document's link definitions."""
    return parser().inline.parse(text, parser(), environment, [])


def headings(tokens: Sequence[Token]) -> list[Token]:
    """The inline token of each."""
    return [token for before, token in pairwise(tokens) if before.type == "heading_open"]


def anchors(titles: Iterable[Sequence[Token]]) -> list[str]:
    """Each heading's own {#id}, or the one that GitHub gives it."""
    found, seen = [], Counter[str]()
    for tokens in titles:
        stated = [name for each in tokens if each.type == "attributes" for name in _EXPLICIT_ID.findall(each.content)]
        text = "".join(each.content for each in tokens if each.type not in ("html_inline", "image"))
        anchor = stated[0] if stated else regex.sub(r"[^\w\- ]|\u200d", "", text.lower()).replace(" ", "-")
        found.append(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return found


def heading_numbers(tokens: Sequence[Token]) -> dict[str, int]:
    """By the `link_key` of a link to the heading."""
    found = anchors(title.children or [] for title in headings(tokens))
    return {link_key(f"#{anchor}"): number for number, anchor in enumerate(found) if anchor}


def link_key(address: str) -> str:
    return unquote(address).lower()


def inline_outline(tokens: Sequence[Token], numbers: Mapping[str, int]) -> Counter[object]:
    """The elements, whose order a translation may change. A link to a heading is known by the heading's number."""

    def elements() -> Iterator[object]:
        yield from ("empty link" for a, b in pairwise(tokens) if (a.type, b.type) == ("link_open", "link_close"))
        for token in tokens:
            if token.type in ("link_open", "image"):
                address = str(token.attrGet("href") or token.attrGet("src") or "")
                yield token.type, numbers.get(link_key(address), address)
            elif token.type in _COMPARED_BY_CONTENT:
                yield token.type, token.content
            elif token.type == "html_inline":
                yield token.type, *_tag_names(token.content)
            elif token.tag and token.type != "softbreak":
                yield token.type

    return Counter(elements())


def outline(text: str) -> list[object]:
    tokens = parser().parse(text)
    numbers = heading_numbers(tokens)

    def part(token: Token) -> object:
        if token.type == "inline":
            return inline_outline(token.children or [], numbers)
        if token.type == "html_block":
            return sorted(_tag_names(token.content))
        if token.type == "definition":
            return token.meta["id"], numbers.get(link_key(token.meta["url"]), token.meta["url"])
        code = (token.info, token.content) if token.type in ("fence", "code_block") else ()
        return token.type, token.tag, token.markup, token.hidden, token.attrs, token.meta, code

    return list(map(part, tokens))


def _tag_names(html: str) -> list[str]:
    return [tag["closing"] + tag["name"] for tag in TAG.finditer(html)]
