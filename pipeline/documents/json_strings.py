"""JSON string files, as of i18next, Chrome, Flutter and FormatJS: the messages are replaced in place."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from model.text.content import Content
from model.text.protected import find_protected
from pipeline.documents.document import CHANGES_STRUCTURE, Document
from pipeline.documents.embedded_html import PassageCutter, pieces
from pipeline.documents.other_formats import RECORDS_CURE, UnreadFormatError
from pipeline.documents.passages import DocumentPassage, text_of
from pipeline.documents.splicing import Edit
from pipeline.formats.languages import could_be_language, is_known, matches

MAX_DEPTH = 100

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(?P<comment>//[^\r\n]*+|/\*.*?(?:\*/|\Z))', re.DOTALL)
_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}|\\.")
_CODES = re.compile(
    r"<(?P<closing>/?)(?P<number>\d{1,3})(?P<empty> ?/)?>"  # The numbered tags of i18next and Lingui.
    r"|(?P<reference>\$t\([^()]*+\)|@(?:\.[a-z]++)?:(?:\w[\w.-]*(?<!\.)|\{[^{}]*+\}))"  # To another message.
    r"|(?P<control>[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff](?:\[[\d;]*+m)?)"
    r"|[{}|]"
)
_QUOTING_APOSTROPHE = re.compile(r"'(?=[{}#])")  # In ICU's syntax, it would turn what follows into text.
_IDENTIFIER = re.compile(r"[^\sA-Z]\S*")
_DATE_FIELD = r"(?:[Yy]{2,4}|M{1,4}|Do|[Dd]{1,4}|E{3,4}|[Hh]{1,2}|mm|ss)"
_SETTING = re.compile(rf"ltr|rtl|_blank|{_DATE_FIELD}(?:[-/.,: ]++{_DATE_FIELD})++(?: [Aa])?")
_VERSION = re.compile(r"[\^~<>=]*+\d++(?:\.|$)|\*$")

_MESSAGE_KEYS = ("defaultMessage", "message", "string", "translation")  # In an object that describes one message.
_METADATA_KEYS = {
    "id", "description", "placeholders", "comment", "context", "meaning", "developer_comment", "character_limit",
}  # fmt: skip
_COMMENT_KEY = re.compile(r"@|//|[$_]+(?:comment|schema)|smartling$")
_IDENTIFYING_KEYS = {"id", "key", "type", "icon", "slug", "url", "href", "src", "path", "link", "class", "color"}
_LOCALE_KEYS = ("@@locale", "locale", "lang", "language")
_SETTINGS_KEYS = {"devDependencies", "compilerOptions", "manifest_version", "nbformat", "openapi"}
_PLURAL_FORMS = {"zero", "one", "two", "few", "many", "other"}
_PAIR_KEYS = ({"source", "target"}, {"src", "tgt"}, {"src", "trg"})


KeyPath = tuple[str, ...]


class KeyedMessage(NamedTuple):
    text: str
    line: int


class _Object(tuple[tuple[str, Any], ...]):
    """Its members in their order, even those whose key is repeated."""


class _Leaf(NamedTuple):
    """A key or a value."""

    depth: int
    value: object  # For an object or an array, its type.
    is_message: bool = False
    is_locale: bool = False
    path: KeyPath = ()


class _Message(NamedTuple):
    start: int
    end: int
    passages: range


class JsonDocument(Document[str]):
    has_declarations = False

    def _parse(self) -> None:
        self._check_count(self.text.count(","), "values")
        root = self._loaded(self.text)
        self._refuse_other_data(root)
        self._messages: list[_Message] = []
        self.keyed_messages: dict[KeyPath, KeyedMessage] = {}  # Of a repeated key the last, as programs take it.
        self._locale_edits: list[Edit] = []
        strings = (found for found in _STRING_OR_COMMENT.finditer(self.text) if not found["comment"])
        leaves = (leaf for leaf in self._leaves(root) if isinstance(leaf.value, str))
        self._is_ascii = self.text.isascii() and not json.dumps(root, ensure_ascii=False).isascii()
        for found, leaf in zip(strings, leaves, strict=True):
            if leaf.is_locale:
                self._read_locale(str(leaf.value), found)
            elif leaf.is_message:
                first, line = len(self.passages), self.lines.number_at(found.start())
                self.keyed_messages[leaf.path] = KeyedMessage(str(leaf.value), line)
                self.passages += _passages(str(leaf.value), line)
                self._messages.append(_Message(*found.span(), range(first, len(self.passages))))

    def _loaded(self, text: str) -> Any:
        """Chrome and VS Code allow comments. Numbers are not converted, as none is needed."""
        bare = _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]) if found["comment"] else found[0], text)
        try:
            return json.loads(bare, object_pairs_hook=_Object, parse_int=len, parse_float=len, parse_constant=len)
        except RecursionError:
            raise self._too_deep() from None
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" and bare[error.pos] in "{[":
                raise UnreadFormatError(f"{self.name} is JSON Lines, not a file of strings. {RECORDS_CURE}") from None
            reason = error.msg.removesuffix(" starting at").removesuffix(" at")
            raise self._refusal(error.pos, f"not valid JSON ({reason}). Mend that line, or the one before") from None

    def _too_deep(self) -> Exception:
        return self._refusal(0, f"objects and arrays are nested more than {MAX_DEPTH} deep. Flatten the file")

    def _refuse_other_data(self, root: Any) -> None:
        members = dict(root) if isinstance(root, _Object) else {}
        is_versioned = "name" in members and re.match(r"\d+\.\d", str(members.get("version")))
        has_settings = any(not _is_prose(members[key]) for key in _SETTINGS_KEYS.intersection(members))
        if is_versioned or has_settings or _lists_versions(members.get("dependencies")):
            raise UnreadFormatError(f"{self.name} holds a program's settings. Give the file with its messages.")
        is_table = isinstance(root, list) and not all(isinstance(each, str) or _message_key(each) for each in root)
        has_languages = len(members) > 1 and all(map(is_known, members)) and self._has_source(members)
        if is_table or has_languages or self._has_pairs(root):
            raise UnreadFormatError(f"{self.name} holds records or several languages, not strings. {RECORDS_CURE}")

    def _has_source(self, members: dict[str, Any]) -> bool:
        return any(matches(key, self.languages[0] or "en") for key in members if is_known(key))

    def _has_pairs(self, root: Any) -> bool:
        """Whether an array near the top holds a corpus's sentence pairs."""
        values = [value for _, value in root] if isinstance(root, _Object) else [root]
        for first in (value[0] for value in values if isinstance(value, list) and value):
            members = dict(first) if isinstance(first, _Object) else {}
            if isinstance(inner := members.get("translation"), _Object):
                members = dict(inner)
            if any(pair <= set(members) for pair in _PAIR_KEYS) or self._has_source(members):
                return True
        return any(pair == {key for key, _ in root} for pair in _PAIR_KEYS) if isinstance(root, _Object) else False

    def _leaves(self, root: Any) -> Iterator[_Leaf]:
        """In the order of the text."""
        entries = [value for key, value in root if not _COMMENT_KEY.match(key)] if isinstance(root, _Object) else root
        is_described = isinstance(entries, list) and all(map(_message_key, entries))

        def leaves(node: Any, depth: int, is_open: bool, path: KeyPath) -> Iterator[_Leaf]:
            if depth > MAX_DEPTH:
                raise self._too_deep()
            if not isinstance(node, (_Object, list)):
                yield _Leaf(depth, node, is_message=is_open and isinstance(node, str), path=path)
                return
            yield _Leaf(depth, type(node))
            if isinstance(node, list):
                for index, each in enumerate(node):
                    yield from leaves(each, depth + 1, is_open, (*path, _item_key(node, index)))
                return
            only = _message_key(node)
            only = only if only == "defaultMessage" or (is_described and depth == 1) else None
            for key, value in node:
                yield _Leaf(depth, key)
                if depth == 0 and key in _LOCALE_KEYS and _is_locale(key, value):
                    yield _Leaf(depth, value, is_locale=True)
                else:
                    is_read = key == only if only else _is_read(key, value)
                    yield from leaves(value, depth + 1, is_open and is_read, path if only else (*path, key))

        return leaves(root, 0, is_open=True, path=())

    def _read_locale(self, locale: str, found: re.Match[str]) -> None:
        self._check_languages(locale.replace("_", "-"), "", found.start())
        if target := self._target_tag:
            is_arb = '"@@locale"' in self.text
            self._locale_edits.append(Edit(*found.span(), json.dumps(target.replace("-", "_") if is_arb else target)))

    def _usable(self, translation: Content, passage: DocumentPassage[str]) -> Content:
        translation = super()._usable(translation, passage)
        if _syntax(text_of(translation)) != _syntax(text_of(passage.content)):
            return self._copy_source(passage, CHANGES_STRUCTURE)
        return translation

    def _edits(self, translations: list[Content]) -> Iterator[Edit]:
        yield from self._locale_edits
        for start, end, indices in self._messages:
            if all(translations[index] == self.passages[index].content for index in indices):
                continue
            source = self.text[start:end]
            value = "".join(_written(self.passages[index], translations[index]) for index in indices)
            yield Edit(start, end, self._spelled(value, source))

    def _spelled(self, value: str, source: str) -> str:
        """With the escapes that the source chose, such as \\/ or \\u003c."""
        escapes = {json.loads(f'"{escape}"'): escape for escape in _ESCAPE.findall(source)}
        return (
            '"'
            + "".join(escapes.get(each) or json.dumps(each, ensure_ascii=self._is_ascii)[1:-1] for each in value)
            + '"'
        )

    def _outline(self, text: str) -> object:
        return [
            leaf._replace(value=_syntax(str(leaf.value)) if leaf.is_message else None)
            if leaf.is_message or leaf.is_locale
            else leaf
            for leaf in self._leaves(self._loaded(text))
        ]


