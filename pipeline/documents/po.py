"""gettext catalogues and templates: fills the empty translations, and flags their entries as fuzzy."""

import gettext
import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from model.text.content import Content
from pipeline.documents.directives import Directives, unknown_formats
from pipeline.documents.document import Document
from pipeline.documents.embedded_html import PassageCutter, pieces
from pipeline.documents.menu_labels import MenuLabels
from pipeline.documents.passages import text_of
from pipeline.documents.remarks import remark_lines
from pipeline.documents.splicing import Edit
from pipeline.formats.po import OWN_NOTE, Entry, entries, escape, header_fields, locale_tag, unescape

_CREDITS = ("translator-credits", "translator_credits", "Your names", "Your emails")  # For translators to sign.
_ESCAPED_LINE = re.compile(r"(?:[^\\]|\\[^n])*+\\n|.+")
_PLURAL_FORMS = re.compile(r"\s*nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+);?\s*")
_VALID_ESCAPES = re.compile(r"""(?:[^\\]|\\[ntrabfv"\\0-7]|\\x[0-9a-fA-F])*+""")
_COUNTS_TRIED = 200
_BYTES = r"(?:\\(?:[0-7]{1,3}|x[0-9a-fA-F]+|[abfv]))+"  # Escapes for what is no text, such as a terminal's colours.
_MAX_LENGTH = re.compile(r"max-length:(\d{1,9})")  # Weblate's flag.


class Message:
    def __init__(self, escaped: str, flags: list[str], line: int) -> None:
        self._directives = Directives(flags)
        self._plain_of = {written: plain for plain, written in self._directives.literals.items()}
        literal = "|".join([r'\\[ntr"\\]', *map(re.escape, self._plain_of)])
        directive = f"{_BYTES}|{self._directives.pattern}"
        # A model would not keep "<%s>" together.
        self._code = re.compile(f"(?P<literal>{literal})|<(?:{directive})>|{directive}")
        cutter = PassageCutter(line)
        masked = self._code.sub(lambda found: found["literal"] or "x" * len(found[0]), escaped)
        for start, end, markup in pieces(masked):
            written = escaped[start:end]
            if markup is None:
                self._read_text(written, cutter)
                continue
            cutter.add(written, markup)
            if markup.kind != "block" and self._directives.must_keep_order(written):
                cutter.builder.keep_in_order()
        self.passages = cutter.passages()

    def _read_text(self, escaped: str, cutter: PassageCutter) -> None:
        builder, position = cutter.builder, 0
        for found in self._code.finditer(escaped):
            builder.text(escaped[position : found.start()])
            position = found.end()
            if found["literal"]:
                builder.text(self._plain_of.get(found[0]) or unescape(found[0]))
            elif found[0] in ("~%", "~&", "%n") and self._directives.must_keep_order(found[0]):
                builder.line_break(found[0])
            else:
                builder.atom(found[0], is_word=not found[0].startswith("\\"))
                if self._directives.must_keep_order(found[0]):
                    builder.keep_in_order()
        builder.text(escaped[position:])

    def written(self, translations: Sequence[Content]) -> str:
        """What stands between the quotes. In a message with tags, a < of the model's is escaped for HTML too."""
        has_tags = any(code.startswith("<") for passage in self.passages for code in passage.spellings.values())
        guards_tags = has_tags and not any("<" in text_of(passage.content) for passage in self.passages)

        def escaped(text: str) -> str:
            return escape(self._directives.escaped(text.replace("<", "&lt;") if guards_tags else text))

        return "".join(
            passage.written(each, escaped) for passage, each in zip(self.passages, translations, strict=True)
        )


class _Form(NamedTuple):
    message: Message
    passages: slice  # Of the document's.


class _MissingTranslation(NamedTuple):
    entry: Entry
    forms: list[_Form | None]  # None where it has text already.


