"""HTML pages and fragments: each run of text between blocks is a passage, and so is each attribute that people read."""

import html
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from model.text.content import Atom, Content
from model.text.language import Language
from pipeline.documents import attributes, html_tree
from pipeline.documents.attributes import Attribute, StartTag
from pipeline.documents.document import Document, without_tags
from pipeline.documents.html_elements import CODE, INLINE, is_icon, stated_translation
from pipeline.documents.html_tree import COMMENT, RAW, STATEMENT, TEXT, VALUE, HtmlNode
from pipeline.documents.passages import DocumentPassage, PassageBuilder
from pipeline.documents.splicing import Edit, MovingEdits
from pipeline.documents.templates import Template
from pipeline.formats.languages import surely_differ

READ_ATTRIBUTES = ("alt", "title", "placeholder", "label", "abbr", "aria-label", "aria-description")
_READ_METADATA = re.compile(r"(og:|twitter:)?(title|description|keywords|image:alt)", re.IGNORECASE)
_RIGHT_TO_LEFT = {"Adlm", "Arab", "Hebr", "Nkoo", "Syrc", "Thaa"}
_SPACES = re.compile(r"[ \t\r\n\f]+")
_NEXT_LETTER = re.compile(r"\s*(\w)")
_PARAMETER, _ESCAPED_PARAMETER = re.compile(r"&(\w++=)"), re.compile(r"&amp;(\w++=)")  # Of an address.
_TEMPLATE_BRACE = re.compile(r"\{(?=[{%#])")  # Text must not become a template's code.


class _Span(NamedTuple):
    start: int
    end: int


