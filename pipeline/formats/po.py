"""gettext catalogues: their entries with their places in the text, and as a corpus."""

import gettext
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from model.errors import UserError
from pipeline.corpus import Corpus, Row
from pipeline.formats.decoding import preview
from pipeline.formats.languages import candidates, is_known, matches
from pipeline.formats.lines import MAX_LINE_BYTES, TooLong, text_lines
from pipeline.sources.files import File

OWN_NOTE = "# raymt: "
MAX_CHARACTERS = 1 << 25  # The whole catalogue is held, as its header may stand anywhere.
_SCRIPTS = {"@latin": "-Latn", "@cyrillic": "-Cyrl"}
_LOCALE = re.compile(r"([^_.@]*)(_[^.@]*)?(?:\.[^@]*)?(@.*)?")  # sr_RS.UTF-8@latin
_LANGUAGE_FIELD = re.compile(r'^"((?:X-Source-)?Language):([^\\"]*)', re.MULTILINE)
_LINE = re.compile(
    r'\s*+(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d{1,2}])?)?\s*"(?P<text>(?:[^"\\]|\\.)*+)"\s*'
)
_ESCAPES = {r"\\": "\\", r"\"": '"', r"\n": "\n", r"\t": "\t", r"\r": "\r", r"\v": "\v", r"\b": "\b", r"\f": "\f"}
_CURE = "Mend it; `msgfmt --check` says how."


@dataclass
class Field:
    start: int
    end: int  # Of its last line, before the line's ending.
    lines: list[str]  # What stands between the quotes, still escaped.

    @property
    def escaped(self) -> str:
        return "".join(self.lines)


@dataclass
class Entry:
    line: int = 0  # Of its first keyword.
    fields: dict[str, Field] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    flags_start: int | None = None  # Just after the last "#,".
    previous_start: int | None = None  # Of the first "#|" line, which follows the flags.
    notes_end: int | None = None  # Where the comments begin that are not a translator's.
    own_notes: list[tuple[int, int]] = field(default_factory=list)  # The lines that `raymt translate` wrote.

    @property
    def start(self) -> int:
        return next(iter(self.fields.values())).start

    @property
    def translations(self) -> list[Field]:
        return [each for keyword, each in self.fields.items() if keyword.startswith("msgstr")]

    @property
    def is_header(self) -> bool:
        return list(self.fields) == ["msgid", "msgstr"] and not self.fields["msgid"].escaped

    def text(self, keyword: str) -> str:
        return unescape(self.fields[keyword].escaped) if keyword in self.fields else ""

    def expected(self) -> tuple[str, ...]:
        """The keywords that can come next."""
        last = next(reversed(self.fields), "")
        if last == "msgid_plural" or last.startswith("msgstr["):
            return (f"msgstr[{len(self.translations)}]",)
        return {"": ("msgid", "msgctxt"), "msgctxt": ("msgid",), "msgid": ("msgstr", "msgid_plural")}.get(last, ())

    def accepts(self, keyword: str | None) -> bool:
        """A string without a keyword continues the last field."""
        return keyword in self.expected() if keyword else bool(self.fields)


class Message(NamedTuple):
    """What a corpus takes of an entry."""

    line: int
    text: str
    plural: str | None
    forms: list[str]  # Its translations.
    is_fuzzy: bool = False


def entries(lines: Iterable[str], where: object) -> Iterator[Entry]:
    """Places are counted in the characters of `lines`, which may have their endings. Obsolete entries are comments."""
    entry, end = Entry(), 0
    for number, line in enumerate(lines, 1):
        start, end = end, end + len(line)
        if not (stripped := line.strip()):
            continue
        if entry.translations and stripped.startswith(("#", "msgid", "msgctxt")):
            yield entry
            entry = Entry()
        if stripped.startswith("#") and not entry.fields:
            entry = _with_comment(entry, line, start)
            continue
        found = _LINE.fullmatch(line)
        if not found and not stripped.startswith("#"):
            raise UserError(f"{where}, line {number}: not a keyword and a string in quotes. {_CURE}")
        if not found or not entry.accepts(found["keyword"]):
            expected = entry.expected() or ("msgid",)
            raise UserError(f"{where}, line {number}: {expected[0]} should come here. {_CURE}")
        if found["keyword"]:
            entry.fields[found["keyword"]] = Field(start, start, [])
            entry.line = entry.line or number
        last = next(reversed(entry.fields.values()))
        last.lines.append(found["text"])
        last.end = start + len(line.rstrip("\r\n"))
    if entry.translations:
        yield entry
    elif entry.fields:
        reason = "the file ends before this message's msgstr. Copy the file again"
        raise UserError(f"{where}, line {entry.line}: {reason}.")


def _with_comment(entry: Entry, line: str, start: int) -> Entry:
    comment = line.lstrip()
    if comment.startswith("#~"):  # The comments so far were the obsolete entry's.
        return Entry()
    if comment.startswith(OWN_NOTE):
        entry.own_notes.append((start, start + len(line)))
    elif comment.startswith(("#.", "#:", "#,", "#|")) and entry.notes_end is None:
        entry.notes_end = start
    if comment.startswith("#,"):
        entry.flags += comment[2:].replace(",", " ").split()
        entry.flags_start = start + line.index(",") + 1
    elif comment.startswith("#|") and entry.previous_start is None:
        entry.previous_start = start
    return entry


