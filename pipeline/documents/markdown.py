"""Markdown: the prose of paragraphs, headings and cells is replaced in place, and all else stays as it was written."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from markdown_it.common.utils import unescapeAll
from markdown_it.token import Token

from model.errors import UserError
from model.text.content import Atom, Content
from model.text.markdown_spans import MAX_NESTING
from model.text.words import Span
from pipeline.documents import html_tree
from pipeline.documents import markdown_syntax as syntax
from pipeline.documents.document import CHANGES_STRUCTURE, Document, without_tags
from pipeline.documents.front_matter import FrontMatter
from pipeline.documents.html import HtmlDocument
from pipeline.documents.markdown_inline import Excerpt, Field, InlineReader, Run, is_kept, title_fields
from pipeline.documents.markdown_writing import Setting, written
from pipeline.documents.passages import TAG, DocumentPassage, PassageBuilder, text_of
from pipeline.documents.splicing import LINE_END, Edit, MovingEdits, spliced
from pipeline.documents.templates import Template

MAX_CHARACTERS = 1 << 23  # Its parser is far slower than those of the other formats.

_SETTINGS: dict[str, Setting] = {"th_open": "cell", "td_open": "cell", "admonition_title_open": "quoted"}
_VALUES = ("true", "false", "null", "nil")  # Alone in a cell, as in a table of defaults, these are code.
_FRAGMENT = re.compile(r"(?:\]\(|\]:)\s*+<?(?P<fragment>#[^\s()<>]++)")
_HTML_FRAGMENT = re.compile(r"""<a\s(?:[^<>]*?\s)?href\s*=\s*["']?(?P<fragment>#[^\s"'<>]++)""", re.IGNORECASE)
_STATED_ID = re.compile(r"""(?:\b(?:id|name)\s*=\s*["']?|\{:? ?#)([^\s"'<>{}]++)""")
_HEADING_OF_ANOTHER_FILE = re.compile(r"(?![A-Za-z]+:|//)[^#]+\.(?:md|markdown)#.+")
_TEMPLATE_CODE = re.compile(r"\{[{%]|<[%?]")
_CODE_LINES = (  # The lines that begin and end a stretch of code or mathematics, where a site generator reads them.
    (re.compile(r"\{%-? *highlight\b"), r"\{%-? *endhighlight"),
    (re.compile(r"\{\{< *highlight\b"), r"\{\{< */highlight"),
    (re.compile(r"\$\$"), r"\$\$"),
    (re.compile(r"\\\["), r"\\\]"),
    (re.compile(r"\\begin(?P<name>\{[A-Za-z*]+\})"), r"\\end"),  # The same name follows.
)
_Translations = Mapping[int, Content]  # By the passage's identity.


class _HtmlBlock(NamedTuple):
    excerpt: Excerpt
    page: HtmlDocument | None  # None if it is copied.
    passages: list[DocumentPassage[Any]]  # The page's segments, with the lines that they have here.


class MarkdownDocument(Document[Any]):
    has_declarations = False
    max_parts = 200_000

    def _parse(self) -> None:
        if len(self.text) > MAX_CHARACTERS:
            raise UserError(f"{self.name} has more than {MAX_CHARACTERS:,} characters. Split it into several files.")
        self._check_count(self.text.count("["), "square brackets")
        self._rows = list(self.lines.with_offsets())
        self._runs: dict[int, Run] = {}  # By the passage's identity.
        self._fields: list[tuple[Field, DocumentPassage[Any]]] = []
        self._html_blocks: list[_HtmlBlock] = []
        self._pages: dict[int, HtmlDocument] = {}  # Of the passages in blocks of HTML, by their identity.
        self._headings: list[tuple[Excerpt, list[Run]]] = []
        self._fragments: list[Span] = []  # The addresses of links within the file.
        self._kept: list[Span] = []  # In order, and without overlaps.
        self._environment: dict[str, object] = {}
        front_matter = FrontMatter(self.text)
        if front_matter.is_unread:
            self._warn(1, "the front matter cannot be read, and is copied")
        tokens = syntax.parser().parse(_without(front_matter, self.text), self._environment)
        self._heading_numbers = syntax.heading_numbers(tokens)
        self._add_fields(front_matter.fields, lambda offset: offset)
        self._read_blocks(tokens)
        self._check_links(tokens)
        self.passages = [
            *(run.passage for run in self._runs.values()),
            *(passage for _, passage in self._fields),
            *(passage for block in self._html_blocks for passage in block.passages),
        ]
        self.passages.sort(key=lambda passage: passage.line)

    def _read_blocks(self, tokens: list[Token]) -> None:
        column = 0  # Of a table's row, where the last cell ended.
        for before, token in zip([Token("", "", 0), *tokens], tokens, strict=False):
            if token.map is None:
                continue
            offset, line = self._rows[token.map[0]]
            if token.level >= MAX_NESTING - 2:
                raise self._refusal(
                    offset, f"lists and quotes are nested over {MAX_NESTING // 2 - 2} deep. Flatten them"
                )
            if token.type == "tr_open":
                column = 0
            elif token.type == "html_block":
                self._read_html(self._excerpt(token))
            elif token.type == "definition":
                last_offset, last_line = self._rows[token.map[1] - 1]
                self._read_definition(self.text.index("]:", offset), last_offset + len(last_line), token)
            elif token.type == "inline":
                setting = "heading" if before.markup.startswith("#") else _SETTINGS.get(before.type, "paragraph")
                if setting == "cell":
                    excerpt = _cell(token.content, offset, line, column)
                    column = excerpt.offset(len(token.content)) - offset
                elif setting == "heading":
                    start = line.index(token.content, line.index(before.markup) + len(before.markup))
                    excerpt = Excerpt(token.content, [(0, offset + start)])
                elif setting == "quoted" and f'"{token.content}"' not in line:  # The parser made this title up.
                    continue
                else:
                    excerpt = self._excerpt(token)
                runs = self._read_inline(excerpt, token, setting)
                if before.type == "heading_open":
                    self._headings.append((excerpt, runs))

    def _excerpt(self, token: Token) -> Excerpt:
        """Each of its lines is the end of a line of the document."""
        assert token.map
        text, position, places = token.content.removesuffix("\n"), 0, []
        rows = iter(self._rows[token.map[0] : token.map[1]])
        for part in text.split("\n"):
            words = part.lstrip(" \t")
            offset, line = next(row for row in rows if words in row[1])  # A task's box may be alone on its line.
            places.append((position, offset + line.rindex(words) - (len(part) - len(words))))
            position += len(part) + 1
        return Excerpt(text, places)

    def _read_inline(self, excerpt: Excerpt, inline: Token, setting: Setting) -> list[Run]:
        if setting == "cell" and excerpt.text in _VALUES:
            return []
        reader = InlineReader(excerpt, inline.children or [])
        for token, start, end in reader.tokens:
            if token.type == "line":
                self._read_directive(token.content, excerpt.offset(start))
            elif token.type in ("link_close", "html_inline"):
                pattern = _FRAGMENT if token.type == "link_close" else _HTML_FRAGMENT
                if found := pattern.match(excerpt.text, start, end):
                    self._fragments.append(Span(*map(excerpt.offset, found.span("fragment"))))
        runs = [run for run in reader.runs(setting, self.lines.number_at) if self._is_open(excerpt.offset(run.start))]
        self._runs |= {id(run.passage): run for run in runs}
        self._add_fields(reader.fields, excerpt.offset)
        return runs

    def _read_directive(self, line: str, offset: int) -> None:
        if line.startswith("==="):
            self._warn(self.lines.number_at(offset), "what is indented under a tab is read as code, and is copied")
        for opening, closing in _CODE_LINES:
            if (opened := opening.match(line)) and self._is_open(offset):
                name = re.escape(opened.groupdict().get("name", ""))
                found = re.compile(closing + name).search(self.text, offset + 2)
                self._keep(offset, found.end() if found else None)

    def _read_definition(self, start: int, end: int, token: Token) -> None:
        if found := _FRAGMENT.match(self.text, start, end):
            self._fragments.append(Span(*found.span("fragment")))
        if token.meta["url"] not in ("#", ""):  # [//]: # "A comment"
            self._add_fields(title_fields(self.text, start, end), lambda offset: offset)

    def _read_html(self, excerpt: Excerpt) -> None:
        start, page, passages = excerpt.offset(0), None, []
        first_line = self.lines.number_at(start)
        if self._is_open(start):
            try:
                page = HtmlDocument.from_text(excerpt.text, ("", ""), f"{self.name}, in the HTML at line {first_line}")
            except UserError:
                self._warn(first_line, "the HTML here is not complete, and is copied")
        if page:
            passages = [replace(each, line=first_line + each.line - 1) for each in page.passages if each.has_words]
            self._pages |= dict.fromkeys(map(id, passages), page)
            self._keep_unclosed(excerpt)
        self._html_blocks.append(_HtmlBlock(excerpt, page, passages))

    def _keep_unclosed(self, excerpt: Excerpt) -> None:
        """An element such as <div translate="no"> may enclose the Markdown that follows it."""
        node = html_tree.parse(Template(excerpt.text), self._refusal)
        while node.children and not (node := node.children[-1]).is_closed:
            if is_kept(excerpt.text[node.start : node.inner_start]):
                depth = 0
                for tag in TAG.finditer(self.text, excerpt.offset(node.start)):
                    if tag["name"].lower() == node.name and not (depth := depth + (-1 if tag["closing"] else 1)):
                        return self._keep(excerpt.offset(node.start), tag.end())
                return self._keep(excerpt.offset(node.start), None)

    def _keep(self, start: int, end: int | None) -> None:
        if end is None:
            self._warn(self.lines.number_at(start), "what begins here is never closed, so the rest is copied")
        self._kept.append(Span(start, end or len(self.text)))

    def _is_open(self, offset: int) -> bool:
        """To translation."""
        index = bisect_right(self._kept, offset, key=lambda span: span.start)
        return index == 0 or self._kept[index - 1].end <= offset

    def _add_fields(self, fields: list[Field], offset: Callable[[int], int]) -> None:
        for field in fields:
            start, builder = offset(field.start), PassageBuilder[str]()
            if self._is_open(start) and not _TEMPLATE_CODE.search(field.text):
                builder.text(field.text)
                passage = builder.build(self.lines.number_at(start))
                self._fields.append((field._replace(start=start, end=offset(field.end)), passage))

    def _check_links(self, tokens: list[Token]) -> None:
        """Warns of those that `_relinker` cannot keep working."""
        known = {"#top", "#readme", *self._heading_numbers, *(f"#{id}".lower() for id in _STATED_ID.findall(self.text))}
        links = [(span.start, span.of(self.text)) for span in self._fragments] + [
            (excerpt.offset(found.start()), found["fragment"])
            for excerpt, _, _ in self._html_blocks
            for found in _HTML_FRAGMENT.finditer(excerpt.text)
        ]
        for offset, address in sorted(links):
            if syntax.link_key(unescapeAll(address)) not in known:
                self._warn(
                    self.lines.number_at(offset), f"{address} is not GitHub's anchor of a heading. Check the link"
                )
        outward = [
            (token.map[0] + 1, address)
            for token in tokens
            for child in token.children or []
            if token.map and _HEADING_OF_ANOTHER_FILE.fullmatch(address := str(child.attrGet("href")))
        ]
        if outward:
            (line, address), count = outward[0], len(outward)
            links_to = f"{address} leads" if count == 1 else f"{count} links, such as {address}, lead"
            self._warn(line, f"{links_to} to another file's heading, whose anchor changes if that is translated too")

    def plain_text(self, passage: DocumentPassage[Any]) -> str:
        page = self._pages.get(id(passage))
        return page.plain_text(passage) if page else super().plain_text(passage)

    def _shown(self, passage: DocumentPassage[Any], atom: Atom) -> str:
        piece = passage.spellings[atom]
        spelling = self._runs[id(passage)].excerpt.text[piece.start : piece.end]
        if piece.kind == "image":
            return ""
        return spelling.strip("`") if spelling.startswith("`") else without_tags(spelling)

    def _usable(self, translation: Content, passage: DocumentPassage[Any]) -> Content:
        """Inline marks depend on what stands beside them. To try each run by itself spares a search of the whole."""
        if "\n" not in text_of(passage.content):  # An empty line would end a block of HTML.
            translation = tuple(LINE_END.sub(" ", item) if isinstance(item, str) else item for item in translation)
        translation = super()._usable(translation, passage)
        if (run := self._runs.get(id(passage))) and translation != passage.content:
            source, result = run.excerpt.text[run.start : run.end], _as_excerpt(run, translation)
            if self._inline_outline(result) != self._inline_outline(source):
                return self._copy_source(passage, CHANGES_STRUCTURE)
        return translation

    def _inline_outline(self, text: str) -> object:
        return syntax.inline_outline(syntax.inline_tokens(text, self._environment), {})

    def _edits(self, translations: list[Content]) -> Iterator[Edit]:
        pairs = zip(self.passages, translations, strict=True)
        changed = {id(passage): content for passage, content in pairs if content != passage.content}
        relinked = self._relinker(changed)
        in_marks = [Edit(*span, relinked(span.of(self.text))) for span in self._fragments] + [
            Edit(field.start, field.end, field.spell(text_of(passage.whole(changed[id(passage)]))))
            for field, passage in self._fields
            if id(passage) in changed
        ]
        moving = MovingEdits(self.text, in_marks)
        yield from (_run_edit(run, changed[key], moving) for key, run in self._runs.items() if key in changed)
        yield from moving.remaining()
        for block in self._html_blocks:
            yield from self._html_edits(block, changed, relinked)

    def _relinker(self, changed: _Translations) -> Callable[[str], str]:
        """From the address of a link within the file to that of the same heading in the translation."""

        def title(excerpt: Excerpt, runs: list[Run]) -> list[Token]:
            translated = (run for run in runs if id(run.passage) in changed)
            edits = [Edit(run.start, run.end, _as_excerpt(run, changed[id(run.passage)])) for run in translated]
            return syntax.inline_tokens(spliced(excerpt.text, edits), self._environment)

        anchors = syntax.anchors(title(*heading) for heading in self._headings)

        def relinked(address: str) -> str:
            key = syntax.link_key(unescapeAll(address))
            new = f"#{anchors[self._heading_numbers[key]]}" if key in self._heading_numbers else key
            return address if key in (new, syntax.link_key(new)) else new

        return relinked

    def _html_edits(self, block: _HtmlBlock, changed: _Translations, relinked: Callable[[str], str]) -> Iterator[Edit]:
        excerpt, page, passages = block
        text = excerpt.text
        if page and any(id(passage) in changed for passage in passages):
            text = page.filled([changed.get(id(passage), passage.content) for passage in passages])
            for passage, is_copied in zip(passages, page.copied_segments, strict=True):
                if is_copied:
                    self._copy_source(passage, CHANGES_STRUCTURE)
        text = _HTML_FRAGMENT.sub(lambda found: found[0].removesuffix(found[1]) + relinked(found[1]), text)
        if text == excerpt.text:
            return
        if line_end := re.search(r"\n(?=.)", excerpt.text):  # With the marks of the lists and quotes around the block.
            text = text.replace("\n", self.text[excerpt.offset(line_end.start()) : excerpt.offset(line_end.end())])
        yield Edit(excerpt.offset(0), excerpt.offset(len(excerpt.text)), text)

    def _outline(self, text: str) -> object:
        front_matter = FrontMatter(text)
        return front_matter.outline, syntax.outline(_without(front_matter, text))


def _without(front_matter: FrontMatter, text: str) -> str:
    """With empty lines in its place."""
    return re.sub(r"[^\r\n]+", " ", text[: front_matter.end]) + text[front_matter.end :]


def _cell(text: str, offset: int, line: str, column: int) -> Excerpt:
    """In the document, each of its bars has a backslash."""
    start = offset + line.index(text.replace("|", "\\|"), column)
    bars = [found.end() for found in re.finditer(r"\|", text)]
    return Excerpt(text, [(0, start), *((end, start + end + count) for count, end in enumerate(bars, 1))])


def _as_excerpt(run: Run, translation: Content) -> str:
    """As the parser would give it."""
    return written(run.passage, translation, run.setting, lambda start, end: run.excerpt.text[start:end])


def _run_edit(run: Run, translation: Content, moving: MovingEdits) -> Edit:
    offset = run.excerpt.offset
    text = written(run.passage, translation, run.setting, lambda start, end: moving.spelled(offset(start), offset(end)))
    return Edit(offset(run.start), offset(run.end), text)