def _message_key(node: Any) -> str | None:
    """Of an object that has one message, and perhaps notes about it."""
    members = dict(node) if isinstance(node, _Object) else {}
    key = next((key for key in _MESSAGE_KEYS if _is_message(members.get(key))), None)
    return key if key == "defaultMessage" or set(members) - {key} <= _METADATA_KEYS else None


def _item_key(array: list[Any], index: int) -> str:
    """Its id. Without one, its place means the same only in an array of the same length."""
    name = dict(array[index]).get("id") if isinstance(array[index], _Object) else None
    is_named = isinstance(name, str) and (_message_key(array[index]) or not _is_read("id", name))
    return str(name) if is_named else f"{index} of {len(array)}"


def _is_message(value: Any) -> bool:
    """go-i18n gives a plural's forms as an object."""
    return isinstance(value, str) or (isinstance(value, _Object) and set() < dict(value).keys() <= _PLURAL_FORMS)


def _lists_versions(value: Any) -> bool:
    return isinstance(value, _Object) and any(isinstance(each, str) and _VERSION.match(each) for _, each in value)


def _is_locale(key: str, value: Any) -> bool:
    return isinstance(value, str) and (key == "@@locale" or (value[:2].islower() and could_be_language(value)))


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and value[:1].isalpha()