class _Value(NamedTuple):
    """An attribute's value, or a part of it between a template's statements."""

    start: int
    end: int
    quote: str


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
        self._places: list[_Span | _Value] = []  # One for each passage.
        self._language_edits: list[Edit] = []
        self._roles: dict[HtmlNode, _Role] = {}
        self._has_text: set[HtmlNode] = set()
        self._option_values: list[tuple[_Span, Edit]] = []  # Each for when the text in that span changes.
        self._icons: set[HtmlNode] = set()
        self._template = Template(self.text)
        root = html_tree.parse(self._template, self._refusal)
        for node, is_translated in reversed(self._visit(root)):  # Children come before their parents.
            self._roles[node] = self._role(node, is_translated)
        parents = [root]
        while parents:
            parents += self._read_children(parents.pop())
        del root, self._roles, self._has_text, self._icons, self._template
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
        tag = StartTag.at(self._template.masked, node.start, node.inner_start)
        if self._template.codes_in(node.start, node.inner_start) and tag.attributes:
            first = next(iter(tag.attributes.values()))
            tag = tag._replace(attributes_end=first.start)  # A new attribute must not fall under a condition.
        stated = stated_translation(tag)
        if stated is not None:
            scope = scope._replace(is_allowed=stated)
        language = "" if self._has_code(tag, "lang", "xml:lang") else tag.get("lang") or tag.get("xml:lang")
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
        if node.name == "option" and "value" not in tag.attributes:
            self._keep_value(node, tag)
        if not stated and node.is_closed and is_icon(node.name, tag, self.text, node.inner_start, node.inner_end):
            self._icons.add(node)
        is_kept = node.name in RAW or node in self._icons or (node.name in CODE and not stated)
        return scope._replace(is_allowed=False) if is_kept else scope

    def _has_code(self, tag: StartTag, *names: str) -> bool:
        found = filter(None, map(tag.attributes.get, names))
        return any(self._template.codes_in(attribute.value_start, attribute.end) for attribute in found)

    def _keep_value(self, option: HtmlNode, tag: StartTag) -> None:
        """A form submits the text of an option that has no value."""
        parts, waiting = [], option.children[::-1]
        while waiting:
            node = waiting.pop()
            raw = self.text[node.start : node.end]
            if node.name == TEXT:
                parts.append(attributes.escaped(html.unescape(_SPACES.sub(" ", raw)), '"'))
            elif node.name in (VALUE, STATEMENT):
                parts.append(raw)
            elif node.name != "option":
                waiting += node.children[::-1]
        value = "".join(parts).strip(" ")
        edit = Edit(tag.attributes_end, tag.attributes_end, f' value="{value}"')
        self._option_values.append((_Span(option.inner_start, option.inner_end), edit))

    def _read_attributes(self, node: HtmlNode, tag: StartTag) -> None:
        names = [] if node.name in ("link", "style") else list(READ_ATTRIBUTES)  # A style sheet's title is its key.
        if node.name == "meta" and _READ_METADATA.fullmatch(tag.get("name") or tag.get("property")):
            names.append("content")
        is_button = node.name == "input" and tag.get("type").lower() in ("button", "reset", "submit")
        if is_button and not tag.get("name"):  # The value of a named one is sent to the server.
            names.append("value")
        for attribute in filter(None, map(tag.attributes.get, names)):
            if attribute.quote or not self._template.codes_in(attribute.value_start, attribute.end):
                self._read_value(attribute)

    def _read_value(self, attribute: Attribute) -> None:
        quote = attribute.quote
        start, end = attribute.value_start + len(quote), attribute.end - len(quote)
        builder = PassageBuilder[_Span]()
        for first, last, code in self._template.pieces(start, end):
            if code is None:
                builder.text(_SPACES.sub(" ", attributes.unescaped(self.text[first:last])))
            elif code.prints_a_value:
                self._add_printed_value(builder, _Span(first, last))
            else:
                self._add(builder, _Value(start, first, quote))
                builder, start = PassageBuilder[_Span](), last
        self._add(builder, _Value(start, end, quote))

    def _add_printed_value(self, builder: PassageBuilder[_Span], span: _Span) -> None:
        builder.atom(span)
        if self.text[span.start] == "<":  # PHP and ERB may do anything while they print.
            builder.keep_in_order()

    def _relabelled(self, node: HtmlNode, tag: StartTag) -> Iterator[Edit]:
        if not (target := self._target_tag):
            return
        values = {name: target for name in ("lang", "xml:lang") if tag.get(name)}
        if node.name == "html":
            values["lang"] = target
        source_rtl, target_rtl = (Language.of(each).likely_script in _RIGHT_TO_LEFT for each in self.languages)
        if source_rtl != target_rtl and (node.name == "html" or (node.name == "body" and tag.get("dir"))):
            values["dir"] = "rtl" if target_rtl else "ltr"
        yield from tag.setting({name: value for name, value in values.items() if not self._has_code(tag, name)})

    def _role(self, node: HtmlNode, is_translated: bool) -> _Role:
        if node.name == TEXT:
            if self.text[node.start : node.end].isspace():
                return _Role.TEXT
            if is_translated:
                self._has_text.add(node)
            return _Role.TEXT if is_translated else _Role.WORD
        if node.name == STATEMENT and is_translated:
            return _Role.BLOCK
        if node.name in (STATEMENT, VALUE):
            return _Role.WORD
        if not self._has_text.isdisjoint(node.children):
            self._has_text.add(node)
        roles = {self._roles[child] for child in node.children}
        if not node.is_closed or not _is_inline(node):
            return _Role.BLOCK
        if node in self._has_text:
            return _Role.ELEMENT if is_translated and _Role.BLOCK not in roles else _Role.BLOCK
        if node in self._icons:
            return _Role.FILLER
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
            elif node.name == VALUE:
                self._add_printed_value(builder, whole)
            else:
                builder.atom(whole, is_word=role is _Role.WORD)
        return builder

    def _add(self, builder: PassageBuilder[_Span], place: _Span | _Value) -> None:
        leading = _SPACES.match(self.text, place.start)
        self.passages.append(builder.build(self.lines.number_at(leading.end() if leading else place.start)))
        self._places.append(place)
        self._check_count(len(self.passages), "segments")  # A tag may have several, in its attributes.

    def _shown(self, passage: DocumentPassage[_Span], atom: Atom) -> str:
        return without_tags(self.text[slice(*passage.spellings[atom])])

    def _edits(self, translations: list[Content]) -> Iterator[Edit]:
        """A tag inside a passage moves with its mark, so the edits of its attributes are made as it is written."""
        rows = zip(self.passages, self._places, translations, strict=True)
        changed = [(passage, place, content) for passage, place, content in rows if content != passage.content]
        in_tags = self._language_edits + [
            Edit(place.start, place.end, self._written_value(passage, place, content))
            for passage, place, content in changed
            if isinstance(place, _Value)
        ]
        texts = [place.start for _, place, _ in changed if isinstance(place, _Span)]
        for option, edit in self._option_values:
            if bisect_left(texts, option.start) < bisect_left(texts, option.end):
                in_tags.append(edit)
        moving = MovingEdits(self.text, in_tags)
        for passage, place, content in changed:
            if isinstance(place, _Span):
                yield Edit(*place, passage.written(content, _escaped, lambda span: moving.spelled(*span)))
        yield from moving.remaining()

    def _written_value(self, passage: DocumentPassage[_Span], place: _Value, translation: Content) -> str:
        parameters = set(_PARAMETER.findall(self.text, place.start, place.end))

        def escape(text: str) -> str:
            text = _TEMPLATE_BRACE.sub("&#123;", attributes.escaped(text, place.quote or '"'))
            return _ESCAPED_PARAMETER.sub(lambda found: f"&{found[1]}" if found[1] in parameters else found[0], text)

        written = passage.written(translation, escape, lambda span: self.text[span.start : span.end])
        return written if place.quote else f'"{written}"'

    def _outline(self, text: str) -> object:
        """The blocks and a template's statements in their order, and all else that may move within a block."""
        template = Template(text)
        blocks, movable = [], Counter[tuple[str, ...]]()
        waiting = [(node, 0, False) for node in html_tree.parse(template, self._refusal).children]
        while waiting:
            node, depth, can_move = waiting.pop()
            if node.name == TEXT:
                continue
            if node.name.startswith("#"):
                description: tuple[str, ...] = (node.name, text[node.start : node.end])
            elif node.name in RAW:
                description = (node.name, text[node.inner_start : node.inner_end])
            else:
                tag = StartTag.at(template.masked, node.start, node.inner_start)
                description = (node.name, tag.get("href"), tag.get("src"))
            if can_move := can_move or node.name == VALUE or _is_inline(node):
                movable[description] += 1
            else:
                blocks.append((depth, description))
            waiting += [(child, depth + 1, can_move) for child in node.children]
        return blocks, movable


def _is_inline(node: HtmlNode) -> bool:
    return node.name in INLINE or node.name == COMMENT or "-" in node.name


def _unwrapped(text: str, is_first: bool, is_last: bool) -> str:
    """With single spaces, as a browser shows it. The passage's own indent and line end stay."""
    start = len(text) - len(text.lstrip()) if is_first else 0
    end = max(start, len(text.rstrip())) if is_last else len(text)
    return text[:start] + _SPACES.sub(" ", text[start:end]) + text[end:]


def _escaped(text: str) -> str:
    return _TEMPLATE_BRACE.sub("&#123;", html.escape(text, quote=False)).replace("\xa0", "&#160;")
