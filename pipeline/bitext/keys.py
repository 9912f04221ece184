"""Two JSON string files, joined by key."""

from collections.abc import Iterator

from model.errors import UserError
from pipeline.corpus import Row
from pipeline.documents.json_strings import JsonDocument, KeyedMessage, KeyPath
from pipeline.documents.other_formats import UnreadFormatError
from pipeline.documents.stored_text import read_text
from pipeline.formats.languages import is_known
from pipeline.sources.files import File


def joined_by_key(files: tuple[File, File], encoding: str | None) -> Iterator[Row]:
    """In the source's order, and then the keys that only the target has."""
    sources, targets = (_messages(file, encoding) for file in files)
    if sources.keys().isdisjoint(targets):
        sources, targets = _without_language(sources), _without_language(targets)
    if sources and targets and sources.keys().isdisjoint(targets):
        raise UserError(f"{files[0]} and {files[1]} have no key in common. Name two translations of the same file.")
    for key, (source, line) in sources.items():
        target = targets[key].text if key in targets else ""
        yield _row(source, target, files[0], line)
    for key, (target, line) in targets.items():
        if key not in sources:
            yield _row("", target, files[1], line)


def _row(source: str, target: str, file: File, line: int) -> Row:
    """JSON can spell half of a surrogate pair, which is no text."""
    texts = [text.encode(errors="replace").decode() for text in (source, target)]
    problem = None if source.strip() and target.strip() else "untranslated"
    return Row(texts[0], texts[1], str(file), line, problem if texts == [source, target] else "undecodable")


def _messages(file: File, encoding: str | None) -> dict[KeyPath, KeyedMessage]:
    text = read_text(file, has_declarations=False, encoding=encoding).text
    try:
        return JsonDocument.from_text(text, name=str(file)).keyed_messages
    except UnreadFormatError:
        raise UserError(
            f"{file} is not a file of strings by key. If it holds both languages, give it as `path`."
            " To pair it line by line, add `format: text`."
        ) from None


def _without_language(messages: dict[KeyPath, KeyedMessage]) -> dict[KeyPath, KeyedMessage]:
    """Some files have all their strings under one key, such as "en"."""
    roots = {key[:1] for key in messages}
    if len(roots) == 1 and all(root and is_known(root[0]) for root in roots):
        return {key[1:]: message for key, message in messages.items()}
    return messages
