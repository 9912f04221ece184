"""Text as it is scored. A tag is several words to BLEU, and any system that copies it would get them all right."""

from collections.abc import Iterable
from dataclasses import replace

import regex

from model.text.protected import TAG
from pipeline.shards import Texts

TAGS_REMOVED = "|tags:removed"  # Ends the signature of a score that sacreBLEU would not give on the same files.
_TAGS = regex.compile(TAG)


def untagged(text: str) -> str:
    plain, tags = _TAGS.subn(" ", text)
    return " ".join(plain.split()) if tags else text


def untagged_lines(lines: Iterable[str]) -> list[str]:
    return list(map(untagged, lines))


def untagged_references(texts: Texts) -> Texts:
    """The sources stay as they are, since a model is given them with their tags."""
    further = [[text and untagged(text) for text in each] for each in texts.further_references]
    return replace(texts, references=untagged_lines(texts.references), further_references=further)
