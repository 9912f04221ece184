"""gettext catalogues and templates: fills the empty translations, and flags their entries as fuzzy.

A message's flags tell which directives it has, and how to write text that is none.
"""

import gettext
import io
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from model.text.content import Content
from pipeline.documents.document import Document
from pipeline.documents.splicing import Edit
from pipeline.formats.po import Entry, entries, escape, header_fields, locale_tag, unescape

from .passages import CODE_OR_TAG, DocumentPassage, PassageBuilder, text_of

_CREDITS = ("translator-credits", "translator_credits", "Your names", "Your emails")  # For translators to sign.
_ESCAPED_LINE = re.compile(r"(?:[^\\]|\\[^n])*+\\n|.+")
_PLURAL_FORMS = re.compile(r"\s*nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+);?\s*")
_VALID_ESCAPES = re.compile(r"""(?:[^\\]|\\[ntrabfv"\\0-7]|\\x[0-9a-fA-F])*+""")
_COUNTS_TRIED = 200


class _Syntax(NamedTuple):
    directive: str
    literals: Mapping[str, str]  # Characters that would begin a directive, and how they are written as text.


_PRINTF = _Syntax(
    r"%(?:\d+\$|\([^()]*\))?[-+ #0']*+(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d+|\*(?:\d+\$)?)?)?"
    r"(?:<PRI\w+>|(?:hh|ll|[hlLqjzt])?[A-Za-z@])|%\{\w+\}|%<\w+>[-+.\d]*[a-z]",
    {"%": "%%"},
)
_BRACES = _Syntax(r"\$?\{(?:[^{}]|\{[^{}]*+\})*+\}", {"{": "{{", "}": "}}"})
_JAVA = _Syntax(_BRACES.directive, {"'": "''", "{": "'{'", "}": "'}'"})
_PRINTF_LANGUAGES = ("c", "objc", "python", "php", "perl", "awk", "javascript", "java-printf", "ruby", "lua", "go")
_SYNTAXES = {
    **{f"{language}-format": _PRINTF for language in _PRINTF_LANGUAGES},
    **{f"{language}-format": _BRACES for language in ("python-brace", "csharp", "rust", "c++")},
    "java-format": _JAVA,
}
_UNNUMBERED = re.compile(r"%(?![%({<]|\d+\$)|\{[:!}]")  # Such directives take their arguments in turn.
_BYTES = r"(?:\\(?:[0-7]{1,3}|x[0-9a-fA-F]+|[abfv]))+"  # Escapes for what is no text, such as a terminal's colours.


class Message:
    def __init__(self, escaped: str, flags: list[str], line: int) -> None:
        syntaxes = [_SYNTAXES[flag] for flag in flags if flag in _SYNTAXES]
        self._literals = {plain: written for each in syntaxes for plain, written in each.literals.items()}
        plain_of = {written: plain for plain, written in self._literals.items()}
        literal = "|".join([r'\\[ntr"\\]', *map(re.escape, plain_of)])
        directive = "|".join([_BYTES, *(each.directive for each in syntaxes)])
        directive = f"<(?:{directive})>|{directive}"  # As in "<%s>", which a model would not keep together.
        builder, position = PassageBuilder[str](), 0
        for found in re.finditer(f"(?P<literal>{literal})|{CODE_OR_TAG.pattern}|{directive}", escaped):
            builder.text(escaped[position : found.start()])
            position = found.end()
            if found["literal"]:
                builder.text(plain_of.get(found[0]) or unescape(found[0]))
                continue
            if found["name"]:
                builder.tag(found[0], found)
            else:
                builder.atom(found[0], is_word=not found[0].startswith("\\"))
            if syntaxes and _UNNUMBERED.search(found[0]):
                builder.keep_in_order()
        builder.text(escaped[position:])
        self.passage: DocumentPassage[str] = builder.build(line)

    def written(self, translation: Content) -> str:
        """What stands between the quotes. In a message with tags, a < of the model's is escaped for HTML too."""
        escapes = dict(self._literals)
        has_tags = any(code.startswith("<") for code in self.passage.spellings.values())
        if has_tags and "<" not in text_of(self.passage.content):
            escapes["<"] = "&lt;"
        table = str.maketrans(escapes)
        return self.passage.written(translation, lambda text: escape(text.translate(table)))


class _MissingTranslation(NamedTuple):
    """An entry's translations, each with the index of its message, or None where it has text already."""

    entry: Entry
    forms: list[int | None]


