"""HTML pages and fragments: each run of text between blocks is a passage, and so is each attribute that people read."""

import html
import re
from bisect import bisect_left
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from model.text.content import Content
from model.text.language import Language
from pipeline.documents import html_tree
from pipeline.documents.attributes import Attribute, StartTag
from pipeline.documents.document import Document
from pipeline.documents.html_tree import COMMENT, RAW, TEXT, HtmlNode
from pipeline.documents.passages import PassageBuilder, text_of
from pipeline.documents.splicing import Edit, spliced
from pipeline.formats.languages import surely_differ

_INLINE = {
    "a", "abbr", "acronym", "b", "bdi", "bdo", "big", "br", "cite", "code", "data", "del", "dfn", "em", "font", "i",
    "img", "input", "ins", "kbd", "mark", "math", "nobr", "output", "picture", "q", "s", "samp", "small", "span",
    "strike", "strong", "sub", "sup", "svg", "time", "tt", "u", "var", "wbr", COMMENT,
}  # fmt: skip
_CODE = {"code", "kbd", "math", "pre", "samp", "tt", "var"}  # Kept, unless they say translate="yes".
_READ_ATTRIBUTES = ("alt", "title", "placeholder", "label", "abbr", "aria-label", "aria-description")
_READ_METADATA = re.compile(r"(og:|twitter:)?(title|description|keywords|image:alt)", re.IGNORECASE)
_RIGHT_TO_LEFT = {"Adlm", "Arab", "Hebr", "Nkoo", "Syrc", "Thaa"}
_SPACES = re.compile(r"[ \t\r\n\f]+")
_NEXT_LETTER = re.compile(r"\s*(\w)")


class _Span(NamedTuple):
    start: int
    end: int


class _Role(Enum):
    """What a node is to the text around it."""

    TEXT = "text to translate"
    ELEMENT = "an element around such text"
    WORD = "kept whole, and read as a word"
    FILLER = "kept whole, and not read"
    BLOCK = "ends a passage"


class _Scope(NamedTuple):
    """What a node inherits."""

    is_allowed: bool = True
    is_in_source_language: bool = True


