"""gettext catalogues and templates: fills the empty translations, and flags their entries as fuzzy."""

import gettext
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from model.text.content import Content
from pipeline.documents.document import Document
from pipeline.documents.po_messages import Message
from pipeline.documents.splicing import Edit
from pipeline.formats.po import Entry, entries, header_fields, locale_tag

_CREDITS = ("translator-credits", "translator_credits", "Your names", "Your emails")  # For translators to sign.
_ESCAPED_LINE = re.compile(r"(?:[^\\]|\\[^n])*+\\n|.+")
_PLURAL_FORMS = re.compile(r"\s*nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+);?\s*")
_VALID_ESCAPES = re.compile(r"""(?:[^\\]|\\[ntrabfv"\\0-7]|\\x[0-9a-fA-F])*+""")
_COUNTS_TRIED = 200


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
