"""The entries of a gettext catalogue, with their places in the text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from pipeline.documents.splicing import Lines

_LINE = re.compile(
    r'\s*+(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d{1,2}])?)?\s*"(?P<text>(?:[^"\\]|\\.)*+)"\s*'
)
_VALID_ESCAPES = re.compile(r"""(?:[^\\]|\\[ntrabfv"\\0-7]|\\x[0-9a-fA-F])*+""")
_CURE = "Mend it; `msgfmt --check` says how"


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
    fields: dict[str, Field] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    flags_start: int | None = None  # Just after the last "#,".
    previous_start: int | None = None  # Of the first "#|" line, which follows the flags.

    @property
    def start(self) -> int:
        return next(iter(self.fields.values())).start

    @property
    def translations(self) -> list[Field]:
        return [each for keyword, each in self.fields.items() if keyword.startswith("msgstr")]

    @property
    def is_header(self) -> bool:
        return list(self.fields) == ["msgid", "msgstr"] and not self.fields["msgid"].escaped

    def expected(self) -> tuple[str, ...]:
        """The keywords that can come next."""
        last = next(reversed(self.fields), "")
        if last == "msgid_plural" or last.startswith("msgstr["):
            return (f"msgstr[{len(self.translations)}]",)
        return {"": ("msgid", "msgctxt"), "msgctxt": ("msgid",), "msgid": ("msgstr", "msgid_plural")}.get(last, ())


def entries(lines: Lines, refusal: Callable[[int, str], Exception]) -> Iterator[Entry]:
    """Obsolete entries are comments here."""
    entry = Entry()
    for start, line in lines.with_offsets():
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
            raise refusal(start, f"not a keyword and a string in quotes. {_CURE}")
        if not found or (found["keyword"] not in entry.expected() if found["keyword"] else not entry.fields):
            raise refusal(start, f"{(entry.expected() or ('msgid',))[0]} should come here. {_CURE}")
        if not _VALID_ESCAPES.fullmatch(found["text"]):
            raise refusal(start, "a backslash begins no escape. Write it as \\\\")
        if found["keyword"]:
            entry.fields[found["keyword"]] = Field(start, start, [])
        last = next(reversed(entry.fields.values()))
        last.lines.append(found["text"])
        last.end = start + len(line)
    if entry.translations:
        yield entry
    elif entry.fields:
        raise refusal(entry.start, "the file ends before this message's msgstr. Copy the file again")


def _with_comment(entry: Entry, line: str, start: int) -> Entry:
    comment = line.lstrip()
    if comment.startswith("#~"):  # The comments so far were the obsolete entry's.
        return Entry()
    if comment.startswith("#,"):
        entry.flags += comment[2:].replace(",", " ").split()
        entry.flags_start = start + line.index(",") + 1
    elif comment.startswith("#|") and entry.previous_start is None:
        entry.previous_start = start
    return entry
