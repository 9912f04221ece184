"""gettext catalogues: one row for each message, and two for one with a plural."""

import gettext
import re
from collections.abc import Iterator, Mapping
from typing import Any

from model.errors import UserError
from pipeline.corpus import Corpus, Row
from pipeline.formats.decoding import preview
from pipeline.formats.languages import candidates, is_known, matches
from pipeline.formats.lines import MAX_LINE_BYTES, TooLong, text_lines
from pipeline.sources.files import File

MAX_CHARACTERS = 1 << 25  # polib holds the whole catalogue.
_SCRIPTS = {"@latin": "-Latn", "@cyrillic": "-Cyrl"}
_LOCALE = re.compile(r"([^_.@]*)(_[^.@]*)?(?:\.[^@]*)?(@.*)?")  # sr_RS.UTF-8@latin
_LANGUAGE_FIELD = re.compile(r'^"((?:X-Source-)?Language):([^\\"]*)', re.MULTILINE)
_CLOSED_STRING = re.compile(r'[^"]*"(?:[^"\\]|\\.)*+"')
_INNER_BREAKS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")  # polib would end a line at each.


def read(file: File, corpus: Corpus, languages: tuple[str, str]) -> Iterator[Row]:
    catalogue = _parse(file, corpus.encoding)
    tags = _tags(catalogue.metadata, file, languages)
    is_reversed = not _fit(tags, languages)
    if is_reversed and not _fit(tags[::-1], languages):
        raise UserError(
            f"{file} translates {tags[0]} into {tags[1]}, not {languages[0]} and {languages[1]}. Check `languages` in "
            'the recipe. If its messages are not English, say so in its header, such as "X-Source-Language: fr\\n".'
        )
    singular, plural = _plural_forms(catalogue.metadata.get("Plural-Forms", ""))
    for entry in catalogue:
        if entry.obsolete:
            continue
        pairs = [(entry.msgid, entry.msgstr)]
        if entry.msgid_plural:
            forms = entry.msgstr_plural
            pairs = [(entry.msgid, forms.get(singular, "")), (entry.msgid_plural, forms.get(plural, ""))]
        for source, target in pairs:
            problem = "untranslated" if entry.fuzzy or not target.strip() else None
            if "\ufffd" in source + target:
                problem = "undecodable"
            if is_reversed:
                source, target = target, source
            yield Row(source, target, str(file), max(entry.linenum, 1), problem)


def is_in(file: File, languages: tuple[str, str]) -> bool:
    """Whether a catalogue's header allows it to hold these two languages."""
    tags = _tags(dict(_LANGUAGE_FIELD.findall(preview(file))), file, languages)
    return _fit(tags, languages) or _fit(tags[::-1], languages)


def _parse(file: File, encoding: str | None) -> Any:
    import polib

    try:
        catalogue = polib.pofile("\n".join(_checked_lines(file, encoding)) + "\n", encoding="utf-8")
    except OSError as error:
        line = "".join(re.findall(r"\(line (\d+)\)", str(error)))
        raise UserError(f"{file}, line {line}: not valid PO. Mend that line; `msgfmt --check` says how.") from error
    if not any(entry.msgid for entry in catalogue) and not catalogue.metadata:
        raise UserError(f"{file} holds no messages. Check the file and its `format`.")
    return catalogue


def _checked_lines(file: File, encoding: str | None) -> Iterator[str]:
    """polib takes a string that is cut short for a whole one, and refuses comments that gettext allows."""
    size = 0
    for number, line in enumerate(text_lines(file, encoding), 1):
        size += len(line) + 1
        if size > MAX_CHARACTERS:
            raise UserError(f"{file} is larger than {MAX_CHARACTERS:,} characters. Split it, or convert it to TMX.")
        if isinstance(line, TooLong):
            raise UserError(f"{file}, line {number}: longer than {MAX_LINE_BYTES:,} bytes. Remove that message.")
        text = _INNER_BREAKS.sub(" ", line).strip().lstrip("\ufeff")
        if text.startswith("#,"):
            yield f"#, {text[2:]}"
        elif text.startswith("#"):
            yield text if text.startswith("#~ ") else "#"
        elif not text or _CLOSED_STRING.fullmatch(text):
            yield text
        else:
            raise UserError(f"{file}, line {number}: not a string in quotes. Mend that line, or copy the file again.")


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
    name = re.search(r"([^/.]+)\.po$", path)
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