def header_fields(header: Entry | None) -> dict[str, str]:
    lines = header.text("msgstr").split("\n") if header else []
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}


def escape(text: str) -> str:
    return text.translate(str.maketrans({character: escaped for escaped, character in _ESCAPES.items()}))


def unescape(escaped: str) -> str:
    """Any other escape stays as it is written."""
    return re.sub(r"\\.", lambda found: _ESCAPES.get(found[0], found[0]), escaped)


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    """One row for each message, and two for one with a plural."""
    catalogue = list(entries(_bounded_lines(file, corpus.encoding), file))
    if not catalogue:
        raise UserError(f"{file} holds no messages. Check the file and its `format`.")
    header = header_fields(next((entry for entry in catalogue if entry.is_header), None))
    yield from message_rows((_message(entry) for entry in catalogue if not entry.is_header), header, file, languages)


def _message(entry: Entry) -> Message:
    plural = entry.text("msgid_plural") if "msgid_plural" in entry.fields else None
    forms = [unescape(each.escaped) for each in entry.translations]
    return Message(entry.line, entry.text("msgid"), plural, forms, "fuzzy" in entry.flags)


def message_rows(
    messages: Iterable[Message], header: Mapping[str, str], file: File, languages: tuple[str, str]
) -> Iterator[Row]:
    tags = _tags(header, file, languages)
    is_reversed = not _fit(tags, languages)
    if is_reversed and not _fit(tags[::-1], languages):
        raise UserError(
            f"{file} translates {tags[0]} into {tags[1]}, not {languages[0]} and {languages[1]}. Check `languages` in "
            'the recipe. If its messages are not English, say so in its header, such as "X-Source-Language: fr\\n".'
        )
    singular, plural = _plural_forms(header.get("Plural-Forms", ""))
    for message in messages:
        texts: list[tuple[str, int | None]] = [(message.text, 0)]
        if message.plural is not None:
            texts = [(message.text, singular), (message.plural, plural)]
        for source, form in texts:
            target = message.forms[form] if form is not None and 0 <= form < len(message.forms) else ""
            problem = "untranslated" if message.is_fuzzy or not target.strip() else None
            if "\ufffd" in source + target:
                problem = "undecodable"
            if is_reversed:
                source, target = target, source
            yield Row(source, target, str(file), message.line, problem)


def is_in(file: File, languages: tuple[str, str]) -> bool:
    return header_allows(dict(_LANGUAGE_FIELD.findall(preview(file))), file, languages)


def header_allows(header: Mapping[str, str], file: File, languages: tuple[str, str]) -> bool:
    """Whether the catalogue may hold these two languages."""
    tags = _tags(header, file, languages)
    return _fit(tags, languages) or _fit(tags[::-1], languages)


def _bounded_lines(file: File, encoding: str | None) -> Iterator[str]:
    size = 0
    for number, line in enumerate(text_lines(file, encoding), 1):
        size += len(line) + 1
        if size > MAX_CHARACTERS:
            raise UserError(f"{file} is larger than {MAX_CHARACTERS:,} characters. Split it, or convert it to TMX.")
        if isinstance(line, TooLong):
            raise UserError(f"{file}, line {number}: longer than {MAX_LINE_BYTES:,} bytes. Remove that message.")
        yield line.removeprefix("\ufeff")  # Files that were joined repeat their byte-order mark.


def _tags(header: Mapping[str, str], file: File, languages: tuple[str, str]) -> tuple[str, str]:
    """The languages of the messages and of their translations. Messages are English, unless the header differs."""
    messages = locale_tag(header.get("X-Source-Language", "")) or "en"
    other = languages[1] if matches(messages, languages[0]) else languages[0]
    return messages, locale_tag(header.get("Language", "")) or _language_in_path(file) or other


def _language_in_path(file: File) -> str:
    """Older catalogues have no Language field, but lie at fr/LC_MESSAGES/app.po or fr.po."""
    path = file.plain_name.replace("::", "/")
    if folder := re.search(r"([^/]+)/LC_MESSAGES/[^/]+$", path):
        return locale_tag(folder[1])
    name = re.search(r"([^/.]+)\.(?:po|g?mo)$", path)
    return locale_tag(name[1]) if name and is_known(locale_tag(name[1])) else ""


def _fit(tags: tuple[str, str], languages: tuple[str, str]) -> bool:
    return bool(candidates(tags[:1], *languages) and candidates(tags[1:], *languages[::-1]))


def locale_tag(locale: str) -> str:
    """sr-Latn_RS for sr_RS.UTF-8@latin."""
    match = _LOCALE.fullmatch(locale.strip())
    return f"{match[1]}{_SCRIPTS.get(match[3], '')}{match[2] or ''}" if match else locale


def _plural_forms(declaration: str) -> tuple[int | None, int]:
    """Which translation is for one thing and which for several. A language without a singular has only the latter."""
    try:
        form_of = gettext.c2py(declaration.partition("plural=")[2].strip(" ;"))
        one, several = form_of(1), form_of(5)
    except (ValueError, ZeroDivisionError):
        return 0, 1
    return (None if one == several else one), several
