"""HTML as a tree whose nodes know their place in the text. Python's parser finds the tags."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from html.parser import HTMLParser

from pipeline.documents.templates import Template

TEXT, COMMENT, STRAY = "#text", "#comment", "#stray"  # The last is an end tag that closes nothing, or a doctype.
VALUE, STATEMENT = "#value", "#statement"  # Template code that prints a value, and any other.

RAW = ("script", "style", "textarea", "xmp", "iframe", "noembed", "noframes")  # What these hold is not markup.
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track", "wbr"}
_ENDS_PARAGRAPH = (
    "address", "article", "aside", "blockquote", "details", "div", "dl", "fieldset", "figure", "footer", "form", "h1",
    "h2", "h3", "h4", "h5", "h6", "header", "hr", "main", "menu", "nav", "ol", "p", "pre", "section", "table", "ul",
)  # fmt: skip
_IMPLIED_ENDS = {  # The open elements that a start tag closes.
    **dict.fromkeys(_ENDS_PARAGRAPH, ("p",)),
    **dict.fromkeys(("dd", "dt"), ("p", "dd", "dt")),
    **dict.fromkeys(("td", "th"), ("p", "td", "th")),
    **dict.fromkeys(("tbody", "tfoot"), ("p", "td", "th", "tr", "thead", "tbody", "caption", "colgroup")),
    "tr": ("p", "td", "th", "tr", "caption", "colgroup"),
    "li": ("p", "li"),
    "option": ("option",),
    "optgroup": ("option", "optgroup"),
    "body": ("head",),
}


@dataclass(eq=False, slots=True)
class HtmlNode:
    name: str
    start: int
    inner_start: int = 0
    inner_end: int = 0
    end: int = 0
    is_closed: bool = False  # By its own end tag, or it needs none.
    children: list["HtmlNode"] = field(default_factory=list)


def parse(template: Template, refusal: Callable[[int, str], Exception]) -> HtmlNode:
    """Like a browser, it takes tags that are left open or out of order. A text that ends within markup is refused."""
    text = template.masked
    root = HtmlNode("", 0, 0, len(text), len(text))
    open_nodes, open_names = [root], Counter[str]()

    def close_innermost(at: int) -> HtmlNode:
        node = open_nodes.pop()
        open_names[node.name] -= 1
        node.inner_end = node.end = at
        return node

    tokens = _Tokenizer(text).tokens(refusal)
    for (kind, name, start), (_, _, end) in zip(tokens, [*tokens[1:], ("", "", len(text))], strict=False):
        if kind == "end" and open_names[name]:
            while open_nodes[-1].name != name:
                close_innermost(start)
            node = close_innermost(start)
            node.end, node.is_closed = end, True
            continue
        while kind != "end" and open_nodes[-1].name in _IMPLIED_ENDS.get(name, ()):
            close_innermost(start)
        siblings = open_nodes[-1].children
        if name == TEXT:
            if siblings and siblings[-1].name == TEXT:
                start = siblings.pop().start
            for first, last, code in template.pieces(start, end):
                piece = TEXT if code is None else VALUE if code.prints_a_value else STATEMENT
                siblings.append(HtmlNode(piece, first, last, last, last, is_closed=True))
            continue
        node = HtmlNode(STRAY if kind == "end" else name, start, end, end, end, is_closed=kind != "start")
        siblings.append(node)
        if kind == "start":
            open_nodes.append(node)
            open_names[name] += 1
    while len(open_nodes) > 1:
        close_innermost(len(text))
    return root


class _Tokenizer(HTMLParser):
    """Each token has a kind (start, end or leaf), a name and an offset, and ends where the next begins."""

    CDATA_CONTENT_ELEMENTS = (*RAW, "title")  # type: ignore[misc]

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._tokens: list[tuple[str, str, int]] = []

    def tokens(self, refusal: Callable[[int, str], Exception]) -> list[tuple[str, str, int]]:
        try:
            self.feed(self._text)  # Without close(), which takes quadratic time over markup that never ends.
        except (AssertionError, ValueError):
            raise refusal(self._offset(), "not valid HTML. Mend the <![ or &# there") from None
        rest = self._offset()
        kind, name, start = self._tokens[-1] if self._tokens else ("", "", 0)
        if kind == "start" and name in self.CDATA_CONTENT_ELEMENTS:
            raise refusal(start, f"<{name}> is never closed. Add </{name}>, or copy the file again")
        if re.match(r"<[A-Za-z/!?]", self._text[rest:]):
            raise refusal(rest, "a tag, quote or comment is never closed. Close it, or write a < in text as &lt;")
        if rest < len(self._text):
            self._add("leaf", TEXT)
        return self._tokens

    def _offset(self) -> int:
        line, column = self.getpos()
        return self._line_starts[line - 1] + column

    def _add(self, kind: str, name: str) -> None:
        self._tokens.append((kind, name, self._offset()))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._add("leaf" if tag in _VOID else "start", tag)

    def handle_startendtag(self, tag: str, attrs: object) -> None:
        self._add("leaf", tag)

    def handle_endtag(self, tag: str) -> None:
        self._add("end", tag)

    def handle_data(self, data: str) -> None:
        self._add("leaf", TEXT)

    def handle_comment(self, data: str) -> None:
        self._add("leaf", COMMENT)

    def handle_decl(self, decl: str) -> None:
        self._add("leaf", STRAY)

    handle_pi = handle_comment
    unknown_decl = handle_comment