class PoDocument(Document[str]):
    def _parse(self) -> None:
        self._left_empty: list[tuple[Entry, str]] = []  # Each with the reason.
        self._missing: list[_MissingTranslation] = []
        found = self._entries(self.text)
        if not found:
            raise self._refusal(0, "there are no messages. Check the file and --format")
        self._check_unique(found)
        self._read_header(next((entry for entry in found if entry.is_header), None), found)
        self._labels = MenuLabels([entry.text("msgid") for entry in found])
        for entry in found:
            if entry.fields["msgid"].escaped not in ("", *_CREDITS):
                self._read_entry(entry)

    def _entries(self, text: str) -> list[Entry]:
        found = list(entries(io.StringIO(text, newline=""), self.name))
        for entry in found:
            for field in entry.fields.values():
                valid = _VALID_ESCAPES.match(text, field.start, field.end)
                if valid and valid.end() < field.end:
                    raise self._refusal(valid.end(), "a backslash begins no escape. Write it as \\\\")
        return found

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
        if unknown := unknown_formats(entry.flags):
            reason = f"left empty, as the directives of {unknown[0]} are unknown"
            self._warn(entry.line, reason)
            self._left_empty.append((entry, reason))
            return
        singular = entry.fields["msgid"].escaped
        sources = [singular]
        if plural := entry.fields.get("msgid_plural"):
            texts = texts if any(texts) else [""] * len(self._counts)
            counts = [*self._counts, *[[]] * len(texts)]
            sources = [
                singular if _takes_singular(each, singular, plural.escaped) else plural.escaped for each in counts
            ]
        forms = [None if text else self._form(source, entry) for text, source in zip(texts, sources, strict=False)]
        self._missing.append(_MissingTranslation(entry, forms))

    def _form(self, source: str, entry: Entry) -> _Form:
        message, first = Message(self._labels.plainly_marked(source), entry.flags, entry.line), len(self.passages)
        self.passages += message.passages
        return _Form(message, slice(first, len(self.passages)))

    def _edits(self, translations: list[Content]) -> Iterator[Edit]:
        if self._missing and self._completions:
            yield self._completed_header()
        for entry, reason in self._left_empty:
            yield from self._notes(entry, [reason])
        for entry, forms in self._missing:
            old, fields, remarks = entry.translations, [], []
            for index, form in enumerate(forms):
                if form is None:
                    fields.append(self.text[old[index].start : old[index].end])
                    continue
                written = form.message.written(translations[form.passages])
                self._check_length(entry, form.message, written)
                fields.append(self._field(f"msgstr[{index}]" if "msgid_plural" in entry.fields else "msgstr", written))
                remarks += [self._remark(passage) for passage in form.message.passages]
            yield from self._notes(entry, remark_lines(remarks))
            if "fuzzy" not in entry.flags:
                yield self._fuzzy_flag(entry)
            yield Edit(old[0].start, old[-1].end, self.lines.ending.join(fields))

    def _outline(self, text: str) -> object:
        """The messages, with their flags."""
        return [
            (entry.text("msgctxt"), entry.text("msgid"), entry.text("msgid_plural"), set(entry.flags) - {"fuzzy"})
            for entry in self._entries(text)
            if not entry.is_header
        ]

    def _check_length(self, entry: Entry, message: Message, written: str) -> None:
        for limit in filter(None, map(_MAX_LENGTH.fullmatch, entry.flags)):
            if (length := len(unescape(written))) > int(limit[1]):
                passage = max(message.passages, key=lambda passage: passage.has_words)
                self._notify(passage, f"the translation has {length:,} characters, and the limit is {limit[1]}")

    def _notes(self, entry: Entry, lines: list[str]) -> Iterator[Edit]:
        """A translator's comments, in place of our earlier ones. The full stop keeps a backslash from joining lines."""
        yield from (Edit(start, end, "") for start, end in entry.own_notes)
        start = entry.start if entry.notes_end is None else entry.notes_end
        yield Edit(start, start, "".join(f"{OWN_NOTE}{line}.{self.lines.ending}" for line in lines))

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