class PoDocument(Document[str]):
    def _parse(self) -> None:
        self._messages: list[Message] = []
        self._missing: list[_MissingTranslation] = []
        found = list(entries(io.StringIO(self.text, newline=""), self.name))
        if not found:
            raise self._refusal(0, "there are no messages. Check the file and --format")
        self._check_escapes(found)
        self._check_unique(found)
        self._read_header(next((entry for entry in found if entry.is_header), None), found)
        for entry in found:
            if entry.fields["msgid"].escaped not in ("", *_CREDITS):
                self._read_entry(entry)
        self.passages = [message.passage for message in self._messages]

    def _check_escapes(self, found: list[Entry]) -> None:
        for entry in found:
            for field in entry.fields.values():
                valid = _VALID_ESCAPES.match(self.text, field.start, field.end)
                if valid and valid.end() < field.end:
                    raise self._refusal(valid.end(), "a backslash begins no escape. Write it as \\\\")

    def _check_unique(self, found: list[Entry]) -> None:
        first: dict[tuple[str | None, str], Entry] = {}
        for entry in found:
            context = entry.fields["msgctxt"].escaped if "msgctxt" in entry.fields else None
            earlier = first.setdefault((context, entry.fields["msgid"].escaped), entry)
            if earlier is not entry:
                reason = f"this message is also at line {earlier.line}. Merge the two with `msguniq`"
                raise self._refusal(entry.start, reason)

    def _read_header(self, header: Entry | None, found: list[Entry]) -> None:
        """Notes what a template leaves open and a catalogue needs: the language, the plural forms and the charset."""
        self._header = header.fields["msgstr"] if header else None
        start = self._header.start if self._header else 0
        stated = header_fields(header)
        language = stated.get("Language", "").replace("LANGUAGE", "")
        self._check_languages(locale_tag(stated.get("X-Source-Language", "")), locale_tag(language), start)
        self._completions: dict[str, str] = {}
        if not language and self._target_tag:
            self._completions["Language"] = self._target_tag.replace("-", "_")
        if "charset=" not in stated.get("Content-Type", "").replace("charset=CHARSET", ""):
            self._completions["Content-Type"] = "text/plain; charset=UTF-8"
        forms = stated.get("Plural-Forms", "")
        has_plurals = any("msgid_plural" in entry.fields for entry in found)
        if "INTEGER" in forms or (has_plurals and not forms):
            forms = self._completions["Plural-Forms"] = _usual_plural_forms(locale_tag(language) or self._target_tag)
        try:
            self._counts = _counts_by_form(forms) if has_plurals else []
        except (ValueError, ZeroDivisionError, IndexError):
            example = "nplurals=2; plural=(n != 1);"
            raise self._refusal(start, f"Plural-Forms is not valid. Write it like `{example}`") from None

    def _read_entry(self, entry: Entry) -> None:
        texts = [each.escaped for each in entry.translations]
        if all(texts):
            return
        singular = entry.fields["msgid"].escaped
        sources = [singular]
        if plural := entry.fields.get("msgid_plural"):
            texts = texts if any(texts) else [""] * len(self._counts)
            counts = [*self._counts, *[[]] * len(texts)]
            sources = [
                singular if _takes_singular(each, singular, plural.escaped) else plural.escaped for each in counts
            ]
        forms: list[int | None] = []
        for text, source in zip(texts, sources, strict=False):
            forms.append(None if text else len(self._messages))
            if not text:
                self._messages.append(Message(source, entry.flags, entry.line))
        self._missing.append(_MissingTranslation(entry, forms))

    def _edits(self, translations: list[Content]) -> Iterator[Edit]:
        if self._missing and self._completions:
            yield self._completed_header()
        for entry, forms in self._missing:
            if "fuzzy" not in entry.flags:
                yield self._fuzzy_flag(entry)
            old, fields = entry.translations, []
            for form, index in enumerate(forms):
                if index is None:
                    fields.append(self.text[old[form].start : old[form].end])
                else:
                    keyword = f"msgstr[{form}]" if "msgid_plural" in entry.fields else "msgstr"
                    fields.append(self._field(keyword, self._messages[index].written(translations[index])))
            yield Edit(old[0].start, old[-1].end, self.lines.ending.join(fields))

    def _fuzzy_flag(self, entry: Entry) -> Edit:
        if entry.flags_start is not None:
            return Edit(entry.flags_start, entry.flags_start, " fuzzy," if entry.flags else " fuzzy")
        start = entry.start if entry.previous_start is None else entry.previous_start
        return Edit(start, start, f"#, fuzzy{self.lines.ending}")

    def _field(self, keyword: str, escaped: str) -> str:
        lines = _ESCAPED_LINE.findall(escaped) or [""]
        strings = ["", *lines] if len(lines) > 1 else lines
        return f"{keyword} " + self.lines.ending.join(f'"{string}"' for string in strings)

    def _completed_header(self) -> Edit:
        header, ending = self._header, self.lines.ending
        lines = filter(None, (header.escaped if header else "").split("\\n"))
        fields = {line.partition(":")[0].strip(): line for line in lines}
        fields |= {name: f"{name}: {value}" for name, value in self._completions.items()}
        field = self._field("msgstr", "".join(f"{line}\\n" for line in fields.values()))
        return Edit(header.start, header.end, field) if header else Edit(0, 0, f'msgid ""{ending}{field}{ending * 2}')


def _usual_plural_forms(tag: str) -> str:
    from babel import UnknownLocaleError
    from babel.messages.plurals import get_plural

    try:
        return get_plural(tag.replace("-", "_") or "en").plural_forms
    except (UnknownLocaleError, ValueError):
        return get_plural("en").plural_forms


def _counts_by_form(declaration: str) -> list[list[int]]:
    """The small numbers that each plural form is for."""
    if not (found := _PLURAL_FORMS.fullmatch(declaration)):
        raise ValueError(declaration)
    form_of = gettext.c2py(found[2].strip())
    counts: list[list[int]] = [[] for _ in range(int(found[1]))]
    for count in range(_COUNTS_TRIED):
        counts[form_of(count)].append(count)
    return counts


def _takes_singular(counts: list[int], singular: str, plural: str) -> bool:
    """Russian's form for 1 is also for 21, so it cannot say "One file". Japanese has one form for all numbers."""
    shows_number = all(singular.count(sign) == plural.count(sign) for sign in "%{")
    return counts == [1] or (1 in counts and 2 not in counts and shows_number)