class HtmlDocument(Document[_Span]):
    has_character_references = True

    def _parse(self) -> None:
        self._places: list[_Span | Attribute] = []  # One for each passage.
        self._language_edits: list[Edit] = []
        self._roles: dict[HtmlNode, _Role] = {}
        self._has_text: set[HtmlNode] = set()
        root = html_tree.parse(self.text, self._refusal)
        for node, is_translated in reversed(self._visit(root)):  # Children come before their parents.
            self._roles[node] = self._role(node, is_translated)
        parents = [root]
        while parents:
            parents += self._read_children(parents.pop())
        del root, self._roles, self._has_text
        order = sorted(range(len(self._places)), key=lambda index: self._places[index].start)
        self.passages, self._places = [self.passages[i] for i in order], [self._places[i] for i in order]

    def _visit(self, root: HtmlNode) -> list[tuple[HtmlNode, bool]]:
        """Reads the attributes. Returns each node before its children, and whether its text is to be translated."""
        visited, waiting = [], [(node, _Scope()) for node in root.children]
        while waiting:
            node, scope = waiting.pop()
            if not node.name.startswith("#"):
                scope = self._read_tag(node, scope)
            visited.append((node, all(scope)))
            waiting += [(child, scope) for child in node.children]
        return visited

    def _read_tag(self, node: HtmlNode, scope: _Scope) -> _Scope:
        tag = StartTag.at(self.text, node.start, node.inner_start)
        stated = tag.get("translate").lower() if "translate" in tag.attributes else None
        if stated in ("", "yes", "no") or "notranslate" in tag.get("class").split():
            scope = scope._replace(is_allowed=stated in ("", "yes"))
        language = tag.get("lang") or tag.get("xml:lang")
        if node.name in ("html", "body"):
            self._check_languages(language, "", node.start)
        if node.name == "html" and not scope.is_allowed:
            self._warn(self.lines.number_at(node.start), "the page asks not to be translated")
        if language:
            is_foreign = language == "zxx" or surely_differ([language], self.languages[:1])
            scope = scope._replace(is_in_source_language=not is_foreign)
        if all(scope):
            self._read_attributes(node, tag)
            self._language_edits += self._relabelled(node, tag)
        is_code = node.name in RAW or (node.name in _CODE and stated is None)
        return scope._replace(is_allowed=False) if is_code else scope

    def _read_attributes(self, node: HtmlNode, tag: StartTag) -> None:
        names = [] if node.name in ("link", "style") else list(_READ_ATTRIBUTES)  # A style sheet's title is its key.
        if node.name == "meta" and _READ_METADATA.fullmatch(tag.get("name") or tag.get("property")):
            names.append("content")
        is_button = node.name == "input" and tag.get("type").lower() in ("button", "reset", "submit")
        if is_button and not tag.get("name"):  # The value of a named one is sent to the server.
            names.append("value")
        for attribute in filter(None, map(tag.attributes.get, names)):
            builder = PassageBuilder[_Span]()
            builder.text(_SPACES.sub(" ", attribute.value))
            self._add(builder, attribute)

    def _relabelled(self, node: HtmlNode, tag: StartTag) -> Iterator[Edit]:
        if not (target := self._target_tag):
            return
        values = {name: target for name in ("lang", "xml:lang") if tag.get(name)}
        if node.name == "html":
            values["lang"] = target
        source_rtl, target_rtl = (Language.of(each).likely_script in _RIGHT_TO_LEFT for each in self.languages)
        if source_rtl != target_rtl and (node.name == "html" or (node.name == "body" and tag.get("dir"))):
            values["dir"] = "rtl" if target_rtl else "ltr"
        yield from tag.setting(values)

    def _role(self, node: HtmlNode, is_translated: bool) -> _Role:
        if node.name == TEXT:
            if self.text[node.start : node.end].isspace():
                return _Role.TEXT
            if is_translated:
                self._has_text.add(node)
            return _Role.TEXT if is_translated else _Role.WORD
        if not self._has_text.isdisjoint(node.children):
            self._has_text.add(node)
        roles = {self._roles[child] for child in node.children}
        if not node.is_closed or not (node.name in _INLINE or "-" in node.name):
            return _Role.BLOCK
        if node in self._has_text:
            return _Role.ELEMENT if is_translated and _Role.BLOCK not in roles else _Role.BLOCK
        if node.name == "br":  # It parts the lines of an address or a poem, unless the sentence visibly goes on.
            following = _NEXT_LETTER.match(self.text, node.end)
            return _Role.FILLER if following and following[1].islower() else _Role.BLOCK
        return _Role.WORD if _Role.WORD in roles or node.name in ("img", "input", "math") else _Role.FILLER

    def _read_children(self, parent: HtmlNode) -> Iterator[HtmlNode]:
        """Adds the passages among the children, and yields the children that have passages of their own."""
        run: list[HtmlNode] = []
        for child in [*parent.children, None]:
            if child and self._roles[child] is not _Role.BLOCK:
                run.append(child)
                continue
            if self._is_menu(run):
                yield from (node for node in run if self._roles[node] is _Role.ELEMENT)
            elif not self._has_text.isdisjoint(run):
                self._add(self._built(run, is_preformatted=parent.name == "pre"), _Span(run[0].start, run[-1].end))
            if child in self._has_text:
                yield child
            run = []

    def _is_menu(self, run: list[HtmlNode]) -> bool:
        """Links with no words between them are no sentence."""
        elements = [node.name for node in run if self._roles[node] is _Role.ELEMENT]
        between = "".join(html.unescape(self.text[node.start : node.end]) for node in run if node.name == TEXT)
        is_apart = len(elements) == 1 or all(name == "a" or "-" in name for name in elements)
        return is_apart and not any(map(str.isalnum, between))

    def _built(self, run: list[HtmlNode], is_preformatted: bool) -> PassageBuilder[_Span]:
        builder = PassageBuilder[_Span]()
        waiting = [(node, False) for node in reversed(run)]
        while waiting:
            node, is_ending = waiting.pop()
            role, whole = self._roles[node], _Span(node.start, node.end)
            if is_ending:
                builder.end(_Span(node.inner_end, node.end), node.name)
            elif role is _Role.ELEMENT:
                builder.start(_Span(node.start, node.inner_start), node.name)
                waiting += [(node, True), *((child, False) for child in reversed(node.children))]
            elif role is _Role.TEXT:
                raw = self.text[node.start : node.end]
                text = raw if is_preformatted else _unwrapped(raw, node is run[0], node is run[-1])
                builder.text(html.unescape(text))
            elif node.name == "br":
                builder.line_break(whole)
            else:
                builder.atom(whole, is_word=role is _Role.WORD)
        return builder

    def _add(self, builder: PassageBuilder[_Span], place: _Span | Attribute) -> None:
        leading = _SPACES.match(self.text, place.start)
        self.passages.append(builder.build(self.lines.number_at(leading.end() if leading else place.start)))
        self._places.append(place)
        self._check_count(len(self.passages), "segments")  # A tag may have several, in its attributes.

    def _edits(self, translations: list[Content]) -> Iterator[Edit]:
        """A tag inside a passage moves with its mark, so the edits of its attributes are made as it is written."""
        rows = zip(self.passages, self._places, translations, strict=True)
        changed = [(passage, place, content) for passage, place, content in rows if content != passage.content]
        in_tags = self._language_edits + [
            place.changed_to(text_of((*passage.before, *content, *passage.after)))
            for passage, place, content in changed
            if isinstance(place, Attribute)
        ]
        in_tags.sort(key=lambda edit: edit.start)
        starts, moved = [edit.start for edit in in_tags], set[Edit]()

        def spell(span: _Span) -> str:
            edits = in_tags[bisect_left(starts, span.start) : bisect_left(starts, span.end)]
            moved.update(edits)
            shifted = (Edit(edit.start - span.start, edit.end - span.start, edit.text) for edit in edits)
            return spliced(self.text[span.start : span.end], shifted)

        for passage, place, content in changed:
            if isinstance(place, _Span):
                yield Edit(*place, passage.written(content, _escaped, spell))
        yield from (edit for edit in in_tags if edit not in moved)


def _unwrapped(text: str, is_first: bool, is_last: bool) -> str:
    """With single spaces, as a browser shows it. The passage's own indent and line end stay."""
    start = len(text) - len(text.lstrip()) if is_first else 0
    end = max(start, len(text.rstrip())) if is_last else len(text)
    return text[:start] + _SPACES.sub(" ", text[start:end]) + text[end:]


def _escaped(text: str) -> str:
    return html.escape(text, quote=False).replace("\xa0", "&#160;")
