"""`--review`: every segment with its confidence and notices, the least sure first."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from model.errors import UserError
from model.text.content import Atom, Content
from model.text.directions import Direction
from model.translate.requests import Result

from .review_page import BANDS, PAGE_START, Entry, review_page
from .text_io import file_identity, opened_output

ELEMENT = "[…]"  # Stands for a document's inline code, variable or image, which the translator is not shown.


class Review:
    """The entries wait in a temporary database, which sorts any number of them in bounded memory."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._languages: Direction = ("", "")
        self._database = database
        database.execute("CREATE TABLE entries (confidence REAL, has_notices INTEGER, json BLOB)")

    @contextmanager
    def transaction(self, languages: Direction) -> Iterator[None]:
        """Around one file. After an error, its segments are forgotten."""
        self._languages = languages
        with self._database:
            yield

    def add(self, file: str, line: int, source: Content, result: Result) -> None:
        """A blank line is no segment."""
        if not (text := _shown(source)).strip():
            return
        notices = list(map(str, result.notices))
        entry = Entry(file, line, text, _shown(result.content), result.confidence, notices)
        encoded = json.dumps(entry._asdict(), ensure_ascii=False).encode(errors="replace")
        self._database.execute("INSERT INTO entries VALUES (?, ?, ?)", (result.confidence, bool(notices), encoded))

    def json_lines(self) -> Iterator[bytes]:
        """Of two that are equally sure, the earlier comes first."""
        for (encoded,) in self._database.execute("SELECT json FROM entries ORDER BY confidence, rowid"):
            yield encoded + b"\n"

    def page(self) -> bytes:
        [[with_notices]] = self._database.execute("SELECT count(*) FROM entries WHERE has_notices")
        counts = [0] * BANDS
        bands = "SELECT min(CAST(confidence * ?1 AS INTEGER), ?1 - 1), count(*) FROM entries GROUP BY 1"
        for band, count in self._database.execute(bands, (BANDS,)):
            counts[band] = count
        entries = (Entry(**json.loads(line)) for line in self.json_lines())
        return review_page(entries, counts, with_notices, self._languages).encode()


def _shown(content: Content) -> str:
    """Without its marks."""
    parts: list[str] = []
    for part in content:
        if isinstance(part, Atom):
            parts.append(ELEMENT if part.is_word else " ")
        elif isinstance(part, str):
            parts.append(part)
    return "".join(parts)


def holds_review(path: str) -> bool:
    """A review of no segments in JSON Lines is an empty file."""
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(len(PAGE_START))
        return not head or head.startswith((PAGE_START.encode(), b'{"file": '))
    return False


def check_review_is_apart(review: str | None, *files: str | None) -> None:
    for file in files:
        if review and file and file_identity(review) == file_identity(file):
            raise UserError(f"The review would overwrite {file}. Give it another name.")


@contextmanager
def opened_review(path: str) -> Iterator[Review]:
    """A wrong path is refused at once. The file appears when the block ends, and only if it ends well."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in (".jsonl", ".html", ".htm"):
        raise UserError(f"The review's name gives its format. End {path} in .html for people, or .jsonl for programs.")
    with opened_output(path) as stream, closing(sqlite3.connect("")) as database:
        yield (review := Review(database))
        stream.writelines(review.json_lines() if suffix == ".jsonl" else [review.page()])