def _is_read(key: str, value: Any) -> bool:
    """`"type": "Type"` is a message, and `"type": "checkbox"` is not."""
    is_identifier = (
        key in _IDENTIFYING_KEYS and isinstance(value, str) and value.isascii() and _IDENTIFIER.fullmatch(value)
    )
    is_setting = isinstance(value, str) and _SETTING.fullmatch(value)
    return not (is_identifier or is_setting or _COMMENT_KEY.match(key))


def _choices(text: str) -> list[str]:
    """The syntax of ICU's plurals and selects."""
    return [span.of(text) for span, kind in find_protected(text) if kind == "choice"] if "{" in text else []


def _syntax(text: str) -> tuple[Counter[str], list[str]]:
    """What a program reads in a message."""
    return Counter(re.findall(r"[{}|]|\$t\(", text)), _choices(text)


def _passages(value: str, line: int) -> list[DocumentPassage[str]]:
    """A block of HTML ends a passage, and so does the bar between Vue's plural forms. Neither does within braces."""
    cutter, depth = PassageCutter(line), 0
    for start, end, markup in pieces(value):
        if markup:
            cutter.add(value[start:end], markup._replace(kind="filler") if depth and markup.kind == "block" else markup)
            continue
        for code in _CODES.finditer(value, start, end):
            depth = max(0, depth + (code[0] == "{") - (code[0] == "}"))
            if code[0] in ("{", "}") or (code[0] == "|" and depth):
                continue
            cutter.builder.text(value[start : code.start()])
            start = code.end()
            if code[0] == "|":
                cutter.cut(code[0])
            elif code["number"] and not code["empty"]:
                (cutter.builder.end if code["closing"] else cutter.builder.start)(code[0], code["number"])
            else:
                cutter.builder.atom(code[0], is_word=not code["control"])
        cutter.builder.text(value[start:end])
    return cutter.passages()


def _written(passage: DocumentPassage[str], translation: Content) -> str:
    source = text_of(passage.content)
    guards_tags = "<" not in source and any(code.startswith("<") for code in passage.spellings.values())
    guards_braces = "{" in source and not re.search(r"'[{}#]", source)

    def escaped(text: str) -> str:
        text = _QUOTING_APOSTROPHE.sub("’", text) if guards_braces else text
        return text.replace("<", "&lt;") if guards_tags else text

    return passage.written(translation, str if translation == passage.content else escaped)
